import { afterAll, beforeAll, expect, test } from "vitest";
import { TableFormat } from "../../clients/typescript/index.ts";
import { runCli } from "../support/cli.ts";
import { DELTA_COPY, ICEBERG_COPY, Lake } from "../support/lake.ts";

let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start();
});
afterAll(() => lake.stop());

const run = (...args: string[]) => runCli(args, { env: { LAKEGATE_SERVER: lake.server.address } });

async function output(...args: string[]): Promise<string> {
  const { code, stdout, stderr } = await run(...args);
  expect([code, stderr]).toEqual([0, ""]);
  return stdout;
}

test("optimize, restore and vacuum say what they did", async () => {
  const table = await lake.table(DELTA_COPY, [[[1, "a"]], [[2, "b"]]]);
  expect(await output("optimize", table.name, "--zorder-by", "id,v", "--target-size", "64MB")).toMatch(
    /^Rewrote 2 files \(.* bytes\) as 1 file \(.* bytes\)\. The table is at version 3\.\n$/,
  );
  expect(await output("restore", table.name, "--to-version", "1")).toBe(
    "Committed version 4: the table is as it was at version 1 (1 file restored, 1 removed).\n",
  );
  const vacuum = ["vacuum", table.name, "--retention", "0h", "--force"];
  expect(await output(...vacuum, "--dry-run")).toMatch(/^(part-.*\.parquet\n){2}Would delete 2 files/);
  expect(JSON.parse(await output(...vacuum, "--json"))).toMatchObject({ filesDeleted: "2" });
  expect(await table.rows()).toEqual([[1, "a"]]);
});

test("optimize and vacuum take a pattern, and go on past a table that fails", async () => {
  for (const [table, properties] of Object.entries({
    "many.a": { "gc.enabled": "false" },
    "many.b": {},
    "manyfold.c": {},
  }))
    await lake.client.tables.createTable({
      table,
      schema: "id int",
      format: TableFormat.ICEBERG,
      properties,
    });
  expect(await output("optimize", "many.*")).toMatch(/^many.a: Nothing to .*\nmany.b: Nothing to .*\n$/);
  const { code, stdout, stderr } = await run("vacuum", "many.*", "--json");
  expect([code, JSON.parse(stdout), JSON.parse(stderr).error]).toMatchObject([
    1,
    { table: "many.b", filesDeleted: "0" },
    { reason: "UNSUPPORTED_FEATURE", metadata: { table: "many.a" } },
  ]);
  expect(await run("vacuum", "none.*")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no table matches none.*"),
  });
});

test("alter applies its flags in order, and changes gives all versions one header", async () => {
  const table = await lake.table(ICEBERG_COPY, [[[1, "=a"]]]);
  const flags = ["--add-column", "m int", "--rename-column", "m=n", "--add-column", "m date"];
  expect(await output("alter", table.name, ...flags)).toContain("id bigint, v string, n int, m date");
  await table.append([], { rows: await table.input([[2, "b", 7]], "id bigint, v string, n int") });
  const csv = await output("changes", table.name, "--from-version", "1", "--output", "csv");
  expect(
    csv
      .trim()
      .split("\n")
      .map((line) => line.replace(/,[^,]*$/, "")),
  ).toEqual(["id,v,n,m,_change_type,_commit_version", "1,'=a,,,insert,1", "2,b,7,,insert,3"]);
});

test.each([["alter"], ["restore"], ["changes"], ["vacuum", "--retention", "7"]])(
  "%s without what it needs is a usage error",
  async (...args) => {
    expect((await run(...args, "test.none")).code).toBe(2);
  },
);
