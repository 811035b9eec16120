import { type Deferred, deferred, watching, whileAnyWaits } from "../../../lib/deferred.ts";
import { LakegateError, toLakegateError } from "../../../lib/errors.ts";
import type { Scope } from "../rules/scope.ts";
import { SETTINGS, settingOf } from "../rules/settings.ts";
import {
  announcement,
  type Combinable,
  type Combination,
  type Need,
  type Operation,
  type Outcome,
} from "./operation.ts";
import type { Reservation } from "./reservations.ts";
import { type Job, withJob } from "./table.ts";

/** Overtaken once, work holds its files. Overtaken this often, it holds what it read too. */
const SETBACKS_BEFORE_HOLDING_READS = 2;
/** This often, and while another coordinator writes, it asks that one to wait as well. */
const SETBACKS_BEFORE_ANNOUNCING = 4;
/** Work that has waited for this many prepared transactions keeps its turn, so as to be next. */
const WAITS_BEFORE_STAYING = 2;
const HOLD_MS = { least: 5_000, most: 5 * 60_000 };
/** A hold lasts this many times as long as the work has taken so far. */
const TIME_FACTOR = 3;
/** How often the log is read for the end of another coordinator's reservation. */
const POLL_MS = 25;

/** What became of a try that was shared with others. */
type Shared = Outcome | "again" | "overtaken" | "alone";

/** Combinable work in the queue. */
export class Waiter {
  readonly job: Job;
  readonly work: Combinable;
  /** Set once it has been taken along. */
  shared: Deferred<Shared> | undefined;

  constructor(job: Job, work: Combinable) {
    this.job = job;
    this.work = work;
  }
}

/** Decides, across all tries of one operation, what it waits for and what it keeps others from. */
export class Turn {
  readonly reservation: Reservation;
  /** True while the turn serves a whole party. */
  isShared = false;
  readonly #job: Job;
  readonly #run: (job: Job, operation: Operation, turn: Turn) => Promise<Outcome>;
  readonly #startedMs: number;
  #othersVersions: number;
  #scope: Scope = { paths: new Set(), reads: [] };
  #setbacks = 0;
  #announcesAt = SETBACKS_BEFORE_ANNOUNCING;
  #waits = 0;
  #isAlone = false;
  /** Since when it has had a turn that others could have shared. */
  #ledSinceMs: number | undefined;

  constructor(
    job: Job,
    run: (job: Job, operation: Operation, turn: Turn) => Promise<Outcome>,
    reservation?: Reservation,
  ) {
    const { sequencer, context } = job.table;
    this.#job = job;
    this.#run = run;
    this.reservation = reservation ?? sequencer.reservations.create();
    this.#startedMs = context.environment.now();
    this.#othersVersions = sequencer.othersVersions;
  }

  get hasSetbacks(): boolean {
    return this.#setbacks > 0;
  }

  noteSetback(scope: Scope = this.#scope): void {
    this.#scope = scope;
    this.#setbacks++;
  }

