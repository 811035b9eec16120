import { execFile } from "node:child_process";
import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { ICEBERG_COPY, ICEBERG_POSITIONS, ICEBERG_VECTORS, Lake, refusal } from "../support/lake.ts";
import { kitCommand, restUri, startJavaCatalog, withPyIceberg } from "../support/rest-catalog.ts";

/** The kit's tests that Lakegate does not pass, with their causes. */
const NOT_SUPPORTED = {
  testCompleteReplaceTransaction: expect.stringContaining("UNSUPPORTED_FEATURE: set-location"),
  testCompleteCreateOrReplaceTransactionReplace: expect.stringContaining("UNSUPPORTED_FEATURE: set-location"),
  testLoadTableWithMissingMetadataFile: expect.stringContaining("AssertionError"),
  dropAfterRenameDoesntCorruptTable: expect.stringContaining(
    "BAD_FILE: data/data-a.parquet has 0 bytes, not 10",
  ),
};

test("the table tests of the REST Compatibility Kit", async () => {
  const lake = await Lake.start({ logLevel: "silent" });
  onTestFinished(() => lake.stop());
  const command = kitCommand("RunKit", {
    uri: restUri(lake),
    tables: `file:${lake.warehouse}/located`,
    "rck.local": false,
    "rck.requires-namespace-create": true,
  });
  const { stdout } = await promisify(execFile)("java", command);
  const results = stdout
    .trim()
    .split("\n")
    .map((line) => line.split("\t"));
  const having = (wanted) =>
    results.filter(([outcome]) => outcome === wanted).map(([, name, cause]) => [name, cause]);
  expect(Object.fromEntries(having("FAILED"))).toEqual(NOT_SUPPORTED);
  expect([having("SUCCESSFUL").length, having("ABORTED").length]).toEqual([93, 9]);
});

describe("through Iceberg's own REST catalog server", () => {
  let folder: string;
  let outside: Awaited<ReturnType<typeof startJavaCatalog>>;
  let lake: Lake;

  beforeAll(async () => {
    folder = await realpath(await mkdtemp(join(tmpdir(), "lakegate-outside-")));
    outside = await startJavaCatalog(folder);
    lake = await Lake.start({ restCatalogUri: outside.uri, allowLocation: [folder] });
  });

  afterAll(async () => {
    await lake?.stop();
    await outside?.stop();
    await rm(folder, { recursive: true, force: true });
  });

  const rowsOutside = (name) =>
    withPyIceberg(outside.uri, `result = sorted(rows(catalog.load_table(args["name"]).scan().to_arrow()))`, {
      name,
    });

  test.each([ICEBERG_COPY, ICEBERG_POSITIONS, ICEBERG_VECTORS])(
    "$name: a table's whole life",
    async (variant) => {
      const table = await lake.table(variant, [
        [
          [1, "a"],
          [2, "b"],
          [3, "c"],
        ],
      ]);
      await Promise.all([
        table.update("id = 1", { v: "'x'" }),
        table.delete("id = 2"),
        table.append([[4, "d"]]),
      ]);
      const version = await table.version();
      const rows = [
        [1, "x"],
        [3, "c"],
        [4, "d"],
      ];
      expect(await rowsOutside(table.name)).toEqual(rows);

      const input = await table.input([[5, "e", 7]], "id bigint, v string, n int");
      await table.append([], { rows: input, evolveSchema: true });
      await table.delete("id = 3");
      expect(await rowsOutside(table.name)).toEqual([
        [1, "x", null],
        [4, "d", null],
        [5, "e", 7],
      ]);

      await lake.client.maintenance.restore({ table: table.name, version });
      await lake.client.maintenance.vacuum({ table: table.name, retention: { seconds: 0n }, force: true });
      expect(await rowsOutside(table.name)).toEqual(rows);
      const count = `result = len(catalog.load_table(args["name"]).snapshots())`;
      expect(await withPyIceberg(outside.uri, count, { name: table.name })).toBeLessThan(4);
    },
  );

  test("a table of that catalog is registered, and commits made there are winners", async () => {
    const append = `catalog.load_table("theirs.t").append(table("id bigint, v string", args["rows"]))`;
    await withPyIceberg(
      outside.uri,
      `
      catalog.create_namespace("theirs")
      catalog.create_table("theirs.t", table("id bigint, v string", []).schema)
      ${append}`,
      {
        rows: [
          [1, "a"],
          [2, "b"],
        ],
      },
    );
    const { statements, tables } = lake.client;
    await tables.registerTable({ table: "ours.t", location: "catalog:theirs.t" });
    await withPyIceberg(outside.uri, append, { rows: [[2, "again"]] });
    const error = await refusal(statements.delete({ table: "ours.t", where: "id = 2", readVersion: 1n }));
    expect(error.reason).toBe("CONCURRENT_APPEND");
    await statements.delete({ table: "ours.t", where: "id = 1", readVersion: 1n });
    expect(await rowsOutside("theirs.t")).toEqual([
      [2, "again"],
      [2, "b"],
    ]);
  });
});
