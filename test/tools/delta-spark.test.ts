import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { DELTA_COPY, DELTA_VECTORS, Lake, refusal, type TestTable } from "../support/lake.ts";
import { type Spark, startSpark } from "../support/spark.ts";

// Spark's log store on local disk does not write conditionally, so Spark and Lakegate take turns.

let lake: Lake;
let spark: Spark;
beforeAll(async () => {
  [lake, spark] = await Promise.all([Lake.start(), startSpark()]);
});
afterAll(() => Promise.all([lake.stop(), spark.stop()]));

const nameOf = (table: TestTable) => `delta.\`${table.location}\``;
const sql = (table: TestTable, text: string) => spark.sql(text.replaceAll("$t", nameOf(table)));
/** For commands whose reply has no form as rows. */
const command = (table: TestTable, text: string) =>
  spark.run("result = len(spark.sql(args).collect())", text.replaceAll("$t", nameOf(table)));
const ROWS = [
  [1, "a"],
  [2, "b"],
  [3, "c"],
  [4, "d"],
  [5, "e"],
  [6, "f"],
];

describe.each([DELTA_COPY, DELTA_VECTORS])("$name", (variant) => {
  test("Spark reads what Lakegate wrote and writes to it, and Lakegate judges those commits by their rows", async () => {
    const table = await lake.table(variant, [ROWS.slice(0, 4), ROWS.slice(4)], {
      schema: "id bigint not null, v string",
    });
    await table.delete("id = 6");
    await table.merge([
      [5, "E"],
      [7, "g"],
    ]);
    expect(await sql(table, "SELECT * FROM $t")).toEqual([...ROWS.slice(0, 4), [5, "E"], [7, "g"]]);

    const read = { readVersion: await table.version() };
    await sql(table, "DELETE FROM $t WHERE id = 1");
    await sql(table, "UPDATE $t SET v = 'spark' WHERE id = 2");
    await command(table, "OPTIMIZE $t");
    for (const id of [1, 2]) {
      expect(await refusal(table.update(`id = ${id}`, { v: "'x'" }, read))).toMatchObject({
        reason: "CONCURRENT_DELETE_DELETE",
        metadata: {
          tier: "row",
          winningVersion: String(read.readVersion + BigInt(id)),
          winningWriter: expect.stringContaining("Spark"),
        },
      });
    }
    const { version } = await table.update("id = 3", { v: "'C'" }, read);
    expect(await sql(table, "SELECT * FROM $t")).toEqual([
      [2, "spark"],
      [3, "C"],
      [4, "d"],
      [5, "E"],
      [7, "g"],
    ]);

    await sql(table, `RESTORE TABLE $t TO VERSION AS OF ${read.readVersion}`);
    expect((await refusal(table.delete("id = 1", { readVersion: version }))).reason).toBe(
      "CONCURRENT_APPEND",
    );
    await table.delete("id = 4", { readVersion: version });
    const expected = [...ROWS.slice(0, 3), [5, "E"], [7, "g"]];
    expect(await sql(table, "SELECT * FROM $t")).toEqual(expected);
    expect(await table.scan()).toEqual(expected);
  });
});