  /**
   * Waits for its turn if it has a `need`, or has been overtaken. Undefined if the caller is to go on with it.
   * Otherwise the try was made together with others.
   */
  async take(job: Job, need: Need | undefined): Promise<Outcome | "again" | undefined> {
    const { reservation } = this;
    const { table, signal } = this.#job;
    const { sequencer, context, gathering } = table;
    const isHolding = this.#setbacks > 0;
    const { paths, reads } = need ?? this.#scope;
    this.#scope = { paths, reads };
    if (reservation.kind === "prepared") {
      // Its commit is under way, so what only overtakes it can wait for that too.
      if (isHolding) reservation.work = {};
      return undefined;
    }
    if (!need && (!isHolding || this.isShared)) return undefined;
    const waiter = need?.work && !this.#isAlone && !this.isShared ? new Waiter(job, need.work) : undefined;
    if (!this.isShared) reservation.work = waiter ?? need?.work;
    if (waiter) gathering.noteArrival(paths);
    const tookMs = context.environment.now() - this.#startedMs;
    const durationMs = isHolding ? holdMsAfter(tookMs) : HOLD_MS.most;
    const scope = { paths, reads: this.#setbacks >= SETBACKS_BEFORE_HOLDING_READS ? reads : [] };
    await sequencer.reservations.take(reservation, isHolding ? "hold" : "turn", scope, durationMs, signal);
    if (!waiter?.shared && isHolding) await this.#keepOthersOut();
    const shared = await (waiter?.shared?.promise ?? (waiter && this.#lead(waiter)));
    if (shared === "overtaken") this.noteSetback();
    this.#isAlone ||= shared === "alone";
    return typeof shared === "string" ? "again" : shared;
  }

  /** Once the plan has shown which files the work takes, the others are free. */
  narrow(scope: Scope): void {
    const { reservation } = this;
    if (reservation.kind !== "turn" || !reservation.held || scope.paths.size === 0) return;
    this.#job.table.sequencer.reservations.keep(
      reservation,
      "turn",
      { paths: scope.paths, reads: [] },
      HOLD_MS.most,
    );
  }

  /** Waits until another reservation has ended. A prepared one may last, so others get the files meanwhile. */
  async waitFor({ kind, held }: Reservation, signal: AbortSignal): Promise<void> {
    const { sequencer, context } = this.#job.table;
    const { reservations } = sequencer;
    if (kind === "prepared" && this.isShared)
      throw new LakegateError("WRITER_PREPARED", "one of a batch must wait");
    if (kind === "prepared" && this.reservation.kind !== kind && ++this.#waits <= WAITS_BEFORE_STAYING)
      reservations.release(this.reservation);
    const ended = deferred();
    let stopTimer = (): void => {};
    let isOver = false;
    const poll = (): void => {
      if (!isOver)
        stopTimer = context.environment.after(POLL_MS, () => void sequencer.newest().then(poll, poll));
    };
    if (kind === "announced") poll();
    void Promise.resolve(held?.ended.promise).then(ended.resolve);
    reservations.delayed++;
    await watching(signal, ended.promise, () => ended.reject(signal.reason)).finally(() => {
      isOver = true;
      stopTimer();
      reservations.delayed--;
    });
  }

  /** Lets others have the files. A prepared reservation outlasts the operation. */
  pass(): void {
    this.#noteAnswered(1);
    if (this.reservation.kind !== "prepared")
      this.#job.table.sequencer.reservations.release(this.reservation);
  }

  async #keepOthersOut(): Promise<void> {
    const { sequencer, context } = this.#job.table;
    const { reservation } = this;
    // A version that was on its way out before the hold may still change what it covers.
    await sequencer.currentRound();
    if (this.#setbacks < this.#announcesAt || sequencer.othersVersions === this.#othersVersions) return;
    this.#announcesAt = this.#setbacks + 1;
    reservation.announcedAs ??= context.environment.uuid();
    const tryMs = (context.environment.now() - this.#startedMs) / this.#setbacks;
    const reserves = { id: reservation.announcedAs, durationMs: Math.ceil(holdMsAfter(tryMs)) };
    const asking = announcement({
      members: [{ operation: "reserve" }],
      updates: [{ kind: "reserve", reserves }],
    });
    await this.#run(this.#job, asking, new Turn(this.#job, this.#run, reservation));
    this.#othersVersions = sequencer.othersVersions;
  }

  /** Takes along whoever waits for the same files, and makes one try for all. Undefined if there is nobody. */
  async #lead(leader: Waiter): Promise<Shared | undefined> {
    const { table } = this.#job;
    await table.gathering.wait(this.reservation.paths);
    this.#ledSinceMs = table.context.environment.now();
    let room = Math.min(leader.work.maxSize, settingOf(table.head, SETTINGS.maxGroupSize)) - 1;
    const accepts = (other: object | undefined): other is Waiter =>
      other instanceof Waiter && leader.work.accepts(other.work) && room-- > 0;
    const party = [leader, ...table.sequencer.reservations.takeAlong(this.reservation, accepts)];
    if (party.length === 1) return undefined;
    for (const each of party) each.shared = deferred();

    let shares: Combination["shares"] = [];
    const plan = async (job: Job) => {
      const combination = await leader.work.combine(
        job,
        party.map(({ work }) => work),
      );
      shares = combination.shares;
      return combination.transaction;
    };
    const jobs = party.map(({ job }) => job);
    this.isShared = true;
    // A caller that leaves is still held here while its rows are in use.
    const result = await whileAnyWaits(
      jobs.map(({ signal }) => signal),
      (signal) => withJob(table, signal, (job) => this.#run(job, { plan, maxPlans: 1 }, this), jobs),
    ).catch(toLakegateError);
    this.isShared = false;
    if (result instanceof LakegateError && result.reason === "INTERNAL") {
      table.context.logger.warn(
        { err: result, table: table.name },
        "a shared try failed, so each goes on alone",
      );
    }
    this.#noteAnswered(party.length);
    for (const [index, { shared }] of party.entries()) {
      const share = sharedOf(result, shares[index]);
      if (share instanceof Error) shared?.reject(share);
      else shared?.resolve(share);
    }
    return leader.shared?.promise;
  }

  #noteAnswered(count: number): void {
    const { gathering, context } = this.#job.table;
    if (this.#ledSinceMs !== undefined)
      gathering.noteAnswered(count, context.environment.now() - this.#ledSinceMs, this.reservation.paths);
    this.#ledSinceMs = undefined;
  }
}

/** Whatever goes wrong with a shared try, short of an unknown outcome, only sends each of the party on. */
function sharedOf(
  result: Outcome | LakegateError,
  share: Combination["shares"][number] | undefined,
): Shared | Error {
  if (share === undefined) return "alone";
  if (typeof share === "string" || (share instanceof LakegateError && share.status === "ABORTED"))
    return share;
  if (!(result instanceof LakegateError)) return share instanceof Error ? share : { ...result, ...share };
  if (result.reason === "OUTCOME_UNKNOWN") return result;
  return result.status === "ABORTED" ? "overtaken" : "alone";
}

function holdMsAfter(tookMs: number): number {
  return Math.min(Math.max(TIME_FACTOR * tookMs, HOLD_MS.least), HOLD_MS.most);
}
