import { posix } from "node:path";
import type { DuckDBConnection } from "@duckdb/node-api";
import type { Database } from "../duckdb/database.ts";
import { readParquet, sqlIdentifier, sqlString } from "../duckdb/sql.ts";
import { LakegateError, messageOf } from "../errors.ts";
import { type Action, corrupt, parseAction, parseActions } from "./actions.ts";
import { type ActionName, CHECKPOINT_COLUMNS } from "./checkpoint-columns.ts";
import { type Checkpoint, type LogFolder, SIDECAR_FOLDER } from "./log-folder.ts";
import { type Column, memberOf, statisticsTextSql } from "./parsed-statistics.ts";
import { decodeUri } from "./paths.ts";
import { Rules } from "./rules.ts";
import { replay, type State, stateOf } from "./state.ts";

const HEADER_ACTIONS: readonly ActionName[] = ["protocol", "metaData", "txn", "domainMetadata", "sidecar"];

/** Gets the actions a batch at a time; the next batch is read when it has finished. */
type Consumer = (actions: readonly Action[]) => void | Promise<void>;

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
      await reader.#read(folder.locate(name), HEADER_ACTIONS, (actions) => {
        for (const action of actions) reader.#header.push(action);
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

  async readFiles(action: "add" | "remove", consume: Consumer): Promise<void> {
    const own = this.#checkpoint.names.map((name) => this.#folder.locate(name));
    const sidecars = this.sidecars.map((name) => this.#folder.locate(SIDECAR_FOLDER, name));
    for (const location of [...own, ...sidecars]) await this.#read(location, [action], consume);
  }

  async #read(location: string, wanted: readonly ActionName[], consume: Consumer): Promise<void> {
    const { storage } = this.#folder;
    if (location.endsWith(".json")) {
      const bytes = await storage.read(location);
      if (!bytes) throw corrupt(`${location} is missing`);
      return consume(parseActions(bytes, location).filter((action) => wanted.some((name) => action[name])));
    }
    const copy = await storage.borrow(location);
    if (!copy) throw corrupt(`${location} is missing`);
    try {
      await this.#database.session(async ({ connection }) => {
        for await (const lines of this.#lines(connection, copy.path, wanted, location)) {
          await consume(lines.map((line) => parseAction(line, location)));
        }
      });
    } finally {
      copy.release();
    }
  }

  /** The wanted rows of a Parquet file, in the JSON that a commit would hold. */
  async *#lines(
    connection: DuckDBConnection,
    path: string,
    wanted: readonly ActionName[],
    location: string,
  ): AsyncGenerator<string[]> {
    try {
      const source = readParquet([path]);
      const empty = await connection.run(`SELECT * FROM ${source} LIMIT 0`);
      const selects = empty.columnNames().flatMap((column, index) => {
        const action = wanted.find((name) => name === column);
        const struct = { sql: sqlIdentifier(column), type: empty.columnType(index) };
        return action ? this.#select(action, struct, source) : [];
      });
      if (selects.length === 0) return;
      const result = await connection.stream(`${selects.map((sql) => `(${sql})`).join(" UNION ALL ")}`);
      for await (const chunk of result) yield chunk.getColumnValues(0) as string[];
    } catch (error) {
      if (error instanceof LakegateError) throw error;
      throw corrupt(`${location} cannot be read: ${messageOf(error)}`, error);
    }
  }

  #select(action: ActionName, struct: Column, source: string): string[] {
    const names = Object.keys(CHECKPOINT_COLUMNS[action]);
    const key = memberOf(struct, names[0] as string);
    if (!key) return [];
    const members = names.flatMap((name) => {
      const sql = name === "stats" ? this.#statistics(struct) : memberOf(struct, name)?.sql;
      return sql ? [`${sqlString(name)}: ${sql}`] : [];
    });
    const json = `CAST(to_json({${sqlString(action)}: {${members.join(", ")}}}) AS VARCHAR)`;
    return [`SELECT ${json} FROM ${source} WHERE ${key.sql} IS NOT NULL`];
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
