import { afterAll, describe, expect, test } from "vitest";
import { DELTA_COPY, DELTA_VECTORS, ICEBERG_VECTORS, Lake } from "../support/lake.ts";
import { failureOf, startPlugin } from "../support/spark-plugin.ts";
import { edited } from "../support/spark-tables.ts";
import { propertiesOf, READ, rowsFrom } from "../support/spark-variants.ts";
import { ICEBERG_3 } from "../support/variants.ts";

const lake = await Lake.start();
const plugin = await startPlugin(lake);
afterAll(() => Promise.all([lake.stop(), plugin.spark.stop()]));

describe.each([DELTA_COPY, DELTA_VECTORS, ICEBERG_3, ICEBERG_VECTORS])("$name", (kind) => {
  test.each([false, true])(
    "the plug-in reads and changes what the format's connector wrote, shredded: %s",
    async (isShredded) => {
      const stock = await plugin.stockTable(
        kind,
        `$options AS ${rowsFrom(0)}`,
        propertiesOf(kind, isShredded),
      );
      const before = await stock.run(READ);
      const table = await stock.register();
      expect(await table.sql(READ)).toEqual(before);

      // Each has read the file before the other changes it.
      const commits = [
        await table.begin("DELETE FROM $t WHERE id % 10 = 6"),
        await table.begin("UPDATE $t SET note = 'new' WHERE id % 10 = 1 AND o:I::string = 'x'"),
      ];
      for (const commit of commits) await commit();
      const after = edited(before, { gone: [6], noted: [1] });
      expect(await table.sql(READ)).toEqual(after);
      expect(await table.stock(READ)).toEqual(after);
    },
  );
});

test.each([DELTA_COPY, ICEBERG_3])(
  "$name: the plug-in makes a table with variants, and adds one",
  async (kind) => {
    const table = await plugin.table(kind, `$options AS ${rowsFrom(0)}`, propertiesOf(kind, false));
    const expected = await plugin.sql(READ.replace("$t", `(${rowsFrom(0)})`));
    expect(await table.stock(READ)).toEqual(expected);
    await table.sql("ALTER TABLE $t ADD COLUMN more variant");
    await table.sql(`MERGE INTO $t t USING (SELECT 1 AS id, parse_json('[1.5]') AS more) s ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET more = s.more`);
    expect(await table.scan({ columns: ["id", "more"], where: "id < 2" })).toEqual([
      [0, null],
      [1, "[1.5]"],
    ]);
    expect(await table.sql("SELECT id FROM $t WHERE more IS NOT NULL")).toEqual([[1]]);
    expect(await failureOf(plugin.table(kind, "(id int, v variant) $options PARTITIONED BY (v)"))).toMatch(
      /variant/i,
    );
  },
);
