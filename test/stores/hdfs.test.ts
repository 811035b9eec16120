import { randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  Lake,
  TestTable,
} from "../support/lake.ts";
import { NOTHING_OLD, vacuum } from "../support/lifecycle.ts";
import { temporaryFolder } from "../support/processes.ts";
import { freePorts } from "../support/servers.ts";
import { type Plugin, startPlugin } from "../support/spark-plugin.ts";
import { storageContract } from "../support/storage-contract.ts";
import { type Engine, writeTogether } from "./support/engines.ts";
import { erasureSuite, folderRaceTest } from "./support/erasure.ts";
import { type Hdfs, startHdfs } from "./support/hdfs.ts";
import { faultSuite, lakeOn, open, refusedStart, spellingSuite } from "./support/suites.ts";

let hdfs: Hdfs;
beforeAll(async () => {
  hdfs = await startHdfs();
});
afterAll(() => hdfs.stop());

storageContract("on HDFS", () => ({ warehouse: `webhdfs://${hdfs.http[0]}/contract`, env: {} }));
faultSuite("HDFS", () => hdfs, { create: /op=RENAME/, read: /op=OPEN.*namenoderpcaddress/ });
folderRaceTest(() => hdfs, /op=DELETE/);
erasureSuite(() => hdfs, {
  async namesBelow(path) {
    const { FileStatuses } = await hdfs.administer("GET", `/${path}?op=LISTSTATUS`);
    const names = [];
    for (const { pathSuffix, type } of FileStatuses.FileStatus) {
      const name = `${path}/${pathSuffix}`;
      names.push(name, ...(type === "DIRECTORY" ? await this.namesBelow(name) : []));
    }
    return names;
  },
  litter: (path, storage) => storage.put(`${hdfs.root}/${path}/.lakegate-tmp-1`, Buffer.from("half")),
});

test("a file is not seen until it is whole, and a DataNode's failure leaves nothing behind", async () => {
  const { storage } = await lakeOn(hdfs);
  const folder = `/${randomUUID()}`;
  const seen = [];
  hdfs.front.once(/op=CREATE.*namenoderpcaddress/, async ({ forward }) => {
    await forward();
    seen.push(await storage.list(hdfs.root + folder), await storage.stat(`${hdfs.root}${folder}/a`));
    return { status: 500 };
  });
  expect(await storage.create(`${hdfs.root}${folder}/a`, Buffer.from("mine"))).toBe("created");
  expect(await storage.create(`${hdfs.root}${folder}/a`, Buffer.from("late"))).toBe("exists");
  expect(seen).toEqual([[], undefined]);
  const { FileStatuses } = await hdfs.administer("GET", `${folder}?op=LISTSTATUS`);
  expect(FileStatuses.FileStatus).toMatchObject([{ pathSuffix: "a", length: 4 }]);
});

test("snapshots of a folder above are told of, and another cluster is never asked", async () => {
  const { storage } = await lakeOn(hdfs);
  await storage.put("hdfs://lake/kept/t/a", Buffer.from("a"));
  expect(await storage.mayKeepDeleted("hdfs://lake/kept/t")).toBeUndefined();
  await hdfs.administer("PUT", "/kept?op=ALLOWSNAPSHOT");
  await hdfs.administer("PUT", "/kept?op=CREATESNAPSHOT");
  expect(await storage.mayKeepDeleted("hdfs://lake/kept/t")).toMatch(
    /^hdfs:\/\/lake\/kept has HDFS snapshots/,
  );
  await expect(storage.stat("hdfs://127.0.0.1:1/kept")).rejects.toThrow(/^LOCATION_NOT_ALLOWED/);
});

test("a delegation token is read anew for each request, and one that is void is named but not repeated", async () => {
  const file = join(await temporaryFolder(), "token");
  const issue = async () => {
    const { Token } = await hdfs.administer("GET", "/?op=GETDELEGATIONTOKEN");
    await writeFile(file, `\uFEFF${Token.urlString}\r\n`);
    return Token.urlString;
  };
  const env = { ...hdfs.env, LAKEGATE_WEBHDFS_TOKEN_FILE: file };
  await hdfs.administer("PUT", "/token?op=MKDIRS&permission=777");
  const token = await issue();
  const { storage, close } = await open("hdfs://lake/token", env);
  onTestFinished(close);
  expect(hdfs.front.seen.at(-1)).toContain(`delegation=${token}`);
  // Without Kerberos, HDFS does not check a token. These are the words of a cluster that does.
  const message = `Failed to obtain user group information: InvalidToken: token (${token}) is expired`;
  hdfs.front.once(/delegation/, () => ({
    status: 403,
    body: JSON.stringify({ RemoteException: { exception: "SecurityException", message } }),
  }));
  expect(await refusedStart(open("hdfs://lake/token", env), [token])).toMatch(/HDFS: HTTP 403 .*is expired/);
  const renewed = await issue();
  await storage.stat("hdfs://lake/token/a");
  expect(hdfs.front.seen.at(-1)).toContain(`delegation=${renewed}`);
});

