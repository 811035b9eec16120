import { once } from "node:events";
import { createServer } from "node:http";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { Hive } from "../../lib/catalog/hive/metastore.ts";
import { MetastoreCatalog } from "../../lib/catalog/metastore.ts";
import { parseCatalog } from "../../lib/catalog/settings.ts";
import { testCommitter } from "../support/committer-contract.ts";
import { loseReply } from "../support/committers.ts";
import { TestTable } from "../support/iceberg.ts";
import { DELTA_COPY, ICEBERG_COPY, ICEBERG_POSITIONS, refusal } from "../support/lake.ts";
import { alter } from "../support/lifecycle.ts";
import { freePorts } from "../support/servers.ts";
import { startSpark } from "../support/spark.ts";
import { pyIcebergIn } from "./support/engines.ts";
import { startMetastore, startThriftFront } from "./support/hive.ts";
import { lakeWith, testIcebergCatalog, testMetastore } from "./support/suite.ts";

const ALTER = "alter_table_with_environment_context";
const metastore = await startMetastore();
const front = await startThriftFront(metastore.port);
afterAll(() => {
  front.stop();
  return metastore.stop();
});
const uri = `thrift://127.0.0.1:${metastore.port}`;
const catalog = { url: front.url, properties: { type: "hive", uri, "hive.hive2-compatible": "true" } };

/** By PyIceberg's client of the metastore, as `hive`. */
const withHive = (code: string, args = {}) =>
  pyIcebergIn(catalog.properties).run(
    `from hive_metastore.ttypes import *\nwith catalog._client as hive:\n    ${code}`,
    args,
  );
const lockCount = () => withHive("result = len(hive.show_locks(ShowLocksRequest()).locks)");

describe("as a committer", () => {
  const openCatalog = (parts) =>
    new MetastoreCatalog(new Hive(parseCatalog(`h=${front.url}`, {}), parts.environment), parts);
  const open = async () => {
    const table = await TestTable.create({ openCatalog });
    onTestFinished(() => front.faults.clear());
    return {
      table,
      reopen: () => table.reopen(),
      failNextCommit: (rule) => front.faults.set(ALTER, rule),
      /** Another engine holds the lock until Lakegate has asked after it. */
      async throttle() {
        const name = table.address.options.catalogTable.split(".");
        const id = await withHive(
          `result = str(hive.lock(catalog._create_lock_request(*args["name"])).lockid)`,
          { name },
        );
        front.faults.set("check_lock", (send) => withHive(`hive.unlock(UnlockRequest(${id}))`).then(send));
        return () => !front.faults.has("check_lock");
      },
    };
  };
  testCommitter(open, /could not reach the Hive Metastore/, { isThrottled: true });
});

describe("as a catalog", () => {
  testIcebergCatalog(catalog);
  testMetastore(catalog);
});

test("a lock whose answer is lost is found and released, and the commit can be sent again", async () => {
  const { create } = await lakeWith(catalog);
  const table = await create(ICEBERG_COPY, "locked.t");
  front.faults.set("lock", loseReply);
  expect((await refusal(table.append([[1, "a"]]))).message).toMatch(
    /^STORAGE_UNAVAILABLE: .*Hive Metastore theirs .* to lock locked.t/,
  );
  expect(await lockCount()).toBe(0);
  front.faults.set("unlock", loseReply);
  await table.append([[2, "b"]]);
  expect([await table.rows(), await lockCount()]).toEqual([[[2, "b"]], 0]);
});

test("a commit keeps all else in the entry, and a change that the metastore forbids is refused in its words", async () => {
  const { create } = await lakeWith(catalog);
  const table = await create(ICEBERG_COPY, "kept.t");
  const load = `t = hive.get_table_req(GetTableRequest("kept", "t")).table`;
  await withHive(
    `${load}; t.owner, t.retention, t.parameters["team"] = "ann", 7, "sales"; hive.alter_table("kept", "t", t)`,
  );
  await table.append([
    [1, "a"],
    [2, "b"],
  ]);
  await alter(table, [{ addColumn: { definition: "at timestamp" } }]);
  expect(
    await withHive(`${load}; result = [t.owner, t.retention, t.parameters, [c.type for c in t.sd.cols]]`),
  ).toMatchObject([
    "ann",
    7,
    { team: "sales", numRows: "2", "current-schema": expect.stringContaining('"at"') },
    ["bigint", "string", "timestamp"],
  ]);
  expect((await refusal(alter(table, [{ dropColumn: { column: "v" } }]))).message).toMatch(
    /^BAD_REQUEST: .*types incompatible/,
  );
  await table.append([[3, "c"]]);
  expect(await table.rows()).toHaveLength(3);
});

test("an address at which no metastore answers is named", async () => {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  for (const [port, cause] of [
    [(await freePorts(1))[0], /ECONNREFUSED/],
    [server.address().port, /not in Thrift's binary protocol/],
  ]) {
    const { register } = await lakeWith({ url: `thrift://127.0.0.1:${port}` });
    const { message } = await refusal(register(ICEBERG_COPY, "a.b"));
    expect(message).toContain(`could not reach the Hive Metastore theirs at 127.0.0.1:${port}`);
    expect(message).toMatch(cause);
  }
});

test("Spark and Lakegate find each other's Delta and Iceberg tables by name, and write them in turn", async () => {
  const { lake, folder, create, register } = await lakeWith(catalog);
  const spark = await startSpark({
    conf: {
      "spark.sql.catalogImplementation": "hive",
      "spark.hadoop.hive.metastore.uris": uri,
      "spark.sql.catalog.iceberg.type": "hive",
      "spark.sql.catalog.iceberg.uri": uri,
    },
  });
  onTestFinished(() => spark.stop());
  await spark.sql(`CREATE DATABASE sparks LOCATION '${folder}'`);
  for (const [variant, prefix] of [
    [DELTA_COPY, ""],
    [ICEBERG_POSITIONS, "iceberg."],
  ]) {
    const [theirs, ours] = [`sparks.${variant.format}_theirs`, `sparks.${variant.format}_ours`];
    await spark.sql(`CREATE TABLE ${prefix}${theirs} (id bigint, v string) USING ${variant.format}`);
    for (const table of [await register(variant, theirs), await create(variant, ours)]) {
      await spark.sql(`INSERT INTO ${prefix}${table.name} VALUES (1, 'a'), (2, 'b')`);
      const readVersion = await table.version();
      await spark.sql(`DELETE FROM ${prefix}${table.name} WHERE id = 1`);
      await table.update("id = 2", { v: "'x'" }, { readVersion });
      expect(await spark.sql(`SELECT * FROM ${prefix}${table.name}`)).toEqual([[2, "x"]]);
    }
  }
  await spark.sql("CREATE TABLE sparks.plain (id bigint) USING parquet");
  expect(await lake.client.catalogs.registerNamespace({ location: "theirs:sparks" })).toMatchObject({
    registered: { length: 4 },
    skipped: [{ table: "sparks.plain", reason: "UNSUPPORTED_FEATURE" }],
  });
});
