import { existsSync } from "node:fs";
import { mkdtemp, realpath, rm, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { TableFormat } from "../../clients/typescript/index.ts";
import { DELTA_COPY, ICEBERG_COPY, Lake, refusal, TestTable } from "../support/lake.ts";
import { python } from "../support/python.ts";

let lake: Lake;
let outside: string;
beforeAll(async () => {
  outside = await realpath(await mkdtemp(join(tmpdir(), "lakegate-outside-")));
  lake = await Lake.start({ allowLocation: [join(outside, "allowed")], maxOpenTables: 2 });
});
afterAll(async () => {
  await lake.stop();
  await rm(outside, { recursive: true });
});

describe.each([
  [DELTA_COPY, TableFormat.DELTA],
  [ICEBERG_COPY, TableFormat.ICEBERG],
])("$name", (variant, format) => {
  const create = (table: string, more = {}) =>
    lake.client.tables.createTable({ table, format, schema: "id bigint", ...more });

  test("a table is created at version 0, once, and survives a restart", async () => {
    const name = `shop.${variant.format}`;
    const more = {
      schema: "id bigint not null, `odd-name` string",
      partitionBy: ["id"],
      properties: { owner: "me" },
    };
    const outcomes = await Promise.allSettled([create(name, more), create(name, more), create(name, more)]);
    expect(
      outcomes.map((outcome) => (outcome.status === "fulfilled" ? "made" : outcome.reason.code)).sort(),
    ).toEqual(["ALREADY_EXISTS", "ALREADY_EXISTS", "made"]);
    await lake.restart();
    const { table } = await lake.client.tables.getTable({ table: name });
    expect(table).toMatchObject({ name, format, version: 0n, ...more });
    expect(existsSync(table.location)).toBe(true);
  });

  test("a dropped name can be used again, and the old table is noticed and kept", async () => {
    const old = await lake.table(variant, [[[1, "a"]]]);
    const { tableId } = await old.describe();
    await lake.client.tables.dropTable({ table: old.name });
    expect((await refusal(old.describe())).code).toBe("NOT_FOUND");
    const { table } = await create(old.name);
    expect(table.location).not.toBe(old.location);
    expect((await refusal(old.delete("true", { tableId }))).reason).toBe("TABLE_REPLACED");

    await lake.client.tables.registerTable({ table: `${old.name}_back`, location: old.location });
    expect(await new TestTable(lake, variant, `${old.name}_back`, old.location, old.schema).scan()).toEqual([
      [1, "a"],
    ]);
    expect(
      (await refusal(lake.client.tables.dropTable({ table: `${old.name}_back`, purge: true }))).reason,
    ).toBe("BAD_REQUEST");
    await lake.client.tables.dropTable({ table: old.name, purge: true });
    expect([existsSync(table.location), existsSync(old.location)]).toEqual([false, true]);
  });

  test("history is paged, newest first, and a scan can go back in time", async () => {
    const table = await lake.table(variant, [[[1, "a"]]]);
    await table.delete("id = 1", { requestId: "r", writer: "cleaner" });
    const first = await lake.client.tables.listHistory({ table: table.name, pageSize: 1 });
    expect(first.commits).toMatchObject([
      {
        version: 2n,
        filesRemoved: 1n,
        transactions: [{ requestId: "r", writer: "cleaner", rowsDeleted: 1n }],
      },
    ]);
    const { commits } = await lake.client.tables.listHistory({
      table: table.name,
      pageSize: 1,
      pageToken: first.nextPageToken,
    });
    expect(commits).toMatchObject([{ version: 1n, blindAppend: true }]);
    expect(await table.scan({ timestamp: commits[0].timestamp })).toEqual([[1, "a"]]);
    expect((await refusal(table.scan({ timestamp: { seconds: 1n } }))).reason).toBe("VERSION_NOT_FOUND");
  });
});

test("tables are listed by namespace and page, and unloading them loses nothing", async () => {
  const names = ["list.a", "list.b", "list.c", "list.inner.d"];
  for (const table of names) await lake.client.tables.createTable({ table, schema: "id bigint, v string" });
  const tables = names.map((name) => new TestTable(lake, DELTA_COPY, name, "", "id bigint, v string"));
  await Promise.all([...tables, ...tables].map((table) => table.append([[1, "a"]])));
  for (const table of tables) expect(await table.scan()).toHaveLength(2);
  const page = await lake.client.tables.listTables({ namespace: "list", pageSize: 2 });
  const rest = await lake.client.tables.listTables({ namespace: "list", pageToken: page.nextPageToken });
  expect([page, rest].map((each) => each.tables.map(({ name }) => name))).toEqual([
    ["list.a", "list.b"],
    ["list.c"],
  ]);
  expect(rest.nextPageToken).toBe("");
});

test("a table may lie only under the warehouse or an allowed location", async () => {
  const register = (location: string) => lake.client.tables.registerTable({ table: "outside.t", location });
  for (const folder of ["allowed/t", "other/t"]) {
    await python.run(
      "from deltalake import write_deltalake\nwrite_deltalake(args, table('id bigint', [[1]]))\nresult = None",
      join(outside, folder),
    );
  }
  await symlink(join(outside, "other"), join(outside, "allowed/link"));
  for (const location of [
    join(outside, "other/t"),
    join(outside, "allowed/link/t"),
    join(outside, "allowed/../other/t"),
    lake.warehouse,
  ]) {
    expect((await refusal(register(location))).reason).toBe("LOCATION_NOT_ALLOWED");
  }
  expect((await refusal(register(join(outside, "allowed/nothing")))).reason).toBe("TABLE_NOT_FOUND");
  expect((await register(`file://${outside}/allowed/t/`)).table.location).toBe(join(outside, "allowed/t"));
});

test.each([
  [{ table: "no_namespace" }, "BAD_REQUEST"],
  [{ table: "../up.t" }, "BAD_REQUEST"],
  [{ table: "_lakegate.t" }, "BAD_REQUEST"],
  [{ schema: "id nonsense" }, "BAD_REQUEST"],
  [{ partitionBy: ["missing"] }, "SCHEMA_MISMATCH"],
  [{ properties: { "lakegate.conflict.tier": "deep" } }, "BAD_REQUEST"],
  [{ properties: { "lakegate.2pc": "{}" } }, "BAD_REQUEST"],
])("CreateTable refuses %j", async (request, reason) => {
  expect(
    (await refusal(lake.client.tables.createTable({ table: "bad.t", schema: "id int, v int", ...request })))
      .reason,
  ).toBe(reason);
  expect(existsSync(join(lake.warehouse, "bad"))).toBe(false);
});
