import { sleep } from "../../../../lib/environment.ts";
import { toLakegateError } from "../../../../lib/errors.ts";
import { callForEach } from "../../../../lib/storage/parallel.ts";
import type { TableChange } from "../../../../lib/table/change.ts";
import { overwrittenBy } from "../../../../lib/table/commit-record.ts";
import type { Advance, Fate, Overwrites, Step } from "../../../../lib/table/format.ts";
import type { Extension, Repair } from "../../engine/extension.ts";
import type { Proposal } from "../../rules/proposal.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { Copies, type Copy, copyOf, type ListedCopy } from "./copies.ts";
import { overtaken, type RepairJob, repair, wasOvertaken } from "./repair.ts";
import type { WatchList } from "./watch-list.ts";

/** An overwrite is a write that was on its way when the version landed. None takes this long. */
export const WATCH_MS = 10 * 60_000;
/** Past this many, the oldest versions are let go early. */
const MAX_WATCHED = 10_000;
const POLL_MS = { least: 1_000, most: 10_000 };
/** Every version is looked at once when it is this old, and again when it is let go. */
const SETTLED_MS = 500;
/** In between, each poll takes this many in turn. */
const VERSIONS_PER_POLL = 32;

/** Past this many in a row, waiting commits are refused until a later try. */
const MAX_REPLANS = 20;

/** The time that another coordinator is given to copy a version that it has just published. */
const COPY_LAG_MS = 250;

interface Watched extends ListedCopy {
  isSettled?: boolean;
  /** Set until it is in storage. */
  unwritten?: Copy | undefined;
}

export function isBroken(fate: Fate | undefined): boolean {
  return fate === "overwritten" || fate === "gone";
}

/** Keeps a copy of each version that it acknowledges, and repairs the table if another engine overwrites one. */
export class OverwriteWatch implements Extension {
  repair: Repair | undefined;
  readonly #table: OpenTable;
  readonly #overwrites: Overwrites;
  readonly #watchList: WatchList;
  readonly #copies: Copies;
  readonly #closing = new AbortController();
  /** Oldest first. */
  #watched: Watched[] = [];
  #disturbance: AbortController | undefined;
  #turn = 0;
  /** While the sequencer counts more than this, another coordinator may be writing. */
  #othersVersions = 0;
  #isRepairDue = false;
  /** Other engines' versions that have yet to be compared with the copies. */
  readonly #foreign: bigint[] = [];
  #isListed = false;
  /** What this coordinator knows of the log may not be what storage holds. */
  #isHeadInDoubt = false;
  #writing: Promise<unknown> = Promise.resolve();
  #polling: Promise<void> | undefined;
  #stopTimer: (() => void) | undefined;

  constructor(table: OpenTable, overwrites: Overwrites, watchList: WatchList) {
    this.#table = table;
    this.#overwrites = overwrites;
    this.#watchList = watchList;
    this.#copies = new Copies(table.context, table.location);
    this.#startRepair();
  }

  published(step: Step, change: TableChange, proposals: readonly Proposal[]): void {
    const watched: Watched = {
      version: step.commit.version,
      stamp: this.#overwrites.stampOf(step.snapshot),
      writtenMs: this.#table.context.environment.now(),
      unwritten: copyOf(step, change, proposals),
    };
    this.#watched.push(watched);
    // The commit stands even if this fails. Each poll tries again.
    const writing = this.#write(watched).catch((error: unknown) =>
      this.#warn(error, "an acknowledged version could not be copied"),
    );
    this.#writing = Promise.all([this.#writing, writing]).then(() => {});
    if (this.#watched.length === 1 || this.#quietMs(2) > POLL_MS.least) this.#stopPolling();
    this.#pollLater();
  }

  async guarded(): Promise<void> {
    await this.#writing;
    await this.repair?.ended;
  }

