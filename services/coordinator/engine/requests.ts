import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import { assertWithin, LIMITS } from "../../../lib/config/limits.ts";
import { hasReason, LakegateError, toLakegateError } from "../../../lib/errors.ts";
import type { CommitMember } from "../../../lib/table/commit-record.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { conflictWith } from "../rules/conflicts.ts";
import { definitionConflict, writeRefusalOf } from "../rules/definition.ts";
import { countsOf, transactionOn } from "../rules/transaction.ts";
import type { Loser } from "./activity-log.ts";
import type { Call } from "./context.ts";
import type { Outcome } from "./operation.ts";
import { announcement, unchanged } from "./operation.ts";
import { REFUSED, type Receipt } from "./request-ledger.ts";
import { run } from "./run.ts";
import type { Job, Table } from "./table.ts";
import { newJob, withJob } from "./table.ts";

/** The operation of a member that binds the id of a resend which found nothing to change. */
const UNCHANGED = "unchanged";

/** The fields that all writing requests have. */
export interface WriteRequest {
  readonly requestId: string;
  readonly writer: string;
  readonly readVersion?: bigint | undefined;
  readonly firstSentAt?: Timestamp | undefined;
}

export type Reply = Outcome & { readonly replayed: boolean };

export interface WriteWork {
  readonly operation: string;
  /** Its rows are a table's, so one try may find other rows than the next, whatever its read version. */
  readonly hasSourceTable?: boolean;
  /** What it read of this table, if the request has that in another place. */
  readonly readVersion?: bigint | undefined;
  digest?(): string;
  run(job: Job, member: CommitMember): Promise<Outcome>;
}

/** What every writing request goes through: it commits at most once for its id, and is counted and cleaned up after. */
export async function serveWrite(
  table: Table,
  request: WriteRequest,
  call: Call,
  work: WriteWork,
): Promise<Reply> {
  const { requestId, writer } = request;
  assertWithin(requestId.length, LIMITS.nameCharacters, "characters in the request id");
  assertWithin(writer.length, LIMITS.nameCharacters, "characters in the writer's name");
  const member = {
    ...(requestId !== "" && { requestId, digest: work.digest?.() }),
    ...(writer !== "" && { writer }),
    ...(call.principal !== undefined && { principal: call.principal }),
    operation: work.operation,
  };
  const runOnce = (): Promise<Outcome> => withJob(table, call.signal, (job) => work.run(job, member));
  return counted(
    table,
    { requestId, writer, readVersion: request.readVersion ?? work.readVersion, principal: call.principal },
    work.operation,
    async () => {
      const reply =
        requestId === ""
          ? { ...(await runOnce()), replayed: false }
          : await table.inFlight.run(requestId, () => once(table, request, member, call, runOnce, work));
      await table.sequencer.guarded();
      return reply;
    },
  );
}

type Served = Pick<Reply, "replayed" | "isIdle">;

/** Puts a request's outcome and time into the metrics, and its conflict into the table's list. */
export async function counted<Result extends Served>(
  table: Table,
  request: Omit<Loser, "operation">,
  operation: string,
  serve: () => Promise<Result>,
): Promise<Result> {
  const { metrics, environment } = table.context;
  const startedMs = environment.now();
  let outcome = "failed";
  try {
    const reply = await serve();
    outcome = reply.replayed ? "replayed" : "committed";
    countCommit(table, reply);
    return reply;
  } catch (thrown) {
    const error = toLakegateError(thrown);
    // A conflict on another of a transaction's tables may quote rows that this one's readers are not to see.
    if (error.status === "ABORTED" && (error.metadata.table ?? table.name) === table.name)
      table.activity.recordConflict({ ...request, operation }, error);
    outcome =
      error.status === "ABORTED" ? "conflict" : error.reason === "OUTCOME_UNKNOWN" ? "unknown" : "failed";
    throw error;
  } finally {
    metrics.commits.inc({ table: table.label, outcome });
    metrics.commitSeconds.observe({ operation }, (environment.now() - startedMs) / 1000);
  }
}

export function countCommit({ activity }: Table, { replayed, isIdle }: Served): void {
  if (!replayed && !isIdle) activity.count("commits");
}

/** For the tables of a transaction besides the one that `counted` it. Throws the error again. */
export function recordConflictAmong(
  others: readonly Table[],
  thrown: unknown,
  loserIn: (table: Table) => Loser,
): never {
  const error = toLakegateError(thrown);
  const refusing = others.find(({ name }) => name === error.metadata.table);
  if (error.status === "ABORTED") refusing?.activity.recordConflict(loserIn(refusing), error);
  throw error;
}

/**
 * The snapshot that a request read, if it names one. Throws if the number does not tell what the caller
 * saw. The table then gets a new version, so that the caller's next try does.
 */
