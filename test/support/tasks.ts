import { mkdtemp, realpath, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { Database } from "../../lib/duckdb/database.ts";
import { readParquet, sqlString } from "../../lib/duckdb/sql.ts";
import { sqlType } from "../../lib/duckdb/types.ts";
import { systemEnvironment } from "../../lib/environment.ts";
import { column } from "../../lib/expression/build.ts";
import { parseSchema } from "../../lib/expression/ddl.ts";
import { parsePredicate } from "../../lib/expression/parse.ts";
import { LocalStorage } from "../../lib/storage/local.ts";
import type { FileReference } from "../../lib/table/file.ts";
import { positionsOf } from "../../lib/table/positions.ts";
import { encodeVector } from "../../lib/table/vector.ts";
import type { Read, TableRows } from "../../lib/tasks/rows.ts";
import type { TaskInput, TaskKind } from "../../lib/tasks/tasks.ts";
import { Rewriter } from "../../services/rewriter/rewriter.ts";

/** One SQL text for each column. */
export type SqlRow = readonly (string | number)[];

const SPEC = { id: 0, fields: [] };

/** A real rewriter and a folder of data files, with no table or coordinator around them. */
export class TaskBench {
  readonly fields;
  #folder!: string;
  #database!: Database;
  #rewriter!: Rewriter;
  #names = 0;

  /** It is open for the tests of the suite that makes it. */
  constructor(schema: string, options: { memoryLimitBytes?: number } = {}) {
    this.fields = parseSchema(schema);
    beforeAll(async () => {
      const folder = await realpath(await mkdtemp(join(tmpdir(), "lakegate-test-")));
      const database = await Database.open({ allowedFolders: [folder], ...options });
      const parts = { storage: new LocalStorage(), environment: systemEnvironment, database };
      [this.#folder, this.#database] = [folder, database];
      this.#rewriter = new Rewriter({ ...parts, stagingFolder: join(folder, "staging") });
    });
    afterAll(async () => {
      await this.#rewriter.close();
      await this.#database.close();
      await rm(this.#folder, { recursive: true, force: true });
    });
  }

  run<Kind extends TaskKind>(kind: Kind, input: Omit<TaskInput<Kind>, "layout">) {
    const layout = {
      location: this.#folder,
      fields: this.fields,
      spec: SPEC,
      columnLookup: "name",
      fileRules: "spark",
      writtenFieldIds: "none",
      compression: "snappy",
      targetFileSizeBytes: 2 ** 27,
      statisticsFieldIds: [],
    };
    return this.#rewriter.run(kind, { layout, ...input }, new AbortController().signal);
  }

  file(rows: readonly SqlRow[]): Promise<FileReference> {
    return this.fileOf(this.#query(rows));
  }

  async fileOf(query: string, rowGroupSize = 122_880): Promise<FileReference> {
    const path = `${this.#names++}.parquet`;
    const local = join(this.#folder, path);
    const [[rowCount]] = await this.#rows(
      `COPY (${query}) TO ${sqlString(local)} (ROW_GROUP_SIZE ${rowGroupSize}, PRESERVE_ORDER true)`,
    );
    const { size } = await stat(local);
    return {
      path,
      sizeBytes: size,
      rowCount: Number(rowCount),
      partition: { spec: SPEC, values: [] },
      deletes: [],
    };
  }

  /** The file with a deletion vector of just these positions. */
  masked(file: FileReference, positions: readonly number[]): FileReference {
    const data = encodeVector(positionsOf(positions)).subarray(4, -4);
    const vector = {
      kind: "inline",
      id: `vector-${this.#names++}`,
      data,
      rowCount: positions.length,
    } as const;
    return { ...file, deletes: positions.length > 0 ? [vector] : [] };
  }

  predicate(where: string): Read {
    return { kind: "predicate", label: where, cover: parsePredicate(where, { target: this.fields }) };
  }

  /** The rows that equal one of `rows` in the named columns. */
  async keys(rows: readonly SqlRow[] | FileReference, names: readonly string[], nullsMatch = false) {
    const { path, rowCount } = "path" in rows ? rows : await this.file(rows);
    const keys = this.fields
      .filter(({ name }) => names.includes(name))
      .map((field) => ({ column: [field], value: column([field], "source") }));
    const input = { parts: [{ kind: "table", table: this.#folder, path }], fields: this.fields, rowCount };
    return {
      kind: "keys",
      label: "keys",
      ...(await this.run("cover", { rows: input, keys, nullsMatch })),
    } as const;
  }

  /** Rows in the form in which tasks hand them on. */
  async carried(rows: readonly SqlRow[] | FileReference): Promise<TableRows> {
    const added = ["path" in rows ? rows : await this.file(rows)];
    const [change] = await this.run("net", {
      transactions: [{ removed: [], added, rows: { parts: [], rowCount: 0, origins: [] } }],
    });
    return change.added;
  }

  /** Each row as text that tells all values apart, sorted. */
  async texts(rows: readonly SqlRow[] | TableRows): Promise<string[]> {
    const queries = "parts" in rows ? [] : [this.#query(rows)];
    for (const part of "parts" in rows ? rows.parts : []) {
      const path = part.kind === "staged" ? part.location : join(this.#folder, `${this.#names++}.part`);
      if (part.kind === "inline") await writeFile(path, part.bytes);
      const columns = this.fields.map(({ id, name }) => `c${id} AS ${name}`);
      queries.push(`SELECT ${columns} FROM ${readParquet([path])} WHERE _share = ${part.share ?? 0}`);
    }
    if (queries.length === 0) return [];
    return (await this.#rows(`SELECT each::VARCHAR FROM (${queries.join(" UNION ALL ")}) each`))
      .map(String)
      .sort();
  }

  #query(rows: readonly SqlRow[]): string {
    const tuple = (row: SqlRow) =>
      `(${this.fields.map(({ type }, at) => `CAST(${row[at] ?? "NULL"} AS ${sqlType(type)})`)})`;
    return `FROM (VALUES ${[...rows, []].map(tuple)}) given(${this.fields.map(({ name }) => name)}) LIMIT ${rows.length}`;
  }

  async #rows(sql: string) {
    return (await this.#database.session(({ connection }) => connection.runAndReadAll(sql))).getRows();
  }
}
