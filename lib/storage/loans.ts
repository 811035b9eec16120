import type { Environment } from "../environment.ts";
import { StoreFailure } from "./remote/explain.ts";
import type { Variables } from "./remote/store.ts";
import type { Route } from "./routed.ts";
import type { Storage } from "./storage.ts";

const MAX_OPEN_LOANS = 1000;
/** So that a right which is taken away, or given, shows in time. */
const MAX_AGE_MS = 5 * 60_000;
/** However keys fail or expire, their lender is not asked more often for one folder. */
const MIN_AGE_MS = 1000;
const KEYS_REFUSED = [400, 401, 403];

/** Keys to one folder, as the variables of its store. */
export interface LentKeys {
  readonly variables: Variables;
  readonly expiresAtMs: number | undefined;
}

/** Undefined if it lends none, so that the process's own keys apply. */
export type Lender = () => Promise<LentKeys | undefined>;

type Client = Storage & { close(): void };
/** Undefined if the variables hold no key to the folder's service. */
export type OpenClient = (folder: string, variables: Variables) => Promise<Client | undefined>;

interface Loan {
  readonly client: Client | undefined;
  readonly takenMs: number;
  readonly expiresAtMs: number;
  renewAtMs: number;
  users: number;
  hasEnded: boolean;
}

/** The folders that are reached with keys from someone else, which are fetched when needed and kept only in memory. */
export class Loans {
  readonly #environment: Environment;
  readonly #open: OpenClient;
  readonly #lenders = new Map<string, Lender>();
  /** The one that was taken longest ago is first. */
  readonly #loans = new Map<string, Loan>();
  readonly #taking = new Map<string, Promise<Loan>>();

  constructor(environment: Environment, open: OpenClient) {
    this.#environment = environment;
    this.#open = open;
  }

  lend(folder: string, lender: Lender): void {
    this.#lenders.set(folder, lender);
  }

  async isLent(folder: string): Promise<boolean> {
    return this.#lenders.has(folder) && (await this.#loanOf(folder)).client !== undefined;
  }

  /** Leads to a folder's own client where there is one. */
  before(own: Route): Route {
    return (location, work) => {
      const folder = this.#lenders.size > 0 && this.#folderOf(location);
      return folder
        ? this.#use(folder, (client) => (client ? work(client) : own(location, work)))
        : own(location, work);
    };
  }

  close(): void {
    for (const folder of [...this.#loans.keys()]) this.#end(folder);
  }

  #folderOf(location: string): string | undefined {
    for (let end = location.length; end > 0; end = location.lastIndexOf("/", end - 1))
      if (this.#lenders.has(location.slice(0, end))) return location.slice(0, end);
    return undefined;
  }

  async #use<Result>(folder: string, work: (client: Client | undefined) => Promise<Result>): Promise<Result> {
    const loan = await this.#loanOf(folder);
    loan.users++;
    try {
      return await work(loan.client);
    } catch (error) {
      const { cause } = error as Error;
      if (cause instanceof StoreFailure && KEYS_REFUSED.includes(cause.statusCode ?? 0))
        loan.renewAtMs = loan.takenMs + MIN_AGE_MS;
      throw error;
    } finally {
      if (--loan.users === 0 && loan.hasEnded) loan.client?.close();
    }
  }

  async #loanOf(folder: string): Promise<Loan> {
    const held = this.#loans.get(folder);
    if (held && this.#environment.now() < held.renewAtMs) return held;
    const taking = this.#taking.get(folder) ?? this.#take(folder).finally(() => this.#taking.delete(folder));
    this.#taking.set(folder, taking);
    try {
      return await taking;
    } catch (error) {
      // Keys outlast a lender that is away.
      const nowMs = this.#environment.now();
      if (!held || nowMs >= held.expiresAtMs) throw error;
      held.renewAtMs = halfwayTo(held.expiresAtMs, nowMs);
      return held;
    }
  }

  async #take(folder: string): Promise<Loan> {
    const keys = await this.#lenders.get(folder)?.();
    const client = keys && (await this.#open(folder, keys.variables));
    const [takenMs, expiresAtMs] = [this.#environment.now(), keys?.expiresAtMs ?? Infinity];
    const renewAtMs = halfwayTo(expiresAtMs, takenMs);
    const loan = { client, takenMs, expiresAtMs, renewAtMs, users: 0, hasEnded: false };
    this.#end(folder);
    this.#loans.set(folder, loan);
    const [oldest] = this.#loans.keys();
    if (oldest && this.#loans.size > MAX_OPEN_LOANS) this.#end(oldest);
    return loan;
  }

  #end(folder: string): void {
    const loan = this.#loans.get(folder);
    if (!loan) return;
    this.#loans.delete(folder);
    loan.hasEnded = true;
    if (loan.users === 0) loan.client?.close();
  }
}

function halfwayTo(expiresAtMs: number, nowMs: number): number {
  return nowMs + Math.max(MIN_AGE_MS, Math.min(MAX_AGE_MS, (expiresAtMs - nowMs) / 2));
}
