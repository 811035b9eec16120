import { addressIn, type CatalogPlace, Catalogs, DEFAULT_CATALOG } from "../../../lib/catalog/catalogs.ts";
import { sleep } from "../../../lib/environment.ts";
import { hasReason, LakegateError, toLakegateError } from "../../../lib/errors.ts";
import type { Locations } from "../../../lib/storage/allowed-locations.ts";
import { joinLocation } from "../../../lib/storage/location.ts";
import type { FormatName, TableAddress, TableDefinition } from "../../../lib/table/format.ts";
import type { Context } from "../engine/context.ts";
import type { Extension } from "../engine/extension.ts";
import { withJob } from "../engine/table.ts";
import { WorkList } from "../engine/work.ts";
import { assertValidSettings } from "../rules/settings.ts";
import { Borrowers } from "../tables/borrowers.ts";
import type { Formats } from "../tables/formats.ts";
import { assertOneHistory, assertPurgeable } from "../tables/neighbours.ts";
import type { OpenTable } from "../tables/open-table.ts";
import {
  assertSameTable,
  BINDING_TRUST_MS,
  OpenTables,
  type TableName,
  tableNotFound,
} from "../tables/open-tables.ts";
import { type Binding, Registry, splitName } from "../tables/registry.ts";
import { ActivityRecords } from "./insight/activity-records.ts";
import { OverwriteWatch } from "./overwrites/watch.ts";
import { WatchList } from "./overwrites/watch-list.ts";
import { Decisions } from "./transactions/decisions.ts";
import { Locks } from "./transactions/locks.ts";
import { excludePreparedEpochs } from "./writers/protection.ts";
import { TableWriters } from "./writers/table-writers.ts";

/** Lakegate chose the folder for a new table, the caller gave it for one, or the table was there already. */
export type FolderOrigin = "chosen" | "given" | "registered";

/** A name that no table has, as of its last record. */
export interface FreeName {
  readonly name: string;
  readonly previous: Binding | undefined;
}

export interface CatalogOptions {
  readonly formats: Formats;
  readonly locations: Locations;
  readonly maxOpenTables: number;
  readonly outside?: Catalogs;
  /** The features of a table in memory that build on the catalog. */
  extend(table: OpenTable): Extension[];
}

/** Gives tables their names, and takes them away. */
export class Catalog {
  readonly registry: Registry;
  readonly tables: OpenTables;
  readonly formats: Formats;
  readonly locations: Locations;
  readonly outside: Catalogs;
  readonly context: Context;
  readonly watchList: WatchList;
  readonly borrowers: Borrowers;
  readonly decisions: Decisions;
  readonly work: WorkList;

  constructor(context: Context, options: CatalogOptions) {
    this.context = context;
    this.formats = options.formats;
    this.outside = options.outside ?? new Catalogs();
    this.locations = options.locations;
    this.registry = new Registry(context, options.locations.warehouse);
    this.watchList = new WatchList(context.storage, options.locations.warehouse);
    this.borrowers = new Borrowers(context, options.formats, options.locations, this.outside);
    this.decisions = new Decisions(context.storage, options.locations.warehouse);
    this.work = new WorkList(context.environment);
    this.tables = new OpenTables(context, {
      ...options,
      registry: this.registry,
      extend: (table) => [
        ...(table.log.overwrites ? [new OverwriteWatch(table, table.log.overwrites, this.watchList)] : []),
        new Locks(table, this.decisions),
        new TableWriters(table),
        ...options.extend(table),
      ],
    });
  }

  /** An empty `location` lets Lakegate choose a folder in the warehouse. `inCatalog` is `NAME` or `NAME:namespace.table`. */
  async create(format: FormatName, definition: TableDefinition, inCatalog = ""): Promise<void> {
    const { name, location } = definition;
    assertValidSettings(definition.properties);
    const free = await this.#freeName(name);
    const given = location === "" ? undefined : await this.locations.allow(location);
    const isByDefault = format === "iceberg" && this.outside.all.has(DEFAULT_CATALOG);
    const wanted = inCatalog || (isByDefault && DEFAULT_CATALOG);
    const place = wanted ? (this.outside.at(wanted) ?? this.outside.place(wanted, name)) : undefined;
    const address = await this.writeTable(free, format, given, async (folder) => {
      const located = { ...definition, location: folder };
      if (!place) return this.formats[format].create(located);
      return addressIn(place, await place.catalog.create(place.name, this.formats[format], located));
    });
    await this.bind(free, format, address, given ? "given" : "chosen");
  }

  /** Has `write` make a table in the `given` folder, or else in one that Lakegate chooses. It has no name yet. */
  async writeTable(
    { name, previous }: FreeName,
    format: FormatName,
    given: string | undefined,
    write: (folder: string) => Promise<TableAddress>,
  ): Promise<TableAddress> {
    const writeIn = async (folder: string): Promise<TableAddress> => {
      // A format itself refuses to make a table over another of its own.
      for (const other of Object.values(this.formats)) {
        if (other.name === format || !(await other.discover(folder))) continue;
        throw new LakegateError("ALREADY_EXISTS", `${folder} already holds a table of another format`);
      }
      return write(folder);
    };
    if (given) return writeIn(given);
    return writeIn(await this.newFolder(name, previous !== undefined)).catch(async (error: unknown) => {
      // Someone else is creating the table, or died before naming it. The registry decides.
      if (!hasReason(error, "ALREADY_EXISTS")) throw error;
      return writeIn(await this.newFolder(name, true));
    });
  }

