import { sumBy } from "../../../lib/collections.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { bytesOfFields } from "../read/sizes.ts";
import type { Slice } from "../read/slice.ts";
import type { Workspace } from "../workspace.ts";

export class OverBudget extends Error {}

/** The bytes of data files that a check may still read: those of the columns and row groups that it decodes. */
export class Budget {
  readonly #workspace: Workspace;
  readonly #layout: Layout;
  #leftBytes: number;
  /** Reads that were charged the size of their files, which needs no footer, since there was room. */
  readonly #rough: { slice: Slice; fields: readonly Field[] }[] = [];

  constructor(workspace: Workspace, layout: Layout, maxBytes: number) {
    this.#workspace = workspace;
    this.#layout = layout;
    this.#leftBytes = maxBytes;
  }

  /** Comes before the read. Throws `OverBudget` if that must not happen. */
  async charge(slices: readonly Slice[], fields: readonly Field[]): Promise<void> {
    for (const slice of slices) {
      this.#rough.push({ slice, fields });
      this.#leftBytes -= slice.file.sizeBytes;
      while (this.#leftBytes < 0) await this.#refundOne();
    }
  }

  async #refundOne(): Promise<void> {
    const read = this.#rough.pop();
    if (!read) throw new OverBudget();
    const bytes = await bytesOfFields(this.#workspace, this.#layout, read.slice, read.fields);
    this.#leftBytes += read.slice.file.sizeBytes - sumBy(bytes, Number);
  }
}
