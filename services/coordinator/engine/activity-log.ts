import type { LakegateError } from "../../../lib/errors.ts";
import { traceOf } from "../rules/conflicts.ts";
import { type Activity, emptyPeriod, MAX_CONFLICTS, MINUTE_MS, merged, roundDown } from "./activity.ts";
import type { Context } from "./context.ts";

/** The request that a conflict refused. */
export interface Loser {
  readonly operation: string;
  readonly requestId: string;
  readonly writer: string;
  readonly principal?: string | undefined;
  readonly readVersion?: bigint | undefined;
}

/** What a refusal said that may quote rows. It is never stored. */
export interface Quotes {
  readonly message: string;
  readonly predicate: string | undefined;
  readonly file: string | undefined;
  readonly row: string | undefined;
}

/** A table's commits and conflicts on this coordinator, until they are taken to be stored. */
export class ActivityLog {
  /** Hears that there is more to store. */
  onNews = (_isConflict: boolean): void => {};
  readonly #context: Context;
  readonly #label: string;
  #news: Activity = { conflicts: [], periods: [] };
  /** By the conflict's id, oldest first. */
  readonly #quotes = new Map<string, Quotes>();

  constructor(context: Context, tableLabel: string) {
    this.#context = context;
    this.#label = tableLabel;
  }

  get news(): Activity {
    return this.#news;
  }

  takeNews(): Activity {
    const news = this.#news;
    this.#news = { conflicts: [], periods: [] };
    return news;
  }

  count(what: "commits" | "conflicts" | "avoided"): void {
    const nowMs = this.#context.environment.now();
    const startMs = roundDown(nowMs, MINUTE_MS);
    let period = this.#news.periods.at(-1);
    if (period?.startMs !== startMs) {
      // That bounds them while storage is away.
      this.#news = merged([this.#news], nowMs);
      period = emptyPeriod(startMs);
      this.#news.periods.push(period);
    }
    period[what]++;
    this.onNews(what === "conflicts");
  }

  recordConflict(
    { operation, requestId, writer, principal, readVersion = 0n }: Loser,
    error: LakegateError,
  ): void {
    const { environment, metrics } = this.#context;
    const { reason, message } = error;
    const {
      winningVersion,
      winningWriter,
      tier = "metadata",
      fallback,
      predicate,
      file,
      row,
    } = error.metadata;
    const id = environment.uuid();
    const loser = { operation, requestId, writer, principal, readVersion: String(readVersion) };
    const verdict = { reason, winningVersion, winningWriter, tier, fallback, ...traceOf(error) };
    metrics.conflicts.inc({ table: this.#label, reason, tier });
    if (this.#news.conflicts.push({ id, timeMs: environment.now(), ...loser, ...verdict }) > MAX_CONFLICTS)
      this.#news.conflicts.shift();
    this.#quotes.set(id, { message, predicate, file, row });
    const [oldest = id] = this.#quotes.keys();
    if (this.#quotes.size > MAX_CONFLICTS) this.#quotes.delete(oldest);
    this.count("conflicts");
  }

  /** Known only of this coordinator's own conflicts, since it loaded the table. */
  quotesOf(id: string): Quotes | undefined {
    return this.#quotes.get(id);
  }

  /** Leaves only what is stored. */
  forgetValues(): void {
    this.#quotes.clear();
  }
}
