import { allFinished, groupBy } from "../../../../lib/collections.ts";
import { sleep } from "../../../../lib/environment.ts";
import { hasReason, LakegateError, toLakegateError } from "../../../../lib/errors.ts";
import { callForEach } from "../../../../lib/storage/parallel.ts";
import { markAmong, OVERWRITTEN, overwrittenBy } from "../../../../lib/table/commit-record.ts";
import type { Overwrites, StampedVersion, Step } from "../../../../lib/table/format.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { run } from "../../engine/run.ts";
import { type Job, newJob, withJob } from "../../engine/table.ts";
import { type Transaction, transactionOn } from "../../rules/transaction.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { afterRedo } from "../writers/recovery.ts";
import { isPassing } from "../writers/settle.ts";
import { writersOf } from "../writers/table-writers.ts";
import type { Copies } from "./copies.ts";
import {
  baseOf,
  type CopiedVersion,
  isRespelled,
  membersOf,
  type Plan,
  planRepair,
  type Redo,
  redosOf,
} from "./plan.ts";
import { redo, requestIdOf } from "./redo.ts";

// The repair after an overwrite: read the log as it now is, commit a version that marks the break and takes back
// what built on the overwritten one, and commit the transactions again through validation. Each of them binds a
// request id, and the copies go last, so any coordinator can finish what another began.

const COPY_WAIT_MS = 2_000;
const COPY_POLL_MS = 50;

export interface RepairJob {
  readonly table: OpenTable;
  readonly overwrites: Overwrites;
  readonly copies: Copies;
  readonly signal: AbortSignal;
  /** Like `signal`, but also fires once the coordinator finds that the log is no longer what it has just read. */
  untilDisturbed(): AbortSignal;
  /** Throws if a further version has been overwritten, which may be why a step failed. */
  assertUndisturbed(): Promise<void>;
}

/** The log as it now is, from the first version that a repair concerns. */
interface Reading {
  readonly base: Snapshot;
  readonly steps: readonly Step[];
}

export function overtaken(detail: string): LakegateError {
  return new LakegateError("STORAGE_UNAVAILABLE", detail, { metadata: { stage: "repair" } });
}

/** Whether the repair only needs planning again. */
export function wasOvertaken(error: unknown): boolean {
  return toLakegateError(error).metadata.stage === "repair";
}

/** `broken` are the acknowledged versions that the log no longer holds, oldest first. */
export async function repair(outer: RepairJob, broken: readonly StampedVersion[]): Promise<void> {
  const { table, copies } = outer;
  const { base, steps } = await readLogAgain(outer, await firstConcerned(outer, broken));
  const job = { ...outer, signal: outer.untilDisturbed() };
  await table.ledger.ready();
  const stepAt = new Map(steps.map((step) => [step.commit.version, step]));
  const own = (await readCopies(job, broken)).filter((copy) => {
    const step = stepAt.get(copy.version);
    return !step || !isRespelled(copy, step);
  });
  // The log ends before these, as in a folder that was put back from a backup, or no longer leads to them.
  for (const copy of own.filter(({ version }) => !stepAt.has(version))) {
    await giveUp(
      job,
      redosOf(copy),
      new LakegateError("SNAPSHOT_TOO_OLD", `the log does not lead to version ${copy.version}`),
    );
  }
  const overwritten = own.filter(({ version }) => stepAt.has(version));
  if (base && overwritten.length > 0) {
    const others = await readCopies(job, await soundAmong(job, steps, broken));
    await redoAll(job, { base, steps }, overwritten, others);
  }
  await table.ledger.save();
  for (const each of broken.toReversed()) await copies.remove(each);
}

/** The copies of Lakegate's versions among the steps. Another coordinator may be about to write its latest. */
async function soundAmong(
  job: RepairJob,
  steps: readonly Step[],
  broken: readonly StampedVersion[],
): Promise<StampedVersion[]> {
  const { environment } = job.table.context;
  const stamps = new Set(broken.map(({ stamp }) => stamp));
  const own = new Map(
    steps.flatMap(({ commit }) => (commit.record ? [[commit.version, commit.timestampMs] as const] : [])),
  );
  for (let waitedMs = 0; ; waitedMs += COPY_POLL_MS) {
    const listed = (await job.copies.list(steps[0]?.commit.version)).filter(
      ({ stamp }) => !stamps.has(stamp),
    );
    const versions = new Set(listed.map(({ version }) => version));
    const isAwaited = [...own].some(
      ([version, timeMs]) => !versions.has(version) && timeMs > environment.now() - COPY_WAIT_MS,
    );
    if (isAwaited && waitedMs < COPY_WAIT_MS) await sleep(environment, COPY_POLL_MS);
    else {
      await job.assertUndisturbed();
      return listed.filter(({ version }) => own.has(version));
    }
  }
}

