import { ancestors, findSnapshot, versionOf } from "../../../../lib/iceberg/metadata/lookup.ts";
import type { SnapshotJson, TableMetadata } from "../../../../lib/iceberg/metadata/shapes.ts";

/**
 * The last version that a branch keeps, if it goes back or sideways between two states of a table. Undefined if it
 * only moves on, or starts anew from a snapshot without a parent, which is how a table is replaced.
 */
export function versionRolledBackTo(
  before: TableMetadata,
  after: TableMetadata,
  branch: string,
): bigint | undefined {
  const from = before.refs[branch]?.["snapshot-id"];
  const to = after.refs[branch]?.["snapshot-id"];
  if (from === undefined || from === to) return undefined;
  let last: SnapshotJson | undefined;
  let line: Set<bigint> | undefined;
  for (const snapshot of ancestors(after, to)) {
    if (snapshot["snapshot-id"] === from || snapshot["parent-snapshot-id"] === from) return undefined;
    line ??= new Set(Array.from(ancestors(before, from), (each) => each["snapshot-id"]));
    if (line.has(snapshot["snapshot-id"])) return versionOf(snapshot);
    last = snapshot;
  }
  const startsAnew =
    last && last["parent-snapshot-id"] === undefined && !findSnapshot(before, last["snapshot-id"]);
  return startsAnew ? undefined : 0n;
}
