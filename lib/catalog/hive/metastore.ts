import type { Environment } from "../../environment.ts";
import type { PointedState } from "../../iceberg/catalog/pointer-catalog.ts";
import { formatJson } from "../../iceberg/metadata/json.ts";
import { currentSchema, currentSnapshot } from "../../iceberg/metadata/lookup.ts";
import { isSwitchedOff } from "../../iceberg/metadata/properties.ts";
import type { Metastore, TableName } from "../metastore.ts";
import {
  type Column,
  changeOf,
  type Entry,
  METADATA_LOCATION,
  type NewEntry,
  uriOf,
} from "../metastore-entry.ts";
import type { CatalogSettings } from "../settings.ts";
import { HiveClient, HiveFailure, unless } from "./client.ts";
import { TableLocks } from "./locks.ts";
import {
  bool,
  type Fields,
  fieldsOf,
  int,
  itemsOf,
  struct,
  structs,
  text,
  textMap,
  textMapOf,
  textOf,
  type Value,
} from "./thrift.ts";

/** The fields of the metastore's structs. */
const TABLE = {
  name: 1,
  database: 2,
  owner: 3,
  storage: 7,
  partitionKeys: 8,
  parameters: 9,
  type: 12,
} as const;
const STORAGE = {
  columns: 1,
  location: 2,
  input: 3,
  output: 4,
  buckets: 6,
  serde: 7,
  parameters: 10,
} as const;
const SERDE = { library: 2, parameters: 3 } as const;

/** What the oldest of the metastore's databases hold. */
const MAX_PARAMETER_LENGTH = 4_000;
const MAX_COMMENT_LENGTH = 256;
const PARAMETER_CHANGED = "The table has been modified";
/** No right, or no way to check the expected file. */
const DENIED = /AccessControlException|Permission denied|make sure direct SQL is enabled/;

/** A Hive Metastore. A commit holds the table's lock, and names the metadata file that it expects to replace. */
export class Hive implements Metastore {
  readonly label: string;
  readonly #client: HiveClient;
  readonly #locks: TableLocks;

  constructor(settings: CatalogSettings, environment: Environment) {
    this.#client = new HiveClient(settings);
    this.#locks = new TableLocks(this.#client, environment);
    this.label = this.#client.label;
  }

