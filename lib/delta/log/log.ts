import pLimit from "p-limit";
import type { Database } from "../../duckdb/database.ts";
import type { Environment } from "../../environment.ts";
import { hasReason } from "../../errors.ts";
import type { Alteration } from "../../table/alteration.ts";
import type { CommitSummary, TableChange } from "../../table/change.ts";
import type { Erasure } from "../../table/erasure.ts";
import type {
  Advance,
  Overwrites,
  Past,
  PendingCommit,
  Relocation,
  Retention,
  Step,
  TableLog,
} from "../../table/format.ts";
import type { Snapshot } from "../../table/snapshot.ts";
import { nextDefinition } from "../alter/definition.ts";
import { writeCheckpoint } from "../checkpoint/writer.ts";
import { commitActions } from "../commit/commit-actions.ts";
import { IN_COMMIT_TIMESTAMPS, parseInteger, SOLE_WRITER } from "../protocol/properties.ts";
import { SOLE_WRITER_FEATURE, unknownToWriter } from "../protocol/protocol.ts";
import { assertRelocatable, copyStages } from "../retention/copy-plan.ts";
import { DeltaErasure } from "../retention/erasure.ts";
import { DeltaRetention } from "../retention/retention.ts";
import { asDelta, DeltaSnapshot } from "../snapshot/snapshot.ts";
import { type DeltaCommitter, LogCommitter } from "./committer.ts";
import { Continuity } from "./continuity.ts";
import { commitName, type LogFolder } from "./folder.ts";
import { fromSegment, loadSnapshot } from "./loader.ts";
import { DeltaOverwrites } from "./overwrites.ts";
import { DeltaPast } from "./past.ts";
import { RecentVersions, type Version } from "./recent-versions.ts";

/** Unless the table says, checkpoints are further apart the more files each must hold. */
const CHECKPOINT_INTERVAL = { least: 100, most: 1_000, filesPerCommit: 1_000 };
/** Further behind than this, a caller gets the newest snapshot without the steps. */
const MAX_STEPS = 10_000;

export class DeltaLog implements TableLog {
  readonly past: Past;
  readonly retention: Retention;
  readonly erasure: Erasure;
  readonly relocation: Relocation = { assertRelocatable, copyStages };
  readonly overwrites: Overwrites;
  readonly #folder: LogFolder;
  readonly #database: Database;
  readonly #environment: Environment;
  readonly #continuity: Continuity;
  readonly #committer: DeltaCommitter;
  readonly #checkpointing = pLimit(1);
  readonly #recent = new RecentVersions();
  /** The newest checkpoint that `maintain` has seen or written. */
  #checkpointed: { tableId: string; version: bigint } | undefined;

