import { assertWithin, LIMITS } from "../../../../lib/config/limits.ts";
import { LakegateError, present } from "../../../../lib/errors.ts";
import type { DeleteRows, Fragment, NewFile } from "../../../../lib/gen/lakegate/v1/commit_pb.ts";
import { confine, tablePath } from "../../../../lib/storage/location.ts";
import { type DataFile, inPartitionsOf, referenceTo } from "../../../../lib/table/file.ts";
import {
  countOf,
  difference,
  highestOf,
  MAX_POSITION,
  NO_POSITIONS,
  type Positions,
  parsePositions,
  parsePositions64,
  positionsOf,
  union,
} from "../../../../lib/table/positions.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Job } from "../../engine/table.ts";
import { type Fragments, NO_FRAGMENTS } from "../../rules/transaction.ts";
import { livenessOf } from "../../tables/task-results.ts";
import { assertNoNewIdentities } from "./identities.ts";
import { resolveNewFiles } from "./new-files.ts";

/** Fragments by what they do. */
export interface SortedFragments {
  readonly added: NewFile[];
  readonly removed: string[];
  readonly deletions: DeleteRows[];
  /** Every fragment is a rewrite that changes no data. */
  readonly isCompaction: boolean;
}

export function sortFragments(fragments: readonly Fragment[]): SortedFragments {
  const sorted = { added: [] as NewFile[], removed: [] as string[], deletions: [] as DeleteRows[] };
  for (const { kind } of fragments) {
    if (kind.case === "addFile") sorted.added.push(kind.value);
    else if (kind.case === "removeFile") sorted.removed.push(kind.value.path);
    else if (kind.case === "deleteRows") sorted.deletions.push(kind.value);
    else if (kind.case === "rewriteFile") {
      for (const path of [kind.value.path, ...kind.value.additionalPaths]) sorted.removed.push(path);
      for (const file of kind.value.replacements) sorted.added.push(file);
    } else
      throw new LakegateError("BAD_REQUEST", "a fragment is empty, or of a kind that this release lacks");
  }
  assertWithin(
    sorted.added.length + sorted.removed.length + sorted.deletions.length,
    LIMITS.files,
    "files in the fragments",
  );
  const isCompaction =
    fragments.length > 0 &&
    fragments.every(({ kind }) => kind.case === "rewriteFile" && kind.value.dataChange === false);
  return { ...sorted, isCompaction };
}

/** Checks fragments against the snapshot that the writer read. */
export async function toFragments(job: Job, base: Snapshot, fragments: SortedFragments): Promise<Fragments> {
  const removed = [];
  for (const path of fragments.removed) removed.push(await liveFile(job, base, path));
  const deletions = new Map<string, { file: DataFile; positions: Positions }>();
  for (const deletion of fragments.deletions) {
    const file = await liveFile(job, base, deletion.path);
    const earlier = deletions.get(file.path)?.positions ?? NO_POSITIONS;
    deletions.set(file.path, { file, positions: union(earlier, positionsIn(deletion)) });
  }
  const added = await resolveNewFiles(job, base, fragments.added);
  const seen = new Set(deletions.keys());
  for (const { path } of [...removed, ...added]) {
    if (seen.has(path)) throw new LakegateError("BAD_REQUEST", `the fragments name ${path} more than once`);
    seen.add(path);
  }
  const former = [...removed, ...[...deletions.values()].map(({ file }) => file)];
  const thinned = await liveOnly(job, base, [...deletions.values()]);
  await assertNoNewIdentities(job, base.layout, { added, removed, thinned });
  return { ...NO_FRAGMENTS, added: inPartitionsOf(added, former), removed, thinned };
}

async function liveFile(
  { table }: Job,
  { files, layout, version }: Snapshot,
  path: string,
): Promise<DataFile> {
  const file =
    files.get(path) ??
    files.get(tablePath(layout.location, path)) ??
    files.get((await confine(table.context.storage, layout.location, path)).path);
  if (!file) throw new LakegateError("BAD_FILE", `${path} is not a file of the table at version ${version}`);
  return file;
}

function positionsIn({ path, positions, bitmap }: DeleteRows): Positions {
  const outside = positions.find((position) => position < 0n || position > MAX_POSITION);
  if (outside !== undefined) throw new LakegateError("BAD_FILE", `${path} has no row at position ${outside}`);
  const more = bitmap.length === 0 ? NO_POSITIONS : (parsePositions(bitmap) ?? parsePositions64(bitmap));
  if (!more)
    throw new LakegateError("BAD_FILE", `the bitmap for ${path} is no portable Roaring bitmap of its rows`);
  return union(positionsOf(positions.map(Number)), more);
}

/** Leaves out positions that were deleted already, and refuses those past a file's end. */
async function liveOnly(
  job: Job,
  { layout }: Snapshot,
  deletions: Fragments["thinned"],
): Promise<Fragments["thinned"]> {
  const unknown = deletions.filter(({ file }) => file.rowCount === undefined || file.deletes.length > 0);
  const files = unknown.map(({ file }) => referenceTo(file));
  const stateOf = await livenessOf(job, layout, files);
  return deletions.flatMap(({ file, positions }) => {
    const state = stateOf.get(file.path);
    const rowCount = present(state?.rowCount ?? file.rowCount, "a row count");
    const highest = highestOf(positions);
    if (highest >= rowCount) {
      throw new LakegateError(
        "BAD_FILE",
        `${file.path} has ${rowCount} rows, so none at position ${highest}`,
      );
    }
    const live = difference(positions, state?.deleted ?? NO_POSITIONS);
    return countOf(live) > 0 ? [{ file, positions: live }] : [];
  });
}
