import { LIMITS } from "../../../lib/config/limits.ts";
import { LakegateError } from "../../../lib/errors.ts";
import type { Context } from "../context.ts";
import type { Extension } from "./extension.ts";
import type { Formats } from "./formats.ts";
import type { Locations } from "./locations.ts";
import { OpenTable } from "./open-table.ts";
import type { Binding, Registry } from "./registry.ts";

/** How long a name is taken to mean the same table without asking storage. Dropping one waits this out. */
export const BINDING_TRUST_MS = 250;

export interface TableName {
  readonly table: string;
  /** If not empty, the id that the caller expects. */
  readonly tableId?: string;
}

export interface OpenTablesOptions {
  readonly registry: Registry;
  readonly formats: Formats;
  readonly locations: Locations;
  /** Past this many, the tables that have been idle longest are unloaded. */
  readonly maxOpenTables: number;
  extend(table: OpenTable, tables: OpenTables): Extension[];
}

interface Slot {
  readonly binding: Binding;
  readonly table: OpenTable;
  users: number;
  confirmedMs: number;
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
    const slot = await this.#acquire(name);
    try {
      return await work(slot.table);
    } finally {
      this.#release(slot);
    }
  }

  async *stream<Item>(name: TableName, work: (table: OpenTable) => AsyncIterable<Item>): AsyncIterable<Item> {
    const slot = await this.#acquire(name);
    try {
      yield* work(slot.table);
    } finally {
      this.#release(slot);
    }
  }

  /** Takes a table out of memory, once those who use it are done. */
  unload(name: string): void {
    const slot = this.#slots.get(name);
    this.#slots.delete(name);
    if (slot?.users === 0) this.#close(slot);
  }

  async close(): Promise<void> {
    for (const name of [...this.#slots.keys()]) this.unload(name);
    await Promise.all(this.#closing);
  }

  async #acquire({ table: name, tableId }: TableName): Promise<Slot> {
    const startedMs = this.#context.environment.now();
    let slot = this.#slots.get(name);
    if (slot && startedMs - slot.confirmedMs > BINDING_TRUST_MS / 2) this.#resolve(name).catch(() => {});
    while (!slot || startedMs - slot.confirmedMs >= BINDING_TRUST_MS) {
      await this.#resolve(name);
      slot = this.#slots.get(name);
    }
    if (tableId && tableId !== slot.table.head.tableId) {
      throw new LakegateError(
        "TABLE_REPLACED",
        `${name} is now the table ${slot.table.head.tableId}, not ${tableId}`,
      );
    }
    if (slot.users >= LIMITS.requestsPerTable) {
      throw new LakegateError("QUEUE_FULL", `${name} has ${slot.users} requests in progress`, {
        metadata: { retryDelayMs: "500" },
      });
    }
    slot.users++;
    this.#slots.delete(name);
    this.#slots.set(name, slot);
    return slot;
  }

  #release(slot: Slot): void {
    slot.users--;
    if (slot.users === 0 && this.#slots.get(slot.table.name) !== slot) this.#close(slot);
    for (const [name, { users, table }] of this.#slots) {
      if (this.#slots.size <= this.#options.maxOpenTables) break;
      const isIdle = users === 0 && table.sequencer.isSettled && table.sequencer.reservations.count === 0;
      if (isIdle && !this.#resolving.has(name)) this.unload(name);
    }
  }

  #resolve(name: string): Promise<Slot> {
    const resolving =
      this.#resolving.get(name) ?? this.#load(name).finally(() => this.#resolving.delete(name));
    this.#resolving.set(name, resolving);
    return resolving;
  }

  async #load(name: string): Promise<Slot> {
    const { registry, formats, locations } = this.#options;
    const confirmedMs = this.#context.environment.now();
    const known = this.#slots.get(name);
    const binding = await registry.lookUp(name, known?.binding);
    if (known && binding === known.binding) return Object.assign(known, { confirmedMs });
    this.unload(name);
    const entry = binding?.content.table;
    if (!entry) throw tableNotFound(name);
    await locations.allow(entry.location);
    const log = formats[entry.format].open(entry);
    const slot = {
      binding,
      table: new OpenTable(this.#context, name, entry, log, await log.latest()),
      users: 0,
      confirmedMs,
    };
    slot.table.sequencer.extensions.push(...this.#options.extend(slot.table, this));
    this.#slots.set(name, slot);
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
