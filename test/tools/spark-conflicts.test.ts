import { mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, describe, expect, test } from "vitest";
import { connect } from "../../clients/typescript/index.ts";
import { LakegateError } from "../../lib/errors.ts";
import { certificateAuthority } from "../support/certificates.ts";
import { Faults, losesReply, PUBLISH } from "../support/faults.ts";
import { DELTA_COPY, DELTA_VECTORS, ICEBERG_COPY, ICEBERG_POSITIONS, Lake } from "../support/lake.ts";
import { optimize, range } from "../support/lifecycle.ts";
import { startMinio } from "../support/minio.ts";
import { python } from "../support/python.ts";
import { catalogSettings, failureOf, type PluginTable, startPlugin } from "../support/spark-plugin.ts";

const TOKEN = "a-token-that-no-log-may-hold";
const faults = new Faults();
const folder = await mkdtemp(join(tmpdir(), "lakegate-spark-"));
const [lake, minio] = [await Lake.start({}, faults.seams), await startMinio()];
const S3A = {
  "spark.hadoop.fs.s3a.endpoint": minio.endpoint,
  "spark.hadoop.fs.s3a.endpoint.region": minio.env.AWS_REGION,
  "spark.hadoop.fs.s3a.path.style.access": "true",
  "spark.hadoop.fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
  "spark.hadoop.fs.s3a.access.key": minio.env.AWS_ACCESS_KEY_ID,
  "spark.hadoop.fs.s3a.secret.key": minio.env.AWS_SECRET_ACCESS_KEY,
};
const EVENT_LOG = {
  "spark.eventLog.enabled": "true",
  "spark.eventLog.dir": folder,
  "spark.eventLog.compress": "false",
  "spark.eventLog.rolling.enabled": "false",
  "spark.sql.catalog.secure.token": TOKEN,
};
// Two processes. A task may fail twice in the first, and the second is killed in the last test.
const [one, other] = await Promise.all([
  startPlugin(lake, {
    alone: true,
    conf: { "spark.master": "local[2,3]", "spark.app.name": "one", ...S3A, ...EVENT_LOG },
  }),
  startPlugin(lake, { alone: true, conf: { "spark.app.name": "other" } }),
]);
afterEach(() => faults.clear());
afterAll(async () => {
  await Promise.all([one.spark.stop(), other.spark.stop()]);
  await Promise.all([lake.stop(), minio.stop(), rm(folder, { recursive: true })]);
});

/** One file with the ids 0 to 9, in which `n` is 0. */
const tenRows = (variant = DELTA_COPY) =>
  one.table(variant, "$options AS SELECT id, 0 AS n, concat('v', id % 2) AS v FROM range(0, 10, 1, 1)");
const source = (keys: string) => `(SELECT explode(array(${keys})) AS id)`;
const INSERTING = "WHEN NOT MATCHED THEN INSERT (id, n) VALUES (s.id, 1)";
const upsert = (keys: string, on = "t.id = s.id") =>
  `MERGE INTO $t t USING ${source(keys)} s ON ${on} WHEN MATCHED THEN UPDATE SET n = n + 1 ${INSERTING}`;

/** A winner that changes or adds the row with this id. */
const touch = (table: PluginTable, id: number, v = `v${id % 2}`) => table.merge([[id, 50, v]]);

