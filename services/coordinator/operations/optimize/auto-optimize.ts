import { TRUE } from "../../../../lib/expression/build.ts";
import { byPartition, packedBins } from "../../../../lib/table/bins.ts";
import type { DataFile } from "../../../../lib/table/file.ts";
import type { Advance } from "../../../../lib/table/format.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Extension } from "../../engine/extension.ts";
import { SETTINGS, settingOf } from "../../rules/settings.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { rewriteBin } from "./rewrite-bin.ts";

/** Far under what Optimize merges, or a growing file would be rewritten for every few new rows. */
const TINY_SHARE = 1 / 8;
/** Looking costs a pass over the table's files, so a large table is looked at less often. */
const FILES_PER_ARRIVAL = 1_000;

/** Compacts, one bin at a time and beside the commits, each partition that has gathered many tiny files. */
export class AutoOptimize implements Extension {
  readonly #table: OpenTable;
  readonly #closing = new AbortController();
  /** A coordinator that only reads the table leaves it alone. */
  #isWriting = false;
  /** Tiny files that must arrive before a partition can be due, while the threshold stays `#minFiles`. */
  #arrivalsToWait = 0;
  #minFiles = 0;
  #running: Promise<void> | undefined;

  readonly #isDefault: boolean;

  constructor(table: OpenTable, upkeep: boolean) {
    this.#isDefault = upkeep && (table.entry.isCreated ?? table.entry.ownsFolder);
    this.#table = table;
  }

  async ready(): Promise<void> {
    this.#isWriting = true;
  }

  observe({ snapshot, steps = [] }: Advance): void {
    for (const { commit } of steps) {
      if (commit.record?.rowsUnchanged) continue;
      for (const { before, after } of commit.changes) {
        if (after && !before && isTiny(snapshot, after)) this.#arrivalsToWait--;
      }
    }
    this.#startIfDue();
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#running;
  }

  #startIfDue(): void {
    const { head, context, name } = this.#table;
    if (this.#running || !this.#isWriting || this.#closing.signal.aborted) return;
    if (!(this.#isDefault || settingOf(head, SETTINGS.autoOptimize)) || head.redirect) return;
    const minFiles = settingOf(head, SETTINGS.autoOptimizeMinFiles);
    if (this.#arrivalsToWait > 0 && minFiles === this.#minFiles) return;
    this.#minFiles = minFiles;
    // It starts a moment later, so that the commit that made it due is answered first.
    this.#running = this.#table.sequencer
      .currentRound()
      .then(() => this.#compact(minFiles))
      .catch((error: unknown) => {
        this.#arrivalsToWait = minFiles;
        if (!this.#closing.signal.aborted)
          context.logger.warn({ err: error, table: name }, "automatic compaction failed");
      })
      .then(() => {
        this.#running = undefined;
        this.#startIfDue();
      });
  }

  async #compact(minFiles: number): Promise<void> {
    const { head: snapshot, context } = this.#table;
    const { signal } = this.#closing;
    // Files that arrive during the pass are not in it, and still count.
    this.#arrivalsToWait = 0;
    const partitions = byPartition(
      await snapshot.files.listInTurns(TRUE, context.environment, signal, (file) => isTiny(snapshot, file)),
    );
    const due = partitions.filter(({ length }) => length >= minFiles);
    // A compacted partition may be left with one tiny file.
    const fullest = partitions.reduce(
      (most, { length }) => Math.max(most, length < minFiles ? length : 1),
      0,
    );
    this.#arrivalsToWait += Math.max(1, minFiles - fullest, snapshot.files.size / FILES_PER_ARRIVAL);
    const targetBytes = snapshot.layout.targetFileSizeBytes;
    const plan = { snapshot, targetBytes, zorderBy: [], bins: packedBins(due.flat(), targetBytes) };
    for (const bin of plan.bins) await rewriteBin(this.#table, plan, bin, { signal });
  }
}

function isTiny({ layout }: Snapshot, file: DataFile): boolean {
  return file.sizeBytes < TINY_SHARE * layout.targetFileSizeBytes;
}
