import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { CountingProxy } from "../../bench/counting-proxy.ts";
import { Data } from "../../bench/data.ts";
import type { Storage } from "../../lib/storage/storage.ts";
import {
  DELTA_COPY,
  fragment,
  ICEBERG_COPY,
  Lake,
  refusal,
  type TestTable,
  VARIANTS,
  type Variant,
} from "../support/lake.ts";
import { startMinio } from "../support/minio.ts";
import { python } from "../support/python.ts";

const [ROWS, GROUP_ROWS] = [20 * 2048, 2048];
const SCHEMA = "id bigint, n bigint, s struct<a: bigint>, pad string";

const minio = await startMinio();
const proxy = await CountingProxy.to(minio.endpoint);
const folder = await mkdtemp(join(tmpdir(), "lakegate-test-"));
let storage: Storage;
const lake = await Lake.start(
  { warehouse: `s3://${minio.bucket}/ranges`, env: { ...minio.env, AWS_ENDPOINT_URL: proxy.endpoint } },
  { storage: (real) => (storage = real) },
);
afterAll(async () => {
  await lake.stop();
  proxy.close();
  await Promise.all([minio.stop(), rm(folder, { recursive: true })]);
});

const pad = "array_to_string(list_transform(range(20), lambda part: md5(id || ' ' || part)), '')";
const query = `SELECT range AS id, id % 1000 AS n, if(random() < 2, {a: id}, NULL) AS s, ${pad} AS pad FROM range(${ROWS})`;
const data = await Data.open(folder);
const file = await readFile(await data.file(query, undefined, GROUP_ROWS));

async function newTable(variant: Variant): Promise<TestTable> {
  const table = await lake.table(variant, [], { schema: SCHEMA });
  await storage.put(`${table.location}/a b+c.parquet`, file);
  await table.commit({ fragments: [fragment.add("a b+c.parquet")] });
  return table;
}

/** The shares of the file that a call moves, after a restart. */
async function cold(call: () => Promise<unknown>) {
  await lake.restart();
  const { fetchedBytes, sentBytes } = await proxy.during(call);
  return { fetched: fetchedBytes / file.length, sent: sentBytes / file.length };
}

/** By delta-rs or PyIceberg. */
async function expectRows(table: TestTable, expected: string): Promise<void> {
  const { metadataLocation } = await table.describe();
  const options = { s3: minio.env };
  const rows = await (metadataLocation
    ? python.icebergRows(metadataLocation, options)
    : python.deltaRows(table.location, options));
  const wanted = await data.query(
    `SELECT id::INTEGER, n::INTEGER, s.a::INTEGER, pad FROM (${expected}) ORDER BY id`,
  );
  const found = rows.map(([id, n, s, text]) => [id, n, s.a, text]);
  expect(found.length).toBe(wanted.length);
  expect(found.filter((row, at) => row.join() !== wanted[at].join())).toEqual([]);
}

test.each(VARIANTS)(
  "$name: statements fetch only the columns and row groups that they read",
  async (variant) => {
    const table = await newTable(variant);
    expect((await cold(() => table.delete("id IN (5000, 30000)"))).fetched).toBeLessThan(
      variant.mode === "copy-on-write" ? 0.6 : 0.02,
    );
    expect((await cold(() => table.update("s.a IN (5001, 20000, 40959)", { n: "-n" }))).fetched).toBeLessThan(
      0.7,
    );
    const scanning = () => table.scan({ columns: ["id", "n"], where: "n < 0" });
    expect(
      (
        await cold(async () =>
          expect(await scanning()).toEqual([
            [5001, -1],
            [40959, -959],
          ]),
        )
      ).fetched,
    ).toBeLessThan(0.05);
    await expectRows(
      table,
      `SELECT * REPLACE (if(id IN (5001, 40959), -n, n) AS n) FROM (${query}) WHERE id NOT IN (5000, 30000)`,
    );
  },
);

test.each([DELTA_COPY, ICEBERG_COPY])(
  "$name: the store itself copies what a delete leaves alone",
  async (variant) => {
    const table = await newTable(variant);
    const { fetched, sent } = await cold(() => table.delete("id < 100"));
    expect(Math.max(fetched, sent)).toBeLessThan(0.3);
    await expectRows(table, `FROM (${query}) WHERE id >= 100`);
  },
);

test("a file that goes missing after its footer was read is no empty file", async () => {
  const table = await newTable(DELTA_COPY);
  await cold(() => table.scan({ columns: ["id"], where: "id = 1" }));
  await storage.delete(`${table.location}/a b+c.parquet`);
  expect((await refusal(table.delete("n = 1"))).reason).toBe("TABLE_CORRUPT");
});
