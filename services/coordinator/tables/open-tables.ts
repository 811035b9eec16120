import type { Catalogs } from "../../../lib/catalog/catalogs.ts";
import { namingCatalog } from "../../../lib/catalog/lent-tasks.ts";
import { LIMITS } from "../../../lib/config/limits.ts";
import { watching } from "../../../lib/deferred.ts";
import { hasReason, LakegateError } from "../../../lib/errors.ts";
import type { Locations } from "../../../lib/storage/allowed-locations.ts";
import type { Context } from "../engine/context.ts";
import type { Extension } from "../engine/extension.ts";
import type { Formats } from "./formats.ts";
import { OpenTable } from "./open-table.ts";
import { type Binding, type Registry, splitName } from "./registry.ts";

/**
 * How long a name is taken to mean the same table without asking storage. Dropping one waits this out. If that clock
 * failed, a commit could reach a table that has just lost its name.
 */
export const BINDING_TRUST_MS = 250;

export interface TableName {
  readonly table: string;
  /** If not empty, the id that the caller expects. */
  readonly tableId?: string;
}

export interface OpenTablesOptions {
  readonly registry: Registry;
  readonly formats: Formats;
  readonly outside?: Catalogs;
  readonly locations: Locations;
  /** Past this many, the tables that have been idle longest are unloaded. */
  readonly maxOpenTables: number;
  extend(table: OpenTable): Extension[];
}

/** Joins a name and the destination of its redirect into a key. No name holds it. */
const REDIRECTED_TO = "\0";

interface Slot {
  readonly key: string;
  readonly binding: Binding;
  readonly table: OpenTable;
  users: number;
  confirmedMs: number;
  /** How often it has been asked for, and how often by those who do not need it to stay. */
  uses: number;
  glances: number;
  readonly onUnload: Set<() => void>;
}

/** The tables in memory. Everything durable is in storage, so one can be unloaded whenever it is idle. */
export class OpenTables {
  readonly #context: Context;
  readonly #options: OpenTablesOptions;
  /** Least recently used first. */
  readonly #slots = new Map<string, Slot>();
  readonly #resolving = new Map<string, Promise<Slot>>();
  readonly #closing = new Set<Promise<void>>();

  constructor(context: Context, options: OpenTablesOptions) {
    this.#context = context;
    this.#options = options;
  }

