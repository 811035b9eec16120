import { LakegateError } from "../../../lib/errors.ts";
import type { CommitSummary } from "../../../lib/table/change.ts";
import type { CommitMember } from "../../../lib/table/commit-record.ts";
import type { Advance, TableLog } from "../../../lib/table/format.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { Context } from "./context.ts";
import { LostRequests } from "./lost-requests.ts";
import { type JournalEntry, RequestJournal, withoutPartitions } from "./request-journal.ts";

/** How long after it was first sent a request may be sent again. */
const RESEND_WINDOW_MS = 60 * 60_000;
/** Ids are kept longer than that, since callers' and other writers' clocks differ from ours. */
const KEEP_MS = RESEND_WINDOW_MS + 15 * 60_000;
/** Past this, the oldest ids go early, and their resends are refused as expired. */
const MAX_IDS = 2_000_000;

/** The operation of a member that says: no try of this request, with this content, may land any more. */
export const REFUSED = "refused";

export interface Receipt {
  readonly version: bigint;
  readonly member: CommitMember;
}

/** The request ids that a table's recent commits hold. Storage is read only once a request has an id. */
export class RequestLedger {
  readonly lost: LostRequests;
  readonly #context: Context;
  readonly #log: TableLog;
  readonly #journal: RequestJournal;
  /** Oldest first, nearly. */
  readonly #entries = new Map<string, JournalEntry>();
  #head: Snapshot;
  #loading: Promise<void> | undefined;
  #isLoaded = false;
  /** Counts the gaps in history, each of which makes a load that began before it incomplete. */
  #gaps = 0;
  #completeSinceMs = 0;
  #unsaved: JournalEntry[] = [];
  #saving: Promise<void> = Promise.resolve();
  #nextSave: Promise<void> | undefined;
  #tidying: Promise<void> | undefined;

  constructor(context: Context, log: TableLog, head: Snapshot) {
    this.#context = context;
    this.#log = log;
    this.#head = head;
    this.lost = new LostRequests(context, head.layout.location);
    this.#journal = new RequestJournal(context, head.layout.location);
  }

  get isReady(): boolean {
    return this.#isLoaded;
  }

