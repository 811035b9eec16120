import { isDeepStrictEqual } from "node:util";
import { ancestors, findSnapshot, versionOf } from "../metadata/lookup.ts";
import { NAME_MAPPING } from "../metadata/name-mapping.ts";
import type { SnapshotJson, TableMetadata } from "../metadata/shapes.ts";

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

/** Whether `main` stays, or moves to a new snapshot that builds on where it was. */
export function continuesMain(before: TableMetadata, after: TableMetadata): boolean {
  const [from, to] = [before, after].map(({ refs }) => refs.main?.["snapshot-id"]);
  if (from === to) return true;
  if (to === undefined || findSnapshot(before, to)) return false;
  return [...ancestors(after, to)].some((snapshot) => snapshot["parent-snapshot-id"] === from);
}

/** Whether a commit that looks like a write does no more than that to the table as it is. */
export function isOnlyWrite(before: TableMetadata, after: TableMetadata): boolean {
  const mapping = before.properties[NAME_MAPPING];
  // Another mapping gives the columns of files without field ids another meaning.
  if (mapping !== undefined && mapping !== after.properties[NAME_MAPPING]) return false;
  return Object.entries(after.refs).every(([name, ref]) => {
    const earlier = before.refs[name] ?? { type: "branch" };
    const keepsSettings = isDeepStrictEqual(settingsOf(ref), settingsOf(earlier));
    return keepsSettings && versionRolledBackTo(before, after, name) === undefined;
  });
}

/** A reference's type and retention. */
function settingsOf(ref: object): object {
  return Object.fromEntries(
    Object.entries(ref).filter(([key, value]) => key !== "snapshot-id" && value !== undefined),
  );
}