/** An overwritten mark concerns all that its own repair did. */
async function firstConcerned({ copies }: RepairJob, broken: readonly StampedVersion[]): Promise<bigint> {
  const versions = [];
  for (const each of broken) {
    const copy = await copies.read(each);
    versions.push(BigInt((typeof copy === "object" && markAmong(membersOf(copy))?.redoOf) || each.version));
  }
  return versions.reduce(earlierOf);
}

function earlierOf(left: bigint, right: bigint): bigint {
  return left < right ? left : right;
}

/** From `first` on, or from further back if a mark since then reaches there. */
async function readLogAgain(
  job: RepairJob,
  first: bigint,
): Promise<Partial<Reading> & Pick<Reading, "steps">> {
  const { table, overwrites } = job;
  const base = await table.log.snapshotAt(first - 1n).catch((error: unknown) => {
    if (!hasReason(error, "VERSION_NOT_FOUND", "SNAPSHOT_TOO_OLD")) throw error;
    return undefined;
  });
  const steps = await table.sequencer.betweenRounds(async (publisher) => {
    const { steps = [] } = await publisher.readAgain(base);
    if (steps.length > 0) await overwrites.forgetFrom(first);
    return steps;
  });
  const reach = steps.flatMap(({ commit }) => overwrittenBy(commit.record) ?? []).reduce(earlierOf, first);
  return reach < first ? readLogAgain(job, reach) : { ...(base && { base }), steps };
}

/** Leaves out those that another coordinator has dealt with, and those of a table that was replaced. */
async function readCopies(
  { table, copies, signal }: RepairJob,
  versions: readonly StampedVersion[],
): Promise<CopiedVersion[]> {
  const read = async (each: StampedVersion): Promise<CopiedVersion[]> => {
    const copy = await copies.read(each);
    if (copy === "damaged") return [fromLedger(table, each)];
    return copy?.tableId === table.head.tableId ? [{ ...copy, version: each.version }] : [];
  };
  return (await callForEach(versions, signal, read)).flat();
}

/** Stands in for a damaged copy: it names the requests, and as a restore it can only be reported lost. */
function fromLedger({ ledger, head }: OpenTable, { version, stamp }: StampedVersion): CopiedVersion {
  const entries = ledger.entriesOf(version);
  const members = entries.length > 0 ? entries.map(({ member }) => member) : [{ operation: "unknown" }];
  const edits = { added: [], removed: [], masked: [] };
  return {
    formatVersion: 1,
    tableId: head.tableId,
    commitId: stamp,
    timeMs: entries[0]?.timeMs ?? 0,
    version,
    transactions: [{ operation: "restore", isolation: "serializable", ...edits, members }],
  };
}

async function redoAll(
  job: RepairJob,
  reading: Reading,
  overwritten: readonly CopiedVersion[],
  sound: readonly CopiedVersion[],
): Promise<void> {
  const { table } = job;
  const { ledger } = table;
  const { steps } = reading;
  const carried = new Set(
    [...steps.flatMap(({ commit }) => commit.record?.members ?? []), ...overwritten.flatMap(membersOf)].map(
      ({ requestId }) => requestId,
    ),
  );
  const isSettled = (each: Redo): boolean =>
    carried.has(requestIdOf(each)) ||
    ledger.find(requestIdOf(each)) !== undefined ||
    ledger.lost.has(each.name);
  // A repair that was cut off may not have told their writers.
  for (const each of overwritten.flatMap(redosOf)) {
    const version = ledger.find(requestIdOf(each))?.version;
    if (version !== undefined) await afterRedo(writersOf(table), each.members, version);
  }
  const plan = planRepair({ steps, overwritten, sound, isSettled });
  const refusal = plan.needsMark ? await mark(job, reading, plan) : undefined;
  if (refusal)
    return giveUp(
      job,
      overwritten.flatMap(redosOf).filter((each) => !isSettled(each)),
      refusal,
    );
  const detail =
    "another engine has built on versions that built on an overwritten one; check the table's rows";
  await giveUp(job, plan.hopeless, new LakegateError("CONCURRENT_TRANSACTION", detail));
  const unseen = new Set([...plan.retracted, ...overwritten.map(({ version }) => version)]);
  for (const groups of groupBy(plan.groups, ([leader]) => leader?.version).values())
    await allFinished(groups.map((group) => redoOrGiveUp(job, reading, group, unseen)));
}

