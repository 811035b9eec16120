import { TRUE } from "../../../../lib/expression/build.ts";
import type { Advance } from "../../../../lib/table/format.ts";
import type { Table } from "../../engine/table.ts";

/** This many are added up in a few milliseconds. */
const MAX_AWAITED_FILES = 2_000;

export interface Size {
  readonly files: number;
  readonly bytes: number;
}

/** The data files of a table's newest version. They are added up when first asked for, and then followed. */
export class TableSize {
  readonly #table: Table;
  #counted: { readonly bytes: Promise<number>; bytesSince: number; isDone?: boolean } | undefined;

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
    const counted = this.#counted;
    const [files, { bytesSince }] = [this.#table.head.files.size, counted];
    const bytes = (await counted.bytes) + bytesSince;
    counted.isDone = true;
    return { files, bytes };
  }

  /** For a scrape, which neither fails for one table nor waits while a large one is added up. */
  async readAtOnce(): Promise<Partial<Size>> {
    const files = this.#table.head.files.size;
    const reading = this.read().catch(() => ({ files }));
    return this.#counted?.isDone || files <= MAX_AWAITED_FILES ? reading : { files };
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
