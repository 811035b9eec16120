import { LakegateError } from "../../../../lib/errors.ts";
import type { Commit, CommitSummary } from "../../../../lib/table/change.ts";
import type { CommitMember } from "../../../../lib/table/commit-record.ts";
import type { FileChange } from "../../../../lib/table/file.ts";
import type { Step } from "../../../../lib/table/format.ts";
import type { Layout, Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Job } from "../../engine/table.ts";
import { chosenChanges, type RequestChoice } from "./requests.ts";

type Reverted = NonNullable<CommitMember["reverts"]>;

export interface Choice extends RequestChoice {
  readonly version: bigint;
}

/** The version, or the one request in it, that is to be undone. */
export interface Target {
  readonly snapshot: Snapshot;
  /** The layout of the files that it took rows from. */
  readonly earlier: Layout;
  readonly changes: readonly FileChange[];
  /** Tells it from a version that has overwritten it. */
  readonly stamp: string;
  readonly reverts: Reverted;
  /** A revert of it that still stands. */
  readonly revertedBy: CommitSummary | undefined;
}

interface Line {
  readonly summary: CommitSummary | undefined;
  /** The version that it follows. */
  readonly parent: bigint;
  readonly reverts: readonly (Reverted & { readonly by: CommitSummary })[];
}

export async function findTarget(job: Job, head: Snapshot, choice: Choice): Promise<Target> {
  const { table } = job;
  const { version } = choice;
  table.log.past.assertFollowable?.(head);
  if (version < 0n) throw new LakegateError("VERSION_NOT_FOUND", `there is no version ${version}`);
  const { summary, parent, reverts } = await lineTo(job, head, version);
  if (!summary && version > 0n) {
    await table.snapshotAt(version);
    throw notOnLine(version);
  }
  const previous = await table.snapshotAt(parent);
  const { commit, snapshot } =
    version > 0n ? await stepAfter(job, previous, head) : creation(previous, summary);
  if (snapshot.version !== version) throw notOnLine(version);
  const { changes, requestId } = chosenChanges(commit, choice);
  return {
    snapshot,
    earlier: table.log.past.layoutBefore(previous, snapshot),
    changes,
    stamp: commit.record?.commitId ?? String(summary?.timestampMs),
    reverts: { version: String(version), ...(requestId !== undefined && { requestId }) },
    revertedBy: reverts.find((each) => overlaps(each, version, requestId))?.by,
  };
}

/** Follows history from the head back to a version, and gathers the reverts on the way that were not undone. */
async function lineTo({ table, signal }: Job, head: Snapshot, version: bigint): Promise<Line> {
  const reverts: Line["reverts"][number][] = [];
  let summary: CommitSummary | undefined;
  let isRestored = false;
  for await (const commit of table.log.history(head)) {
    signal.throwIfAborted();
    if (commit.version < version) return { summary, parent: commit.version, reverts };
    if (commit.version === version) {
      summary = commit;
      continue;
    }
    if (!commit.record && commit.operation.includes("REPLACE TABLE")) {
      const detail = `version ${commit.version} replaced the table, so version ${version} cannot be reverted`;
      throw new LakegateError("TABLE_REPLACED", detail);
    }
    const members = commit.record?.members ?? [];
    // A restore may have undone any revert before it.
    isRestored ||= commit.restored !== undefined || members.some(({ operation }) => operation === "restore");
    for (const member of isRestored ? [] : members) {
      if (member.reverts && !reverts.some((later) => overlaps(later, commit.version, member.requestId ?? "")))
        reverts.push({ ...member.reverts, by: commit });
    }
  }
  return { summary, parent: 0n, reverts };
}

/** No request id stands for all of a version's requests. */
function overlaps(reverted: Reverted, version: bigint, requestId: string | undefined): boolean {
  const isWhole = reverted.requestId === undefined || requestId === undefined;
  return reverted.version === String(version) && (isWhole || reverted.requestId === requestId);
}

async function stepAfter({ table }: Job, previous: Snapshot, head: Snapshot): Promise<Step> {
  const steps =
    table.sequencer.timeline.stepsAfter(previous.version) ?? table.log.past.winners(previous, head);
  for await (const step of steps) return step;
  throw notOnLine(previous.version);
}

/** A table that was created from a query has rows at version 0. */
function creation(
  snapshot: Snapshot,
  summary: CommitSummary | undefined,
): { snapshot: Snapshot; commit: Pick<Commit, "version" | "changes" | "record"> } {
  const changes = Array.from(snapshot.files.values(), (after) => ({ after }));
  return { snapshot, commit: { version: 0n, changes, record: summary?.record } };
}

function notOnLine(version: bigint): LakegateError {
  const detail = `the table's history no longer leads through version ${version}: it was cleaned, rolled back or replaced`;
  return new LakegateError("SNAPSHOT_TOO_OLD", detail);
}
