import type { Json, Row } from "./rows.ts";
import { PythonWorker, projectPath } from "./worker.ts";

export const FORMATS = {
  "spark.driver.extraClassPath": projectPath(".tools/spark-jars/*"),
  "spark.sql.extensions": [
    "io.delta.sql.DeltaSparkSessionExtension",
    "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
  ].join(","),
  "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
  "spark.sql.catalog.iceberg": "org.apache.iceberg.spark.SparkCatalog",
  "spark.sql.catalog.iceberg.type": "hadoop",
  // Lakegate changes tables between Spark's queries.
  "spark.sql.catalog.iceberg.cache-enabled": "false",
};

const LOCAL = {
  "spark.master": "local[2]",
  "spark.driver.host": "127.0.0.1",
  "spark.driver.bindAddress": "127.0.0.1",
  "spark.ui.enabled": "false",
  "spark.ui.showConsoleProgress": "false",
  "spark.sql.session.timeZone": "UTC",
};

/** For tiny tables, compiling code and scheduling tasks cost far more than the rows do. */
const QUICK = {
  "spark.driver.memory": "2g",
  "spark.driver.extraJavaOptions":
    "-Duser.timezone=UTC -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC",
  "spark.default.parallelism": "1",
  "spark.sql.shuffle.partitions": "1",
  "spark.sql.codegen.wholeStage": "false",
  "spark.sql.sources.parallelPartitionDiscovery.parallelism": "2",
  "spark.databricks.delta.snapshotPartitions": "1",
};

export interface Spark {
  /**
   * Rows in the form of rows.ts, sorted. A Delta table is ``delta.`/path` ``. The catalog `iceberg` is in a
   * temporary folder unless `conf` sets `spark.sql.catalog.iceberg.warehouse`.
   */
  sql(text: string): Promise<Row[]>;
  /** Runs a Python snippet and gives its `result`. In scope are `args`, `spark` and `rows(data_frame)`. */
  run<T = Json>(python: string, args?: unknown): Promise<T>;
  stop(): Promise<void>;
}

/** Starts one local JVM, by default with the Delta and Iceberg extensions. `conf` overrides any setting. */
export async function startSpark({
  conf = {} as Record<string, string>,
  hasFormats = true,
} = {}): Promise<Spark> {
  const worker = new PythonWorker({
    venv: "spark",
    script: "spark.py",
    install: "npm run install:tools",
    env: {
      LAKEGATE_SPARK_CONF: JSON.stringify({ ...(hasFormats && FORMATS), ...LOCAL, ...QUICK, ...conf }),
      PYSPARK_PYTHON: projectPath(".tools/spark/bin/python"),
      SPARK_HOME: undefined,
      SPARK_LOCAL_IP: "127.0.0.1",
      SPARK_LOCAL_HOSTNAME: "localhost",
    },
  });
  await worker.run("result = spark.version");
  return {
    sql: (text) => worker.run("result = rows(spark.sql(args))", text),
    run: (python, args) => worker.run(python, args),
    stop: () => worker.stop(),
  };
}