  observe({ steps }: Advance): void {
    if (!steps) this.#disturbance?.abort(overtaken("the log changed under the table's repair"));
    if (steps && !steps.some(({ commit }) => overwrittenBy(commit.record) !== undefined)) {
      // One of them may have replaced another coordinator's version, and must not be built on before the repair.
      for (const { commit } of steps) if (!commit.record) this.#foreign.push(commit.version);
      if (this.#foreign.length > 0) this.#startCheck();
      return;
    }
    this.#isHeadInDoubt = true;
    this.#startRepair();
  }

  /** Looks at every acknowledged version now. Throws unless the table then holds all that it can. */
  async verify(): Promise<void> {
    await this.repair?.ended;
    const listed = await this.#copies.list();
    const fates = await this.#overwrites.fatesOf(listed);
    if (this.repair || fates.some(isBroken)) this.#startRepair();
    await this.repair?.ended;
    if (this.repair?.failure) throw this.repair.failure;
    if (fates.some(isBroken)) return;
    // A checkpoint stands for a version that has left the log, so nothing can overwrite that any more.
    const cleaned = listed.filter((_, index) => fates[index] === "cleaned");
    const stamps = new Set(cleaned.map(({ stamp }) => stamp));
    this.#watched = this.#watched.filter(({ stamp }) => !stamps.has(stamp));
    await callForEach(cleaned, undefined, (each) => this.#copies.remove(each));
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#stopPolling();
    await Promise.all([this.#writing, this.#polling, this.repair?.ended]);
  }

  async #write(watched: Watched): Promise<void> {
    const listing = this.#isListed ? undefined : this.#watchList.add(this.#table.name);
    this.#isListed = true;
    listing?.catch(() => {
      this.#isListed = false;
    });
    if (watched.unwritten) await this.#copies.write(watched, watched.unwritten);
    await listing;
    watched.unwritten = undefined;
  }

  #startRepair(): void {
    this.#isRepairDue = true;
    this.#startCheck();
  }

  /** Commits wait until it has ended. */
  #startCheck(): void {
    if (this.repair && !this.repair.failure) return;
    const { sequencer } = this.#table;
    const ended: Promise<void> = Promise.resolve()
      .then(() => this.#check())
      .then(
        () => undefined,
        (error: unknown) => {
          this.#warn(error, "the table's acknowledged versions could not be checked or repaired");
          this.#isRepairDue = true;
          return { ended, failure: toLakegateError(error) };
        },
      )
      .then((failed) => {
        this.repair = failed;
        sequencer.wake();
        this.#pollLater();
      });
    this.repair = { ended };
  }

  async #check(): Promise<void> {
    while (this.#isRepairDue || this.#foreign.length > 0) {
      const foreign = this.#foreign.splice(0);
      if (!this.#isRepairDue && this.#table.sequencer.othersVersions > this.#othersVersions)
        await sleep(this.#table.context.environment, COPY_LAG_MS);
      if (!this.#isRepairDue && !(await this.#copies.hasAnyOf(foreign))) continue;
      this.#isRepairDue = true;
      await this.#repair();
      this.#isRepairDue = false;
    }
  }

  /** Goes by storage, which also has the copies of other coordinators. */
  async #repair(): Promise<void> {
    const table = this.#table;
    for (let replans = 0; ; ) {
      await table.sequencer.currentRound();
      await this.#writing;
      for (const watched of this.#watched) if (watched.unwritten) await this.#write(watched);
      const [listed] = await Promise.all([this.#copies.list(), table.ledger.lost.read()]);
      const fates = await this.#overwrites.fatesOf(listed);
      const broken = listed.filter((_, index) => isBroken(fates[index]));
      this.#watched = listed.filter((_, index) => !isBroken(fates[index]));
      if (broken.length === 0) break;
      await repair(this.#jobFor(broken), broken).catch((error: unknown) => {
        if (!wasOvertaken(error) || ++replans > MAX_REPLANS) throw error;
      });
    }
    // Another coordinator may have repaired a version that was overwritten after this one had read it.
    while (this.#isHeadInDoubt) {
      await table.sequencer.betweenRounds(async (publisher) => {
        await publisher.readAgain(undefined);
        this.#isHeadInDoubt = false;
      });
    }
    this.#reportLosses();
  }

  #jobFor(broken: readonly ListedCopy[]): RepairJob {
    const [copies, overwrites, { signal }] = [this.#copies, this.#overwrites, this.#closing];
    const known = new Set(broken.map(({ stamp }) => stamp));
    return {
      table: this.#table,
      overwrites,
      copies,
      signal,
      untilDisturbed: () => {
        this.#disturbance = new AbortController();
        return AbortSignal.any([signal, this.#disturbance.signal]);
      },
      assertUndisturbed: async () => {
        await this.#writing;
        const others = (await copies.list()).filter(({ stamp }) => !known.has(stamp));
        if ((await overwrites.fatesOf(others)).some(isBroken))
          throw overtaken("a further version was overwritten");
      },
    };
  }

  #pollLater(): void {
    const isIdle =
      this.#watched.length === 0 && !this.repair?.failure && this.#table.ledger.lost.recentCount === 0;
    if (isIdle || this.#stopTimer || this.#polling || this.#closing.signal.aborted) return;
    const delayMs = this.repair
      ? POLL_MS.least
      : Math.min(Math.max(this.#quietMs(1) / 4, POLL_MS.least), POLL_MS.most);
    this.#stopTimer = this.#table.context.environment.after(delayMs, () => {
      this.#stopTimer = undefined;
      this.#polling = this.#poll()
        .catch((error: unknown) =>
          this.#warn(error, "the table's acknowledged versions could not be checked"),
        )
        .then(() => {
          this.#polling = undefined;
          this.#pollLater();
        });
    });
  }

  #stopPolling(): void {
    this.#stopTimer?.();
    this.#stopTimer = undefined;
  }

  /** Since the newest version, or since the one this many from the end. */
  #quietMs(back: number): number {
    return this.#table.context.environment.now() - (this.#watched.at(-back)?.writtenMs ?? -Infinity);
  }

  async #poll(): Promise<void> {
    if (this.repair) return this.#startRepair();
    const nowMs = this.#table.context.environment.now();
    const all = [...this.#watched];
    const isOld = (each: Watched, index: number): boolean =>
      nowMs - each.writtenMs > WATCH_MS || all.length - index > MAX_WATCHED;
    const old = new Set(all.filter(isOld));
    this.#turn = this.#turn + VERSIONS_PER_POLL < all.length ? this.#turn + VERSIONS_PER_POLL : 0;
    const inTurn = (index: number): boolean => index >= this.#turn && index < this.#turn + VERSIONS_PER_POLL;
    const due = all.filter((each, index) => !each.isSettled || old.has(each) || inTurn(index));
    if ((await this.#overwrites.fatesOf(due)).some(isBroken)) {
      this.#isHeadInDoubt = true;
      return this.#startRepair();
    }
    for (const each of due) each.isSettled ||= nowMs - each.writtenMs >= SETTLED_MS;
    await this.#writing;
    for (const each of all) if (each.unwritten) await this.#write(each);
    await callForEach(old, this.#closing.signal, (each) => this.#copies.remove(each));
    this.#watched = this.#watched.filter((each) => !old.has(each));
    if (this.#reportLosses() > 0 || this.#watched.length > 0) return;
    this.#othersVersions = this.#table.sequencer.othersVersions;
    this.#isListed = false;
    this.#writing = this.#watchList
      .remove(this.#table.name)
      .catch((error: unknown) => this.#warn(error, "the table could not be taken off the watch list"));
  }

  #reportLosses(): number {
    const { context, ledger, label } = this.#table;
    const count = ledger.lost.recentCount;
    if (count > 0) context.metrics.lostRequests.set({ table: label }, count);
    else context.metrics.lostRequests.remove({ table: label });
    return count;
  }

  #warn(error: unknown, message: string): void {
    if (!this.#closing.signal.aborted)
      this.#table.context.logger.warn({ err: error, table: this.#table.name }, message);
  }
}

/** Before files are deleted by what the log says. */
export async function verifyAcknowledged({ sequencer }: OpenTable): Promise<void> {
  await sequencer.extensions.find((extension) => extension instanceof OverwriteWatch)?.verify();
}
