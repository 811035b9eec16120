import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { python } from "../support/python.ts";
import { PUBLIC_TABLES, useScanner } from "./public-tables.ts";

const folder = join(PUBLIC_TABLES, "delta");
const names = readdirSync(folder, { withFileTypes: true }).flatMap((entry) =>
  entry.isDirectory() ? entry.name : [],
);
const scan = useScanner();

// The expected files hold instants as INT96, which has no zone to tell them from other timestamps.
const withoutZones = (rows: unknown) => JSON.parse(JSON.stringify(rows).replace(/(T[\d:.]{15})Z"/g, '$1"'));

test("the collection is there", () => expect(names.length).toBeGreaterThan(60));

test.each(names)("%s scans to its expected rows", async (name) => {
  const expected = join(folder, name, "expected");
  const files = readdirSync(expected).filter((file) => file.endsWith(".parquet"));
  const { parts } = await scan(join(folder, name, "delta"));
  expect(withoutZones(await python.parquetRows(parts))).toEqual(
    withoutZones(await python.parquetRows(files.map((file) => join(expected, file)))),
  );
});
