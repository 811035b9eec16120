import { mkdir, mkdtemp, readFile, realpath, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import { encodeVectorFile, vectorFileName } from "../../lib/delta/deletes/vector-file.ts";
import { DeltaFormat } from "../../lib/delta/format.ts";
import { commitName } from "../../lib/delta/log/folder.ts";
import { Database } from "../../lib/duckdb/database.ts";
import { systemEnvironment } from "../../lib/environment.ts";
import { parseSchema } from "../../lib/expression/ddl.ts";
import { LocalStorage } from "../../lib/storage/local.ts";
import type { Alteration } from "../../lib/table/alteration.ts";
import type { TableChange } from "../../lib/table/change.ts";
import type { ColumnStatistics, NewFile } from "../../lib/table/file.ts";
import type { TableLog } from "../../lib/table/format.ts";
import { positionsOf } from "../../lib/table/positions.ts";
import {
  columnPaths,
  findField,
  formatSchema,
  leafOf,
  pathName,
  physicalName,
} from "../../lib/table/schema.ts";
import type { Snapshot } from "../../lib/table/snapshot.ts";
import type { Value } from "../../lib/table/value.ts";
import { python } from "./python.ts";

const root = await realpath(await mkdtemp(join(tmpdir(), "delta-")));
const database = await Database.open({ allowedFolders: [root] });
let tables = 0;

afterAll(async () => {
  await database.close();
  await rm(root, { recursive: true, force: true });
});

export function changeOf(parts: Partial<TableChange>): TableChange {
  const record = {
    formatVersion: 1 as const,
    commitId: systemEnvironment.uuid(),
    blindAppend: true,
    members: [],
  };
  return { operation: "append", dataChange: true, added: [], removed: [], masked: [], record, ...parts };
}

export function pathsOf(snapshot: Snapshot): string[] {
  return Array.from(snapshot.files.values(), (file) => file.path).sort();
}

/** A Delta table driven through `TableFormat` alone, with its own storage object and clock. */
export class DeltaTable {
  readonly location = join(root, `table${tables++}`);
  readonly storage = new LocalStorage();
  nowMs = Date.now();
  readonly format = new DeltaFormat({
    storage: this.storage,
    database,
    environment: { ...systemEnvironment, now: () => this.nowMs },
  });
  readonly log: TableLog = this.format.open(this);

  static async create(schema: string, properties: Record<string, string> = {}, partitionBy: string[] = []) {
    const table = new DeltaTable();
    await table.create(schema, properties, partitionBy);
    return table;
  }

  /** A table whose version 0 is written by hand. A field is its JSON in a Delta schema. */
  static async handMade(
    options: { protocol?: object; fields?: object[]; metadata?: object },
    ...actions: object[]
  ) {
    const table = new DeltaTable();
    const fields = (options.fields ?? [{ name: "id", type: "long" }]).map((field) => ({
      nullable: true,
      metadata: {},
      ...field,
    }));
    const metaData = {
      id: systemEnvironment.uuid(),
      format: { provider: "parquet", options: {} },
      schemaString: JSON.stringify({ type: "struct", fields }),
      partitionColumns: [],
      configuration: {},
      ...options.metadata,
    };
    const protocol = options.protocol ?? { minReaderVersion: 1, minWriterVersion: 2 };
    await table.writeCommit(0, { protocol }, { metaData }, ...actions);
    return table;
  }

  create(schema: string, properties: Record<string, string> = {}, partitionBy: string[] = []) {
    const fields = parseSchema(schema);
    const transform = { kind: "identity" } as const;
    const parts = partitionBy.map((name) => ({ sourceId: findField(fields, name)?.id ?? -1, transform }));
    return this.format.create({ name: "t", location: this.location, fields, properties, partitionBy: parts });
  }

  logPath(name: string | number): string {
    return join(this.location, "_delta_log", typeof name === "number" ? commitName(BigInt(name)) : name);
  }

  async writeCommit(version: number, ...actions: (object | string)[]): Promise<void> {
    await mkdir(this.logPath(""), { recursive: true });
    const lines = actions.map((action) => (typeof action === "string" ? action : JSON.stringify(action)));
    await writeFile(this.logPath(version), lines.join("\n"));
  }

  async actions(version: number) {
    const lines = (await readFile(this.logPath(version), "utf8")).trim().split("\n");
    return lines.map((line) => JSON.parse(line));
  }

  /** Removes the commits before `version`, oldest first. */
  async clean(version: number): Promise<void> {
    for (let old = 0; old < version; old++) await rm(this.logPath(old), { force: true });
  }

  /** Has pyarrow write the rows, which leave out partition columns. */
  async file(
    path: string,
    rows: unknown[][],
    options: { partition?: Value[]; columns?: Record<string, ColumnStatistics> } = {},
  ): Promise<NewFile> {
    const { fields, spec } = (await this.log.latest()).layout;
    const stored = fields
      .filter(({ id }) => !spec.fields.some(({ sourceId }) => sourceId === id))
      .map((field) => ({ ...field, name: physicalName(field) }));
    const location = join(this.location, path);
    await python.writeParquet(location, formatSchema(stored), rows);
    const columns = columnPaths(fields).flatMap((column) => {
      const statistics = options.columns?.[pathName(column)];
      return statistics ? [[leafOf(column).id, statistics] as const] : [];
    });
    const partition = { spec, values: options.partition ?? [] };
    return {
      path,
      sizeBytes: (await stat(location)).size,
      rowCount: rows.length,
      partition,
      columns: new Map(columns),
    };
  }

  async commit(parts: Partial<TableChange>) {
    const outcome = await (await this.log.prepare(await this.log.latest(), changeOf(parts))).publish();
    if (outcome.kind !== "committed") throw new Error(`the commit is ${outcome.kind}`);
    return outcome.step;
  }

  async append(path: string, ...rest: [unknown[][], Parameters<DeltaTable["file"]>[2]?]) {
    return this.commit({ added: [await this.file(path, ...rest)] });
  }

  alter(...alterations: object[]) {
    return this.commit({ operation: "alter", alterations: alterations as Alteration[] });
  }

  async restore(version: number) {
    return this.commit({ operation: "restore", restore: await this.log.snapshotAt(BigInt(version)) });
  }

  async live(path: string) {
    const file = (await this.log.latest()).files.get(path);
    if (!file) throw new Error(`${path} is not live`);
    return file;
  }

  async remove(path: string) {
    return this.commit({ operation: "delete", removed: [await this.live(path)] });
  }

  /** Gives the file a vector of exactly these positions. */
  async mask(path: string, positions: number[]) {
    const file = await this.live(path);
    const { bytes, vectors } = encodeVectorFile([positionsOf([7]), positionsOf(positions)]);
    const name = vectorFileName(systemEnvironment.uuid());
    await writeFile(join(this.location, name), bytes);
    const deletes = {
      path: name,
      fileSizeBytes: bytes.length,
      rowCount: positions.length,
      vector: vectors[1],
    };
    return this.commit({ operation: "delete", masked: [{ file, rowCount: file.rowCount ?? 0, deletes }] });
  }

  async statistics(path: string, column: string) {
    const snapshot = await this.log.latest();
    const found = columnPaths(snapshot.layout.fields).find((each) => pathName(each) === column);
    return snapshot.files.get(path)?.statistics(found ?? []);
  }

  rows(where?: string) {
    return python.deltaRows(this.location, { where });
  }

  /** Runs Python with `location`, `DeltaTable` and `write_deltalake` in scope. */
  deltaRs<Result>(code: string) {
    return python.run<Result>(
      `from deltalake import DeltaTable, write_deltalake\nlocation = args\n${code.replace(/^ {4}/gm, "")}`,
      this.location,
    );
  }
}

/** An add with only what the protocol requires, and whatever else is given. */
export function add(path: string, rest: object = {}) {
  return { add: { path, partitionValues: {}, size: 1, modificationTime: 0, dataChange: true, ...rest } };
}

export function withFeatures(readerFeatures: string[], writerFeatures: string[] = []) {
  const all = [...readerFeatures, ...writerFeatures];
  return { minReaderVersion: 3, minWriterVersion: 7, readerFeatures, writerFeatures: all };
}

/** Alterations, as a change holds them. */
export const alteration = {
  add: (ddl: string, parent: string[] = []) => ({ kind: "add-column", parent, field: parseSchema(ddl)[0] }),
  rename: (path: string, name: string) => ({ kind: "rename-column", path: path.split("."), name }),
  drop: (path: string) => ({ kind: "drop-column", path: path.split(".") }),
  widen: (path: string, type: string) => ({
    kind: "widen-column",
    path: path.split("."),
    type: parseSchema(`c ${type}`)[0]?.type,
  }),
  property: (key: string, value: string | null) => ({ kind: "property", key, value }),
  constraint: (name: string, sql: string | null) => ({ kind: "constraint", name, sql }),
};
