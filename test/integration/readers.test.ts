import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { python, sortRows } from "../support/python.ts";

const folder = await mkdtemp(join(tmpdir(), "lakegate-readers-"));
afterAll(() => rm(folder, { recursive: true }));

test("the JSON form survives Parquet unchanged", async () => {
  const schema = `n bigint, d double, m decimal(38, 2), b binary, day date, at timestamp, local timestamp_ntz_ns,
    u uuid, s struct<\`a b\`: array<int>, m: map<string, float>>`;
  const rows = [
    [null, "NaN", null, null, null, null, null, null, null],
    [
      "9007199254740993",
      "-0.0",
      "123456789012345678901234567890.10",
      "00ff",
      "0001-01-01",
      "9999-12-31T23:59:59.999999Z",
      "1969-12-31T23:59:59.000000001",
      "00000000-0000-0000-0000-0000000000ff",
      { "a b": [1, null], m: [["k", 0.5]] },
    ],
  ];
  expect(await python.parquetRows(await python.parquetBytes(schema, rows))).toEqual(rows);
});

test("Python and TypeScript sort rows alike", async () => {
  const rows = [
    [10, "a"],
    [9, "😀"],
    [9, "\uffff"],
    [null, "z"],
    [9, null],
  ];
  const path = join(folder, "p=1", "sorted.parquet");
  await python.writeParquet(path, "n int, s string", rows);
  expect(await python.parquetRows([path])).toEqual(sortRows(rows));
  expect(sortRows(rows).map(([, text]) => text)).toEqual(["z", null, "\uffff", "😀", "a"]);
});

test("a failing snippet gives its traceback, and the next one runs", async () => {
  await expect(python.run("print('noise')\n1 / 0")).rejects.toThrow(/Traceback.*ZeroDivisionError/s);
  await expect(python.run("os._exit(3)")).rejects.toThrow("ended with 3");
  expect(await python.run("result = args['n'] + 1", { n: 1n })).toBe(2);
});

test("delta-rs reads a version, with a condition", async () => {
  const location = join(folder, "delta");
  await python.run(
    `
    from deltalake import write_deltalake
    for id in [1, 2, 3]:
        write_deltalake(args, table("id bigint, v string", [[id, "x"]]), mode="append")`,
    location,
  );
  expect(await python.deltaRows(location, { version: 1, where: "id > 1" })).toEqual([[2, "x"]]);
  expect(await python.deltaRows(location, { where: "id > 3" })).toEqual([]);
});

test("PyIceberg writes and reads a partitioned table", async () => {
  const metadata = await python.run<string>(
    `
    from pyiceberg.catalog.sql import SqlCatalog
    catalog = SqlCatalog("c", uri="sqlite:///:memory:", warehouse=args)
    catalog.create_namespace("n")
    data = table("id bigint, v string", [[1, "a"], [2, "b"]])
    iceberg = catalog.create_table("n.t", data.schema)
    iceberg.update_spec().add_field("id", "bucket[4]").commit()
    iceberg.append(data)
    result = iceberg.metadata_location`,
    folder,
  );
  expect(await python.icebergRows(metadata, { where: "id = 2" })).toEqual([[2, "b"]]);
});
