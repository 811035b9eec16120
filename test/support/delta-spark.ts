import { afterAll } from "vitest";
import { Lake, type TestTable } from "./lake.ts";
import { startSpark } from "./spark.ts";

// Spark's log store on local disk does not write conditionally, so Spark and Lakegate take turns.

export const ROWS = ["a", "b", "c", "d", "e", "f"].map((text, index) => [index + 1, text]);

export const nameOf = (table: TestTable) => `delta.\`${table.location}\``;

/** A lake and a Spark session for the rest of a test file. In their SQL, `$t` stands for the table. */
export async function lakeWithSpark() {
  const [lake, spark] = await Promise.all([Lake.start(), startSpark()]);
  afterAll(() => Promise.all([lake.stop(), spark.stop()]));
  return {
    lake,
    spark,
    sql: (table: TestTable, text: string) => spark.sql(text.replaceAll("$t", nameOf(table))),
    /** For commands whose reply has no form as rows. */
    command: (table: TestTable, text: string) =>
      spark.run("result = len(spark.sql(args).collect())", text.replaceAll("$t", nameOf(table))),
  };
}