  get all(): OpenTable[] {
    return [...this.#slots.values()].map(({ table }) => table);
  }

  async use<Result>(name: TableName, work: (table: OpenTable) => Promise<Result>): Promise<Result> {
    return this.#hold(await this.#acquire(name), work);
  }

  /**
   * Like `use`, for work that no caller asked for. It is stopped, without an error, if the table is dropped or
   * becomes another coordinator's. A table that was opened only for this leaves memory again.
   */
  async visit(
    name: string,
    signal: AbortSignal,
    work: (table: OpenTable, signal: AbortSignal) => Promise<void>,
  ): Promise<void> {
    const slot = await this.#acquire({ table: name });
    slot.glances++;
    const stopped = new AbortController();
    const stop = (): void => stopped.abort();
    slot.onUnload.add(stop);
    try {
      await this.#hold(slot, (table) => watching(signal, work(table, stopped.signal), stop));
    } catch (error) {
      if (!stopped.signal.aborted) throw error;
    } finally {
      slot.onUnload.delete(stop);
      this.#unloadIfUnwanted(slot);
    }
  }

  /** Like `use`, but a table that was opened only for this leaves memory again. */
  async glance<Result>(name: TableName, work: (table: OpenTable) => Promise<Result>): Promise<Result> {
    const slot = await this.#acquire(name);
    slot.glances++;
    return this.#hold(slot, work).finally(() => this.#unloadIfUnwanted(slot));
  }

  /** Like `use`, for several. */
  async useAll<Result>(
    names: readonly TableName[],
    work: (tables: readonly OpenTable[]) => Promise<Result>,
  ): Promise<Result> {
    const slots: Slot[] = [];
    try {
      for (const name of names) slots.push(await this.#acquire(name));
      return await work(slots.map(({ table }) => table));
    } finally {
      for (const slot of slots) this.#release(slot);
    }
  }

  /** Like `stream`, for several, of which none is followed. */
  async *streamAll<Item>(
    [name, ...others]: readonly TableName[],
    work: (tables: readonly OpenTable[]) => AsyncIterable<Item>,
  ): AsyncIterable<Item> {
    yield* name
      ? this.stream(name, (first) => this.streamAll(others, (rest) => work([first, ...rest])))
      : work([]);
  }

  /** Like `use`, but if the table turns out to be redirected and `mayFollow`, `work` runs again on the destination. */
  follow<Result>(
    name: TableName,
    mayFollow: boolean,
    work: (table: OpenTable) => Promise<Result>,
  ): Promise<Result> {
    return this.use(name, (table) =>
      work(table).catch(async (error: unknown) =>
        this.#hold(await this.#destination(table, error, mayFollow), work),
      ),
    );
  }

  /** Like `use`, for the table that a redirect of `source` leads to. */
  async useDestination<Result>(
    source: OpenTable,
    location: string,
    work: (table: OpenTable) => Promise<Result>,
  ): Promise<Result> {
    return this.#hold(await this.#acquireAt(source, location), work);
  }

  /** Like `follow`, for work that finds a redirect before it gives its first item. */
  async *stream<Item>(
    name: TableName,
    work: (table: OpenTable) => AsyncIterable<Item>,
    mayFollow = false,
  ): AsyncIterable<Item> {
    const source = await this.#acquire(name);
    let destination: Slot | undefined;
    try {
      yield* work(source.table);
    } catch (error) {
      destination = await this.#destination(source.table, error, mayFollow);
      yield* work(destination.table);
    } finally {
      this.#release(source);
      if (destination) this.#release(destination);
    }
  }

  /** Takes a table out of memory, once those who use it are done. */
  unload(name: string): void {
    const slot = this.#slots.get(name);
    this.#slots.delete(name);
    for (const tell of slot?.onUnload ?? []) tell();
    if (slot?.users === 0) this.#close(slot);
  }

  async close(): Promise<void> {
    for (const name of [...this.#slots.keys()]) this.unload(name);
    await Promise.all(this.#closing);
  }

  async #hold<Result>(slot: Slot, work: (table: OpenTable) => Promise<Result>): Promise<Result> {
    try {
      return await work(slot.table);
    } finally {
      this.#release(slot);
    }
  }

  /** Where `error` says that the table has gone. Throws it again if it says anything else. */
  #destination(source: OpenTable, error: unknown, mayFollow: boolean): Promise<Slot> {
    const location =
      mayFollow && hasReason(error, "TABLE_REDIRECTED") ? error.metadata.destination : undefined;
    if (location === undefined) throw error;
    return this.#acquireAt(source, location);
  }

  #acquireAt({ name }: OpenTable, location: string): Promise<Slot> {
    return this.#acquire({ table: name }, `${name}${REDIRECTED_TO}${location}`);
  }

  async #acquire(wanted: TableName, key = wanted.table): Promise<Slot> {
    const name = wanted.table;
    if (name.includes(REDIRECTED_TO)) splitName(name);
    const startedMs = this.#context.environment.now();
    let slot = this.#slots.get(key);
    if (slot && startedMs - slot.confirmedMs > BINDING_TRUST_MS / 2) this.#resolve(key).catch(() => {});
    while (!slot || startedMs - slot.confirmedMs >= BINDING_TRUST_MS) {
      await this.#resolve(key);
      slot = this.#slots.get(key);
    }
    assertSameTable(wanted, slot.table.head.tableId);
    if (slot.users >= LIMITS.requestsPerTable) {
      throw new LakegateError("QUEUE_FULL", `${name} has ${slot.users} requests in progress`, {
        metadata: { retryDelayMs: "500" },
      });
    }
    slot.users++;
    slot.uses++;
    this.#slots.delete(key);
    this.#slots.set(key, slot);
    return slot;
  }

  #release(slot: Slot): void {
    slot.users--;
    if (slot.users === 0 && this.#slots.get(slot.key) !== slot) this.#close(slot);
    for (const [name, each] of this.#slots) {
      if (this.#slots.size <= this.#options.maxOpenTables) break;
      if (this.#isIdle(each)) this.unload(name);
    }
  }

  #unloadIfUnwanted(slot: Slot): void {
    if (slot.uses === slot.glances && this.#slots.get(slot.key) === slot && this.#isIdle(slot))
      this.unload(slot.key);
  }

  #isIdle({ key, users, table: { sequencer } }: Slot): boolean {
    return (
      users === 0 &&
      sequencer.isSettled &&
      sequencer.reservations.held.length === 0 &&
      !this.#resolving.has(key)
    );
  }

  #resolve(name: string): Promise<Slot> {
    const resolving =
      this.#resolving.get(name) ?? this.#load(name).finally(() => this.#resolving.delete(name));
    this.#resolving.set(name, resolving);
    return resolving;
  }

  async #load(key: string): Promise<Slot> {
    const { registry, formats, locations } = this.#options;
    const [name = key, ...redirect] = key.split(REDIRECTED_TO);
    const confirmedMs = this.#context.environment.now();
    const known = this.#slots.get(key);
    const binding = await registry.lookUp(name, known?.binding);
    if (known && binding === known.binding) return Object.assign(known, { confirmedMs });
    this.unload(key);
    const named = binding?.content.table;
    if (!named) throw tableNotFound(name);
    const allowed = await locations.allow(
      redirect.length > 0 ? redirect.join(REDIRECTED_TO) : named.location,
    );
    const entry = redirect.length > 0 ? { ...named, location: allowed } : named;
    this.#options.outside?.lendKeys(entry);
    const log = formats[entry.format].open(entry);
    const context = { ...this.#context, tasks: namingCatalog(this.#context.tasks, entry) };
    const table = new OpenTable(context, name, entry, log, await log.latest());
    table.sequencer.extensions.push(...this.#options.extend(table));
    const slot = {
      key,
      binding,
      table,
      users: 0,
      confirmedMs,
      uses: 0,
      glances: 0,
      onUnload: new Set<() => void>(),
    };
    this.#slots.set(key, slot);
    return slot;
  }

  #close({ table }: Slot): void {
    const closing = table.close().finally(() => this.#closing.delete(closing));
    this.#closing.add(closing);
  }
}

export function tableNotFound(name: string): LakegateError {
  return new LakegateError("TABLE_NOT_FOUND", `there is no table ${name}`, { metadata: { table: name } });
}

export function assertSameTable({ table, tableId }: TableName, currentId: string): void {
  if (tableId && tableId !== currentId)
    throw new LakegateError("TABLE_REPLACED", `${table} is now the table ${currentId}, not ${tableId}`);
}