describe("the start is refused, with the cause", () => {
  test("if the user lacks a right, or the address is wrong", async () => {
    const [port] = await freePorts(1);
    const refused = (more: object) => refusedStart(open("hdfs://lake/w", { ...hdfs.env, ...more }));
    expect(await refused({ HADOOP_USER_NAME: "guest" })).toMatch(
      /HDFS: HTTP 403 AccessControlException: Permission denied: user=guest/,
    );
    expect(await refused({ LAKEGATE_WEBHDFS_URLS: `http://127.0.0.1:${port}` })).toMatch(
      /HDFS: .*ECONNREFUSED/,
    );
    expect(await refused({ LAKEGATE_WEBHDFS_URLS: `http://${hdfs.rpc[0]}` })).toMatch(
      /HDFS: .*not its RPC port/,
    );
  });

  test("if a gateway renames in the old way", async () => {
    hdfs.front.once(/op=RENAME/, ({ url, forward }) =>
      forward(url.pathname + url.search.replace("renameoptions", "other")),
    );
    expect(await refusedStart(open("hdfs://lake/w", hdfs.env))).toMatch(/ignores renameoptions/);
  });

  test.each([
    [["hdfs:///w"], "", /names no cluster/],
    [["hdfs://lake/w"], "namenode:9870", /LAKEGATE_WEBHDFS_URLS is not an http/],
    [["hdfs://lake/w"], "http://me:hush-hush@127.0.0.1:1", /takes no user, password or query/],
    [["hdfs://lake/w"], "pond=http://127.0.0.1:1", /names pond, which no allowed location does/],
    [["hdfs://lake/w", "hdfs://pond/w"], "http://127.0.0.1:1", /several clusters/],
  ])("at %j with %j", async ([warehouse, ...locations], urls, cause) => {
    expect(
      await refusedStart(open(warehouse, { LAKEGATE_WEBHDFS_URLS: urls }, locations), ["hush-hush"]),
    ).toMatch(cause);
  });
});

describe("with Spark, which speaks Hadoop's own protocol", () => {
  let lake: Lake;
  let plugin: Plugin;
  beforeAll(async () => {
    lake = await Lake.start({ warehouse: "hdfs://lake/plug-in", env: hdfs.env });
    const conf = { ...hdfs.sparkConf, "spark.sql.catalog.iceberg.warehouse": "/stock" };
    plugin = await startPlugin(lake, { conf });
  });
  afterAll(async () => {
    await plugin.spark.stop();
    await lake.stop();
  });

  /** Iceberg's is a Hadoop catalog, so in both formats only HDFS's rename decides between the two writers. */
  const nameOf = ({ variant, location }: TestTable) =>
    variant.format === "delta" ? `delta.\`${location}\`` : `iceberg.db.${location.split("/").at(-1)}`;
  const spark: Engine = {
    append: (table, [id, v]) => plugin.sql(`INSERT INTO ${nameOf(table)} VALUES (${id}, '${v}')`),
    delete: (table, where) => plugin.sql(`DELETE FROM ${nameOf(table)} WHERE ${where}`),
    rows: (table) => plugin.sql(`SELECT * FROM ${nameOf(table)}`),
  };

  test.each([DELTA_COPY, ICEBERG_COPY])("Spark makes a table, and both write it: $name", async (variant) => {
    const { lake } = await lakeOn(hdfs, undefined, { allowLocation: ["hdfs://lake/stock"] });
    const table = new TestTable(
      lake,
      variant,
      "a.b",
      `hdfs://lake/stock/db/${variant.format}`,
      "id bigint, v string",
    );
    const retries = variant.format === "iceberg" ? "TBLPROPERTIES ('commit.retry.num-retries' = '30')" : "";
    await plugin.sql(`CREATE TABLE ${nameOf(table)} (${table.schema}) USING ${variant.format} ${retries}`);
    await lake.client.tables.registerTable({ table: table.name, location: table.location });
    await writeTogether(table, spark);
  });

  test.each([DELTA_VECTORS, ICEBERG_POSITIONS])(
    "the plug-in reads and writes a table: $name",
    async (variant) => {
      const table = await plugin.table(variant, "(id bigint, v string) $options PARTITIONED BY (v)");
      const odd = "a:b +%20;é";
      await table.sql(`INSERT INTO $t VALUES (1, '${odd}'), (2, '${odd}'), (3, 'c')`);
      await table.append([[4, odd]]);
      await table.sql("DELETE FROM $t WHERE id = 1");
      await table.update("id = 3", { v: `'${odd}'` });
      await vacuum(table, NOTHING_OLD);
      const expected = [2, 3, 4].map((id) => [id, odd]);
      expect([await table.sql("SELECT * FROM $t"), await table.scan()]).toEqual([expected, expected]);
    },
  );

  spellingSuite(
    () => hdfs,
    () => ["hdfs://lake:8020", "hdfs://", "hdfs:", ""],
    async (table, path, size) =>
      plugin.run(
        `iceberg = spark._jvm.org.apache.iceberg
t = iceberg.hadoop.HadoopTables(spark._jsc.hadoopConfiguration()).load(args["location"])
file = iceberg.DataFiles.builder(t.spec()).withPath(args["path"]).withFileSizeInBytes(args["size"]).withRecordCount(2)
t.newFastAppend().appendFile(file.build()).commit()`,
        { location: table.location, path, size },
      ),
    () => [`hdfs://${hdfs.rpc[0]}`, `webhdfs://${hdfs.http[0]}`],
  );
});

test("commits go on when the other NameNode takes over", async () => {
  const [away] = await freePorts(1);
  const urls = [`127.0.0.1:${away}`, ...hdfs.http].map((host) => `lake=http://${host}`).join(",");
  const { lake } = await lakeOn({ ...hdfs, env: { LAKEGATE_WEBHDFS_URLS: urls } });
  const table = await lake.table(DELTA_COPY, [[[1, "a"]]]);
  await hdfs.activate(1);
  onTestFinished(() => hdfs.activate(0));
  await table.append([[2, "b"]]);
  await lake.restart();
  expect(await table.scan()).toEqual([
    [1, "a"],
    [2, "b"],
  ]);
});
