import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import { hasReason, LakegateError, unsupported } from "../../../lib/errors.ts";
import type { CommitSummary } from "../../../lib/table/change.ts";
import { bringsColumnsBack, readingsOf, replacementReadings } from "../../../lib/table/change-sources.ts";
import type { Step } from "../../../lib/table/format.ts";
import { findField } from "../../../lib/table/schema.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { CHANGE_COLUMNS } from "../../../lib/tasks/lifecycle-tasks.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import type { Call } from "../engine/context.ts";
import type { OpenTable } from "./open-table.ts";
import { bytesOf } from "./task-results.ts";

interface Span {
  readonly startVersion?: bigint | undefined;
  readonly startTimestamp?: Timestamp | undefined;
  readonly endVersion?: bigint | undefined;
  readonly endTimestamp?: Timestamp | undefined;
}

interface ChangeRange {
  /** The snapshot that the first step follows, or that it made if it is the table's first. */
  readonly base: Snapshot;
  /** They fail rather than leave a commit out. */
  readonly steps: AsyncIterable<Step> | Iterable<Step>;
  readonly end: Snapshot;
}

export async function* readChanges(
  table: OpenTable,
  request: Span,
  { signal }: Call,
): AsyncIterable<{ version: bigint; parquet: Uint8Array }> {
  for await (const input of changeTasks(table, request)) {
    const taken = CHANGE_COLUMNS.find((name) => findField(input.layout.fields, name));
    if (taken)
      throw unsupported("ReadChanges", `cannot add the column ${taken}, since the table has its own`);
    const parts = await table.context.tasks.run("changes", input, signal);
    for await (const parquet of bytesOf(table, parts)) yield { version: input.version, parquet };
  }
}

/** What to read for the rows that the versions of a span changed. */
export async function* changeTasks(table: OpenTable, request: Span): AsyncGenerator<TaskInput<"changes">> {
  yield* tasksOf(table, await changeRange(table, request));
}

async function* tasksOf(
  { log }: OpenTable,
  { base, steps, end }: ChangeRange,
): AsyncGenerator<TaskInput<"changes">> {
  let earlier = base;
  let reached: bigint | undefined;
  for await (const { commit, snapshot } of steps) {
    const layout = log.past.layoutBefore(earlier, snapshot);
    const readings = bringsColumnsBack(commit, layout, snapshot.layout)
      ? replacementReadings(earlier, snapshot)
      : readingsOf(commit, layout, snapshot.layout);
    for (const reading of readings) {
      yield { ...reading, version: commit.version, timestampMs: commit.timestampMs };
      reached = commit.version;
    }
    earlier = snapshot;
  }
  // A file without rows tells the reader where to resume, and what the columns are by then.
  if (reached !== end.version) {
    yield { layout: end.layout, source: { kind: "images", pairs: [] }, version: end.version, timestampMs: 0 };
  }
}

/** The commits that a request spans. */
async function changeRange(table: OpenTable, request: Span): Promise<ChangeRange> {
  const { startVersion = 0n, startTimestamp, endVersion, endTimestamp } = request;
  if ((request.startVersion === undefined) === (startTimestamp === undefined)) {
    throw new LakegateError("BAD_REQUEST", "give either a start version or a start timestamp");
  }
  const end = await table.snapshotFor({ version: endVersion, timestamp: endTimestamp });
  if (startVersion < 0n) throw noVersion(table, startVersion);
  const before = startTimestamp
    ? await snapshotUntil(table, startTimestamp)
    : startVersion > 0n
      ? await snapshotBefore(table, startVersion)
      : undefined;
  if (endVersion !== undefined && startVersion > endVersion) {
    const detail = `the start version ${startVersion} is after the end version ${endVersion}`;
    throw new LakegateError("BAD_REQUEST", detail);
  }
  if (!before) {
    const base = await table.log.past.asCommitted(await table.snapshotAt(0n));
    return { base, steps: stepsFromCreation(table, base, end), end };
  }
  if (before.version <= end.version) {
    const steps = startTimestamp
      ? table.log.past.succession(before, end, table.head, timestampMs(startTimestamp))
      : stepsBetween(table, before, end);
    return { base: before, steps, end };
  }
  // The start lies after the end, unless the table went back in between.
  const committedMs = (await commitOf(table, before)).timestampMs;
  const isLater = endVersion !== undefined || (endTimestamp && committedMs > timestampMs(endTimestamp));
  if (isLater) return { base: end, steps: [], end };
  throw new LakegateError(
    "SNAPSHOT_TOO_OLD",
    `the table was rolled back from version ${before.version} to ${end.version}; ` +
      "its next version will take those changes back",
  );
}

function noVersion({ head }: OpenTable, version: bigint): LakegateError {
  return new LakegateError(
    "VERSION_NOT_FOUND",
    `there is no version ${version}; the newest is ${head.version}`,
  );
}

async function snapshotBefore(table: OpenTable, version: bigint): Promise<Snapshot> {
  const { head, log, sequencer } = table;
  log.past.assertFollowable?.(head);
  const recent = sequencer.timeline.snapshotAt(version - 1n);
  if (recent) return log.past.asCommitted(recent);
  return log.past.before(head, version).catch((error: unknown) => {
    throw hasReason(error, "VERSION_NOT_FOUND") ? noVersion(table, version) : error;
  });
}

/** The table just before a time. Undefined if it had no commit by then. */
async function snapshotUntil(table: OpenTable, time: Timestamp): Promise<Snapshot | undefined> {
  const { head, log } = table;
  log.past.assertFollowable?.(head);
  return log.past.asOf(head, timestampMs(time) - 1);
}

/** The timeline knows nothing of what was rolled back, so it serves only where no version is missing from it. */
function stepsBetween(table: OpenTable, base: Snapshot, end: Snapshot): ChangeRange["steps"] {
  const count = Number(end.version - base.version);
  const recent = table.sequencer.timeline.stepsAfter(base.version)?.slice(0, count);
  if (recent?.length === count && (recent.at(-1)?.commit.version ?? end.version) === end.version)
    return recent;
  return table.log.past.succession(base, end, table.head);
}

async function* stepsFromCreation(table: OpenTable, first: Snapshot, end: Snapshot): AsyncIterable<Step> {
  // A table that was created from a query has rows at version 0.
  if (first.files.size > 0) {
    const changes = [...first.files.values()].map((after) => ({ after }));
    yield { snapshot: first, commit: { ...(await commitOf(table, first)), changes } };
  }
  yield* stepsBetween(table, first, end);
}

async function commitOf(table: OpenTable, snapshot: Snapshot): Promise<CommitSummary> {
  for await (const summary of table.log.history(snapshot)) return summary;
  throw new LakegateError(
    "SNAPSHOT_TOO_OLD",
    `the table's history no longer has version ${snapshot.version}`,
  );
}
