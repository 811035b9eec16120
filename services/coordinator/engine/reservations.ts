import { type Deferred, deferred, watching } from "../../../lib/deferred.ts";
import type { Environment } from "../../../lib/environment.ts";
import type { FileChange } from "../../../lib/table/file.ts";
import type { Advance } from "../../../lib/table/format.ts";
import type { Read } from "../../../lib/tasks/rows.ts";
import { mayDisturb, type Scope, shareFiles, successorsOf } from "../rules/scope.ts";

/**
 * Whom a reservation delays.
 * - `turn`: those who ask for a turn with one of its files.
 * - `hold`: those, and every later commit that may disturb it. For work that has been overtaken.
 * - `prepared`: every commit that may disturb it, but for those of transactions that were prepared earlier.
 * - `announced`: every commit that changes a file. Another coordinator has asked for it in the log.
 */
export type Kind = "turn" | "hold" | "prepared" | "announced";

/** One piece of work's place among the others, across all its tries. Only `Reservations` changes it. */
export class Reservation implements Scope {
  /** Lower is earlier. */
  rank: number;
  kind: Kind = "turn";
  paths = new Set<string>();
  reads: readonly Read[] = [];
  /** What waits with it, for whoever has the turn to take along. Once prepared, what it is for. */
  work: object | undefined;
  /** The id under which the log asks other coordinators to keep it too. */
  announcedAs: string | undefined;
  /** Set while it is held. */
  held: { readonly ended: Deferred<void>; stopTimer(): void } | undefined;

  constructor(rank: number) {
    this.rank = rank;
  }
}

interface Waiting {
  readonly own: Reservation;
  readonly durationMs: number;
  readonly granted: Deferred<void>;
  /** Those who had its files when it came. Until they are done, it keeps no later one from other files. */
  readonly behind: readonly object[];
}

/** The one way in which work on a table waits for other work. Safety never rests on it. */
export class Reservations {
  /** Commits that wait for a reservation to end. */
  delayed = 0;
  readonly #environment: Environment;
  readonly #held = new Set<Reservation>();
  /** By rank. */
  #waiting: Waiting[] = [];
  #lastRank = 0;

  constructor(environment: Environment) {
    this.#environment = environment;
  }

