import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { DELTA_COPY, fragment, ICEBERG_COPY, Lake, refusal } from "../support/lake.ts";
import { alter, changes, range } from "../support/lifecycle.ts";
import { python } from "../support/python.ts";

const lake = await Lake.start();
afterAll(() => lake.stop());

describe.each([DELTA_COPY, ICEBERG_COPY])("$name", (variant) => {
  test("statements on many small files leave each row in its partition", async () => {
    const rows = range(360).map((id) => [id, "old", id < 3 ? null : Math.floor(id / 3)]);
    const properties = variant.format === "delta" ? { "delta.enableChangeDataFeed": "true" } : {};
    const table = await lake.table(variant, [rows], {
      schema: "id bigint, v string, p bigint",
      partitionBy: ["p"],
      properties,
    });
    await table.delete("id % 3 = 0");
    await table.update("id % 3 = 1", { v: "'new'" });
    expect(await table.files()).toHaveLength(120);
    await table.update("id % 3 = 2", { p: "p + 1" });
    const moved = (id: number, p: unknown) => (id % 3 === 2 && p !== null ? Number(p) + 1 : p);
    const expected = rows
      .filter(([id]) => id % 3 !== 0)
      .map(([id, v, p]) => [id, id % 3 === 1 ? "new" : v, moved(id, p)]);
    expect(await table.rows()).toEqual(expected);
    expect(await table.scan({ where: "p = 7" })).toEqual([
      [20, "old", 7],
      [22, "new", 7],
    ]);
    const deleted = await changes(table, { startVersion: 2n, endVersion: 2n });
    expect(deleted.map((row) => row.slice(1))).toEqual(
      rows.filter(([id]) => id % 3 === 0).map((row) => ["delete", ...row]),
    );
  });

  // Large enough for an update to read only the columns that it needs.
  describe("an update of a narrow column beside a large one", () => {
    const ROWS = 3_000;
    async function newTable() {
      const table = await lake.table(variant, [], { schema: "id bigint, n bigint, low bigint, pad binary" });
      await python.run(
        `
        ids = range(args["rows"])
        pads = [id.to_bytes(2, "big") * 3000 for id in ids]
        columns = {"id": ids, "n": [0] * len(ids), "low": [-5] * len(ids), "pad": pads}
        pq.write_table(pa.table(columns), args["path"], row_group_size=1000, compression="none", use_dictionary=False)`,
        { rows: ROWS, path: join(table.location, "a.parquet") },
      );
      await table.commit({ fragments: [fragment.add("a.parquet")] });
      return table;
    }
    /** The row count and the sum of `n`, if each row still has its own `pad`. */
    async function summary(table: Awaited<ReturnType<typeof newTable>>) {
      const paths = (await table.files()).map(({ path }) => join(table.location, path));
      return python.run(
        `
        found = [row for path in args for row in pq.read_table(path).to_pylist()]
        assert all(row["pad"] == row["id"].to_bytes(2, "big") * 3000 and row["low"] == -5 for row in found)
        result = [len(found), sum(row["n"] for row in found)]`,
        paths,
      );
    }

    test("may change every row, or be repaired, or lose to a change of its own row", async () => {
      const table = await newTable();
      await table.update("true", { n: "n + 1" });
      expect(await summary(table)).toEqual([ROWS, ROWS]);
      const readVersion = await table.version();
      await table.delete("id = 1");
      await Promise.all([
        table.update("id = 2", { n: "100" }, { readVersion }),
        table.update("id = 2500", { n: "1000" }, { readVersion }),
      ]);
      const { reason } = await refusal(table.update("id = 2", { n: "7" }, { readVersion }));
      expect(reason).toBe("CONCURRENT_DELETE_DELETE");
      await Promise.all([
        table.update("id = 3", { n: "0" }),
        table.update("id IN (3, 4)", { n: "0" }),
        table.delete("id = 5"),
      ]);
      expect(await summary(table)).toEqual([ROWS - 2, ROWS - 6 + 1100]);
    });

    if (variant.format !== "delta") return;
    test("is held to a constraint on another column", async () => {
      const table = await newTable();
      await alter(table, [{ addConstraint: { name: "above", condition: "n > low" } }]);
      expect((await refusal(table.update("id = 1", { n: "-5" }))).reason).toBe("CONSTRAINT_VIOLATED");
      await table.update("id = 1", { n: "-4" });
      expect(await summary(table)).toEqual([ROWS, -4]);
    });
  });
});
