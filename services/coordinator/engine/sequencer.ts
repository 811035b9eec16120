import { allFinished, sumBy } from "../../../lib/collections.ts";
import { type Deferred, deferred, watching } from "../../../lib/deferred.ts";
import { LakegateError, present } from "../../../lib/errors.ts";
import type { TableChange } from "../../../lib/table/change.ts";
import { faultsOf, newFilesOf } from "../../../lib/table/file-presence.ts";
import type { PendingCommit, TableLog } from "../../../lib/table/format.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { Group } from "../rules/group.ts";
import { lockEnded, lockOf } from "../rules/lock.ts";
import { asWinner, doubledFile, isOvertaken, type Proposal } from "../rules/proposal.ts";
import { isRedo, isUrgent, type Transaction } from "../rules/transaction.ts";
import { areMet, type Effect, effectOf } from "../rules/updates.ts";
import type { Context } from "./context.ts";
import type { Extension, LockKeeper, Repair } from "./extension.ts";
import { type Published, Publisher } from "./publisher.ts";
import type { RequestLedger } from "./request-ledger.ts";
import { type Reservation, Reservations } from "./reservations.ts";
import type { Timeline } from "./timeline.ts";
import { VacuumLists } from "./vacuum-lists.ts";

/** A read waits this long for a repair, and then gets the table as it is. */
const MAX_REPAIR_WAIT_MS = 10_000;
/** Races in a row that may be lost to a commit that the log then does not show. */
const MAX_FUTILE_ROUNDS = 10;

export interface Submission extends Proposal {
  readonly reservation: Reservation;
  /** The prepared work whose rows it is known to leave alone. */
  readonly cleared: ReadonlySet<unknown>;
  /** The last step before its version is written. It ends a lock, so it has that version to itself. */
  readonly gate?: (() => Promise<void>) | undefined;
}

export type Verdict =
  | ({ readonly kind: "committed"; readonly isAlone: boolean; readonly effect: Effect } & Published)
  /** Commits came between that metadata cannot clear, that changed its files, or that broke its requirements. */
  | { readonly kind: "overtaken" }
  | { readonly kind: "reserved"; readonly by: Reservation; readonly effect: Effect };

interface Waiting {
  readonly submission: Submission;
  readonly signal: AbortSignal;
  readonly verdict: Deferred<Verdict>;
}

type Member = Waiting & { readonly effect: Effect };

/**
 * Orders one table's commits. It works in rounds, each of which publishes at most one version, made of the
 * transactions that waited meanwhile. It does no row work, and nothing in it waits on a timer.
 */
export class Sequencer {
  readonly reservations: Reservations;
  readonly vacuumLists: VacuumLists;
  readonly extensions: Extension[];
  readonly #context: Context;
  readonly #log: TableLog;
  readonly #ledger: RequestLedger;
  readonly #publisher: Publisher;
  #queue: Waiting[] = [];
  /** Those who wait to hear that the head was the newest version at some moment after they asked. */
  #readers: Deferred<void> | undefined;
  readonly #pauses: (() => Promise<void>)[] = [];
  #round: Promise<void> | undefined;
  #hasWork = false;
  #futileRounds = 0;
  #outwaiting: Promise<void> | undefined;