  async register(name: string, location: string): Promise<void> {
    const free = await this.#freeName(name);
    const place = this.outside.at(location);
    if (place) {
      const found = await place.catalog.find(place.name);
      if (found) return this.bind(free, found.format, addressIn(place, found), "registered");
      throw new LakegateError("TABLE_NOT_FOUND", `${place.catalog.label} has no table ${place.name}`);
    }
    const allowed = await this.locations.allow(location);
    for (const format of Object.values(this.formats)) {
      const address = await format.discover(allowed);
      if (address) return this.bind(free, format.name, address, "registered");
    }
    throw new LakegateError("TABLE_NOT_FOUND", `there is no Delta or Iceberg table at ${location}`);
  }

  /** A table that is purged leaves its catalog too. */
  async drop(wanted: TableName, purge: boolean, fromCatalog = false): Promise<void> {
    const name = wanted.table;
    const { storage, environment, logger } = this.context;
    for (;;) {
      if (!purge && !fromCatalog && (await this.registry.clearDamage(name))) return this.tables.unload(name);
      const binding = await this.registry.lookUp(name);
      const entry = binding?.content.table;
      if (!entry) throw tableNotFound(name);
      assertSameTable(wanted, entry.tableId);
      if (purge) await assertPurgeable(this, name, entry);
      const place = purge || fromCatalog ? this.outside.of(entry) : undefined;
      if (fromCatalog && !place) throw new LakegateError("BAD_REQUEST", `${name} is in no outside catalog`);
      const unbind = async (table?: OpenTable): Promise<boolean> => {
        // First, so that the call can be repeated if this fails.
        if (place) await dropFromCatalog(place, entry);
        if (!(await this.registry.bind(name, binding, null))) return false;
        // They would be stored only to be removed.
        table?.activity.takeNews();
        this.tables.unload(name);
        await sleep(environment, BINDING_TRUST_MS);
        return true;
      };
      let isOpen = false;
      const dropped = await this.tables
        .use({ table: name }, (table) => {
          isOpen = true;
          return withJob(table, new AbortController().signal, async (job) => {
            // A lock that cannot be ended is no reason to keep the name.
            await table.sequencer.outwaitLock(job.signal).catch(() => {});
            await excludePreparedEpochs(job, "dropping the table", { mayBeReadOnly: true });
            return unbind(table);
          });
        })
        // A table that cannot be opened can still lose its name.
        .catch((error: unknown) =>
          isOpen || toLakegateError(error).status === "UNAVAILABLE" ? Promise.reject(error) : unbind(),
        );
      if (!dropped) continue;
      await new ActivityRecords(this.context, this.locations.warehouse, entry)
        .remove()
        .catch((error: unknown) =>
          logger.warn({ err: error, table: name }, "a dropped table's conflicts could not be removed"),
        );
      if (purge) await storage.deleteFolder(await this.locations.allow(entry.location));
      return;
    }
  }

  async #freeName(name: string): Promise<FreeName> {
    const previous = await this.registry.lookUp(name);
    if (previous?.content.table) throw nameTaken(name);
    return { name, previous };
  }

  /** The usual folder for a name, unless it may hold something else. */
  async newFolder(name: string, wasUsed: boolean): Promise<string> {
    const { namespace, table } = splitName(name);
    const usual = joinLocation(this.locations.warehouse, namespace, table);
    const isTaken = wasUsed || (await this.context.storage.list(usual, { recursive: true })).length > 0;
    return this.locations.allow(isTaken ? `${usual}.${this.context.environment.uuid().slice(0, 8)}` : usual);
  }

  /** Names a table that exists in storage. It is opened first, so that one Lakegate cannot read gets no name. */
  async bind(
    { name, previous }: FreeName,
    format: FormatName,
    address: TableAddress,
    folder: FolderOrigin,
  ): Promise<void> {
    await this.locations.allow(address.location);
    const { storage, environment } = this.context;
    const { location, options } = address;
    this.outside.lendKeys(address);
    const log = this.formats[format].open(address);
    const { tableId, files } = await log.latest();
    const objects = folder === "given" ? await storage.list(location, { recursive: true }) : [];
    const found = objects.filter((object) => log.retention.isCollectable(object.name));
    const entry = {
      tableId,
      format,
      location,
      options,
      ownsFolder: folder === "chosen",
      isCreated: folder !== "registered",
      namedMs: environment.now(),
      ...(found.length > 0 && {
        foundUntilMs: found.reduce((newest, { modifiedMs }) => Math.max(newest, modifiedMs), 0),
      }),
    };
    if (folder === "registered") await assertOneHistory(this, entry);
    await this.borrowers.note(entry, files.keys());
    if (!(await this.registry.bind(name, previous, entry))) throw nameTaken(name);
  }
}

/** The catalog's name may be another table's by now. */
async function dropFromCatalog({ catalog, name }: CatalogPlace, { location }: TableAddress): Promise<void> {
  const found = await catalog.find(name).catch((error: unknown) => {
    if (!hasReason(error, "UNSUPPORTED_FEATURE")) throw error;
  });
  if (found?.location === location) await catalog.drop(name);
}

export function nameTaken(name: string): LakegateError {
  return new LakegateError("ALREADY_EXISTS", `there is already a table ${name}`, {
    metadata: { table: name },
  });
}
