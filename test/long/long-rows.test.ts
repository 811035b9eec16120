import { statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { fragment, Lake, refusal, VARIANTS } from "../support/lake.ts";
import { optimize } from "../support/lifecycle.ts";
import { python } from "../support/python.ts";

const lake = await Lake.start();
afterAll(() => lake.stop());

const FED = {
  ...VARIANTS[0],
  name: "Delta, with a change feed",
  properties: { "delta.enableChangeDataFeed": "true" },
};

test.each([...VARIANTS, FED])(
  "$name: 3,000 rows of 90 KB in one row group are changed with default settings",
  async (variant) => {
    const table = await lake.table(variant, [], { schema: "id bigint, n bigint, text string" });
    await python.run(
      `
    import random
    texts = [random.Random(id).randbytes(45_000).hex() for id in range(3000)]
    pq.write_table(pa.table({"id": range(3000), "n": [0] * 3000, "text": texts}), args)`,
      join(table.location, "a.parquet"),
    );
    await table.commit({ fragments: [fragment.add("a.parquet")] });
    await table.update("id % 2 = 0", { n: "1" });
    await table.delete("id % 10 = 0");
    await table.update("id % 2 = 1", { text: "upper(text)" });
    await optimize(table, { purgeDeletes: true });

    const { metadataLocation } = await table.describe();
    const found = await python.run(
      `
    import random
    if args["metadata"]:
        from pyiceberg.table import StaticTable
        found = StaticTable.from_metadata(args["metadata"]).scan().to_arrow()
    else:
        from deltalake import DeltaTable, QueryBuilder
        found = pa.table(QueryBuilder().register("t", DeltaTable(args["location"])).execute("SELECT * FROM t").read_all())
    def expected(id):
        text = random.Random(id).randbytes(45_000).hex()
        return {"id": id, "n": 1 - id % 2, "text": text.upper() if id % 2 else text}
    result = sorted(row["id"] for row in found.to_pylist() if row == expected(row["id"])) + [len(found)]`,
      { location: table.location, metadata: metadataLocation },
    );
    expect(found).toEqual([
      ...Array.from({ length: 3000 }, (_, id) => id).filter((id) => id % 10 !== 0),
      2700,
    ]);
  },
);

test("rows too long for the memory limit are refused by name, and an update that skips them works", async () => {
  const small = await Lake.start({ memoryLimitMb: 128 });
  onTestFinished(() => small.stop());
  const table = await small.table(VARIANTS[0], [], { schema: "id bigint, n bigint, text string" });
  await python.run(
    `
    import random
    texts = [random.Random(id).randbytes(100_000).hex() for id in range(1500)]
    pq.write_table(pa.table({"id": range(1500), "n": [0] * 1500, "text": texts}), args, write_batch_size=8)`,
    join(table.location, "a.parquet"),
  );
  const sizeBytes = BigInt(statSync(join(table.location, "a.parquet")).size);
  await table.commit({ fragments: [fragment.add("a.parquet", { sizeBytes, rowCount: 1500n })] });
  expect(await refusal(table.delete("id % 10 = 0"))).toMatchObject({
    reason: "LIMIT_EXCEEDED",
    message: expect.stringContaining("--memory-limit-mb"),
  });
  expect([await table.version(), await table.filesOnDisk()]).toEqual([1n, ["a.parquet"]]);
  expect((await table.update("id < 7", { n: "1" })).rowsUpdated).toBe(7n);
});
