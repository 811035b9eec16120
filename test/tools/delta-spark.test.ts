import { describe, expect, test } from "vitest";
import { lakeWithSpark, ROWS } from "../support/delta-spark.ts";
import { DELTA_COPY, DELTA_VECTORS, refusal } from "../support/lake.ts";

const { lake, sql, command } = await lakeWithSpark();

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