describe("a statement conflicts with a change to a row that it read, and with no other", () => {
  const SYNC = `MERGE INTO $t t USING ${source("1")} s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = 1 WHEN NOT MATCHED BY SOURCE AND t.id > 7 THEN DELETE`;
  // The statement, the ids that it has not read, and those that it has.
  test.each([
    ["UPDATE $t SET n = 1 WHERE id % 4 = 1", [2, 20], [5, 21]],
    ["UPDATE $t SET n = 1 WHERE id < 5 AND upper(v) = 'V1'", [6], [2]],
    ["DELETE FROM $t WHERE id = 1 OR id > 100", [2, 20], [101]],
    ["DELETE FROM $t WHERE id < 10", [20], [3]],
    [upsert("1, 30, NULL"), [2, 20], [1, 30]],
    [upsert("1, 30", "s.id <=> t.id AND t.v = 'v1'"), [2, 30], [1]],
    [upsert("1", "t.id + 1 = s.id"), [], [20]],
    [`MERGE INTO $t t USING ${source("1, 30")} s ON t.id = s.id ${INSERTING}`, [2, 20], [30]],
    [`MERGE INTO $t t USING ${source("1, 30")} s ON t.id = s.id WHEN MATCHED THEN DELETE`, [2, 20], [30]],
    [
      `MERGE INTO $t t USING (SELECT id * 2 AS id FROM range(0, 60000, 1, 3)) s ON t.id = s.id ${INSERTING}`,
      [1, 21],
      [119_998],
    ],
    [SYNC, [2], [1, 20]],
    [
      `MERGE INTO $t t USING (SELECT a.id + 100 AS id FROM $t a ANTI JOIN ${source("1")} b ON a.id = b.id) s ON false WHEN MATCHED THEN DELETE ${INSERTING}`,
      [],
      [20],
    ],
    [
      `MERGE INTO $t t USING (SELECT id + 1 AS id FROM $t WHERE id = 1) s ON t.id = s.id WHEN MATCHED THEN DELETE`,
      [3],
      [1, 2],
    ],
    [`UPDATE $t SET n = 1 WHERE id IN ${source("1, 30")}`, [2, 20], [30]],
    [`DELETE FROM $t WHERE id NOT IN ${source("1, 30")}`, [], [20]],
    ["UPDATE $t SET n = (SELECT max(n) + 1 FROM $t WHERE id > 7) WHERE id = 1", [2], [8, 20]],
    ["INSERT INTO $t SELECT id + 100, n, v FROM $t WHERE id < 2", [2, 20], [0]],
    [
      `INSERT INTO $t SELECT id, 0, '' FROM ${source("30")} s WHERE NOT EXISTS (SELECT 1 FROM $t t WHERE t.id = s.id)`,
      [2, 20],
      [30],
    ],
    ["WITH c AS (SELECT count(*) AS k FROM $t) INSERT INTO $t SELECT k, 0, '' FROM c", [], [20]],
    ["INSERT INTO $t SELECT id + 100, n, v FROM $t VERSION AS OF 1", [2, 20], []],
    ["INSERT OVERWRITE $t SELECT * FROM $t WHERE id < 2", [], [0]],
    ["INSERT OVERWRITE $t VALUES (1, 1, 'x')", [2, 20], []],
  ])("%s", async (statement, unread, read) => {
    const passing = await tenRows();
    const finish = await passing.begin(statement);
    for (const id of unread) await touch(passing, id);
    const before = await passing.version();
    await finish();
    expect(await passing.version()).toBe(before + 1n);
    for (const id of read) {
      const table = await tenRows();
      const refused = await table.begin(statement);
      await touch(table, id);
      const [rows, files] = [await table.rows(), await table.filesOnDisk()];
      expect(await failureOf(refused()), String(id)).toMatch(/LakegateConflictException: CONCURRENT_/);
      expect([await table.rows(), await table.filesOnDisk()]).toEqual([rows, files]);
    }
  });

  test("a view that was made and cached long before is read at the statement's version", async () => {
    const table = await tenRows();
    await table.run(
      'spark.table("$t").where("id < 2").cache().createOrReplaceTempView("cached")\nspark.table("cached").collect()',
    );
    await touch(table, 0);
    await table.sql("INSERT INTO $t SELECT id + 100, n, v FROM cached");
    expect((await table.rows()).at(-2)).toEqual([100, 50, "v0"]);
    const finish = await table.begin("INSERT INTO $t SELECT id + 200, n, v FROM cached");
    await touch(table, 1);
    expect(await failureOf(finish())).toMatch(/CONCURRENT_DELETE_READ/);
  });

  test("a join that Spark cuts short has read more than the keys that it got to", async () => {
    const table = await tenRows();
    const keys = "(SELECT /*+ REPARTITION(2) */ id FROM range(29, 31))";
    const finish = await table.begin(
      `INSERT INTO $t SELECT count(*), 0, '' FROM (SELECT * FROM $t WHERE n > 9) t JOIN ${keys} s ON t.id = s.id`,
    );
    await touch(table, 30);
    expect(await failureOf(finish())).toMatch(/CONCURRENT_APPEND/);
  });
});