  /** Waits until every id up to the table's head is known. */
  async ready(): Promise<void> {
    while (!this.#isLoaded) {
      this.#loading ??= this.#load().finally(() => {
        this.#loading = undefined;
      });
      await this.#loading;
    }
  }

  find(requestId: string): Receipt | undefined {
    const entry = this.#entries.get(requestId);
    return entry && !this.lost.includes(entry)
      ? { version: BigInt(entry.version), member: entry.member }
      : undefined;
  }

  entriesOf(version: bigint): JournalEntry[] {
    return [...this.#entries.values()].filter((entry) => entry.version === String(version));
  }

  /** Whether a request that was first sent then would still be known, had it committed. */
  wouldRemember(firstSentMs: number): boolean {
    return firstSentMs >= Math.max(this.#context.environment.now() - RESEND_WINDOW_MS, this.#completeSinceMs);
  }

  /** Why a commit with these members must not be published. */
  obstacleTo(members: readonly CommitMember[]): LakegateError | undefined {
    for (const member of members) {
      const { requestId } = member;
      if (requestId === undefined) continue;
      // A request that is committed again still has its entry, of the version that no longer holds it.
      const receipt = this.find(requestId);
      if (receipt && (member.redoOf === undefined || receipt.member.redoOf === member.redoOf)) {
        return new LakegateError("ALREADY_EXISTS", `the request ${requestId} has already committed`);
      }
      if (this.#entries.has(keyOf({ ...member, operation: REFUSED }))) {
        const detail = `a resend of the request ${requestId} was refused; to try again, use a new id`;
        return new LakegateError("CONCURRENT_TRANSACTION", detail);
      }
    }
    return undefined;
  }

  observe({ snapshot, steps }: Advance): void {
    this.#head = snapshot;
    if (!steps) {
      this.#gaps++;
      this.#isLoaded = false;
    }
    for (const { commit } of steps ?? []) this.#learn(commit);
    this.#forgetOld();
  }

  /** Copies the ids seen so far to the journal. If that fails, the log still has them, and a later call tries again. */
  save(): Promise<void> {
    if (this.#unsaved.length === 0) return this.#saving;
    this.#nextSave ??= this.#saving.then(() => {
      this.#nextSave = undefined;
      this.#saving = this.#write();
      return this.#saving;
    });
    return this.#nextSave;
  }

  /** Like `save`, but throws unless the journal then has every id up to the table's head. */
  async flush(): Promise<void> {
    await this.ready();
    const { version } = this.#head;
    await this.save();
    if (this.#isLoaded && !this.#unsaved.some((entry) => BigInt(entry.version) <= version)) return;
    throw new LakegateError(
      "STORAGE_UNAVAILABLE",
      "the table's request ids could not be copied to their journal",
    );
  }

  /** Deletes the journal's expired ids, which otherwise wait for further requests. */
  async tidy(): Promise<void> {
    await this.ready();
    if (this.#journal.hasExpired(this.#keepSinceMs)) this.#startTidying();
    await this.#tidying;
  }

  /** For an erasure. A resend is then no longer told which of its files in partitions' folders went unused. */
  async forgetPaths(): Promise<void> {
    await this.save();
    for (const [key, entry] of this.#entries)
      if (entry.member.unusedFiles) this.#entries.set(key, withoutPartitions(entry));
    await this.#journal.forgetPaths(this.#tidying);
  }

  async close(): Promise<void> {
    await this.#nextSave;
    await this.#saving;
    await this.#tidying;
  }

  async #write(): Promise<void> {
    if (!this.#isLoaded) return;
    const entries = this.#unsaved.splice(0);
    try {
      const through = String(this.#head.version);
      await this.#journal.write({
        formatVersion: 1,
        through,
        completeSinceMs: this.#completeSinceMs,
        entries,
      });
    } catch (error) {
      this.#unsaved = entries.concat(this.#unsaved);
      this.#warn(error);
    }
    if (this.#journal.needsTidying) this.#startTidying();
  }

  #startTidying(): void {
    this.#tidying ??= this.#journal
      .tidy(this.#keepSinceMs)
      .catch((error: unknown) => this.#warn(error))
      .then(() => {
        this.#tidying = undefined;
      });
  }

  #warn(error: unknown): void {
    this.#context.logger.warn({ err: error }, "could not journal request ids");
  }

  async #load(): Promise<void> {
    const [gaps, head] = [this.#gaps, this.#head];
    let through = -1n;
    if (this.#log.overwrites) await this.lost.read();
    const { segments, damagedMs = -Infinity } = await this.#journal.read();
    for (const segment of segments) {
      // What a damaged segment held may be of any version.
      if (damagedMs < this.#keepSinceMs && BigInt(segment.through) > through)
        through = BigInt(segment.through);
      this.#completeSinceMs = Math.max(this.#completeSinceMs, segment.completeSinceMs);
      for (const entry of segment.entries) if (entry.timeMs >= this.#keepSinceMs) this.#remember(entry);
    }
    // The commits that the journal lacks are in the log, unless it was cleaned first.
    let oldestMs: number | undefined =
      head.version > 0n && head.version > through ? this.#context.environment.now() : undefined;
    for await (const commit of this.#log.history(head)) {
      const isPast = commit.version <= through || (commit.record && commit.timestampMs < this.#keepSinceMs);
      if (!isPast) this.#learn(commit);
      const joinsUp = isPast || commit.version <= 1n || commit.version === through + 1n;
      oldestMs = joinsUp ? undefined : commit.timestampMs;
      if (joinsUp || commit.timestampMs < this.#keepSinceMs - KEEP_MS) break;
    }
    this.#completeSinceMs = Math.max(this.#completeSinceMs, oldestMs ?? 0);
    this.#isLoaded = gaps === this.#gaps;
  }

  get #keepSinceMs(): number {
    return this.#context.environment.now() - KEEP_MS;
  }

  #learn({ version, timestampMs, record }: CommitSummary): void {
    for (const member of record?.members ?? []) {
      const entry = { version: String(version), timeMs: timestampMs, member };
      if (this.#remember(entry)) this.#unsaved.push(entry);
    }
  }

  #remember(entry: JournalEntry): boolean {
    const key = keyOf(entry.member);
    const known = this.#entries.get(key);
    if (entry.member.requestId === undefined || (known && !this.#supersedes(entry, known))) return false;
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    return true;
  }

  /** An id commits a second time only after its first version was overwritten. */
  #supersedes(entry: JournalEntry, known: JournalEntry): boolean {
    return (
      !this.lost.includes(entry) &&
      (this.lost.includes(known) || BigInt(entry.version) > BigInt(known.version))
    );
  }

  #forgetOld(): void {
    const keepSinceMs = this.#keepSinceMs;
    for (const [key, { timeMs }] of this.#entries) {
      if (timeMs >= keepSinceMs && this.#entries.size <= MAX_IDS) break;
      if (timeMs >= keepSinceMs) this.#completeSinceMs = Math.max(this.#completeSinceMs, timeMs + 1);
      this.#entries.delete(key);
    }
    // Only a coordinator that just follows the table gathers more of these than it has ids.
    if (this.#unsaved.length > 2 * this.#entries.size) {
      this.#unsaved = this.#unsaved.filter(({ member }) => this.#entries.has(keyOf(member)));
    }
  }
}

/** A refusal leaves the id itself free for other content. */
function keyOf({ requestId = "", digest, operation }: CommitMember): string {
  return operation === REFUSED ? `${REFUSED}\0${digest}\0${requestId}` : requestId;
}
