import { OneAtATime, rest } from "../../../../lib/deferred.ts";
import { TRUE } from "../../../../lib/expression/build.ts";
import { packedBins } from "../../../../lib/table/bins.ts";
import type { DataFile } from "../../../../lib/table/file.ts";
import type { Advance } from "../../../../lib/table/format.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { WorkList } from "../../engine/work.ts";
import { SETTINGS, settingOf } from "../../rules/settings.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { BINS_REWRITTEN, wornOf } from "../optimize/optimize.ts";
import { rewriteBin } from "../optimize/rewrite-bin.ts";
import { dueFiles, isCandidate, isTiny } from "./due-files.ts";
import type { Pace } from "./pace.ts";
import { REST_FACTOR } from "./policy.ts";

/** Looking costs a pass over the table's files, so a large table is looked at less often. */
const FILES_PER_ARRIVAL = 1_000;
/** A rest ends early once this many times the threshold have arrived, so that compaction keeps up with any writer. */
const OVERDUE_FACTOR = 4;
/** Unless the table says, this many tiny files are merged once it is quiet. */
const MIN_FILES_WHEN_QUIET = 2;

/** Its name among the running work. */
export const UPKEEP = "Upkeep";

/** Runs the work and gives true, unless the table is another coordinator's. */
export type IfOwner = (table: string, work: () => Promise<void>) => Promise<boolean>;

/** What starts a pass: files that have gathered, or a visit to a table that is still written, or is quiet. */
type Occasion = "gathered" | "busy" | "quiet";

/** Compacts one table, a bin at a time and beside its commits. */
export class Compactor {
  readonly #table: OpenTable;
  readonly #pace: Pace;
  readonly #ifOwner: IfOwner;
  readonly #work: WorkList;
  readonly #closing = new AbortController();
  readonly #passes = new OneAtATime<undefined>();
  /** Tiny files or deletes that must arrive before anything can be due, while the threshold stays `#minFiles`. */
  #arrivalsToWait = 0;
  #minFiles = 0;
  #binsLeft = 0;
  #restsUntilMs = 0;
  #resting: AbortController | undefined;
  #running: Promise<void> | undefined;

  constructor(table: OpenTable, pace: Pace, ifOwner: IfOwner, work: WorkList) {
    this.#work = work;
    this.#table = table;
    this.#pace = pace;
    this.#ifOwner = ifOwner;
  }

  count({ snapshot, steps }: Advance): void {
    if (!steps) this.#arrivalsToWait = 0;
    for (const { commit } of steps ?? []) {
      if (commit.record?.rowsUnchanged) continue;
      let addsDeletes = false;
      for (const { before, after } of commit.changes) {
        if (after && !before && isTiny(snapshot.layout, after)) this.#arrivalsToWait--;
        addsDeletes ||= after !== undefined && after.deletes.length > (before?.deletes.length ?? 0);
      }
      if (addsDeletes) this.#arrivalsToWait--;
    }
    if (this.#isOverdue) this.#resting?.abort();
  }

  /** Starts a pass in the background if enough has arrived, and others after it for as long as `isWanted`. */
  startIfDue(isWanted: () => boolean): void {
    const { head, context, name, label, sequencer } = this.#table;
    const { signal } = this.#closing;
    if (this.#running || signal.aborted || !isWanted()) return;
    const minFiles = settingOf(head, SETTINGS.autoOptimizeMinFiles);
    if (this.#arrivalsToWait > 0 && minFiles === this.#minFiles) return;
    this.#minFiles = minFiles;
    const work = async (): Promise<void> => {
      // The commit that made it due is answered first.
      await sequencer.currentRound();
      const restMs = this.#restsUntilMs - context.environment.now();
      this.#resting = new AbortController();
      if (restMs > 0 && !this.#isOverdue && !signal.aborted)
        await rest(context.environment, restMs, this.#resting.signal);
      signal.throwIfAborted();
      if (!(isWanted() && (await this.#ifOwner(name, () => this.pass("gathered", signal)))))
        this.#arrivalsToWait = minFiles;
    };
    this.#running = work()
      .catch((error: unknown) => {
        if (signal.aborted) return;
        [this.#arrivalsToWait, this.#binsLeft] = [minFiles, 0];
        context.metrics.upkeepFailures.inc({ table: label });
        context.logger.warn({ err: error, table: name }, "automatic compaction failed");
      })
      .then(() => {
        this.#running = undefined;
        this.startIfDue(isWanted);
      });
  }

  pass(occasion: Occasion, signal: AbortSignal): Promise<void> {
    const { context } = this.#table;
    return this.#passes.run(undefined, async () => {
      const snapshot = this.#table.head;
      const targetBytes = snapshot.layout.targetFileSizeBytes;
      const bins = packedBins(await this.#choose(snapshot, occasion, signal), targetBytes);
      const plan = { snapshot, targetBytes, zorderBy: [], bins };
      let workedMs = 0;
      this.#binsLeft = bins.length;
      const listed =
        bins.length > 0 ? this.#work.begin({ table: this.#table.name, operation: UPKEEP }) : undefined;
      try {
        for (const [done, bin] of bins.entries()) {
          listed?.report({ done, total: bins.length, unit: BINS_REWRITTEN });
          workedMs += await this.#pace.rowWork(signal, () => rewriteBin(this.#table, plan, bin, { signal }));
          this.#binsLeft--;
        }
      } finally {
        listed?.end();
      }
      if (bins.length > 0) this.#restsUntilMs = context.environment.now() + REST_FACTOR * workedMs;
    });
  }

  /** True if it leaves work undone. */
  async close(): Promise<boolean> {
    const wasWaiting = this.#running !== undefined && this.#arrivalsToWait < 0;
    this.#closing.abort();
    this.#resting?.abort();
    await this.#running;
    return wasWaiting || this.#binsLeft > 0;
  }

  get #isOverdue(): boolean {
    return -this.#arrivalsToWait > OVERDUE_FACTOR * this.#minFiles;
  }

  async #choose(snapshot: Snapshot, occasion: Occasion, signal: AbortSignal): Promise<DataFile[]> {
    const { layout, files, properties } = snapshot;
    const ordering = snapshot.ordering();
    const usual = settingOf(snapshot, SETTINGS.autoOptimizeMinFiles);
    const settles = occasion === "quiet" && !(SETTINGS.autoOptimizeMinFiles.key in properties);
    // Files that arrive during the pass are not in it, and still count.
    this.#arrivalsToWait = 0;
    const candidates = await files.listInTurns(
      TRUE,
      this.#table.context.environment,
      signal,
      (file) => isCandidate(layout, file) && !ordering?.isForeign?.(file),
    );
    const minFiles = settles ? MIN_FILES_WHEN_QUIET : usual;
    const { due, fullest } = dueFiles(layout, candidates, minFiles, occasion !== "quiet");
    this.#arrivalsToWait += Math.max(1, usual - fullest, files.size / FILES_PER_ARRIVAL);
    if (occasion !== "gathered") {
      const masked = candidates.filter((file) => file.deletes.length > 0 && !due.has(file));
      for (const file of masked) if (file.deletes.some(({ kind }) => kind === "equality")) due.add(file);
      const byPosition = masked.filter((file) => !due.has(file));
      for (const file of await wornOf(this.#table, layout, byPosition, { signal })) due.add(file);
    }
    return candidates.filter((file) => due.has(file));
  }
}