async function redoOrGiveUp(
  job: RepairJob,
  { base, steps }: Reading,
  group: readonly Redo[],
  unseen: ReadonlySet<bigint>,
): Promise<void> {
  const { table, signal } = job;
  const lastRead = steps.at(-1)?.commit.version ?? base.version;
  let version: bigint;
  try {
    const start = baseOf(group, base, steps, unseen);
    if (!start)
      throw new LakegateError("CONCURRENT_TRANSACTION", "no version holds its files as it found them");
    version = await withJob(table, signal, (inner) => redo(inner, start, group, lastRead));
  } catch (error) {
    if (isPassing(error)) throw error;
    if (group.some((each) => table.ledger.find(requestIdOf(each))))
      throw overtaken("another coordinator repairs the table too");
    await job.assertUndisturbed();
    return giveUp(job, group, error);
  }
  const members = group.flatMap((each) => each.members).filter(({ operation }) => operation !== "redo");
  table.context.metrics.redoneRequests.inc({ table: table.label }, members.length);
  await afterRedo(writersOf(table), members, version);
}

/** Commits the version after which nothing that read an overwritten one can commit. Gives the cause if it never can. */
async function mark(
  job: RepairJob,
  { base, steps }: Reading,
  plan: Plan,
): Promise<LakegateError | undefined> {
  const { table, overwrites, signal } = job;
  const versions = plan.unmarked.map(String);
  const repair = { overwritten: versions, retracted: [...plan.retracted].map(String) };
  const members = [{ operation: OVERWRITTEN, redoOf: String(base.version + 1n), repair }];
  try {
    const restore = plan.kept && (await overwrites.replay(base, plan.kept));
    const planMark = (_job: Job, head: Snapshot): Transaction => {
      if (head.version !== steps.at(-1)?.commit.version)
        throw overtaken("the table changed while its repair was planned");
      const restoring =
        restore && ({ label: "restore", updates: [{ kind: "restore", target: restore }] } as const);
      return transactionOn(head, { members, requirements: [{ kind: "head", snapshot: head }], ...restoring });
    };
    await run(newJob(table, signal), { plan: planMark, isBlind: true });
  } catch (error) {
    if (isPassing(error) || hasReason(error, "TABLE_CORRUPT")) throw error;
    await job.assertUndisturbed();
    return toLakegateError(error);
  }
  table.context.metrics.overwrittenVersions.inc({ table: table.label }, versions.length);
  table.context.logger.error(
    { table: table.name, versions },
    "another engine overwrote acknowledged versions",
  );
  return undefined;
}

async function giveUp({ table }: RepairJob, group: readonly Redo[], thrown: unknown): Promise<void> {
  const { context, ledger } = table;
  const error = toLakegateError(thrown);
  for (const { name, operation, version, timeMs, members } of group) {
    const requests = members.filter((member) => !["redo", "reserve", OVERWRITTEN].includes(member.operation));
    // These changed nothing that a caller could miss.
    const isHarmless = operation === "compact" || operation === "vacuum" || requests.length === 0;
    if (isHarmless) continue;
    await afterRedo(writersOf(table), requests, undefined);
    if (ledger.lost.has(name)) continue;
    const noticedMs = context.environment.now();
    await ledger.lost.add(name, {
      formatVersion: 1,
      version: String(version),
      timeMs,
      noticedMs,
      reason: error.reason,
      members: requests,
    });
    context.logger.error(
      {
        table: table.name,
        version: String(version),
        reason: error.message,
        requests: requests.map(({ requestId, writer }) => ({ requestId, writer })),
      },
      "acknowledged requests are lost: another engine overwrote their version, and they cannot be committed again",
    );
  }
}
