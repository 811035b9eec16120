import { readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { DELTA_COPY, Lake } from "../support/lake.ts";
import { failureOf, startPlugin } from "../support/spark-plugin.ts";
import { PUBLIC_TABLES } from "./public-tables.ts";

// The other tests here hold Lakegate's own scan against other engines.

const lake = await Lake.start({ allowLocation: [PUBLIC_TABLES] });
const plugin = await startPlugin(lake, { alone: true, conf: { "spark.sql.caseSensitive": "true" } });
afterAll(() => Promise.all([lake.stop(), plugin.spark.stop()]));

const roots = ["delta", "iceberg/duckdb-iceberg"].flatMap((folder) =>
  readdirSync(join(PUBLIC_TABLES, folder), { recursive: true })
    .filter((path) => ["_delta_log", "metadata"].includes(basename(path)))
    .map((path) => join(folder, dirname(path))),
);

test("the collections are there", () => expect(roots.length).toBeGreaterThan(90));

test.each(roots)("%s reads in Spark as it does in Lakegate", async (root) => {
  const name = `public.t${roots.indexOf(root)}`;
  await lake.client.tables.registerTable({ table: name, location: join(PUBLIC_TABLES, root) });
  const table = await plugin.open(DELTA_COPY, name);
  const reading = table.sql("SELECT * FROM $t");
  if (/[\w:] (time|timestamp(_ntz)?_ns)\b/.test(table.schema))
    expect(await failureOf(reading)).toContain("is no type of Spark's");
  else if (root.includes("column_mapping/warehouse"))
    expect(await failureOf(reading)).toContain("PATH_OUTSIDE_TABLE");
  else expect(await reading).toEqual(await table.scan());
});