  constructor(context: Context, log: TableLog, head: Snapshot, ledger: RequestLedger) {
    this.#context = context;
    this.#log = log;
    this.#ledger = ledger;
    this.reservations = new Reservations(context.environment);
    this.vacuumLists = new VacuumLists(context, head.layout.location);
    this.extensions = [this.reservations, this.vacuumLists];
    this.#publisher = new Publisher(context, log, head, (advance) => {
      ledger.observe(advance);
      for (const extension of this.extensions) extension.observe?.(advance);
    });
  }

  get timeline(): Timeline {
    return this.#publisher.timeline;
  }

  /** False while a write of its own may yet land. */
  get isSettled(): boolean {
    return this.#publisher.isSettled;
  }

  /** Rises with each version of another coordinator that it reads. */
  get othersVersions(): number {
    return this.#publisher.othersVersions;
  }

  get repair(): Repair | undefined {
    return this.extensions.find(({ repair }) => repair)?.repair;
  }

  get queueLength(): number {
    return this.#queue.length + this.reservations.delayed;
  }

  /** Once the proposal is on its way to storage, `signal` no longer stops it. */
  submit(submission: Submission, signal: AbortSignal): Promise<Verdict> {
    const waiting = { submission, signal, verdict: deferred<Verdict>() };
    this.#queue.push(waiting);
    this.wake();
    return watching(signal, waiting.verdict.promise, () => this.wake());
  }

  /** The newest snapshot, confirmed by storage. It holds every transaction that was decided before the call. */
  async newest(): Promise<Snapshot> {
    await this.#confirmHead();
    // A decision is deleted once it is carried out, so to find none proves nothing without a second look.
    if (lockOf(this.timeline.head) && (await this.#lockKeeper.finish())) await this.#confirmHead();
    const { repair } = this;
    if (repair) {
      const waited = deferred();
      const stopTimer = this.#context.environment.after(MAX_REPAIR_WAIT_MS, waited.resolve);
      await Promise.race([repair.ended, waited.promise]).finally(stopTimer);
    }
    return this.timeline.head;
  }

  /** Like `newest`, but if that snapshot is locked, one that follows the end of its lock. */
  async outwaitLock(signal: AbortSignal): Promise<Snapshot> {
    const lock = lockOf(await this.newest());
    while (lock && lockOf(this.timeline.head)?.id === lock.id) {
      const { promise, resolve, reject } = deferred();
      this.#outwait().then(resolve, reject);
      await watching(signal, promise, () => reject(signal.reason));
    }
    return this.timeline.head;
  }

  /** Waits until the versions published so far would be committed again, should another engine overwrite them. */
  async guarded(): Promise<void> {
    for (const extension of this.extensions) await extension.guarded?.();
  }

  /** Runs `work` between two rounds, with no write in doubt. It may read the log again, but not write to it. */
  betweenRounds<Result>(work: (reader: Pick<Publisher, "readAgain">) => Promise<Result>): Promise<Result> {
    const { promise, resolve, reject } = deferred<Result>();
    this.#pauses.push(() =>
      this.#publisher
        .settle()
        .then(() => work(this.#publisher))
        .then(resolve, reject),
    );
    this.wake();
    return promise;
  }

  /** Has the format write or delete what is due, such as a checkpoint, although this coordinator commits nothing. */
  maintain(): Promise<void> {
    return this.#publisher.maintain();
  }

  async currentRound(): Promise<void> {
    await this.#round;
  }

  async close(): Promise<void> {
    for (const extension of this.extensions) await extension.close?.();
    for (const reservation of this.reservations.held) this.reservations.release(reservation);
    while (this.#round) await this.#round;
    await this.#publisher.finishUpkeep();
  }

  /** Looks at the queue again. */
  wake(): void {
    this.#hasWork = true;
    // Starting a moment later lets the proposals of one burst share the first version too.
    this.#round ??= Promise.resolve().then(async () => {
      this.#hasWork = false;
      await this.#runRound();
      this.#round = undefined;
      if (this.#hasWork || this.#pauses.length > 0) this.wake();
    });
  }

  #confirmHead(): Promise<void> {
    this.#readers ??= deferred();
    this.wake();
    return this.#readers.promise;
  }

  get #lockKeeper(): LockKeeper {
    return present(this.extensions.find(({ lockKeeper }) => lockKeeper)?.lockKeeper, "a keeper of locks");
  }

  /** If the lock cannot be ended, the commits that wait for that hear why. */
  #outwait(): Promise<void> {
    if (this.#outwaiting) return this.#outwaiting;
    const outwaiting = this.#lockKeeper.outwait();
    this.#outwaiting = outwaiting;
    void outwaiting
      .catch((error: unknown) => {
        const held = this.#queue.filter(({ submission }) => waitsForLock(submission.transaction));
        this.#queue = this.#queue.filter((each) => !held.includes(each));
        for (const { verdict } of held) verdict.reject(error);
      })
      .then(() => {
        this.#outwaiting = undefined;
        this.wake();
      });
    return outwaiting;
  }

  async #runRound(): Promise<void> {
    await this.#pauses.shift()?.();
    const readers = this.#readers;
    this.#readers = undefined;
    let isConfirmed = false;
    try {
      isConfirmed = this.#queue.length > 0 && (await this.#publishNext());
    } catch (error) {
      for (const { verdict } of this.#queue.splice(0)) verdict.reject(error);
    }
    if (isConfirmed) readers?.resolve();
    else if (readers) await this.#publisher.catchUp().then(readers.resolve, readers.reject);
  }

  /** True if storage has shown the head to be the newest version. */
  async #publishNext(): Promise<boolean> {
    await this.#publisher.settle();
    const { head } = this.timeline;
    for (const extension of this.extensions) await extension.ready?.(head);
    // No await lies between this test and the group, so no request with an id can slip in unchecked.
    const hasId = ({ submission }: Waiting): boolean =>
      submission.transaction.members.some(({ requestId }) => requestId);
    if (!this.#ledger.isReady && this.#queue.some(hasId)) await this.#ledger.ready();
    const group = new Group(head);
    const members = this.#fill(group);
    if (members.length === 0) return false;
    this.#hasWork ||= this.#queue.length > 0;
    try {
      const change = this.#changeOf(group, members);
      // However long ago a file was written or inspected, someone may have taken it since.
      const { transaction, gate } = present(members[0], "a member").submission;
      const unchecked = transaction.decided ? [] : newFilesOf(change);
      const checking = faultsOf(this.#context.storage, head.layout.location, unchecked);
      const preparing = this.#encode(head, change, members);
      await allFinished<unknown>([checking, preparing]);
      const faults = await checking;
      if (faults.size > 0) {
        this.#refuse(members, faults);
        return false;
      }
      if (gate) await gate();
      const published = await this.#publisher.publish(await preparing);
      if (published) {
        this.#futileRounds = 0;
        const { step } = published;
        const proposals = members.map(({ submission }) => submission);
        if (step) for (const extension of this.extensions) extension.published?.(step, change, proposals);
        this.#context.metrics.groupSize.observe(
          sumBy(proposals, ({ transaction }) => transaction.members.length),
        );
        for (const { verdict, effect } of members)
          verdict.resolve({ kind: "committed", ...published, effect, isAlone: members.length === 1 });
        return step !== undefined;
      }
    } catch (error) {
      for (const { verdict } of members) verdict.reject(error);
      return false;
    }
    this.#queue.unshift(...members);
    this.#hasWork = true;
    await this.#publisher.catchUp();
    this.#futileRounds = this.timeline.head === head ? this.#futileRounds + 1 : 0;
    if (this.#futileRounds < MAX_FUTILE_ROUNDS) return true;
    this.#futileRounds = 0;
    const detail = `the place after version ${head.version} is taken, but the table shows no commit there`;
    throw new LakegateError("STORAGE_UNAVAILABLE", detail);
  }

  /** A transaction that has updates is the only member. */
  #changeOf(group: Group, members: readonly Member[]): TableChange {
    const { submission, effect } = present(members[0], "a member");
    const reserves = submission.transaction.updates.find((update) => update.kind === "reserve")?.reserves;
    const releases = reserves ? [] : members.flatMap((each) => each.submission.reservation.announcedAs ?? []);
    const commitId = this.#context.environment.uuid();
    return {
      ...effect.amendment,
      ...group.toChange({
        commitId,
        ...(reserves && { reserves }),
        ...(releases.length > 0 && { releases }),
      }),
    };
  }

  #encode(head: Snapshot, change: TableChange, [first]: readonly Member[]): Promise<PendingCommit> {
    const request = first?.submission.transaction.updates.find(
      (update) => update.kind === "catalog",
    )?.request;
    return request
      ? present(this.#log.prepareUpdates?.(head, request), "a catalog protocol")
      : this.#log.prepare(head, change);
  }

  /** Refuses the members of a group whose files are at fault. The others go into the next. */
  #refuse(members: readonly Member[], faults: ReadonlyMap<string, LakegateError>): void {
    const sound = members.filter(({ submission, effect, verdict }) => {
      const files = newFilesOf({ ...submission.edits, ...effect.amendment });
      const fault = files.map(({ path }) => faults.get(path)).find(Boolean);
      if (fault) verdict.reject(fault);
      return !fault;
    });
    this.#queue.unshift(...sound);
    this.#hasWork = true;
  }

  /** Answers the proposals that cannot go on, and moves those that can go now from the queue to the group. */
  #fill(group: Group): Member[] {
    const members: Member[] = [];
    const lock = lockOf(this.timeline.head);
    let isAnyHeld = false;
    this.#queue = this.#queue.filter((waiting) => {
      if (group.isFull) return true;
      const { submission, signal, verdict } = waiting;
      if (lock && waitsForLock(submission.transaction) && !signal.aborted) {
        isAnyHeld = true;
        return true;
      }
      const repair = isUrgent(submission.transaction) ? undefined : this.repair;
      if (repair && !repair.failure && !signal.aborted) return true;
      const answer = signal.aborted
        ? { error: signal.reason }
        : repair?.failure
          ? { error: repair.failure }
          : this.#admit(submission);
      if ("error" in answer) verdict.reject(answer.error);
      else if ("kind" in answer) verdict.resolve(answer);
      else if (group.admit(submission)) members.push({ ...waiting, effect: answer });
      else return true;
      return false;
    });
    if (isAnyHeld && members.length === 0) void this.#outwait();
    return members;
  }

  /** What the submission's updates come to, if it may follow the head. */
  #admit(submission: Submission): Effect | Verdict | { error: unknown } {
    const { transaction, validAt, edits, reservation, cleared } = submission;
    const { timeline } = this;
    const { head } = timeline;
    if (transaction.unlocks !== undefined && transaction.unlocks !== lockOf(head)?.id)
      return { error: lockEnded() };
    if (transaction.decided) return effectOf(transaction.updates, head);
    const settled = this.#ledger.obstacleTo(transaction.members);
    if (settled) return { error: settled };
    const winners = () => timeline.stepsAfter(validAt.version)?.map(({ commit }) => commit);
    if (!areMet(transaction.requirements, timeline) || isOvertaken(submission, head, winners))
      return { kind: "overtaken" };
    const effect = effectOf(transaction.updates, head);
    const brought = [...newFilesOf(edits).map(({ path }) => path), ...effect.paths];
    const error = this.vacuumLists.refusalOf(brought) ?? doubledFile(edits, head);
    if (error) return { error };
    const changes = () => [...asWinner(submission).changes, ...effect.changes];
    const by = isRedo(transaction) ? undefined : this.reservations.blockerOf(reservation, changes, cleared);
    return by ? { kind: "reserved", by, effect } : effect;
  }
}

function waitsForLock(transaction: Transaction): boolean {
  return transaction.unlocks === undefined && !isRedo(transaction);
}
