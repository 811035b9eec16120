import { posix } from "node:path";
import type { DuckDBConnection } from "@duckdb/node-api";
import type { Database } from "../../duckdb/database.ts";
import { readParquet, sqlIdentifier, sqlString } from "../../duckdb/sql.ts";
import { LakegateError, messageOf } from "../../errors.ts";
import { type Action, corrupt, parseActions } from "../log/actions.ts";
import { encodeActions } from "../log/commit-file.ts";
import { type Checkpoint, type LogFolder, SIDECAR_FOLDER } from "../log/folder.ts";
import { blocksOfLines } from "../log/lines.ts";
import { decodeUri } from "../snapshot/paths.ts";
import { Rules } from "../snapshot/rules.ts";
import { replay, type State, stateOf } from "../snapshot/state.ts";
import { type Column, memberOf, statisticsTextSql } from "../statistics/parsed.ts";
import { type ActionName, CHECKPOINT_COLUMNS } from "./columns.ts";

const HEADER_ACTIONS: readonly ActionName[] = ["protocol", "metaData", "txn", "domainMetadata", "sidecar"];

/** Gets the actions a batch at a time; the next batch is read when it has finished. */
type Consumer = (actions: readonly Action[]) => void | Promise<void>;

type LineConsumer = (lines: Buffer, location: string) => void | Promise<void>;

const ADD_FALLBACKS: Readonly<Record<string, string>> = {
  partitionValues: "'{}'",
  size: "error('an add needs a path and a size')",
  modificationTime: "'0'",
  dataChange: "'false'",
};

/** One checkpoint of any kind: classic, in parts, or v2 with or without sidecars. */
export class CheckpointReader {
  readonly #folder: LogFolder;
  readonly #database: Database;
  readonly #checkpoint: Checkpoint;
  readonly #header: Action[] = [];

  private constructor(folder: LogFolder, database: Database, checkpoint: Checkpoint) {
    this.#folder = folder;
    this.#database = database;
    this.#checkpoint = checkpoint;
  }

  /** Reads every action that is not about a data file. */
  static async open(
    folder: LogFolder,
    database: Database,
    checkpoint: Checkpoint,
  ): Promise<CheckpointReader> {
    const reader = new CheckpointReader(folder, database, checkpoint);
    for (const name of checkpoint.names) {
      await reader.#read(folder.locate(name), HEADER_ACTIONS, (lines, location) => {
        for (const action of parseActions(lines, location)) reader.#header.push(action);
      });
    }
    const { protocol, metadata } = reader.applyHeader(stateOf());
    if (!protocol || !metadata) {
      throw corrupt(`the checkpoint of version ${checkpoint.version} of ${folder.table} lacks metadata`);
    }
    return reader;
  }

  /** Their names. Sidecars always lie in one folder, however their paths are spelled. */
  get sidecars(): string[] {
    return this.#header.flatMap(({ sidecar }) => (sidecar ? [posix.basename(decodeUri(sidecar.path))] : []));
  }

  applyHeader(state: State): State {
    return replay(this.#folder.table, state, this.#header).state;
  }

  readFiles(action: "add" | "remove", consume: Consumer): Promise<void> {
    return this.readLines(action, async (lines, location) => consume(parseActions(lines, location)));
  }

  /** The same as JSON. Each action's path comes first, and an add has every member that a checkpoint needs. */
  async readLines(action: "add" | "remove", consume: LineConsumer): Promise<void> {
    const own = this.#checkpoint.names.map((name) => this.#folder.locate(name));
    const sidecars = this.sidecars.map((name) => this.#folder.locate(SIDECAR_FOLDER, name));
    for (const location of [...own, ...sidecars]) await this.#read(location, [action], consume);
  }

  async #read(location: string, wanted: readonly ActionName[], consume: LineConsumer): Promise<void> {
    const { storage } = this.#folder;
    if (location.endsWith(".json")) {
      const bytes = await storage.read(location);
      if (!bytes) throw corrupt(`${location} is missing`);
      const actions = parseActions(bytes, location)
        .filter((action) => wanted.some((name) => action[name]))
        .map((action) => (action.add ? { add: { ...action.add, dataChange: false } } : action));
      return actions.length > 0 ? consume(encodeActions(actions), location) : undefined;
    }
    const copy = await storage.borrow(location);
    if (!copy) throw corrupt(`${location} is missing`);
    try {
      await this.#database.session(async ({ connection, scratchPath }) => {
        const path = scratchPath(".json");
        if (!(await this.#export(connection, copy.path, wanted, path, location))) return;
        for await (const lines of blocksOfLines(path)) await consume(lines, location);
      });
    } finally {
      copy.release();
    }
  }

  /**
   * Writes the wanted rows of a Parquet file in the JSON that a commit would hold. False if it has no such column.
   * A streamed result would not do: DuckDB's bindings end one quietly when its query fails half way.
   */
  async #export(
    connection: DuckDBConnection,
    path: string,
    wanted: readonly ActionName[],
    target: string,
    location: string,
  ): Promise<boolean> {
    try {
      const source = readParquet([path]);
      const empty = await connection.run(`SELECT * FROM ${source} LIMIT 0`);
      const selects = empty.columnNames().flatMap((column, index) => {
        const action = wanted.find((name) => name === column);
        const struct = { sql: sqlIdentifier(column), type: empty.columnType(index) };
        return action ? this.#select(action, struct, source) : [];
      });
      if (selects.length === 0) return false;
      await connection.run(`
        COPY (${selects.map((sql) => `(${sql})`).join(" UNION ALL ")}) TO ${sqlString(target)}
        (FORMAT csv, HEADER false, QUOTE '', ESCAPE '', NEW_LINE '\\n')`);
      return true;
    } catch (error) {
      if (error instanceof LakegateError) throw error;
      const detail = `${location} cannot be read: ${messageOf(error)}`;
      if (detail.includes(target)) throw new LakegateError("STORAGE_UNAVAILABLE", detail, { cause: error });
      throw corrupt(detail, error);
    }
  }

  #select(action: ActionName, struct: Column, source: string): string[] {
    const names = Object.keys(CHECKPOINT_COLUMNS[action]);
    const key = memberOf(struct, names[0] as string);
    if (!key) return [];
    // A member that is NULL makes its own piece NULL, which `concat` leaves out.
    const pieces = names.map((name, index) => {
      const sql = name === "stats" ? this.#statistics(struct) : memberOf(struct, name)?.sql;
      const isRead = sql && !(action === "add" && name === "dataChange");
      const json = isRead ? `CASE WHEN ${sql} IS NOT NULL THEN to_json(${sql})::VARCHAR END` : "NULL";
      const fallback = action === "add" ? ADD_FALLBACKS[name] : undefined;
      return `'${index > 0 ? "," : ""}"${name}":' || ${fallback ? `coalesce(${json}, ${fallback})` : json}`;
    });
    return [
      `SELECT concat('{"${action}":{', ${pieces.join(", ")}, '}}') FROM ${source} WHERE ${key.sql} IS NOT NULL`,
    ];
  }

  #statistics(add: Column): string | undefined {
    const text = memberOf(add, "stats")?.sql;
    const parsed = memberOf(add, "stats_parsed");
    const { protocol, metadata } = this.applyHeader(stateOf());
    if (!parsed || !protocol || !metadata) return text;
    const { fields } = new Rules(this.#folder.table, protocol, metadata).schema;
    return `coalesce(${text ?? "NULL"}, ${statisticsTextSql(parsed, fields)})`;
  }
}
