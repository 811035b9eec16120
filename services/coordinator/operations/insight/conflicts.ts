import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { hasReason, LakegateError } from "../../../../lib/errors.ts";
import type { ConflictSchema, ListConflictsRequest } from "../../../../lib/gen/lakegate/v1/commit_pb.ts";
import type { Step } from "../../../../lib/table/format.ts";
import type { KeptConflict } from "../../engine/activity.ts";
import type { Call } from "../../engine/context.ts";
import { imagePairs } from "../../engine/row-tier.ts";
import { changedPaths, stampOf } from "../../rules/conflicts.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { activityOf } from "./activity-keeper.ts";
import { adviceFor } from "./advice.ts";

type Conflict = MessageInitShape<typeof ConflictSchema>;

const GONE = "The table no longer has the versions or the files that held the row.";

export function loserOf({ writer, principal = "" }: KeptConflict): string {
  return writer || principal;
}

/** Newest first. */
export async function listConflicts(table: OpenTable, request: ListConflictsRequest): Promise<Conflict[]> {
  const { limit, loser, winner } = request;
  const kept = (await keptConflicts(table)).filter(
    (each) =>
      (loser === undefined || loserOf(each) === loser) &&
      (winner === undefined || (each.winner ?? "") === winner),
  );
  return kept
    .reverse()
    .slice(0, limit > 0 ? limit : undefined)
    .map((each) => describe(table, each));
}

export async function getConflict(
  table: OpenTable,
  id: string,
  call: Call,
): Promise<{ conflict: Conflict; whyNoRow?: string }> {
  const kept = (await keptConflicts(table)).find((each) => each.id === id);
  if (!kept) throw new LakegateError("CONFLICT_NOT_FOUND", `${table.name} keeps no such conflict`);
  const conflict = describe(table, kept);
  if (conflict.row) return { conflict };
  const found = await readAgain(table, kept, call).catch((error: unknown) => {
    if (!hasReason(error, "SNAPSHOT_TOO_OLD", "VERSION_NOT_FOUND", "FILE_VACUUMED") && !isMissingFile(error))
      throw error;
  });
  const { file = conflict.file, row } = found ?? {};
  return { conflict: Object.assign(conflict, { file, row }), whyNoRow: row ? undefined : whyNoRow(kept) };
}

async function keptConflicts(table: OpenTable): Promise<KeptConflict[]> {
  const { conflicts } = await activityOf(table);
  // Another coordinator may have erased rows that they quote.
  await table.sequencer.newest();
  return conflicts;
}

function describe(table: OpenTable, kept: KeptConflict): Conflict {
  const { id, reason, operation, requestId, writer, winningVersion, winningWriter, tier, fallback, shape } =
    kept;
  const quotes = table.activity.quotesOf(id);
  const winner =
    winningVersion === undefined ? "" : ` by version ${winningVersion} (written by ${winningWriter})`;
  return {
    id,
    reason,
    operation,
    requestId,
    writer,
    winningWriter,
    tier,
    fallback,
    time: timestampFromMs(kept.timeMs),
    readVersion: BigInt(kept.readVersion),
    winningVersion: winningVersion === undefined ? undefined : BigInt(winningVersion),
    loser: loserOf(kept),
    winner: kept.winner,
    advice: adviceFor(kept),
    valuesOmitted: !quotes,
    ...(quotes ?? { message: `${reason}: the transaction was refused${winner}`, predicate: shape }),
  };
}

/** Follows a stored conflict's pointer into the winning version. */
async function readAgain(
  table: OpenTable,
  { winningVersion, place }: KeptConflict,
  { signal }: Call,
): Promise<{ file?: string; row?: string } | undefined> {
  if (!place || winningVersion === undefined) return undefined;
  const step = await stepTo(table, BigInt(winningVersion));
  // After a rollback or an overwrite, the number stands for another commit.
  if (!step || stampOf(step.commit) !== place.stamp) return undefined;
  const { commit, snapshot } = step;
  const file = changedPaths(commit)[place.file];
  if (!place.row) return { file };
  const changes =
    "rank" in place.row
      ? commit.changes
      : commit.changes.filter(({ before, after }) => (before ?? after)?.path === file);
  const { layout } = await table.log.past.asCommitted(snapshot);
  const row = await table.context.tasks.run(
    "changedRow",
    { layout, pairs: imagePairs(changes), at: place.row },
    signal,
  );
  return { file, row };
}

async function stepTo(table: OpenTable, version: bigint): Promise<Step | undefined> {
  const { head, log, sequencer } = table;
  const recent = sequencer.timeline.stepsAfter(version - 1n)?.[0];
  if (recent?.commit.version === version) return recent;
  const [before, after] = [await log.past.before(head, version), await table.snapshotAt(version)];
  for await (const step of log.past.winners(before, after)) if (step.commit.version === version) return step;
  return undefined;
}

function isMissingFile(error: unknown): boolean {
  return error instanceof LakegateError && error.metadata.missing !== undefined;
}

function whyNoRow({ tier, place }: KeptConflict): string {
  if (tier !== "row") return "No rows were compared.";
  return place?.row ? GONE : "The row's place was not recorded.";
}
