import { LRUCache } from "lru-cache";
import { sleep } from "../../../../lib/environment.ts";
import { repeat } from "../../../../lib/tasks/queue/repeat.ts";
import type { Context } from "../../engine/context.ts";
import type { OpenTables } from "../../tables/open-tables.ts";
import type { LeaseStore } from "./leases.ts";

export const RENEW_EVERY_MS = 1_000;
/** How long another coordinator is taken to be the owner without asking Redis. */
export const OWNER_TRUST_MS = 500;
/** A table without a call or a commit for this long is unloaded, and its lease given up. */
export const IDLE_MS = 10 * 60_000;
const MAX_KNOWN_OWNERS = 10_000;

interface Activity {
  calls: number;
  lastMs: number;
  version?: bigint;
}

/**
 * Which coordinator serves which table. Leases only keep two from racing for the same version: when one
 * is wrong, lost or out of reach, calls are served here and storage decides.
 */
export class Ownership {
  readonly #context: Pick<Context, "environment" | "logger">;
  readonly #leases: LeaseStore;
  readonly #tables: Pick<OpenTables, "all" | "unload">;
  readonly #held = new Set<string>();
  readonly #activity = new Map<string, Activity>();
  readonly #owners = new LRUCache<string, { owner: Promise<string | undefined>; askedMs: number }>({
    max: MAX_KNOWN_OWNERS,
  });
  /** Set while this coordinator takes leases. */
  #address: string | undefined;
  #ownAddress: string | undefined;
  #stopRenewing: (() => Promise<void>) | undefined;

  constructor(
    context: Pick<Context, "environment" | "logger">,
    leases: LeaseStore,
    tables: Pick<OpenTables, "all" | "unload">,
  ) {
    this.#context = context;
    this.#leases = leases;
    this.#tables = tables;
  }

  get heldCount(): number {
    return this.#held.size;
  }

  start(address: string): void {
    this.#address = this.#ownAddress = address;
    this.#stopRenewing = repeat(this.#context.environment, RENEW_EVERY_MS, () => this.#renew(address));
  }

  /** The address to forward to. Undefined means here. */
  ownerOf(table: string): Promise<string | undefined> | undefined {
    if (this.#held.has(table)) return undefined;
    const askedMs = this.#context.environment.now();
    const known = this.#owners.get(table);
    if (known && askedMs - known.askedMs < OWNER_TRUST_MS) return known.owner;
    const owner = this.#ask(table).catch(() => undefined);
    this.#owners.set(table, { owner, askedMs });
    return owner;
  }

  async otherOwners(): Promise<string[]> {
    return (await this.#leases.holders()).filter((address) => address !== this.#ownAddress);
  }

  /** Keeps the table's lease at least until the returned function is called. */
  use(table: string): () => void {
    const activity = this.#activityOf(table);
    activity.calls++;
    return () => {
      activity.calls--;
      activity.lastMs = this.#context.environment.now();
    };
  }

  /** Runs work that no caller waits for, and gives true, only if the table's lease is or can be this coordinator's. */
  async ifOwner(table: string, work: () => Promise<void>): Promise<boolean> {
    const release = this.use(table);
    try {
      await this.ownerOf(table);
      if (!this.#held.has(table)) return false;
      await work();
      return true;
    } finally {
      release();
    }
  }

  /** Gives up every lease, and waits until the other coordinators have stopped forwarding here. */
  async handOver(): Promise<void> {
    const address = this.#address;
    if (address === undefined) return;
    this.#address = undefined;
    await this.#stopRenewing?.();
    await Promise.all([...this.#owners.values()].map(({ owner }) => owner));
    const tables = [...this.#held];
    if (tables.length === 0) return;
    this.#held.clear();
    await this.#leases.release(tables, address).catch(() => {});
    await sleep(this.#context.environment, 2 * OWNER_TRUST_MS);
  }

  async #ask(table: string): Promise<string | undefined> {
    const address = this.#address;
    const [holder] = address
      ? await this.#leases.acquire([table], address)
      : [await this.#leases.holder(table)];
    if (holder !== this.#ownAddress) return holder;
    if (address) this.#held.add(table);
    return undefined;
  }

  async #renew(address: string): Promise<void> {
    this.#unloadIdle();
    const unused = [...this.#held].filter((table) => !this.#activity.has(table));
    for (const table of unused) this.#forget(table);
    if (unused.length > 0) await this.#leases.release(unused, address);
    const tables = [...this.#held];
    if (tables.length === 0) return;
    const holders = await this.#leases.acquire(tables, address);
    for (const [index, table] of tables.entries()) {
      if (holders[index] === address) continue;
      this.#context.logger.info({ table, owner: holders[index] }, "another coordinator has taken the table");
      this.#forget(table);
      this.#tables.unload(table);
    }
  }

  /** Afterwards only tables that are in memory, or have a call in progress, have an activity. */
  #unloadIdle(): void {
    const nowMs = this.#context.environment.now();
    const open = new Set<string>();
    for (const { name, head, sequencer } of this.#tables.all) {
      const activity = this.#activityOf(name);
      const isBusy = activity.calls > 0 || !sequencer.isSettled || sequencer.reservations.held.length > 0;
      if (isBusy || activity.version !== head.version) activity.lastMs = nowMs;
      activity.version = head.version;
      if (nowMs - activity.lastMs < IDLE_MS) open.add(name);
      else this.#tables.unload(name);
    }
    for (const [table, { calls }] of this.#activity) {
      if (calls === 0 && !open.has(table)) this.#activity.delete(table);
    }
  }

  #activityOf(table: string): Activity {
    const activity = this.#activity.get(table) ?? { calls: 0, lastMs: this.#context.environment.now() };
    this.#activity.set(table, activity);
    return activity;
  }

  #forget(table: string): void {
    this.#held.delete(table);
    this.#owners.delete(table);
  }
}
