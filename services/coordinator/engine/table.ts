import { LRUCache } from "lru-cache";
import { OneAtATime } from "../../../lib/deferred.ts";
import { hasReason, LakegateError } from "../../../lib/errors.ts";
import type { Alteration } from "../../../lib/table/alteration.ts";
import { ERASE } from "../../../lib/table/commit-record.ts";
import type { Advance, Step, TableLog } from "../../../lib/table/format.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { tableShare } from "../../../lib/tasks/share.ts";
import { historyMissing } from "../rules/conflicts.ts";
import { ActivityLog } from "./activity-log.ts";
import type { Context } from "./context.ts";
import { Gathering } from "./gathering.ts";
import { KnownChanges } from "./known-changes.ts";
import { namingLostFiles } from "./lost-files.ts";
import { RequestLedger } from "./request-ledger.ts";
import { Sequencer } from "./sequencer.ts";
import { TemporaryFiles } from "./temporary-files.ts";

const MAX_OLD_SNAPSHOTS = 4;
/** How many commits from storage a transaction holds in memory at once. */
const STEPS_PER_RUN = 1_000;

/** One piece of work on one table. */
export interface Job {
  readonly table: Table;
  readonly signal: AbortSignal;
  readonly temporaryFiles: TemporaryFiles;
  /** Set while its plan may commit nothing, as under its table's lock: what its own version must hold instead. */
  readonly deferred?: Alteration[] | undefined;
}

/** `owners` are the jobs that this one works for. A commit of it keeps their files too. */
export function newJob(table: Table, signal: AbortSignal, owners: readonly Job[] = []): Job {
  const temporaryFiles = new TemporaryFiles(
    table.context,
    table.location,
    owners.map((each) => each.temporaryFiles),
  );
  return { table, signal, temporaryFiles };
}

/** Runs `work`, and then deletes the files that it did not keep. */
export function withJob<Result>(
  table: Table,
  signal: AbortSignal,
  work: (job: Job) => Promise<Result>,
  owners: readonly Job[] = [],
): Promise<Result> {
  const job = newJob(table, signal, owners);
  return work(job).finally(() => job.temporaryFiles.sweep());
}

/** A table that this coordinator holds in memory, as the engine knows it. */
export class Table {
  readonly context: Context;
  readonly name: string;
  /** The table's label in metrics. */
  readonly label: string;
  readonly log: TableLog;
  readonly ledger: RequestLedger;
  readonly sequencer: Sequencer;
  readonly activity: ActivityLog;
  readonly gathering: Gathering;
  readonly knownChanges = new KnownChanges();
  /** By request id. */
  readonly inFlight = new OneAtATime<string>();
  readonly #oldSnapshots = new LRUCache<bigint, Promise<Snapshot>>({ max: MAX_OLD_SNAPSHOTS });

  constructor(context: Context, name: string, log: TableLog, head: Snapshot) {
    const newest = (): Promise<Snapshot> => this.sequencer.newest();
    this.context = { ...context, tasks: namingLostFiles(tableShare(context.tasks), newest) };
    this.name = name;
    this.label = context.metrics.tableLabel(name);
    this.log = log;
    this.ledger = new RequestLedger(context, log, head);
    this.sequencer = new Sequencer(context, log, head, this.ledger);
    this.gathering = new Gathering(context.environment);
    this.activity = new ActivityLog(context, this.label);
    this.sequencer.extensions.push({ observe: (advance) => this.#forgetPast(advance) });
  }

  /** The newest snapshot that this coordinator knows of. Another writer may be ahead. */
  get head(): Snapshot {
    return this.sequencer.timeline.head;
  }

  get location(): string {
    return this.head.layout.location;
  }

  /** With no version, the newest, confirmed by storage. */
  async snapshotAt(version: bigint | undefined): Promise<Snapshot> {
    if (version === undefined) return this.sequencer.newest();
    if (version < 0n) throw new LakegateError("VERSION_NOT_FOUND", `there is no version ${version}`);
    if (version > this.head.version) await this.sequencer.newest();
    const recent = this.sequencer.timeline.snapshotAt(version);
    if (recent) return recent;
    const loading = this.#oldSnapshots.get(version) ?? this.log.snapshotAt(version);
    this.#oldSnapshots.set(version, loading);
    return loading.catch((error: unknown) => {
      this.#oldSnapshots.delete(version);
      throw error;
    });
  }

  /** Asks storage only if the table was redirected, or frozen, when it was last seen. */
  async assertNotRedirected(): Promise<void> {
    if (this.head.redirect) (await this.sequencer.newest()).assertWritable({ removesRows: false });
  }

  /** The commits since `from`, in runs, each with the snapshot that it leads to. The last leads to the head. */
  async *runsAfter(from: Snapshot): AsyncGenerator<{ snapshot: Snapshot; steps: readonly Step[] }> {
    const recent = this.sequencer.timeline.stepsAfter(from.version);
    if (recent) return yield { snapshot: this.head, steps: recent };
    const head = await this.sequencer.newest();
    let steps: Step[] = [];
    for await (const step of this.#winners(from, head)) {
      if (steps.push(step) < STEPS_PER_RUN) continue;
      yield { snapshot: step.snapshot, steps };
      steps = [];
    }
    yield { snapshot: head, steps };
  }

  /** After a gap, an old number may stand for other content, and an erasure may lie in it. */
  #forgetPast({ steps }: Advance): void {
    const erasures = steps?.flatMap(
      ({ commit }) => commit.record?.members.filter(({ operation }) => operation === ERASE) ?? [],
    );
    if (erasures?.length === 0) return;
    this.#oldSnapshots.clear();
    this.knownChanges.clear();
    this.activity.forgetValues();
    for (const { erasedThrough } of erasures ?? [])
      if (erasedThrough !== undefined) this.sequencer.timeline.forgetThrough(BigInt(erasedThrough));
  }

  async *#winners(from: Snapshot, head: Snapshot): AsyncGenerator<Step> {
    try {
      yield* this.log.past.winners(from, head);
    } catch (error) {
      // A version on the way may be unreadable although the newest is not.
      const isOfThePast = hasReason(error, "SNAPSHOT_TOO_OLD", "UNSUPPORTED_FEATURE", "TABLE_CORRUPT");
      throw isOfThePast && !error.metadata.missing ? historyMissing(from.version) : error;
    }
  }

  countRewrite({ files, rows, bytes }: { files: number; rows: number; bytes: number }): void {
    if (files === 0) return;
    const { metrics } = this.context;
    const labels = { table: this.label };
    metrics.rewrittenFiles.inc(labels, files);
    metrics.rewrittenRows.inc(labels, rows);
    metrics.rewrittenBytes.inc(labels, bytes);
    metrics.rewriteSize.observe(bytes);
  }

  async close(): Promise<void> {
    await this.sequencer.close();
    await this.ledger.close();
  }
}
