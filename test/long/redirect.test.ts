import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { RedirectState } from "../../clients/typescript/index.ts";
import { DELTA_COPY, Lake, type TestTable } from "../support/lake.ts";
import { python } from "../support/python.ts";
import { type Spark, startSpark } from "../support/spark.ts";

let spark: Spark;
let lake: Lake;
beforeAll(async () => {
  vi.stubEnv("DELTA_TESTING", "1");
  const conf = { "spark.databricks.delta.enableTableRedirectFeature": "true", "spark.app.name": "upkeep" };
  [spark, lake] = await Promise.all([startSpark({ conf }), Lake.start()]);
  vi.unstubAllEnvs();
});
afterAll(() => Promise.all([spark.stop(), lake.stop()]));

const nameOf = (table: TestTable) => `delta.\`${table.location}\``;
const set = (table: TestTable, state: RedirectState) =>
  lake.client.tables.setRedirect({ table: table.name, state });

async function moved(more: object) {
  const table = await lake.table(DELTA_COPY, [[[1, "a"]]]);
  const destination = `${table.location}-moved`;
  for await (const _ of lake.client.redirects.moveTable({ table: table.name, destination, ...more }));
  await table.update("true", { v: "'moved'" });
  return { table, destination };
}

test("Spark follows a redirect, stops while it is dropped, and then writes the source again", async () => {
  const { table, destination } = await moved({});
  await spark.sql(`INSERT INTO ${nameOf(table)} VALUES (2, 'spark')`);
  const rows = [
    [1, "moved"],
    [2, "spark"],
  ];
  expect(await spark.sql(`SELECT * FROM ${nameOf(table)}`)).toEqual(rows);
  expect([await table.scan(), await python.deltaRows(destination)]).toEqual([rows, rows]);

  await set(table, RedirectState.DROP_IN_PROGRESS);
  const insert = `INSERT INTO ${nameOf(table)} VALUES (3, 'back')`;
  await expect(spark.sql(insert)).rejects.toThrow("DROP-REDIRECT-IN-PROGRESS");
  await set(table, RedirectState.NONE);
  await spark.sql(insert);
  expect(await table.rows()).toEqual([
    [1, "a"],
    [3, "back"],
  ]);
});

test("a no-redirect rule keeps Spark on the source of a writer-only redirect, for its operations alone", async () => {
  const { table } = await moved({
    writerOnly: true,
    rules: [{ appName: "upkeep", operations: ["OPTIMIZE"] }],
  });
  expect(await spark.sql(`SELECT * FROM ${nameOf(table)}`)).toEqual([[1, "a"]]);
  await expect(spark.sql(`INSERT INTO ${nameOf(table)} VALUES (2, 'b')`)).rejects.toThrow(
    "NO_REDIRECT_RULES",
  );
});