  constructor(folder: LogFolder, database: Database, environment: Environment, committer?: DeltaCommitter) {
    this.#folder = folder;
    this.#database = database;
    this.#environment = environment;
    this.past = new DeltaPast(folder, this);
    this.retention = new DeltaRetention(folder, database, environment);
    this.erasure = new DeltaErasure(folder, database, environment, this.#checkpointing);
    this.overwrites = new DeltaOverwrites(folder);
    this.#continuity = new Continuity(folder, database, environment);
    this.#committer = committer ?? new LogCommitter(folder, this.#continuity);
  }

  async latest(): Promise<Snapshot> {
    this.#recent.clear();
    const snapshot = await loadSnapshot(this.#folder, this.#database, undefined, this.#recent);
    this.#continuity.noteSeen(snapshot);
    return snapshot;
  }

  async snapshotAt(version: bigint): Promise<Snapshot> {
    const known = this.#recent.get(version);
    if (known && (await this.#isInPlace(known)))
      return new DeltaSnapshot(this.#folder.table, known.state, known.position);
    return loadSnapshot(this.#folder, this.#database, version);
  }

  async advance(from: Snapshot): Promise<Advance> {
    const start = asDelta(from);
    const steps = await this.#stepsAfter(start);
    if (!steps || !(await this.#continuity.holds(start)))
      return { snapshot: await this.latest(), steps: undefined };
    const snapshot = steps.at(-1)?.snapshot ?? start;
    this.#continuity.noteSeen(asDelta(snapshot));
    for (const [index, step] of steps.entries())
      this.#remember(asDelta(steps[index - 1]?.snapshot ?? start), step);
    return { snapshot, steps };
  }

  async *history(from: Snapshot, latest: bigint = from.version): AsyncIterable<CommitSummary> {
    // Cleanup goes oldest first, so one read vouches for all that is remembered.
    const known = this.#recent
      .upTo(asDelta(from).position)
      .filter(({ position }) => position.version <= latest);
    const last = known.at(-1);
    const kept = last && (await this.#isInPlace(last)) ? known.map(({ summary }) => summary) : [];
    yield* kept.slice(0, -1);
    let oldest = kept.at(-1);
    const first = latest < from.version ? latest : from.version;
    for await (const { summary } of this.#folder.outlines(first - BigInt(kept.length))) {
      if (oldest) yield oldest;
      oldest = summary;
    }
    if (oldest && (await this.#canStartLog(oldest.version))) yield oldest;
  }

  altered(snapshot: Snapshot, alterations: readonly Alteration[]): Snapshot {
    const base = asDelta(snapshot);
    const { actions } = nextDefinition(base, { alterations }, this.#environment.now(), this.#environment);
    return new DeltaSnapshot(
      this.#folder.table,
      Object.assign(
        { ...base.state },
        ...actions.map(({ protocol, metaData }) => (protocol ? { protocol } : { metadata: metaData })),
      ),
      base.position,
      base,
    );
  }

  async prepare(base: Snapshot, change: TableChange): Promise<PendingCommit> {
    const actions = commitActions(
      asDelta(base),
      change,
      this.#environment,
      await this.#timeToPass(asDelta(base), change),
    );
    const pending = this.#committer.propose(asDelta(base), actions);
    await this.#continuity.lookAhead(asDelta(base));
    return {
      publish: async () => {
        const outcome = await pending.publish();
        if (outcome.kind === "committed" && !outcome.isBaseOverwritten)
          this.#remember(asDelta(base), outcome.step);
        return outcome;
      },
    };
  }

  whyShared(snapshot: Snapshot): string | undefined {
    const isSole = asDelta(snapshot).rules.isActive(SOLE_WRITER_FEATURE, SOLE_WRITER);
    return isSole ? undefined : `${SOLE_WRITER} has not been set to true`;
  }

  async maintain(newest: Snapshot): Promise<void> {
    const snapshot = asDelta(newest);
    const { tableId, version, state, properties } = snapshot;
    const { least, most, filesPerCommit } = CHECKPOINT_INTERVAL;
    const usual = Math.min(Math.max(Math.floor(state.entries.size / filesPerCommit), least), most);
    const interval = BigInt(parseInteger(properties["delta.checkpointInterval"], 1) ?? usual);
    const known = this.#checkpointed?.tableId === tableId ? this.#checkpointed.version : 0n;
    if (version - known < interval || !state.protocol || unknownToWriter(state.protocol)) return;

    // Another engine, or an earlier run, may have written one meanwhile.
    const found = (await this.#folder.list(version - interval + 1n)).checkpoints[0]?.version;
    if (found === undefined) await this.#checkpointing(() => this.#checkpoint(snapshot));
    this.#checkpointed = { tableId, version: found ?? version };
  }

  #remember(previous: DeltaSnapshot, { snapshot, commit }: Step): void {
    const { changes: _changes, changeFiles: _changeFiles, ...summary } = commit;
    const { state, position } = asDelta(snapshot);
    this.#recent.add({ state, position, summary }, previous.position);
  }

  async #isInPlace({ position: { version, head } }: Version): Promise<boolean> {
    return head !== undefined && (await this.#folder.startsWith(version, head)) === true;
  }

  /** The first in-commit timestamp must also pass the time of the previous commit's file. */
  async #timeToPass(
    { position, rules }: DeltaSnapshot,
    { alterations, restore }: TableChange,
  ): Promise<number> {
    const mayEnable =
      !rules.isActive("inCommitTimestamp", IN_COMMIT_TIMESTAMPS) && Boolean(restore ?? alterations?.length);
    const location = this.#folder.locate(commitName(position.version));
    const file = mayEnable ? await this.#folder.storage.stat(location) : undefined;
    return Math.max(position.timestampMs ?? 0, Math.ceil(file?.modifiedMs ?? 0));
  }

  /** Cleanup stops at a checkpoint. A commit just before that is a stalled writer's stray, and never counted. */
  async #canStartLog(version: bigint): Promise<boolean> {
    if (version === 0n) return true;
    const { checkpoints } = await this.#folder.list(version - 1n);
    return checkpoints.some((checkpoint) => checkpoint.version <= version);
  }

  #checkpoint(snapshot: DeltaSnapshot): Promise<void> {
    return fromSegment(this.#folder, snapshot.version, (segment) =>
      writeCheckpoint({
        folder: this.#folder,
        database: this.#database,
        snapshot,
        segment,
        nowMs: this.#environment.now(),
        mayPublish: () => this.#continuity.holds(snapshot),
      }),
    );
  }

  /** Undefined if there are too many, or one cannot be read; the newest version may be readable all the same. */
  async #stepsAfter(start: DeltaSnapshot): Promise<Step[] | undefined> {
    const steps: Step[] = [];
    let snapshot = start;
    try {
      for await (const file of this.#folder.commits(
        start.version + 1n,
        start.version + BigInt(MAX_STEPS + 1),
      )) {
        const step = snapshot.after(file);
        steps.push(step);
        snapshot = step.snapshot;
      }
    } catch (error) {
      if (hasReason(error, "UNSUPPORTED_FEATURE", "TABLE_CORRUPT", "SNAPSHOT_TOO_OLD")) return undefined;
      throw error;
    }
    return steps.length > MAX_STEPS ? undefined : steps;
  }
}
