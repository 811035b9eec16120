import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { Data, rowsOf } from "../../bench/data.ts";
import { expectRevertsFitModel } from "../integration/revert-model.ts";
import { DELTA_COPY, fragment, ICEBERG_VECTORS, Lake, refusal, VARIANTS } from "../support/lake.ts";
import { optimize, range, revert } from "../support/lifecycle.ts";
import { python } from "../support/python.ts";

const lake = await Lake.start({ memoryLimitMb: 256 });
const data = await Data.open(lake.warehouse);
afterAll(() => lake.stop());

test.each(VARIANTS)("random statements and reverts fit a model: $name", (variant) =>
  expectRevertsFitModel(lake, variant, 100 + VARIANTS.indexOf(variant), 8),
);

/** For each type, a value for any small number. */
const VALUES: Record<string, (n: number) => unknown> = {
  boolean: (n) => n % 2 === 0,
  string: (n) => (n === 2 ? "" : `é${n} `),
  "decimal(30,2)": (n) => `${n - 5}.25`,
  date: (n) => `${1001 + n}-03-01`,
  timestamp: (n) => `${1001 + n}-03-01T09:00:00.000001Z`,
  timestamp_ntz: (n) => `${1001 + n}-03-01T09:00:00.000001`,
};
const ICEBERG_VALUES: typeof VALUES = {
  uuid: (n) => `${((n * 2654435761) % 2 ** 32).toString(16).padStart(8, "0")}-0000-4000-8000-000000000000`,
  time: (n) => `09:00:00.${String(n).padStart(6, "0")}`,
  timestamp_ns: (n) => `2026-03-01T09:00:00.${String(n).padStart(9, "0")}Z`,
};

describe.each([DELTA_COPY, ICEBERG_VECTORS])("$name", (variant) => {
  const types = Object.entries({ ...VALUES, ...(variant.format === "iceberg" && ICEBERG_VALUES) });

  // The keys of few rows are listed, and those of many are covered by their range.
  test.each(types.flatMap(([type, value]) => [3, 1_500].map((count) => [type, count, value])))(
    "a key of %s finds its %i rows",
    async (type, count, value) => {
      const rows = (numbers: number[]) => numbers.map((n) => [n === 1 ? null : value(n), n]);
      const partitionBy = count === 3 && !["uuid", "timestamp_ns"].includes(type) ? ["k"] : [];
      const table = await lake.table(variant, [rows([count + 1])], {
        schema: `k ${type}, x double`,
        partitionBy,
      });
      const before = await table.scan();
      await table.append(rows(range(count)));
      await optimize(table);
      for (const x of [1, 2]) {
        const { version } = await table.delete(`x = ${x}`);
        expect((await refusal(revert(table, 2n))).metadata.winningVersion).toBe(String(version));
        await revert(table, version);
      }
      expect(await revert(table, 2n)).toMatchObject({ rowsDeleted: BigInt(count) });
      expect(await table.scan()).toEqual(before);
    },
  );

  test("an update of three million rows is undone in 256 MB, after a compaction", async () => {
    const table = await lake.table(variant, [], { schema: "id bigint, val bigint, payload string" });
    const paths = range(4).map((index) => `job-${index}.parquet`);
    for (const [index, path] of paths.entries())
      await data.file(
        rowsOf(`SELECT range * 4 + ${index} AS id FROM range(1000000)`),
        join(table.location, path),
      );
    await table.commit({ fragments: paths.map((path) => fragment.add(path)) });
    const { version } = await table.update("id >= 1000000", { val: "1" });
    await table.update("id = 7", { val: "5" });
    await optimize(table, { purgeDeletes: true });
    const later = await table.delete("id = 3999999");
    expect((await refusal(revert(table, version))).metadata.row).toContain("3999999");
    await revert(table, later.version);
    expect(await revert(table, version)).toMatchObject({ rowsInserted: 3_000_000n, rowsDeleted: 3_000_000n });
    const read =
      variant.format === "delta"
        ? "from deltalake import DeltaTable\nfound = DeltaTable(args[0]).to_pyarrow_table()"
        : "from pyiceberg.table import StaticTable\nfound = StaticTable.from_metadata(args[1]).scan().to_arrow()";
    const sums = await python.run(
      `import pyarrow.compute as pc\n${read}\nresult = [len(found), *(pc.sum(found[name]).as_py() for name in ["id", "val"])]`,
      [table.location, (await table.describe()).metadataLocation],
    );
    expect(sums).toEqual([4_000_000, 2_000_000 * 3_999_999, 5]);
  });
});
