import { isDeepStrictEqual } from "node:util";
import { LRUCache } from "lru-cache";
import { sumBy } from "../../../lib/collections.ts";
import type { Commit } from "../../../lib/table/change.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { SignedRows } from "../../../lib/tasks/rows.ts";
import { RECENT_MS } from "./timeline.ts";

const MAX_BYTES = 2 ** 22;
const MAX_BYTES_EACH = 2 ** 17;

/** The net row changes of a table's latest small commits, which spare a row check the reading of their files. */
export class KnownChanges {
  readonly #byCommitId = new LRUCache<
    string,
    SignedRows & Pick<Layout, "fields"> & Pick<Commit, "timestampMs">
  >({
    maxSize: MAX_BYTES,
    maxEntrySize: MAX_BYTES_EACH,
    // Rows in storage are deleted with their request, so only those in memory are kept.
    sizeCalculation: ({ removed, added }) =>
      sumBy([...removed.parts, ...added.parts], (part) =>
        part.kind === "inline" ? part.bytes.length : MAX_BYTES,
      ) + 1,
  });

  /** `change` must be all that the commit did to rows. */
  note({ record, timestampMs }: Commit, { fields }: Layout, { removed, added }: SignedRows): void {
    if (record) this.#byCommitId.set(record.commitId, { removed, added, fields, timestampMs });
    for (const commitId of this.#byCommitId.rkeys()) {
      if (timestampMs - (this.#byCommitId.peek(commitId)?.timestampMs ?? 0) <= RECENT_MS) break;
      this.#byCommitId.delete(commitId);
    }
  }

  clear(): void {
    this.#byCommitId.clear();
  }

  /** Rows can be read only under the columns that they were carried with. */
  of({ record }: Commit, { fields }: Layout): SignedRows | undefined {
    const known = record && this.#byCommitId.get(record.commitId);
    return known && isDeepStrictEqual(known.fields, fields)
      ? { removed: known.removed, added: known.added }
      : undefined;
  }
}
