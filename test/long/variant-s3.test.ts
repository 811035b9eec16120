import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { CountingProxy } from "../../bench/counting-proxy.ts";
import type { Storage } from "../../lib/storage/storage.ts";
import { DELTA_COPY, fragment, Lake } from "../support/lake.ts";
import { startMinio } from "../support/minio.ts";
import { duckdb } from "../support/patches.ts";

const minio = await startMinio();
const proxy = await CountingProxy.to(minio.endpoint);
const folder = await mkdtemp(join(tmpdir(), "lakegate-test-"));
let storage: Storage;
const env = { ...minio.env, AWS_ENDPOINT_URL: proxy.endpoint };
const lake = await Lake.start(
  { warehouse: `s3://${minio.bucket}/variants`, env },
  { storage: (real) => (storage = real) },
);
afterAll(async () => {
  await lake.stop();
  proxy.close();
  await Promise.all([minio.stop(), rm(folder, { recursive: true })]);
});

test("in an object store, shredded and plain variants are read from the wanted chunks alone", async () => {
  const local = join(folder, "a.parquet");
  await duckdb(`COPY (
    SELECT range AS id, {n: range}::VARIANT AS v, sha256(range::VARCHAR) || sha256(range || 'x') AS pad FROM range(20480)
  ) TO '${local}' (ROW_GROUP_SIZE 2048)`);
  const file = await readFile(local);
  const properties = { "delta.enableVariantShredding": "true" };
  const table = await lake.table(DELTA_COPY, [], { schema: "id bigint, v variant, pad string", properties });
  await storage.put(`${table.location}/a.parquet`, file);
  const { version: readVersion } = await table.commit({ fragments: [fragment.add("a.parquet")] });

  async function expectCheapScan(expected: unknown[][]): Promise<void> {
    await lake.restart();
    const { fetchedBytes } = await proxy.during(async () =>
      expect(await table.scan({ columns: ["id", "v"], where: "id BETWEEN 5000 AND 5002" })).toEqual(expected),
    );
    expect(fetchedBytes / file.length).toBeLessThan(0.2);
  }
  await expectCheapScan([5000, 5001, 5002].map((id) => [id, `{"n":${id}}`]));
  await table.update("v:n::int = 5000", { v: "parse_json('null')" });
  await table.delete("v:n::int = 5001", { readVersion });
  await expectCheapScan([
    [5000, "null"],
    [5002, '{"n":5002}'],
  ]);
});
