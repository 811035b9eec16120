import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import type { Storage } from "../../lib/storage/storage.ts";
import { testCluster } from "../support/cluster.ts";
import { fragment, ICEBERG_COPY, ICEBERG_POSITIONS, ICEBERG_VECTORS, Lake } from "../support/lake.ts";
import { erase, NOTHING_OLD, optimize, range, vacuum } from "../support/lifecycle.ts";
import { startMinio } from "../support/minio.ts";
import { AVRO_ID_AND_V, writeAvro, writeOrc } from "../support/orc-avro.ts";
import { temporaryFolder } from "../support/processes.ts";
import { python } from "../support/python.ts";

const READ_FROM_S3 = `
  from pyiceberg.table import StaticTable
  location, env = args
  found = StaticTable.from_metadata(location, {
      "s3.endpoint": env["AWS_ENDPOINT_URL"], "s3.region": env["AWS_REGION"],
      "s3.access-key-id": env["AWS_ACCESS_KEY_ID"], "s3.secret-access-key": env["AWS_SECRET_ACCESS_KEY"],
  }).scan().to_arrow()
  result = sorted([row["id"], row["v"]] for row in found.to_pylist())`;

const rowsOf = (ids: number[]) => ids.map((id) => [id, `v${id}`]);

test("a cluster's rewriter changes ORC and Avro files in an object store, and they are reclaimed", async () => {
  // The readers' own process inherits this.
  process.env.AWS_EC2_METADATA_DISABLED = "true";
  const [minio, cluster, folder] = [await startMinio(), await testCluster(), await temporaryFolder()];
  onTestFinished(() => minio.stop());
  const options = { warehouse: `s3://${minio.bucket}/mixed`, env: minio.env };
  let storage!: Storage;
  await cluster.rewriter(options);
  const lake = await Lake.start(
    { ...options, redis: cluster.redis.url },
    { storage: (real) => (storage = real) },
  );
  onTestFinished(() => lake.stop());

  for (const variant of [ICEBERG_COPY, ICEBERG_POSITIONS, ICEBERG_VECTORS]) {
    const table = await lake.table(variant);
    const put = async (path: string, ids: number[]) => {
      const local = join(folder, path);
      if (path.endsWith(".avro")) await writeAvro(local, AVRO_ID_AND_V, rowsOf(ids), { blockSize: 256 });
      else await writeOrc(local, table.schema, rowsOf(ids), { row_index_stride: 10 });
      await storage.put(`${table.location}/${path}`, await readFile(local));
      return fragment.add(path);
    };
    const { version: readVersion } = await table.commit({
      fragments: [await put("a.orc", range(100)), await put("b.avro", range(100, 100))],
    });
    await put("holds.avro", [42]);
    await put("orphan.avro", [1000]);
    await storage.put(`${table.location}/empty.avro`, new Uint8Array());

    await Promise.all([
      table.delete("id IN (15, 175)", { readVersion }),
      table.update("id IN (77, 137)", { v: "'x'" }, { readVersion }),
      table.commit({
        readVersion,
        readSet: { predicates: ["id IN (99, 160)"] },
        fragments: [fragment.deleteRows("a.orc", [99]), fragment.deleteRows("b.avro", [60])],
      }),
    ]);
    expect(await erase(table, "id = 42")).toMatchObject({ rowsDeleted: 1n, remaining: [] });
    const others = async () =>
      (await storage.list(table.location))
        .map(({ name }) => name)
        .filter((name) => /\.(orc|avro)$/.test(name));
    expect(await others()).not.toContain("holds.avro");
    const expected = range(200)
      .filter((id) => ![15, 175, 99, 160, 42].includes(id))
      .map((id) => [id, id === 77 || id === 137 ? "x" : `v${id}`]);
    expect(await table.scan()).toEqual(expected);

    await optimize(table, { purgeDeletes: true });
    await vacuum(table, NOTHING_OLD);
    expect(await others()).toEqual(["empty.avro"]);
    const { table: stored } = await lake.client.tables.getTable({ table: table.name });
    expect(await python.run(READ_FROM_S3, [stored?.metadataLocation, minio.env])).toEqual(expected);
  }
  expect(await lake.metric("lakegate_task_fallbacks_total")).toBe(0);
});
