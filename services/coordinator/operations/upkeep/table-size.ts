import { TRUE } from "../../../../lib/expression/build.ts";
import type { Advance } from "../../../../lib/table/format.ts";
import type { Table } from "../../engine/table.ts";

export interface Size {
  readonly files: number;
  readonly bytes: number;
}

/** The data files of a table's newest version. They are added up when first asked for, and then followed. */
export class TableSize {
  readonly #table: Table;
  #counted: { readonly bytes: Promise<number>; bytesSince: number } | undefined;

  constructor(table: Table) {
    this.#table = table;
  }

  count({ steps }: Advance): void {
    if (!steps) this.#counted = undefined;
    if (!this.#counted) return;
    for (const { commit } of steps ?? []) {
      for (const { before, after } of commit.changes)
        this.#counted.bytesSince += (after?.sizeBytes ?? 0) - (before?.sizeBytes ?? 0);
    }
  }

  async read(): Promise<Size> {
    this.#counted ??= { bytes: this.#addUp(), bytesSince: 0 };
    const { bytes, bytesSince } = this.#counted;
    return { files: this.#table.head.files.size, bytes: (await bytes) + bytesSince };
  }

  async #addUp(): Promise<number> {
    const { head, context } = this.#table;
    let bytes = 0;
    await head.files.listInTurns(TRUE, context.environment, new AbortController().signal, (file) => {
      bytes += file.sizeBytes;
      return false;
    });
    return bytes;
  }
}
