import { randomUUID } from "node:crypto";
import { mkdtemp, readdir, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { type EmbeddedOptions, type Seams, startEmbedded } from "../../cli/embedded.ts";
import { type Connection, connect, LakegateRpcError, TableFormat } from "../../clients/typescript/index.ts";
import { python, type Row } from "./python.ts";

export interface Variant {
  readonly name: string;
  readonly format: "delta" | "iceberg";
  readonly mode: "copy-on-write" | "merge-on-read";
  readonly properties: Record<string, string>;
}

const ICEBERG_DELETES = Object.fromEntries(
  ["delete", "update", "merge"].map((each) => [`write.${each}.mode`, "merge-on-read"]),
);

export const DELTA_COPY: Variant = {
  name: "Delta, copy-on-write",
  format: "delta",
  mode: "copy-on-write",
  properties: {},
};
export const DELTA_VECTORS: Variant = {
  name: "Delta, deletion vectors",
  format: "delta",
  mode: "merge-on-read",
  properties: { "delta.enableDeletionVectors": "true" },
};
export const ICEBERG_COPY: Variant = {
  name: "Iceberg, copy-on-write",
  format: "iceberg",
  mode: "copy-on-write",
  properties: {},
};
export const ICEBERG_POSITIONS: Variant = {
  name: "Iceberg v2, position deletes",
  format: "iceberg",
  mode: "merge-on-read",
  properties: ICEBERG_DELETES,
};
export const ICEBERG_VECTORS: Variant = {
  name: "Iceberg v3, deletion vectors",
  format: "iceberg",
  mode: "merge-on-read",
  properties: { ...ICEBERG_DELETES, "format-version": "3" },
};

/** Both formats in both write modes. */
export const VARIANTS = [DELTA_COPY, DELTA_VECTORS, ICEBERG_COPY, ICEBERG_POSITIONS, ICEBERG_VECTORS];

type InputRows = readonly (readonly unknown[])[];

export interface TableOptions {
  /** Default: `id bigint, v string`. */
  schema?: string;
  partitionBy?: string[];
  properties?: Record<string, string>;
}

/** The error that a call must end with. */
export async function refusal(call: Promise<unknown>): Promise<LakegateRpcError> {
  const outcome = await call.then(
    (reply) =>
      new Error(
        `expected a refusal, but got ${JSON.stringify(reply, (_, each) => (typeof each === "bigint" ? String(each) : each))}`,
      ),
    (error) => error,
  );
  if (outcome instanceof LakegateRpcError) return outcome;
  throw outcome;
}

/** A real server on loopback, with a client and a warehouse that is removed afterwards. */
export class Lake {
  readonly warehouse: string;
  server!: Awaited<ReturnType<typeof startEmbedded>>;
  client!: Connection;
  readonly #options: Partial<EmbeddedOptions>;
  readonly #seams: Seams;
  #tables = 0;

  private constructor(warehouse: string, options: Partial<EmbeddedOptions>, seams: Seams) {
    this.warehouse = warehouse;
    this.#options = options;
    this.#seams = seams;
  }

  /** With `options.warehouse`, it is a second coordinator on another lake's warehouse, and leaves it there. */
  static async start(options: Partial<EmbeddedOptions> = {}, seams: Seams = {}): Promise<Lake> {
    const warehouse = options.warehouse ?? (await realpath(await mkdtemp(join(tmpdir(), "lakegate-test-"))));
    const lake = new Lake(warehouse, options, seams);
    await lake.#open();
    return lake;
  }

  async restart(): Promise<void> {
    await this.#close();
    await this.#open();
  }

  async stop(): Promise<void> {
    await this.#close();
    if (!this.#options.warehouse) await rm(this.warehouse, { recursive: true, force: true });
  }

  /** A new table. Each of `files` is appended as a version of its own. */
  async table(
    variant: Variant,
    files: readonly InputRows[] = [],
    options: TableOptions = {},
  ): Promise<TestTable> {
    const { schema = "id bigint, v string", partitionBy = [] } = options;
    const { table } = await this.client.tables.createTable({
      table: `test.t${++this.#tables}_${randomUUID().slice(0, 4)}`,
      format: variant.format === "delta" ? TableFormat.DELTA : TableFormat.ICEBERG,
      schema,
      partitionBy,
      properties: { ...variant.properties, ...options.properties },
    });
    const made = new TestTable(this, variant, table?.name ?? "", table?.location ?? "", schema);
    for (const rows of files) await made.append(rows);
    return made;
  }

  /** The sum of a metric's series that have these labels. */
  async metric(name: string, labels: Record<string, string> = {}): Promise<number> {
    const text = await (await fetch(`http://${this.server.httpAddress}/metrics`)).text();
    return text
      .split("\n")
      .filter((line) => line.startsWith(`${name}{`) || line.startsWith(`${name} `))
      .filter((line) => Object.entries(labels).every(([key, value]) => line.includes(`${key}="${value}"`)))
      .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  }

  async #open(): Promise<void> {
    this.server = await startEmbedded(
      { logLevel: "error", ...this.#options, warehouse: this.warehouse },
      this.#seams,
    );
    this.client = connect(this.server.address);
  }

  async #close(): Promise<void> {
    this.client.close();
    await this.server.close();
  }
}

type Request<Call extends (request: never) => unknown> = Omit<
  Exclude<Parameters<Call>[0], { $typeName: string }>,
  "table"
>;
type Statements = Connection["statements"];

export class TestTable {
  readonly lake: Lake;
  readonly variant: Variant;
  readonly name: string;
  readonly location: string;
  readonly schema: string;

  constructor(lake: Lake, variant: Variant, name: string, location: string, schema: string) {
    this.lake = lake;
    this.variant = variant;
    this.name = name;
    this.location = location;
    this.schema = schema;
  }

  /** The same table through another coordinator. */
  through(lake: Lake): TestTable {
    return new TestTable(lake, this.variant, this.name, this.location, this.schema);
  }

  /** Rows as a request carries them. */
  async input(rows: InputRows, schema = this.schema) {
    return { source: { case: "parquet", value: await python.parquetBytes(schema, rows) } } as const;
  }

  async append(rows: InputRows, more: Request<Statements["append"]> = {}) {
    return this.lake.client.statements.append({ table: this.name, rows: await this.input(rows), ...more });
  }

  async overwrite(rows: InputRows, more: Request<Statements["overwrite"]> = {}) {
    return this.lake.client.statements.overwrite({ table: this.name, rows: await this.input(rows), ...more });
  }

  /** An upsert on `id`, unless `more` says otherwise. */
  async merge(rows: InputRows, more: Request<Statements["merge"]> = {}) {
    return this.lake.client.statements.merge({
      table: this.name,
      rows: await this.input(rows),
      on: ["id"],
      ...more,
    });
  }

  delete(where: string, more: Request<Statements["delete"]> = {}) {
    return this.lake.client.statements.delete({ table: this.name, where, ...more });
  }

  update(where: string, set: Record<string, string>, more: Request<Statements["update"]> = {}) {
    return this.lake.client.statements.update({ table: this.name, where, set, ...more });
  }

  commit(request: Request<Connection["commits"]["commit"]>) {
    return this.lake.client.commits.commit({ table: this.name, ...request });
  }

  /** Writes a Parquet file into the table's folder, as a writer job would, and gives its path there. */
  async writeFile(
    rows: InputRows,
    path = `job-${randomUUID()}.parquet`,
    schema = this.schema,
  ): Promise<string> {
    await python.writeParquet(join(this.location, path), schema, rows);
    return path;
  }

  async describe() {
    const { table } = await this.lake.client.tables.getTable({ table: this.name });
    if (!table) throw new Error("GetTable gave no table");
    return table;
  }

  async version(): Promise<bigint> {
    return (await this.describe()).version;
  }

  async files(request: Request<Connection["tables"]["planScan"]> = {}) {
    const files = [];
    for await (const reply of this.lake.client.tables.planScan({ table: this.name, ...request }))
      files.push(...reply.files);
    return files;
  }

  /** Sorted, by delta-rs or PyIceberg. */
  async rows(): Promise<Row[]> {
    if (this.variant.format === "delta") return python.deltaRows(this.location);
    return python.icebergRows((await this.describe()).metadataLocation);
  }

  /** Sorted, by Lakegate's own Scan. */
  async scan(request: Request<Connection["tables"]["scan"]> = {}): Promise<Row[]> {
    const parts = [];
    for await (const { parquet } of this.lake.client.tables.scan({ table: this.name, ...request }))
      parts.push(parquet);
    return python.parquetRows(parts);
  }

  /** The data and delete files in the table's folder, whether a version holds them or not. */
  async filesOnDisk(): Promise<string[]> {
    const entries = await readdir(this.location, { recursive: true, withFileTypes: true });
    const paths = entries
      .filter((entry) => entry.isFile())
      .map((entry) => relative(this.location, join(entry.parentPath, entry.name)));
    return paths.filter((path) => !/^(_delta_log|_lakegate|metadata)\//.test(path)).sort();
  }
}

/** Fragments as a request carries them. */
export const fragment = {
  add: (path: string, more = {}) => ({ kind: { case: "addFile", value: { path, ...more } } }) as const,
  remove: (path: string) => ({ kind: { case: "removeFile", value: { path } } }) as const,
  rewrite: (path: string, replacements: string[], more = {}) =>
    ({
      kind: {
        case: "rewriteFile",
        value: { path, replacements: replacements.map((each) => ({ path: each })), ...more },
      },
    }) as const,
  deleteRows: (path: string, positions: number[]) =>
    ({ kind: { case: "deleteRows", value: { path, positions: positions.map(BigInt) } } }) as const,
};
