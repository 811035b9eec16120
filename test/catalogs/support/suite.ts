import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { TableFormat } from "../../../clients/typescript/index.ts";
import { writeTogether } from "../../stores/support/engines.ts";
import { runCli } from "../../support/cli.ts";
import { ICEBERG_COPY, Lake, refusal, TestTable, type Variant } from "../../support/lake.ts";
import { alter, erase, range } from "../../support/lifecycle.ts";
import { temporaryFolder } from "../../support/processes.ts";
import { python } from "../../support/python.ts";
import { pyIcebergIn } from "./engines.ts";

const SCHEMA = "id bigint, v string";

export interface TestCatalog {
  /** What follows `NAME=`. */
  readonly url: string;
  readonly env?: Record<string, string>;
  /** PyIceberg's settings for it. */
  readonly properties: Record<string, string>;
}

/** A server that knows the catalog as `theirs`, and may use the folder. It stops when the test ends. */
export async function lakeWith({ url, env = {} }: Pick<TestCatalog, "url" | "env">, more = {}) {
  const folder = await temporaryFolder();
  const lake = await Lake.start({
    catalog: [`theirs=${url}`],
    env,
    allowLocation: [folder],
    logLevel: "silent",
    ...more,
  });
  onTestFinished(() => lake.stop());
  const tableOf = (variant: Variant, { table }) =>
    new TestTable(lake, variant, table.name, table.location, SCHEMA);
  return {
    lake,
    folder,
    register: async (variant: Variant, table: string) =>
      tableOf(variant, await lake.client.tables.registerTable({ table, location: `theirs:${table}` })),
    create: async (variant: Variant, table: string, request = {}) => {
      const format = variant.format === "delta" ? TableFormat.DELTA : TableFormat.ICEBERG;
      const { properties } = variant;
      return tableOf(
        variant,
        await lake.client.tables.createTable({
          table,
          format,
          schema: SCHEMA,
          properties,
          catalog: "theirs",
          ...request,
        }),
      );
    },
  };
}

/** What every catalog of Iceberg tables does. Its listings come in pages of two, if it has pages. */
export function testIcebergCatalog(catalog: TestCatalog): void {
  const other = pyIcebergIn(catalog.properties);

  test("PyIceberg and Lakegate write its table in turn and at once, and nothing is lost", async () => {
    const { folder, register } = await lakeWith(catalog);
    await other.create("shared.t", `file://${folder}/t`);
    await writeTogether(await register(ICEBERG_COPY, "shared.t"), other);
  });

  test("a table that Lakegate makes, alters, erases from and drops is all that to PyIceberg too", async () => {
    const { lake, create } = await lakeWith(catalog);
    const table = await create(ICEBERG_COPY, "made.t");
    await other.append(table, [1, "0secret"]);
    await table.append([[2, "b"]]);
    await alter(table, [
      { addColumn: { definition: "more struct<at: timestamp, tags: map<string, decimal(9,2)>>" } },
    ]);
    expect(await erase(table, "id = 1")).toMatchObject({ rowsDeleted: 1n, remaining: [] });
    expect([await other.rows(table), await python.traces(table.location, "0secret")]).toEqual([
      [[2, "b", null]],
      [],
    ]);
    expect(await refusal(create(ICEBERG_COPY, "made.again", { catalog: "theirs:made.t" }))).toMatchObject({
      reason: "ALREADY_EXISTS",
    });

    const exists = (name) => other.run(`result = catalog.table_exists("${name}")`);
    const [kept, left] = [await create(ICEBERG_COPY, "made.kept"), await create(ICEBERG_COPY, "made.left")];
    await lake.client.tables.dropTable({ table: kept.name });
    await lake.client.tables.dropTable({ table: left.name, fromCatalog: true });
    await lake.client.tables.dropTable({ table: table.name, purge: true });
    const states = [kept, left, table].map(async ({ name, location }) => [
      await exists(name),
      existsSync(join(location, "metadata")),
    ]);
    expect(await Promise.all(states)).toEqual([
      [true, true],
      [false, true],
      [false, false],
    ]);
  });

  test("a namespace is listed and registered whole, and what cannot be is named", async () => {
    const { lake, folder } = await lakeWith(catalog);
    const names = range(5).map((index) => `t${index}`);
    for (const name of names) await other.create(`many.${name}`, `file://${folder}/${name}`);
    await other.create("many.far", `file://${await temporaryFolder()}/far`);
    for (const name of ["n1", "n2"]) await other.run(`catalog.create_namespace("${name}")`);
    const run = async (...args) =>
      (await runCli(["catalog", ...args], { env: { LAKEGATE_SERVER: lake.server.address } })).stdout;
    expect(await run("list")).toBe("theirs\n");
    expect(await run("list", "theirs")).toMatch(/theirs:many .*theirs:n1 .*theirs:n2 /s);
    expect((await lake.client.catalogs.listCatalog({ location: "theirs:many" })).tables).toEqual([
      "far",
      ...names,
    ]);

    expect(await run("register", "theirs:many")).toMatch(
      /^Skipped many.far: LOCATION_NOT_ALLOWED.*--allow-location\n5 tables/,
    );
    expect(await lake.client.catalogs.registerNamespace({ location: "theirs:many" })).toMatchObject({
      registered: names.map((name) => `many.${name}`),
      skipped: [{ table: "many.far" }],
    });
    expect(await refusal(lake.client.catalogs.listCatalog({ location: "theirs:none" }))).toMatchObject({
      reason: "NAMESPACE_NOT_FOUND",
    });
    expect(
      await refusal(lake.client.tables.registerTable({ table: "a.b", location: "theirs:many.none" })),
    ).toMatchObject({ reason: "TABLE_NOT_FOUND" });
  });

  test("a table whose name has gone to another is not written, and that other is not dropped", async () => {
    const { lake, folder, register } = await lakeWith(catalog);
    await other.create("reused.t", `file://${folder}/first`);
    const table = await register(ICEBERG_COPY, "reused.t");
    await other.run(`catalog.drop_table("reused.t")`);
    await other.create("reused.t", `file://${folder}/second`);
    expect(await refusal(table.delete("id = 1"))).toMatchObject({ reason: "TABLE_REPLACED" });
    expect(await refusal(table.append([[1, "a"]]))).toMatchObject({ reason: "TABLE_REPLACED" });
    await lake.client.tables.dropTable({ table: table.name, fromCatalog: true });
    expect(await other.rows(table)).toEqual([]);
  });
}

/** What a catalog does whose metadata files Lakegate writes. */
export function testMetastore(catalog: TestCatalog): void {
  const other = pyIcebergIn(catalog.properties);

  test("old metadata files go only where the table asks for it, as one that Lakegate made does", async () => {
    const { folder, create, register } = await lakeWith(catalog);
    const few = { "write.metadata.previous-versions-max": "2" };
    await other.create("trimmed.theirs", `file://${folder}/t`);
    const tables = [
      await create(ICEBERG_COPY, "trimmed.ours"),
      await register(ICEBERG_COPY, "trimmed.theirs"),
    ];
    const counts = [];
    for (const table of tables) {
      await alter(
        table,
        Object.entries(few).map(([key, value]) => ({ setProperty: { key, value } })),
      );
      for (const id of range(4)) await table.append([[id, "a"]]);
      counts.push(
        (await readdir(join(table.location, "metadata"))).filter((name) => name.endsWith(".metadata.json"))
          .length,
      );
      expect(await other.rows(table)).toHaveLength(4);
    }
    expect(counts).toEqual([3, 6]);
  });
}
