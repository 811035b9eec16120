import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import { hasReason, LakegateError } from "../../../lib/errors.ts";
import type { ReadChangesRequest } from "../../../lib/gen/lakegate/v1/changes_pb.ts";
import type { Step } from "../../../lib/table/format.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { snapshotFor } from "../tables/reads.ts";

export interface ChangeRange {
  /** The snapshot that the first step follows, or that it made if it is the table's first. */
  readonly base: Snapshot;
  readonly steps: readonly Step[];
  readonly end: Snapshot;
}

/** The commits that a request spans. Fails rather than leave one out. */
export async function changeRange(table: OpenTable, request: ReadChangesRequest): Promise<ChangeRange> {
  const { startVersion, startTimestamp, endVersion, endTimestamp } = request;
  if ((startVersion === undefined) === (startTimestamp === undefined)) {
    throw new LakegateError("BAD_REQUEST", "give either a start version or a start timestamp");
  }
  const end = await snapshotFor(table, { version: endVersion, timestamp: endTimestamp });
  const start = startTimestamp ? await firstVersionSince(table, end, startTimestamp) : (startVersion ?? 0n);
  if (start < 0n || start > table.head.version + 1n) {
    throw new LakegateError(
      "VERSION_NOT_FOUND",
      `there is no version ${start}; the newest is ${table.head.version}`,
    );
  }
  if (endVersion !== undefined && startVersion !== undefined && start > endVersion) {
    throw new LakegateError(
      "BAD_REQUEST",
      `the start version ${start} is after the end version ${endVersion}`,
    );
  }
  if (start > end.version) return { base: end, steps: [], end };

  const base = start === 0n ? await table.snapshotAt(0n) : await snapshotBefore(table, end, start);
  const later = (await table.stepsAfter(base)).steps.filter(({ commit }) => commit.version <= end.version);
  if ((later.at(-1)?.commit.version ?? base.version) !== end.version) {
    throw new LakegateError(
      "SNAPSHOT_TOO_OLD",
      `the table's history does not lead from version ${start} to ${end.version}`,
    );
  }
  const hasFirstRows = start === 0n && base.files.size > 0;
  return { base, steps: hasFirstRows ? [await creationOf(table, base), ...later] : later, end };
}

async function firstVersionSince(table: OpenTable, end: Snapshot, time: Timestamp): Promise<bigint> {
  let oldest = 0n;
  for await (const commit of table.log.history(end)) {
    if (commit.timestampMs < timestampMs(time)) return commit.version + 1n;
    oldest = commit.version;
  }
  if (oldest <= 1n) return oldest;
  throw new LakegateError("SNAPSHOT_TOO_OLD", "the table's history does not reach back to that time");
}

/** Versions may have gaps, where a format gives some of its numbers to other branches. */
async function snapshotBefore(table: OpenTable, end: Snapshot, version: bigint): Promise<Snapshot> {
  try {
    return await table.snapshotAt(version - 1n);
  } catch (error) {
    if (!hasReason(error, "VERSION_NOT_FOUND", "SNAPSHOT_TOO_OLD")) throw error;
    for await (const commit of table.log.history(end)) {
      if (commit.version < version) return table.snapshotAt(commit.version);
    }
    throw error;
  }
}

/** A table that was created from a query has rows at version 0. */
async function creationOf(table: OpenTable, snapshot: Snapshot): Promise<Step> {
  for await (const summary of table.log.history(snapshot)) {
    return {
      snapshot,
      commit: { ...summary, changes: [...snapshot.files.values()].map((after) => ({ after })) },
    };
  }
  throw new LakegateError("SNAPSHOT_TOO_OLD", "the table's history no longer has version 0");
}
