import { join } from "node:path";
import { expect, test } from "vitest";
import { lakeWithSpark } from "../support/delta-spark.ts";
import { DELTA_COPY, DELTA_VECTORS, ICEBERG_COPY } from "../support/lake.ts";
import { alter } from "../support/lifecycle.ts";
import { SOLE_WRITER, step, transact } from "../support/transactions.ts";

const { lake, spark, sql } = await lakeWithSpark();

test.each([DELTA_COPY, DELTA_VECTORS])(
  "Spark reads and follows a table of a transaction, and writes it only once the property is unset ($name)",
  async (variant) => {
    const properties = { ...SOLE_WRITER, "delta.enableChangeDataFeed": "true" };
    const [table, other] = [
      await lake.table(
        variant,
        [
          [
            [1, "a"],
            [2, "b"],
          ],
        ],
        { properties },
      ),
      await lake.table(ICEBERG_COPY),
    ];
    const follow = () =>
      spark.run(
        `
        result = []
        stream = spark.readStream.format("delta").option("readChangeFeed", "true").load(args["table"])
        def take(batch, _):
            result.extend([row.id, row.v, row._change_type] for row in batch.collect())
        stream.writeStream.foreachBatch(take).option("checkpointLocation", args["checkpoint"]).trigger(availableNow=True).start().awaitTermination()
        result.sort()`,
        { table: table.location, checkpoint: join(lake.warehouse, `stream-${table.name}`) },
      );
    expect(await follow()).toHaveLength(2);
    const steps = [
      step.append([
        [3, "c"],
        [4, "d"],
      ]),
      step.update("id = 3", { v: "'C'" }),
      step.delete("id IN (1, 4)"),
    ];
    await transact([
      [table, steps],
      [other, [step.append([[1, "a"]])]],
    ]);
    expect(await sql(table, "SELECT * FROM $t")).toEqual([
      [2, "b"],
      [3, "C"],
    ]);
    expect(await follow()).toEqual([
      [1, "a", "delete"],
      [3, "C", "insert"],
    ]);

    const insert = () => sql(table, "INSERT INTO $t VALUES (5, 'e')");
    await expect(insert()).rejects.toThrow(/lakegateSoleWriter/i);
    await alter(table, [{ unsetProperty: { key: "lakegate.soleWriter" } }]);
    await insert();
    expect(await table.rows()).toEqual([
      [2, "b"],
      [3, "C"],
      [5, "e"],
    ]);
  },
);
