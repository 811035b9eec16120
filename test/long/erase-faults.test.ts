import { readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../clients/typescript/index.ts";
import { openStorage } from "../../lib/storage/open.ts";
import { testCluster } from "../support/cluster.ts";
import { Faults, fails, losesReply } from "../support/faults.ts";
import { DELTA_COPY, DELTA_VECTORS, ICEBERG_COPY, ICEBERG_VECTORS, Lake } from "../support/lake.ts";
import { erase } from "../support/lifecycle.ts";
import { startMinio } from "../support/minio.ts";
import { eventually, startProcess, temporaryFolder } from "../support/processes.ts";
import { python } from "../support/python.ts";

const SECRET = "0secret@x.org";
const IS_SECRET = `v = '${SECRET}'`;
const ROWS = [
  [1, SECRET],
  [2, "b"],
  [3, "b"],
];
const WRITES = ["put", "create", "adopt", "compose", "delete", "removeEmptyFolders"];

test.each([DELTA_VECTORS, ICEBERG_VECTORS])(
  "storage goes away at each write in turn: the table stays readable, and a repeat ends the erasure ($name)",
  async (variant) => {
    const faults = new Faults();
    const lake = await Lake.start({ logLevel: "silent" }, faults.seams);
    onTestFinished(() => lake.stop());
    const properties = { "delta.checkpointInterval": "2", "delta.enableChangeDataFeed": "true" };
    let lastGood = 0;
    for (let isReached = true; isReached; lastGood++) {
      const table = await lake.table(variant, [ROWS, [[4, SECRET]]], { partitionBy: ["v"], properties });
      await table.delete("id IN (3, 4)");
      let writes = 0;
      const isWrite = (method) => WRITES.includes(method);
      faults.on((method) => isWrite(method) && writes++ === lastGood, lastGood % 2 ? losesReply : fails);
      faults.on((method) => isWrite(method) && writes > lastGood, fails, Infinity);
      await erase(table, IS_SECRET).catch(() => {});
      isReached = writes > lastGood;
      faults.clear();
      expect([[ROWS[1]], ROWS.slice(0, 2)]).toContainEqual(await table.rows());

      await lake.restart();
      expect(await erase(table, IS_SECRET)).toMatchObject({ remaining: [] });
      const traces = [table.location, join(lake.warehouse, "_lakegate")].map((each) =>
        python.traces(each, SECRET),
      );
      expect([lastGood, await Promise.all(traces), await table.rows()]).toEqual([
        lastGood,
        [[], []],
        [ROWS[1]],
      ]);
    }
    expect(lastGood).toBeGreaterThan(15);
  },
);

test("a server that is killed leaves an upload and its scratch files, and the next one's erasure takes them", async () => {
  const [warehouse, scratch] = [await temporaryFolder(), await temporaryFolder()];
  const serve = () => startProcess(["serve", "--warehouse", warehouse, "--scratch", scratch]);
  const first = await serve();
  let client = connect(first.address);
  await client.tables.createTable({ table: "a.b", schema: "id bigint, v string" });
  async function* neverEnds() {
    const rows = { source: { case: "parquet", value: Buffer.from("PAR1") } };
    yield { part: { case: "append", value: { table: "a.b", rows } } };
    for (let count = 0; count < 12; count++)
      yield { part: { case: "chunk", value: Buffer.alloc(2 ** 20, SECRET) } };
    await new Promise(() => {});
  }
  client.statements.upload(neverEnds()).catch(() => {});
  await eventually(async () => expect(await python.traces(warehouse, SECRET)).toHaveLength(1));
  const [folder] = await readdir(scratch);
  await writeFile(join(scratch, folder, "0.part"), SECRET);
  first.signal("SIGKILL");
  await first.stop();
  client.close();

  client = connect((await serve()).address);
  onTestFinished(() => client.close());
  expect(await client.maintenance.erase({ table: "a.b", where: IS_SECRET })).toMatchObject({ remaining: [] });
  expect([await python.traces(warehouse, SECRET), await python.traces(scratch, SECRET)]).toEqual([[], []]);
});

test("on S3, in a cluster, the rewriters' copies go too", async () => {
  const [minio, cluster, scratch, copy] = [
    await startMinio(),
    await testCluster(),
    await temporaryFolder(),
    await temporaryFolder(),
  ];
  onTestFinished(() => minio.stop());
  const options = { warehouse: `s3://${minio.bucket}/warehouse`, env: minio.env, scratch };
  await cluster.rewriter(options);
  const lake = await cluster.coordinator(options);
  const { storage, close } = await openStorage({ ...options, locations: [] });
  onTestFinished(close);
  for (const variant of [DELTA_COPY, ICEBERG_COPY]) {
    const table = await lake.table(variant, [ROWS]);
    await table.update("id = 2", { v: "'c'" });
    expect(await python.traces(scratch, SECRET)).not.toEqual([]);
    expect(await erase(table, IS_SECRET)).toMatchObject({ rowsDeleted: 1n, remaining: [] });
    for (const { name } of await storage.list(options.warehouse, { recursive: true }))
      await storage.put(
        join(copy, name),
        (await storage.read(`${options.warehouse}/${name}`)) ?? Buffer.alloc(0),
      );
    expect([await python.traces(scratch, SECRET), await python.traces(copy, SECRET)]).toEqual([[], []]);
    const rows = await (variant === DELTA_COPY
      ? python.deltaRows(table.location, { s3: minio.env })
      : python.icebergRows((await table.describe()).metadataLocation, { s3: minio.env }));
    expect(rows).toEqual([
      [2, "c"],
      [3, "b"],
    ]);
  }
  expect(await lake.metric("lakegate_task_fallbacks_total")).toBe(0);
});