  get held(): Reservation[] {
    return [...this.#held];
  }

  get waitingWork(): (object | undefined)[] {
    return this.#waiting.map(({ own }) => own.work);
  }

  create(): Reservation {
    return new Reservation(++this.#lastRank);
  }

  /** Gives it this kind and scope from now on, without waiting. */
  keep(own: Reservation, kind: Kind, { paths, reads }: Scope, durationMs: number): void {
    if (kind === "prepared") {
      own.rank = ++this.#lastRank;
      // Whoever waited for it as a hold may now pass it, or outrank it.
      this.#end(own);
    }
    this.prolong(Object.assign(own, { kind, paths: new Set(paths), reads }), durationMs);
    this.#grant(this.#waiting);
  }

  /** Waits until nobody else has a turn with these files, or until it is taken along. If it is held, it just changes. */
  async take(
    own: Reservation,
    kind: Kind,
    scope: Scope,
    durationMs: number,
    signal: AbortSignal,
  ): Promise<void> {
    if (own.held) return this.keep(own, kind, scope, durationMs);
    Object.assign(own, { kind, paths: new Set(scope.paths), reads: scope.reads });
    const behind = this.#inWayOf(own).flatMap(({ held }) => held ?? []);
    const waiting = { own, durationMs, granted: deferred(), behind };
    this.#waiting.splice(this.#waiting.findLastIndex((each) => each.own.rank < own.rank) + 1, 0, waiting);
    this.#grant([waiting]);
    await watching(signal, waiting.granted.promise, () => {
      if (!this.#waiting.includes(waiting)) return;
      waiting.granted.reject(signal.reason);
      this.release(own);
    });
  }

  /** Whether another has a turn with any of these files, or waits for one. */
  isInDemand(own: Reservation, scope: Scope): boolean {
    return [...this.#held, ...this.#waiting.map((each) => each.own)].some(
      (other) => other !== own && other.kind !== "prepared" && shareFiles(other, scope),
    );
  }

  /** Gives the work that waits for `own` alone and that `accepts` takes, in order. `own` then covers it too. */
  takeAlong<Work extends object>(
    own: Reservation,
    accepts: (work: object | undefined) => work is Work,
  ): Work[] {
    const taken: Work[] = [];
    this.#waiting = this.#waiting.filter(({ own: other, granted }) => {
      const { work } = other;
      const inWay = this.#inWayOf(other);
      if (inWay.length !== 1 || inWay[0] !== own || !accepts(work)) return true;
      for (const path of other.paths) own.paths.add(path);
      own.reads = [...own.reads, ...other.reads];
      taken.push(work);
      granted.resolve();
      return false;
    });
    return taken;
  }

  /** The reservation that a commit of `own` must wait for. `cleared` has the prepared work that it leaves alone. */
  blockerOf(
    own: Reservation,
    changes: () => readonly FileChange[],
    cleared: ReadonlySet<unknown>,
  ): Reservation | undefined {
    let known: readonly FileChange[] | undefined;
    for (const other of this.#held) {
      if (!outranks(other, own) || cleared.has(other.work)) continue;
      known ??= changes();
      if (
        other.kind === "announced"
          ? known.length > 0 || own.announcedAs !== undefined
          : mayDisturb(known, other)
      )
        return other;
    }
    return undefined;
  }

  release(own: Reservation): void {
    this.#end(own);
    own.kind = "turn";
    const count = this.#held.size + this.#waiting.length;
    this.#held.delete(own);
    this.#waiting = this.#waiting.filter((each) => each.own !== own);
    if (this.#held.size + this.#waiting.length < count) this.#grant(this.#waiting);
  }

  /** A reserved file's successors are reserved with it, and other coordinators' announcements are kept. */
  observe({ steps = [] }: Advance): void {
    for (const { commit } of steps) {
      for (const { paths } of [...this.#held, ...this.#waiting.map(({ own }) => own)]) {
        for (const path of successorsOf(paths, commit.changes)) paths.add(path);
      }
      const { reserves, releases = [] } = commit.record ?? {};
      const announced = (id: string): Reservation | undefined =>
        this.held.find(({ announcedAs }) => announcedAs === id);
      for (const other of releases.map(announced)) if (other?.kind === "announced") this.release(other);
      if (!reserves || announced(reserves.id)) continue;
      const leftMs = Math.min(commit.timestampMs - this.#environment.now(), 0) + reserves.durationMs;
      if (leftMs > 0)
        this.prolong(
          Object.assign(new Reservation(0), { kind: "announced", announcedAs: reserves.id }),
          leftMs,
        );
    }
  }

  #end(own: Reservation): void {
    own.held?.stopTimer();
    own.held?.ended.resolve();
    own.held = undefined;
  }

  #inWayOf(own: Reservation): Reservation[] {
    return this.held.filter((other) => other.kind !== "prepared" && shareFiles(other, own));
  }

  #grant(candidates: readonly Waiting[]): void {
    for (const waiting of candidates) {
      const { own } = waiting;
      const goesFirst = ({ own: other, behind }: Waiting): boolean =>
        other.rank < own.rank &&
        shareFiles(other, own) &&
        !this.held.some(({ held }) => held && behind.includes(held));
      if (this.#inWayOf(own).length > 0 || this.#waiting.some(goesFirst)) continue;
      this.#waiting = this.#waiting.filter((each) => each !== waiting);
      this.prolong(own, waiting.durationMs);
      waiting.granted.resolve();
    }
  }

  /** Holds it for this long from now. */
  prolong(own: Reservation, durationMs: number): void {
    own.held?.stopTimer();
    own.held = Object.assign(own.held ?? { ended: deferred() }, {
      stopTimer: this.#environment.after(durationMs, () => this.release(own)),
    });
    this.#held.add(own);
  }
}

/** Prepared work waits only for earlier prepared work, and the rest only for what ranks before it: so none deadlock. */
function outranks(other: Reservation, own: Reservation): boolean {
  if (other.kind === "turn") return false;
  if (own.kind === "prepared") return other.kind === "prepared" && other.rank < own.rank;
  return other.kind === "prepared" || other.rank < own.rank;
}
