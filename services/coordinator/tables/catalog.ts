import { sleep } from "../../../lib/environment.ts";
import { hasReason, LakegateError, toLakegateError } from "../../../lib/errors.ts";
import { joinLocation } from "../../../lib/storage/location.ts";
import type { FormatName, TableAddress, TableDefinition } from "../../../lib/table/format.ts";
import type { Context } from "../context.ts";
import { lifecycleExtensions } from "../lifecycle/extensions.ts";
import { writerExtensions } from "../writers/extensions.ts";
import { withoutPreparedEpochs } from "../writers/protection.ts";
import type { Formats } from "./formats.ts";
import type { Locations } from "./locations.ts";
import { splitName } from "./names.ts";
import { BINDING_TRUST_MS, OpenTables, type TableName, tableNotFound } from "./open-tables.ts";
import { type Binding, Registry } from "./registry.ts";
import { assertValidSettings } from "./settings.ts";

/** A table in a catalog that the user runs is registered as `catalog:namespace.table`. */
const IN_CATALOG = "catalog:";

export interface CatalogOptions {
  readonly formats: Formats;
  readonly locations: Locations;
  readonly maxOpenTables: number;
}

/** Gives tables their names, and takes them away. */
export class Catalog {
  readonly registry: Registry;
  readonly tables: OpenTables;
  readonly formats: Formats;
  readonly locations: Locations;
  readonly context: Context;

  constructor(context: Context, options: CatalogOptions) {
    this.context = context;
    this.formats = options.formats;
    this.locations = options.locations;
    this.registry = new Registry(context, options.locations.warehouse);
    this.tables = new OpenTables(context, {
      ...options,
      registry: this.registry,
      extend: (table, tables) => [...writerExtensions(table, tables), ...lifecycleExtensions(table)],
    });
  }

  /** An empty `location` lets Lakegate choose a folder in the warehouse. */
  async create(format: FormatName, definition: TableDefinition): Promise<void> {
    const { name } = definition;
    assertValidSettings(definition.properties);
    const previous = await this.freeName(name);
    const createAt = (location: string): Promise<TableAddress> =>
      this.formats[format].create({ ...definition, location });
    if (definition.location !== "") {
      await this.bind(
        name,
        previous,
        format,
        await createAt(await this.locations.allow(definition.location)),
        false,
      );
      return;
    }
    const address = await createAt(await this.newFolder(name, previous !== undefined)).catch(
      async (error: unknown) => {
        // Someone else is creating the table, or died before naming it. The registry decides.
        if (!hasReason(error, "ALREADY_EXISTS")) throw error;
        return createAt(await this.newFolder(name, true));
      },
    );
    await this.bind(name, previous, format, address, true);
  }

  async register(name: string, location: string): Promise<void> {
    const previous = await this.freeName(name);
    const allowed = location.startsWith(IN_CATALOG) ? location : await this.locations.allow(location);
    for (const format of Object.values(this.formats)) {
      const address = await format.discover(allowed);
      if (address) return this.bind(name, previous, format.name, address, false);
    }
    throw new LakegateError("TABLE_NOT_FOUND", `there is no Delta or Iceberg table at ${location}`);
  }

  async drop({ table: name, tableId }: TableName, purge: boolean): Promise<void> {
    const { storage, environment } = this.context;
    for (;;) {
      const binding = await this.registry.lookUp(name);
      const entry = binding?.content.table;
      if (!entry) throw tableNotFound(name);
      if (tableId && tableId !== entry.tableId) {
        throw new LakegateError(
          "TABLE_REPLACED",
          `${name} is now the table ${entry.tableId}, not ${tableId}`,
        );
      }
      if (purge && !entry.ownsFolder) {
        throw new LakegateError(
          "BAD_REQUEST",
          `Lakegate did not choose the folder of ${name}, and will not delete it`,
        );
      }
      const unbind = async (): Promise<boolean> => {
        if (!(await this.registry.bind(name, binding, null))) return false;
        this.tables.unload(name);
        await sleep(environment, BINDING_TRUST_MS);
        return true;
      };
      let isOpen = false;
      const dropped = await this.tables
        .use({ table: name }, (table) => {
          isOpen = true;
          return withoutPreparedEpochs(table, "dropping the table", unbind);
        })
        // A table that cannot be opened can still lose its name.
        .catch((error: unknown) =>
          isOpen || toLakegateError(error).status === "UNAVAILABLE" ? Promise.reject(error) : unbind(),
        );
      if (!dropped) continue;
      if (purge) await storage.deleteFolder(await this.locations.allow(entry.location));
      return;
    }
  }

  /** The name's last record. Throws if a table has the name. */
  async freeName(name: string): Promise<Binding | undefined> {
    const binding = await this.registry.lookUp(name);
    if (binding?.content.table) throw nameTaken(name);
    return binding;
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
    name: string,
    previous: Binding | undefined,
    format: FormatName,
    address: TableAddress,
    ownsFolder: boolean,
  ): Promise<void> {
    await this.locations.allow(address.location);
    const { tableId } = await this.formats[format].open(address).latest();
    const entry = { tableId, format, location: address.location, options: address.options, ownsFolder };
    if (!(await this.registry.bind(name, previous, entry))) throw nameTaken(name);
  }
}

function nameTaken(name: string): LakegateError {
  return new LakegateError("ALREADY_EXISTS", `there is already a table ${name}`);
}
