import { join } from "node:path";
import { type Lake, TestTable, type Variant } from "./lake.ts";
import type { Row } from "./python.ts";
import { FORMATS, type Spark, startSpark } from "./spark.ts";
import { projectPath } from "./worker.ts";

export const PLUGIN_JAR = projectPath("clients/spark/target/lakegate-spark.jar");
const EXTENSION = "io.lakegate.spark.LakegateExtensions";

/** The plug-in beside Delta's and Iceberg's own connectors. */
export const BESIDE_FORMATS = {
  "spark.driver.extraClassPath": `${FORMATS["spark.driver.extraClassPath"]}:${PLUGIN_JAR}`,
  "spark.sql.extensions": `${FORMATS["spark.sql.extensions"]},${EXTENSION}`,
};

export type Settings = Record<string, string>;

/** The settings of a catalog of the plug-in. */
export function catalogSettings(name: string, address: string, options: Settings = {}): Settings {
  const entries = Object.entries({ address, ...options }).map(([key, value]) => [
    `spark.sql.catalog.${name}.${key}`,
    value,
  ]);
  return {
    [`spark.sql.catalog.${name}`]: "io.lakegate.spark.LakegateCatalog",
    ...Object.fromEntries(entries),
  };
}

/** Spark with the plug-in's catalog `lake`. Unless it is `alone`, Delta's and Iceberg's own connectors are there too. */
export async function startPlugin(
  lake: Lake,
  { alone = false, conf = {} as Settings } = {},
): Promise<Plugin> {
  const own = {
    "spark.driver.extraClassPath": `${PLUGIN_JAR}:${projectPath(".tools/spark-s3-jars/*")}`,
    "spark.sql.extensions": EXTENSION,
  };
  const settings = {
    ...(alone ? own : BESIDE_FORMATS),
    ...catalogSettings("lake", lake.server.address),
    ...conf,
  };
  return new Plugin(lake, await startSpark({ conf: settings, hasFormats: !alone }));
}

/** The text of the error that a statement must end with. */
export async function failureOf(statement: Promise<unknown>): Promise<string> {
  const error = await statement.then(
    () => undefined,
    (thrown: Error) => thrown,
  );
  if (!error) throw new Error("expected the statement to fail");
  return error.message;
}

let tables = 0;

export class Plugin {
  readonly lake: Lake;
  readonly spark: Spark;

  constructor(lake: Lake, spark: Spark) {
    this.lake = lake;
    this.spark = spark;
  }

  /** Runs a Python snippet under session settings, which it then takes back. */
  run<T>(code: string, args: object = {}, settings: Settings = {}): Promise<T> {
    return this.spark.run<T>(
      `for key, value in args["settings"].items():
    spark.conf.set(key, value)
try:
    exec(args["code"], globals())
finally:
    for key in args["settings"]:
        spark.conf.unset(key)
    spark.conf.set("spark.sql.session.timeZone", "UTC")`,
      { ...args, settings, code },
    );
  }

  sql(text: string, settings: Settings = {}): Promise<Row[]> {
    return this.run('result = rows(spark.sql(args["text"]))', { text }, settings);
  }

  /** Fixes the version that a statement reads. The function that it gives runs and commits it. */
  async begin(text: string): Promise<() => Promise<unknown>> {
    const id = await this.run(
      `state = spark._jsparkSession.sessionState()
execution = state.executePlan(state.sqlParser().parsePlan(args["text"]), spark._jvm.org.apache.spark.sql.execution.CommandExecutionMode.ALL())
execution.assertAnalyzed()
result = execution.id()
spark.__dict__.setdefault("begun", {})[result] = execution`,
      { text },
    );
    return () => this.run('spark.begun.pop(args["id"]).assertCommandExecuted()', { id });
  }

  /** A table that the plug-in makes. In `definition`, `$options` stands for its format and properties. */
  async table(variant: Variant, definition = "(id bigint, v string) $options", properties: Settings = {}) {
    const name = `spark.t${++tables}`;
    await this.sql(`CREATE TABLE lake.${name} ${withOptions(definition, variant, properties)}`);
    return this.open(variant, name);
  }

  /** The same table, made by the format's own connector, which is `$t` in `run`. */
  async stockTable(variant: Variant, definition: string, properties: Settings = {}) {
    const folder = join(this.lake.warehouse, "stock", `t${++tables}`);
    const name = variant.format === "delta" ? `delta.\`${folder}\`` : `stock.stock.t${tables}`;
    const catalog = "spark.sql.catalog.stock";
    await this.run("for key, value in args['pairs'].items(): spark.conf.set(key, value)", {
      pairs: {
        [catalog]: "org.apache.iceberg.spark.SparkCatalog",
        [`${catalog}.type`]: "hadoop",
        [`${catalog}.warehouse`]: this.lake.warehouse,
      },
    });
    const run = (text: string, settings?: Settings) => this.sql(text.replaceAll("$t", name), settings);
    await run(`CREATE TABLE $t ${withOptions(definition, variant, properties)}`);
    const register = async () => {
      await this.sql(
        `CREATE TABLE lake.registered.t${++tables} USING ${variant.format} LOCATION '${folder}'`,
      );
      return this.open(variant, `registered.t${tables}`);
    };
    return { run, register };
  }

  async open(variant: Variant, name: string): Promise<PluginTable> {
    const { table } = await this.lake.client.tables.getTable({ table: name });
    return new PluginTable(this, variant, name, table?.location ?? "", table?.schema ?? "");
  }
}

function withOptions(definition: string, variant: Variant, properties: Settings): string {
  const pairs = Object.entries({ ...variant.properties, ...properties, team: "a" });
  const options = `USING ${variant.format} TBLPROPERTIES (${pairs.map(([key, value]) => `'${key}' = '${value}'`)})`;
  return definition.replace("$options", options);
}

/** In its SQL and its Python, `$t` stands for the table. */
export class PluginTable extends TestTable {
  readonly plugin: Plugin;

  constructor(plugin: Plugin, variant: Variant, name: string, location: string, schema: string) {
    super(plugin.lake, variant, name, location, schema);
    this.plugin = plugin;
  }

  named(text: string): string {
    return text.replaceAll("$t", `lake.${this.name}`);
  }

  sql(text: string, settings?: Settings): Promise<Row[]> {
    return this.plugin.sql(this.named(text), settings);
  }

  run<T>(code: string, args?: object, settings?: Settings): Promise<T> {
    return this.plugin.run(this.named(code), args, settings);
  }

  begin(text: string, plugin = this.plugin) {
    return plugin.begin(this.named(text));
  }

  /** A query through Delta's or Iceberg's own connector. */
  async stock(text = "SELECT * FROM $t", settings?: Settings): Promise<Row[]> {
    const path = this.variant.format === "delta" ? this.location : (await this.describe()).metadataLocation;
    const code = `spark.read.format(args["format"]).load(args["path"]).createOrReplaceTempView("as_stored")
result = rows(spark.sql(args["text"]))`;
    return this.plugin.run(
      code,
      { format: this.variant.format, path, text: text.replaceAll("$t", "as_stored") },
      settings,
    );
  }
}
