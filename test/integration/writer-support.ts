import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Lake, TestTable } from "../support/lake.ts";
import type { Row } from "../support/python.ts";

type Change = readonly [operation: string | null, id: number | null, v?: string | null];

/** One holder of a writer's name. */
export class Holder {
  readonly table: TestTable;
  readonly name: string;
  readonly fence: bigint;

  constructor(table: TestTable, name: string, fence: bigint) {
    this.table = table;
    this.name = name;
    this.fence = fence;
  }

  static async open(table: TestTable, keyColumns: string[] = [], name = "job"): Promise<Holder> {
    const { fence } = await table.lake.client.writers.openWriter({
      table: table.name,
      writer: name,
      keyColumns,
    });
    return new Holder(table, name, fence);
  }

  /** The same fence, through another coordinator. */
  through(lake: Lake): Holder {
    return new Holder(this.table.through(lake), this.name, this.fence);
  }

  get calls() {
    return this.table.lake.client.writers;
  }

  at(epoch: number) {
    return { table: this.table.name, writer: this.name, fence: this.fence, epoch: BigInt(epoch) };
  }

  prepare(epoch: number, more = {}) {
    return this.calls.prepare({ ...this.at(epoch), state: `after ${epoch}`, ...more });
  }

  async prepareRows(epoch: number, rows: readonly (readonly unknown[])[], more = {}) {
    return this.prepare(epoch, { rows: await this.table.input(rows), ...more });
  }

  async prepareChanges(epoch: number, changes: readonly Change[], more = {}) {
    const rows = changes.map(([operation, id, v = null]) => [operation, id, v]);
    const input = await this.table.input(rows, "op string, id bigint, v string");
    return this.prepare(epoch, { rows: input, operationColumn: "op", ...more });
  }

  commit(epoch: number) {
    return this.calls.commitPrepared(this.at(epoch));
  }

  abort(epoch: number) {
    return this.calls.abortPrepared(this.at(epoch));
  }

  async write(epoch: number, rows: readonly (readonly unknown[])[], more = {}) {
    await this.prepareRows(epoch, rows, more);
    return this.commit(epoch);
  }

  async change(epoch: number, changes: readonly Change[], more = {}) {
    await this.prepareChanges(epoch, changes, more);
    return this.commit(epoch);
  }

  async status() {
    const { status } = await this.calls.getWriter({ table: this.table.name, writer: this.name });
    if (!status) throw new Error("GetWriter gave no status");
    return status;
  }

  drop(force = false) {
    return this.calls.dropWriter({ table: this.table.name, writer: this.name, force });
  }
}

/** PyIceberg reads no equality deletes. Spark reads such tables under test/tools. */
export function keyedRows(table: TestTable): Promise<Row[]> {
  const { format, mode } = table.variant;
  return format === "iceberg" && mode === "merge-on-read" ? table.scan() : table.rows();
}

export async function property(table: TestTable) {
  const text = (await table.describe()).properties["lakegate.2pc"];
  return text === undefined ? undefined : JSON.parse(text);
}

/** The files in one of the table's folders, at any depth. */
export async function filesIn(table: TestTable, folder: string): Promise<string[]> {
  const entries = await readdir(join(table.location, folder), { recursive: true, withFileTypes: true }).catch(
    () => [],
  );
  return entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
}

export async function deltaActions(table: TestTable, version: bigint) {
  const text = await readFile(
    join(table.location, "_delta_log", `${String(version).padStart(20, "0")}.json`),
    "utf8",
  );
  return text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}
