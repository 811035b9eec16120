import { OneAtATime } from "../../../../lib/deferred.ts";
import { present } from "../../../../lib/errors.ts";
import { type Activity, merged } from "../../engine/activity.ts";
import type { Extension } from "../../engine/extension.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import type { Registry } from "../../tables/registry.ts";
import { ActivityRecords, activityKeyOf, type Batch } from "./activity-records.ts";

/** How long a conflict waits to be stored, and the least time between two writes. */
const CONFLICT_DELAY_MS = 100;
const PAUSE_MS = 1_000;
/** Counts alone are worth fewer writes. */
const COUNTS_DELAY_MS = 30_000;
const RETRY_MS = { first: 2_000, most: 60_000 };

/** Stores a table's activity behind its commits, none of which waits for that or fails by it. */
export class ActivityKeeper implements Extension {
  readonly #table: OpenTable;
  readonly #registry: Registry;
  readonly #records: ActivityRecords;
  readonly #flushes = new OneAtATime<undefined>();
  /** Taken from the log, and not known to be stored. */
  #batch: Batch | undefined;
  #timer: { readonly dueMs: number; cancel(): void } | undefined;
  #pausesUntilMs = 0;
  #failures = 0;
  #isClosed = false;

  constructor(table: OpenTable, registry: Registry, warehouse: string) {
    this.#table = table;
    this.#registry = registry;
    this.#records = new ActivityRecords(table.context, warehouse, table.entry);
    table.activity.onNews = (isConflict) =>
      this.#flushWithin(isConflict ? CONFLICT_DELAY_MS : COUNTS_DELAY_MS);
  }

  /** What is stored, with what this coordinator has yet to store. */
  async read(): Promise<Activity> {
    await this.#records.refresh();
    // A batch is let go only once the known record has it, so a flush meanwhile neither hides nor doubles it.
    const stored = this.#records.known;
    const waiting = this.#batch && !stored?.batches.includes(this.#batch.id) ? this.#batch : undefined;
    const { activity, context } = this.#table;
    return merged(
      [stored, waiting, activity.news].flatMap((part) => part ?? []),
      context.environment.now(),
    );
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#flush();
  }

  #flushWithin(delayMs: number): void {
    const { environment } = this.#table.context;
    const nowMs = environment.now();
    const dueMs = Math.max(nowMs + delayMs, this.#pausesUntilMs);
    if (this.#isClosed || (this.#timer && this.#timer.dueMs <= dueMs)) return;
    this.#timer?.cancel();
    // It stays set until the flush begins, so that no second one queues behind a slow write.
    const flush = (): void => {
      this.#timer = { dueMs: -Infinity, cancel: () => {} };
      void this.#flush();
    };
    this.#timer = { dueMs, cancel: environment.after(dueMs - nowMs, flush) };
  }

  #flush(): Promise<void> {
    const { name, context } = this.#table;
    return this.#flushes.run(undefined, async () => {
      this.#timer?.cancel();
      this.#timer = undefined;
      this.#pausesUntilMs = context.environment.now() + PAUSE_MS;
      const isStored = await this.#store().catch((error: unknown) => {
        context.logger.warn(
          { err: error, table: name },
          "the table's conflicts and counts could not be stored",
        );
      });
      this.#failures = isStored ? 0 : this.#failures + 1;
      if (isStored) return;
      const waitMs = Math.min(RETRY_MS.first * 2 ** (this.#failures - 1), RETRY_MS.most);
      this.#pausesUntilMs = context.environment.now() + waitMs;
      this.#flushWithin(waitMs);
    });
  }

  async #store(): Promise<boolean> {
    const { activity, context } = this.#table;
    const hasNews = (): boolean => activity.news.periods.length > 0;
    if (!this.#batch && !hasNews()) return true;
    if (!(await this.#storeBatch())) return false;
    if (hasNews()) this.#batch = { ...activity.takeNews(), id: context.environment.uuid() };
    if (!(await this.#storeBatch())) return false;
    // A drop frees the name and then removes the records. Asking after the write leaves none behind either way.
    if (await this.#isDropped()) await this.#records.remove();
    return true;
  }

  async #storeBatch(): Promise<boolean> {
    if (this.#batch && (await this.#records.add(this.#batch))) this.#batch = undefined;
    return this.#batch === undefined;
  }

  async #isDropped(): Promise<boolean> {
    const { name, entry } = this.#table;
    const named = (await this.#registry.lookUp(name))?.content.table;
    if (named?.tableId === entry.tableId && named.namedMs === entry.namedMs) return false;
    const all = await this.#registry.list({ limit: Infinity });
    const key = activityKeyOf(entry);
    return !all.some(([, other]) => activityKeyOf(other) === key);
  }
}

export function activityOf({ sequencer }: OpenTable): Promise<Activity> {
  const keeper = sequencer.extensions.find((extension) => extension instanceof ActivityKeeper);
  return present(keeper, "a keeper of the table's activity").read();
}
