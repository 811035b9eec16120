import { join } from "node:path";
import { afterAll } from "vitest";
import { Lake, TestTable, type Variant } from "./lake.ts";
import { optimize } from "./lifecycle.ts";
import type { Row } from "./python.ts";
import { restUri } from "./rest-catalog.ts";
import { startSpark } from "./spark.ts";
import { BESIDE_FORMATS, catalogSettings } from "./spark-plugin.ts";
import { ROW_NUMBERS } from "./spark-values.ts";

// Spark writes, Lakegate moves the rows to other files, and Spark says whether they changed.

export type Settings = Record<string, string>;
export type SparkTables = Awaited<ReturnType<typeof startSparkTables>>;

export const inZone = (zone: string): Settings => ({ "spark.sql.session.timeZone": zone });
export const TOKYO = inZone("Asia/Tokyo");
export const LEGACY = {
  "spark.sql.parquet.datetimeRebaseModeInWrite": "LEGACY",
  "spark.sql.parquet.int96RebaseModeInWrite": "LEGACY",
};
export const storedAs = (type: string): Settings => ({ "spark.sql.parquet.outputTimestampType": type });

/**
 * A lake and a Spark session for the rest of a test file. Spark knows the lake's Iceberg tables as `lake`,
 * and through the plug-in as `plugin`.
 */
export async function startSparkTables({ hasPlugin = false } = {}) {
  const lake = await Lake.start();
  const spark = await startSpark({
    conf: {
      "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
      "spark.sql.catalog.lake.type": "rest",
      "spark.sql.catalog.lake.uri": restUri(lake),
      "spark.sql.catalog.lake.cache-enabled": "false",
      ...(hasPlugin && { ...BESIDE_FORMATS, ...catalogSettings("plugin", lake.server.address) }),
    },
  });
  afterAll(() => Promise.all([lake.stop(), spark.stop()]));
  await spark.sql("CREATE NAMESPACE lake.spark");

  /** Runs a Python snippet under session settings, which it then takes back. */
  function under<T>(settings: Settings, code: string, args: object): Promise<T> {
    return spark.run<T>(
      `before = {key: spark.conf.get(key, None) for key in args["settings"]}
for key, value in args["settings"].items():
    spark.conf.set(key, value)
try:
    ${code}
finally:
    for key, value in before.items():
        spark.conf.unset(key) if value is None else spark.conf.set(key, value)`,
      { ...args, settings },
    );
  }

  const sql = (text: string, settings: Settings = {}) =>
    under<Row[]>(settings, 'result = rows(spark.sql(args["text"]))', { text });

  let tables = 0;

  /** A table that Spark makes, and `run`, in whose SQL `$t` stands for it. */
  async function sparkTable(
    variant: Variant,
    definition: string,
    properties: Settings = {},
    settings: Settings = {},
  ) {
    const name = `spark.t${++tables}`;
    const location = join(lake.warehouse, `made-by-spark-${tables}`);
    const inSpark = variant.format === "delta" ? `delta.\`${location}\`` : `lake.${name}`;
    const pairs = Object.entries({ ...variant.properties, ...properties, owner_team: "a" });
    const options = `USING ${variant.format} TBLPROPERTIES (${pairs.map(([key, value]) => `'${key}' = '${value}'`)})`;
    const run = (text: string, more: Settings = {}) =>
      sql(text.replaceAll("$t", inSpark).replace("$options", options), more);
    await run(`CREATE TABLE $t ${definition}`, settings);
    return { table: await registered(variant, name, location), run };
  }

  /** An Iceberg table is there already, since Spark made it through Lakegate's catalog. */
  async function registered(variant: Variant, name: string, location: string): Promise<TestTable> {
    if (variant.format === "delta") await lake.client.tables.registerTable({ table: name, location });
    const { table } = await lake.client.tables.getTable({ table: name });
    return new TestTable(lake, variant, name, table?.location ?? "", "");
  }

  return { lake, spark, under, sql, sparkTable, registered };
}

/** The rows less those whose id ends in `gone`, with a new note in those whose id ends in `noted`. */
export function edited(
  rows: readonly Row[],
  { gone = [], noted = [] }: { gone?: number[]; noted?: number[] },
): Row[] {
  const endsIn = (digits: number[], id: unknown) => digits.includes(Number(id) % 10);
  return rows
    .filter(([id]) => !endsIn(gone, id))
    .map(([id = null, note = null, ...rest]) => [id, endsIn(noted, id) ? "new" : note, ...rest]);
}

/** Rewrites each file, compacts, and lands an update and a delete that read the files from before. */
export async function churn(table: TestTable, check: (edits: Parameters<typeof edited>[1]) => Promise<void>) {
  const stale = { readVersion: await table.version() };
  await table.delete("id % 10 = 6");
  await table.update("id % 10 IN (0, 1, 2)", { note: "'new'" });
  await check({ gone: [6], noted: [0, 1, 2] });
  await optimize(table, { purgeDeletes: true });
  await table.update("id % 10 IN (3, 4, 5)", { note: "'new'" }, stale);
  await table.delete("id % 10 = 7", stale);
  await optimize(table, { zorderBy: ["id", "note"] });
  await check({ gone: [6, 7], noted: ROW_NUMBERS });
}

/** Has Lakegate write the matching rows once more. */
export async function appendCopy(table: TestTable, where: string) {
  const { client } = table.lake;
  for await (const { parquet } of client.tables.scan({ table: table.name, where }))
    await client.statements.append({
      table: table.name,
      rows: { source: { case: "parquet", value: parquet } },
    });
}