export async function readSnapshot(
  job: Job,
  version: bigint | undefined,
  isUnclear: IsUnclear = isAmbiguous(job),
): Promise<Snapshot | undefined> {
  const { table } = job;
  if (version === undefined) return undefined;
  await table.assertNotRedirected();
  const snapshot = await table.snapshotAt(version);
  // What kept writers out of that version may have been lifted since.
  const upgrade = snapshot.protocolKey !== table.head.protocolKey && definitionConflict(snapshot, table.head);
  if (upgrade && writeRefusalOf(snapshot)) throw upgrade;
  if (!(await isUnclear(snapshot))) return snapshot;
  const winner = {
    version: (await nameVersion(job, isUnclear)).version,
    engine: undefined,
    record: undefined,
  };
  throw conflictWith("METADATA_CHANGED", "follows a change that made no version", winner, {
    tier: "metadata",
  });
}

/** Commits an empty version, if the last one's number is unclear. */
export function nameVersion(job: Job, isUnclear: IsUnclear = isAmbiguous(job)): Promise<Outcome> {
  const given = { members: [{ operation: "alter" }] };
  return run(job, {
    plan: async (_job, head) => ((await isUnclear(head)) ? transactionOn(head, given) : undefined),
  });
}

/** Whether a version's number fails to tell the snapshot's columns or rows. */
type IsUnclear = (snapshot: Snapshot) => Promise<boolean>;

function isAmbiguous({ table }: Job): IsUnclear {
  return async (snapshot) => table.log.past.isAmbiguous?.(snapshot) ?? false;
}

async function once(
  table: Table,
  { requestId, firstSentAt, readVersion }: WriteRequest,
  member: CommitMember,
  { signal }: Call,
  runOnce: () => Promise<Outcome>,
  { hasSourceTable }: WriteWork,
): Promise<Reply> {
  const { ledger, sequencer } = table;
  const replayed = async (): Promise<Reply | undefined> => {
    await ledger.ready();
    const receipt = ledger.find(requestId);
    return receipt && replay(receipt, member);
  };
  // An earlier try may have stalled anywhere, and would then find another table than this one did. An empty
  // version takes the place that it may be waiting for, and names the request, so that it can no longer land.
  const fenceEarlierTries = async (operation: string): Promise<void> => {
    const members = [{ requestId, digest: member.digest, operation }];
    await run(newJob(table, signal), announcement({ members })).catch((error: unknown) => {
      if (!ledger.obstacleTo(members)) throw error;
    });
  };
  // An earlier try may be the write that is in doubt, or may have committed through another coordinator.
  if (!sequencer.isSettled) await sequencer.betweenRounds(async () => {});
  if (firstSentAt) await sequencer.newest();
  let reply = await replayed();
  if (!reply && firstSentAt && !ledger.wouldRemember(timestampMs(firstSentAt))) {
    throw new LakegateError(
      "REQUEST_EXPIRED",
      `it is too late to tell whether the request ${requestId} committed`,
    );
  }
  try {
    reply ??= { ...(await runOnce()), replayed: false };
    if (firstSentAt && (readVersion === undefined || hasSourceTable) && !ledger.find(requestId)) {
      await fenceEarlierTries(UNCHANGED);
      if (ledger.find(requestId)?.member.operation !== UNCHANGED) reply = (await replayed()) ?? reply;
    }
  } catch (error) {
    if (hasReason(error, "OUTCOME_UNKNOWN") || signal.aborted) throw error;
    if (firstSentAt && mayDifferByTry(error, readVersion, hasSourceTable)) await fenceEarlierTries(REFUSED);
    else if (toLakegateError(error).status !== "UNAVAILABLE") await sequencer.newest();
    reply = await replayed();
    if (!reply) {
      await ledger.save();
      throw error;
    }
  }
  await ledger.save();
  return reply;
}

function replay({ version, member }: Receipt, sent: CommitMember): Reply {
  if (member.digest !== sent.digest) {
    const detail = `the request id ${member.requestId} committed as version ${version} with other content`;
    throw new LakegateError("ALREADY_EXISTS", detail);
  }
  return {
    ...unchanged(version),
    ...countsOf({ members: [member] }),
    unusedFiles: member.unusedFiles ?? [],
    replayed: true,
  };
}

/** Any other refusal is one that every try of the request meets. */
function mayDifferByTry(error: unknown, readVersion: bigint | undefined, hasSourceTable = false): boolean {
  const { reason, status, metadata } = toLakegateError(error);
  if (hasSourceTable && status !== "UNAVAILABLE" && reason !== "TABLE_REDIRECTED") return true;
  if (metadata.fallback === "timeout" || metadata.fallback === "error") return true;
  if (hasReason(error, "SNAPSHOT_TOO_OLD", "WRITER_PREPARED")) return true;
  // A change of definition can be undone before an earlier try looks.
  if (hasReason(error, "METADATA_CHANGED", "PROTOCOL_CHANGED")) return true;
  const isAboutRows =
    reason === "CONSTRAINT_VIOLATED" || reason === "DUPLICATE_SOURCE_KEY" || metadata.stage === "rows";
  return isAboutRows && readVersion === undefined;
}