  async databases(): Promise<string[]> {
    return namesIn(await this.#client.call("get_all_databases", {}, "list its databases"));
  }

  async tables(database: string): Promise<string[] | undefined> {
    if (!(await this.#hasDatabase(database))) return undefined;
    return namesIn(await this.#client.call("get_all_tables", { 1: text(database) }, `list ${database}`));
  }

  async get(name: TableName): Promise<Entry | undefined> {
    const table = await this.#table(name);
    const storage = fieldsOf(table?.[TABLE.storage]);
    return (
      table && {
        parameters: textMapOf(table[TABLE.parameters]),
        location: textOf(storage[STORAGE.location]),
        serdeParameters: textMapOf(fieldsOf(storage[STORAGE.serde])[SERDE.parameters]),
      }
    );
  }

  async create({ namespace, table }: TableName, entry: NewEntry, databaseFolder: string): Promise<void> {
    const { parameters, location = "", serdeParameters, columns, classes } = entry;
    if (!(await this.#hasDatabase(namespace))) {
      const database = struct({ 1: text(namespace), 3: text(uriOf(databaseFolder)), 4: textMap({}) });
      await this.#client
        .call("create_database", { 1: database }, `create ${namespace}`)
        .catch(unless("AlreadyExists"));
    }
    const made = struct({
      [TABLE.name]: text(table),
      [TABLE.database]: text(namespace),
      [TABLE.owner]: text(this.#client.user),
      [TABLE.storage]: struct({
        [STORAGE.columns]: hiveColumns(columns),
        [STORAGE.location]: text(location),
        [STORAGE.input]: text(classes.input),
        [STORAGE.output]: text(classes.output),
        [STORAGE.buckets]: int(-1),
        [STORAGE.serde]: struct({
          [SERDE.library]: text(classes.serde),
          [SERDE.parameters]: textMap(serdeParameters),
        }),
        [STORAGE.parameters]: textMap({}),
      }),
      [TABLE.partitionKeys]: structs([]),
      [TABLE.parameters]: textMap(parameters),
      [TABLE.type]: text("EXTERNAL_TABLE"),
    });
    await this.#client.call("create_table", { 1: made }, `create ${namespace}.${table}`);
  }

  async swap(name: TableName, from: PointedState, to: PointedState): ReturnType<Metastore["swap"]> {
    let release: (() => Promise<void>) | undefined;
    let isSent = false;
    try {
      if (!isSwitchedOff(from.metadata.properties, "engine.hive.lock-enabled"))
        release = await this.#locks.take(name);
      const table = await this.#table(name);
      if (!table || textMapOf(table[TABLE.parameters])[METADATA_LOCATION] !== from.metadataLocation)
        return "moved";
      const context = textMap({
        // Or the metastore would list the table's whole folder.
        DO_NOT_UPDATE_STATS: "true",
        expected_parameter_key: METADATA_LOCATION,
        expected_parameter_value: from.metadataLocation,
      });
      const request = {
        1: text(name.namespace),
        2: text(name.table),
        3: altered(table, from, to),
        4: struct({ 1: context }),
      };
      isSent = true;
      await this.#client.call(
        "alter_table_with_environment_context",
        request,
        `commit to ${name.namespace}.${name.table}`,
      );
      return "swapped";
    } catch (error) {
      if (!isSent) return { refused: error };
      if (!(error instanceof HiveFailure)) throw error;
      if (error.detail.includes(PARAMETER_CHANGED)) return "moved";
      // Any other may have come after its database had committed, or while it still could.
      if (error.exception === "InvalidOperation" || DENIED.test(error.detail)) return { refused: error };
      throw error;
    } finally {
      await release?.();
    }
  }

  async drop({ namespace, table }: TableName): Promise<void> {
    const request = { 1: text(namespace), 2: text(table), 3: bool(false) };
    await this.#client
      .call("drop_table", request, `drop ${namespace}.${table}`)
      .catch(unless("NoSuchObject"));
  }

  close(): void {
    this.#locks.close();
    this.#client.close();
  }

  async #hasDatabase(name: string): Promise<boolean> {
    return (
      (await this.#client
        .call("get_database", { 1: text(name) }, `load ${name}`)
        .catch(unless("NoSuchObject"))) !== undefined
    );
  }

  async #table({ namespace, table }: TableName): Promise<Fields | undefined> {
    const request = { 1: struct({ 1: text(namespace), 2: text(table) }) };
    const found = await this.#client
      .call("get_table_req", request, `load ${namespace}.${table}`)
      .catch(unless("NoSuchObject"));
    return found && fieldsOf(fieldsOf(found)[1]);
  }
}

/** Hive plans by the totals, and other engines show the rest. What would be out of date goes. */
function altered(table: Fields, from: PointedState, to: PointedState): Value {
  const { parameters, columns } = changeOf(from, to);
  const snapshot = currentSnapshot(to.metadata);
  const all = {
    ...textMapOf(table[TABLE.parameters]),
    numFiles: snapshot?.summary?.["total-data-files"],
    numRows: snapshot?.summary?.["total-records"],
    totalSize: snapshot?.summary?.["total-files-size"],
    "snapshot-count": String(to.metadata.snapshots.length),
    "current-snapshot-id": snapshot?.["snapshot-id"].toString(),
    "current-snapshot-timestamp-ms": snapshot?.["timestamp-ms"].toString(),
    "current-snapshot-summary": undefined,
    ...(columns && {
      "current-schema": [formatJson(currentSchema(to.metadata))].find(
        ({ length }) => length <= MAX_PARAMETER_LENGTH,
      ),
    }),
    ...parameters,
  };
  const stated = Object.entries(all).filter((entry): entry is [string, string] => entry[1] !== undefined);
  return struct({
    ...table,
    [TABLE.parameters]: textMap(Object.fromEntries(stated)),
    ...(columns && {
      [TABLE.storage]: struct({ ...fieldsOf(table[TABLE.storage]), [STORAGE.columns]: hiveColumns(columns) }),
    }),
  });
}

function hiveColumns(columns: readonly Column[]): Value {
  return structs(
    columns.map(({ name, type, comment }) => ({
      1: text(name),
      2: text(type),
      3: comment ? text(comment.slice(0, MAX_COMMENT_LENGTH)) : undefined,
    })),
  );
}

function namesIn(list: Value | undefined): string[] {
  return itemsOf(list).flatMap((item) => textOf(item) ?? []);
}
