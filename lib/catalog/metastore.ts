import { LakegateError, unsupported } from "../errors.ts";
import { listMetadataFiles } from "../iceberg/catalog/metadata-files.ts";
import {
  newMetadataFile,
  type PointedState,
  type Pointer,
  PointerTable,
} from "../iceberg/catalog/pointer-catalog.ts";
import { newTable } from "../iceberg/new-table.ts";
import { TRIMS_METADATA } from "../iceberg/retention/policy.ts";
import { normalizeLocation } from "../storage/location.ts";
import type { TableAddress, TableDefinition, TableFormat } from "../table/format.ts";
import { type CatalogParts, type OutsideCatalog, splitTableName } from "./catalogs.ts";
import {
  deltaEntry,
  type Entry,
  folderOf,
  formatOf,
  icebergEntry,
  METADATA_LOCATION,
  type NewEntry,
} from "./metastore-entry.ts";

export type TableName = ReturnType<typeof splitTableName>;

/** The calls of a catalog that holds an entry for each table, in databases of one level. */
export interface Metastore {
  readonly label: string;
  databases(): Promise<string[]>;
  /** Undefined if there is no such database. */
  tables(database: string): Promise<string[] | undefined>;
  get(name: TableName): Promise<Entry | undefined>;
  /** Does nothing if the name is taken. Also makes the database if it is missing, at that folder. */
  create(name: TableName, entry: NewEntry, databaseFolder: string): Promise<void>;
  swap(name: TableName, from: PointedState, to: PointedState): ReturnType<Pointer["swap"]>;
  /** Deletes no file. */
  drop(name: TableName): Promise<void>;
  close?(): void;
}

/** Delta and Iceberg tables in a metastore. A Delta table is only found there: its log says what is current. */
export class MetastoreCatalog implements OutsideCatalog {
  readonly label: string;
  readonly #store: Metastore;
  readonly #parts: CatalogParts;

  constructor(store: Metastore, parts: CatalogParts) {
    this.label = store.label;
    this.#store = store;
    this.#parts = parts;
  }

  async namespaces(parent: string | undefined): Promise<string[]> {
    return parent === undefined ? (await this.#store.databases()).sort() : [];
  }

  async tables(namespace: string): Promise<string[]> {
    const names = await this.#store.tables(namespace);
    if (names) return names.sort();
    throw new LakegateError("NAMESPACE_NOT_FOUND", `${this.label} has no database ${namespace}`);
  }

  async find(table: string): ReturnType<OutsideCatalog["find"]> {
    const entry = await this.#store.get(splitTableName(table));
    if (!entry) return undefined;
    const [format, folder] = [formatOf(entry), folderOf(entry)];
    if (format && folder) return { format, location: normalizeLocation(folder) };
    throw unsupported(`${table} in ${this.label}`, "is neither a Delta nor an Iceberg table");
  }

  async create(table: string, format: TableFormat, definition: TableDefinition): Promise<TableAddress> {
    const name = splitTableName(table);
    const taken = (): LakegateError =>
      new LakegateError("ALREADY_EXISTS", `${this.label} already has a table ${table}`);
    if (name.namespace.includes("."))
      throw new LakegateError("BAD_REQUEST", `the databases of ${this.label} have one level`);
    if (await this.#store.get(name)) throw taken();
    const location = normalizeLocation(definition.location);
    const entry =
      format.name === "delta"
        ? deltaEntry((await format.create(definition)).location)
        : await this.#writeIceberg(definition);
    // The entry tells whose it is, whatever the answer.
    const failure = await this.#store
      .create(name, entry, location.slice(0, location.lastIndexOf("/")))
      .catch((error: unknown) => error);
    const found = await this.#store.get(name);
    const isOurs =
      found?.parameters[METADATA_LOCATION] === entry.parameters[METADATA_LOCATION] &&
      found &&
      normalizeLocation(folderOf(found) ?? "/") === location;
    if (isOurs) return { location };
    throw found || !failure ? taken() : failure;
  }

  drop(table: string): Promise<void> {
    return this.#store.drop(splitTableName(table));
  }

  icebergCatalog(table: string, root: string): PointerTable {
    const name = splitTableName(table);
    const pointer: Pointer = {
      read: async () => {
        const location = (await this.#store.get(name))?.parameters[METADATA_LOCATION];
        if (location) return location;
        throw new LakegateError("TABLE_NOT_FOUND", `${this.label} has no Iceberg table ${table}`);
      },
      swap: (from, to) => this.#store.swap(name, from, to),
    };
    return new PointerTable(pointer, this.#parts.storage, this.#parts.environment, table, root);
  }

  close(): void {
    this.#store.close?.();
  }

  /** Every engine that commits to it then keeps its metadata files bounded. */
  async #writeIceberg(definition: TableDefinition): Promise<NewEntry> {
    const { storage, environment } = this.#parts;
    const root = normalizeLocation(definition.location);
    const { metadata } = newTable(
      { ...definition, properties: { [TRIMS_METADATA]: "true", ...definition.properties } },
      environment,
    );
    if ((await listMetadataFiles(storage, root)).length > 0)
      throw new LakegateError("ALREADY_EXISTS", `${root} already holds an Iceberg table`);
    const { state, location, bytes } = newMetadataFile(root, metadata, 0, environment);
    await storage.put(location, bytes);
    return icebergEntry(state);
  }
}