describe.each([DELTA_COPY, DELTA_VECTORS, ICEBERG_COPY, ICEBERG_POSITIONS])(
  "two processes on $name",
  (variant) => {
    test("change other rows of one file, across a compaction", async () => {
      const table = await tenRows(variant);
      const finishes = [
        await table.begin(upsert("1, 30")),
        await table.begin("DELETE FROM $t WHERE id IN (2, 3)", other),
      ];
      await touch(table, 4);
      await optimize(table, { purgeDeletes: true });
      await Promise.all(finishes.map((finish) => finish()));
      expect((await table.rows()).map(([id, n]) => `${id}:${n}`).join(" ")).toBe(
        "0:0 1:1 4:50 5:0 6:0 7:0 8:0 9:0 30:1",
      );
    });

    test("neither skew their writes nor insert a key twice, and the loser learns who won with which row", async () => {
      const table = await tenRows(variant);
      const leaving = (id: number) =>
        `UPDATE $t SET n = 1 WHERE id = ${id} AND (SELECT count(*) FROM $t WHERE id < 2 AND n = 0) = 2`;
      const inserting = `MERGE INTO $t t USING ${source("30")} s ON t.id = s.id ${INSERTING}`;
      for (const [first, second, problem] of [
        [
          leaving(0),
          leaving(1),
          /CONCURRENT_DELETE_READ: version 2 .*written by other.*the row is \{"id":0,/,
        ],
        [inserting, inserting, /CONCURRENT_APPEND: version 3 .*written by other.*the row is \{"id":30,/],
      ]) {
        const [winning, losing] = [await table.begin(first, other), await table.begin(second)];
        await winning();
        expect(await failureOf(losing())).toMatch(problem);
      }
      expect((await table.rows()).filter(([, n]) => n === 1).map(([id]) => id)).toEqual([0, 30]);
    });
  },
);

test("two processes that add to shared and own rows lose no update", async () => {
  const table = await tenRows(DELTA_VECTORS);
  const adding = (plugin, own: number) =>
    plugin.run(
      `result = 0
for statement in args["statements"] * 4:
    while True:
        try:
            spark.sql(statement)
            break
        except Exception as error:
            conflict = error.java_exception
            assert conflict.winningVersion() > 1 and '"id":0' in conflict.row(), error
            result += 1`,
      {
        statements: [upsert(`${own}`), "UPDATE $t SET n = n + 1 WHERE id = 0"].map((text) =>
          table.named(text),
        ),
      },
    );
  await Promise.all([adding(one, 1), adding(other, 2)]);
  expect((await table.rows()).slice(0, 3).map(([, n]) => n)).toEqual([8, 4, 4]);
});

test("tasks that fail after writing add nothing twice, and leave no file", async () => {
  const table = await one.table(ICEBERG_COPY, "(id bigint, p bigint) $options", {
    "write.target-file-size-bytes": "1000",
  });
  await table.run(`from pyspark import TaskContext
def flaky(id):
    assert id % 30000 < 29999 or TaskContext.get().attemptNumber() == 2
    return id
spark.udf.register("flaky", flaky, "bigint")`);
  await table.sql("INSERT INTO $t SELECT flaky(id), 0 FROM range(0, 60000, 1, 2)");
  expect((await table.rows()).map(([id]) => id)).toEqual(range(60_000));
  expect(await table.filesOnDisk()).toEqual((await table.files()).map(({ path }) => path).sort());
});

test.each([
  upsert("1, 30"),
  "INSERT INTO $t VALUES (30, 1, NULL)",
  "INSERT OVERWRITE $t VALUES (30, 1, NULL)",
])("%s commits once although its outcome stays unknown for a while", async (statement) => {
  const table = await tenRows();
  faults.on(PUBLISH, losesReply, 8);
  await table.sql(statement);
  expect([await table.version(), (await table.rows()).filter(([id]) => id === 30)]).toEqual([
    2n,
    [[30, 1, null]],
  ]);
  expect(
    await lake.metric("lakegate_commits_total", { table: table.name, outcome: "unknown" }),
  ).toBeGreaterThan(0);
});

test("a write whose outcome stays unknown keeps its files", async () => {
  const table = await tenRows();
  faults.on(PUBLISH, losesReply, Infinity);
  const hasty = catalogSettings("hasty", lake.server.address, { resendForSeconds: "0" });
  expect(await failureOf(one.sql(`INSERT INTO hasty.${table.name} VALUES (30, 1, NULL)`, hasty))).toMatch(
    /OUTCOME_UNKNOWN/,
  );
  faults.clear();
  expect(await table.rows()).toHaveLength(11);
});

test("a resend that cannot open the table is no refusal, so the files stay", async () => {
  const table = await tenRows();
  const unopened = new LakegateError("TABLE_CORRUPT", "an injected fault");
  faults.on(PUBLISH, losesReply, Infinity);
  const inserting = failureOf(table.sql("INSERT INTO $t VALUES (30, 1, NULL)"));
  await expect
    .poll(() => lake.metric("lakegate_commits_total", { table: table.name, outcome: "unknown" }), {
      timeout: 60_000,
    })
    .toBeGreaterThan(0);
  faults.on(
    (_, location) => location.includes(`registry/tables/${table.name}`),
    () => Promise.reject(unopened),
    Infinity,
  );
  expect(await inserting).toMatch(/OUTCOME_UNKNOWN.*TABLE_CORRUPT/);
  faults.clear();
  expect(await table.rows()).toHaveLength(11);
});

test("a MERGE sets a struct's member", async () => {
  const table = await one.table(DELTA_COPY, "$options AS SELECT 1 AS id, named_struct('a', 1, 'b', 2) AS s");
  await table.sql(
    `MERGE INTO $t t USING ${source("1")} u ON t.id = u.id WHEN MATCHED THEN UPDATE SET s.a = 7`,
  );
  expect(await table.rows()).toEqual([[1, { a: 7, b: 2 }]]);
});

test("without the extension, a table is read and not written", async () => {
  const table = await tenRows();
  const bare = (sql: string) =>
    table.run(
      `jvm = spark._jvm
none, empty = jvm.scala.Option.empty(), jvm.PythonUtils.toScalaMap({})
bare = jvm.org.apache.spark.sql.classic.SparkSession(spark._jsc.sc(), none, none, jvm.org.apache.spark.sql.SparkSessionExtensions(), empty, empty)
result = bare.sql("${sql}").count()`,
    );
  expect(await bare("SELECT * FROM $t")).toBe(10);
  for (const sql of ["INSERT INTO $t SELECT * FROM $t", "DELETE FROM $t WHERE id = 1"])
    expect(await failureOf(bare(sql))).toContain("Add io.lakegate.spark.LakegateExtensions");
});

test.each(["delta", "iceberg"])("a %s table on MinIO is reached with Hadoop's settings", async (format) => {
  const remote = await Lake.start({ warehouse: `s3://${minio.bucket}/${format}`, env: minio.env });
  const sql = (text: string) =>
    one.sql(text.replaceAll("$t", `${format}.s3.t`), catalogSettings(format, remote.server.address));
  try {
    await sql(
      `CREATE TABLE $t USING ${format} PARTITIONED BY (v) AS SELECT id, 0 AS n, 'a b/%' AS v FROM range(3)`,
    );
    await sql(upsert("1, 30"));
    const expected = [
      [0, 0, "a b/%"],
      [1, 1, "a b/%"],
      [2, 0, "a b/%"],
      [30, 1, null],
    ];
    expect(await sql("SELECT * FROM $t")).toEqual(expected);
    const { table } = await remote.client.tables.getTable({ table: "s3.t" });
    const read =
      format === "delta"
        ? python.deltaRows(table.location, { s3: minio.env })
        : python.icebergRows(table.metadataLocation, { s3: minio.env });
    expect(await read).toEqual(expected);
  } finally {
    await remote.stop();
  }
});

test("a token and certificates are used over TLS, and no log holds the token", async () => {
  const authority = await certificateAuthority(folder);
  const [own, client] = [await authority.issue("server", "IP:127.0.0.1"), await authority.issue("client")];
  const authFile = join(folder, "auth.json");
  await writeFile(authFile, JSON.stringify({ tokens: [{ principal: "etl", token: TOKEN, admin: ["*"] }] }));
  const secure = await Lake.start({
    authFile,
    tlsCert: own.certFile,
    tlsKey: own.keyFile,
    tlsClientCa: authority.certFile,
  });
  const tls = { tlsCa: authority.certFile, tlsCert: client.certFile, tlsKey: client.keyFile };
  const admin = connect(secure.server.address, { token: TOKEN, tls: { ca: authority.cert, ...client } });
  try {
    const log = await one.run<string>(
      `jvm = spark._jvm
written = jvm.java.io.StringWriter()
appender = jvm.org.apache.logging.log4j.core.appender.WriterAppender.createAppender(None, None, written, "all", False, True)
appender.start()
root = jvm.org.apache.logging.log4j.LogManager.getRootLogger()
root.addAppender(appender)
spark.sparkContext.setLogLevel("DEBUG")
try:
    spark.sql("CREATE TABLE secure.a.t AS SELECT 1 AS id")
    shown = [spark.sql(text).collect() for text in ["SET", "EXPLAIN EXTENDED UPDATE secure.a.t SET id = 2", "UPDATE secure.a.t SET id = 2"]]
finally:
    spark.sparkContext.setLogLevel("ERROR")
    root.removeAppender(appender)
spark._jsc.sc().listenerBus().waitUntilEmpty()
result = written.toString() + str(shown)`,
      {},
      catalogSettings("secure", secure.server.address, tls),
    );
    const [name] = (await readdir(folder)).filter((each) => each.startsWith("local-"));
    for (const text of [log, await readFile(join(folder, name), "utf8")]) {
      expect(text).toContain("spark.sql.catalog.secure.token");
      expect(text.includes(TOKEN)).toBe(false);
    }
    const { commits } = await admin.tables.listHistory({ table: "a.t" });
    expect(commits[0].transactions).toMatchObject([{ principal: "etl", writer: "one" }]);
    for (const [catalog, options, problem] of [
      ["stranger", { ...tls, token: "wrong" }, /UNAUTHENTICATED/],
      ["plain", {}, /UNAVAILABLE: a call to Lakegate at 127/],
    ])
      expect(
        await failureOf(
          one.sql(`SELECT * FROM ${catalog}.a.t`, catalogSettings(catalog, secure.server.address, options)),
        ),
      ).toMatch(problem);
  } finally {
    admin.close();
    await secure.stop();
  }
});

describe("a stream", () => {
  async function streamInto(table: PluginTable) {
    const [input, checkpoint] = [
      await mkdtemp(join(folder, "input-")),
      await mkdtemp(join(folder, "checkpoint-")),
    ];
    let files = 0;
    return {
      checkpoint,
      add: (...ids: number[]) =>
        writeFile(join(input, `${++files}.json`), ids.map((id) => JSON.stringify({ id })).join("\n")),
      run: (plugin = one, shape = `selectExpr("'new' AS v", "id").writeStream`) =>
        plugin.run(
          table.named(
            `spark.readStream.schema("id int").json("${input}").${shape}.option("checkpointLocation", "${checkpoint}").trigger(availableNow=True).toTable("$t").awaitTermination()`,
          ),
        ),
    };
  }
  const idsOf = async (table: PluginTable) => (await table.rows()).map(([id]) => id);

  test("skips a batch that Spark repeats", async () => {
    const table = await one.table(
      ICEBERG_COPY,
      "(id bigint, v string) $options PARTITIONED BY (bucket(2, id))",
    );
    const stream = await streamInto(table);
    await stream.add(1, 2);
    await stream.run();
    for (const name of ["0", ".0.crc"]) await rm(join(stream.checkpoint, "commits", name));
    await stream.add(3);
    await stream.run();
    expect(await idsOf(table)).toEqual([1, 2, 3]);
    expect(await table.filesOnDisk()).toHaveLength((await table.files()).length);
  });

  test("overwrites in complete mode, and sees its own table's newest rows", async () => {
    const [counts, unique] = [
      await one.table(DELTA_COPY, "(id int, count bigint) $options"),
      await one.table(DELTA_COPY, "(id int) $options"),
    ];
    const [counting, joining] = [await streamInto(counts), await streamInto(unique)];
    for (const ids of [
      [1, 2],
      [2, 3],
    ]) {
      await Promise.all([counting.add(...ids), joining.add(...ids)]);
      await counting.run(one, 'groupBy("id").count().writeStream.outputMode("complete")');
      await joining.run(one, 'join(spark.table("$t"), "id", "left_anti").writeStream');
    }
    expect([await counts.rows(), await idsOf(unique)]).toEqual([
      [
        [1, 1],
        [2, 2],
        [3, 1],
      ],
      [1, 2, 3],
    ]);
  });

  test("survives a driver that is killed in the middle of a commit", async () => {
    const table = await one.table(DELTA_COPY);
    const stream = await streamInto(table);
    await stream.add(1, 2);
    await stream.run(other);
    await stream.add(3);
    const driver = await other.run<number>("result = spark._jvm.ProcessHandle.current().pid()");
    const publish = faults.pause(PUBLISH);
    const killed = failureOf(stream.run(other));
    await publish.reached;
    process.kill(driver, "SIGKILL");
    await killed;
    publish.resume();
    await stream.add(4);
    await stream.run(one);
    expect(await idsOf(table)).toEqual([1, 2, 3, 4]);
    const { writers } = await lake.client.writers.listWriters({ table: table.name });
    expect(writers).toMatchObject([{ committedEpoch: 3n, state: "2", preparedEpochs: [] }]);
  });
});
