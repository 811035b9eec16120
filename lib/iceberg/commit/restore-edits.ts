import { invariant, unsupported } from "../../errors.ts";
import { entriesOf } from "../manifest/chunk.ts";
import { contentOf, type Entry, entryKey, isVector } from "../manifest/entry.ts";
import type { EntryEdits } from "../manifest/plan.ts";
import { POSITION_DELETES } from "../manifest/records.ts";
import type { TableMetadata } from "../metadata/shapes.ts";
import type { IcebergSnapshot } from "../snapshot/snapshot.ts";

/**
 * The edits that leave exactly the entries of `target`. Those that come back keep their sequence numbers, so each
 * delete hides what it hid then, and their row ids.
 */
export function restoreEdits(
  base: IcebergSnapshot,
  target: IcebergSnapshot,
  metadata: TableMetadata,
  snapshotId: bigint,
): EntryEdits {
  invariant(target.tableId === base.tableId, "the restored snapshot is of the same table");
  const [present, wanted] = [unsharedEntries(base, target), unsharedEntries(target, base)];
  const onlyIn = (entries: Map<string, Entry>, others: Map<string, Entry>) =>
    [...entries].flatMap(([key, entry]) => (others.has(key) ? [] : [entry]));
  const added = onlyIn(wanted, present).map((entry) => ({ ...entry, snapshotId }));
  if (metadata["format-version"] >= 3 && added.some(isPositionFile)) {
    throw unsupported("position-delete files", "cannot come back to a table of format version 3");
  }
  return { added, deleted: onlyIn(present, wanted) };
}

function unsharedEntries(snapshot: IcebergSnapshot, other: IcebergSnapshot): Map<string, Entry> {
  const chunksOf = ({ contents }: IcebergSnapshot) =>
    contents.manifests.flatMap(({ entries }) => entries.chunks);
  const shared = new Set(chunksOf(other));
  const entries = chunksOf(snapshot).flatMap((chunk) => (shared.has(chunk) ? [] : entriesOf(chunk)));
  return new Map(entries.map((entry) => [`${entry.sequenceNumber} ${entryKey(entry)}`, entry]));
}

function isPositionFile(entry: Entry): boolean {
  return contentOf(entry) === POSITION_DELETES && !isVector(entry);
}
