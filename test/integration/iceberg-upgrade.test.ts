import { afterAll, expect, test } from "vitest";
import { ICEBERG_COPY, Lake, refusal, TestTable } from "../support/lake.ts";
import { alter, NOTHING_OLD, optimize, restore, vacuum } from "../support/lifecycle.ts";
import { restUri, withPyIceberg } from "../support/rest-catalog.ts";

const lake = await Lake.start();
afterAll(() => lake.stop());

const set = (key: string, value: string) => ({ setProperty: { key, value } });
const inPyIceberg = (table: TestTable, code: string) =>
  withPyIceberg(restUri(lake), `data = lambda *rows: table("id bigint, v string", rows)\n${code}`, {
    name: table.name,
  });

async function versionOne(name: string, appends: string) {
  const table = new TestTable(lake, ICEBERG_COPY, `old.${name}`, "", "id bigint, v string");
  await inPyIceberg(
    table,
    `catalog.create_namespace_if_not_exists("old")
t = catalog.create_table(args["name"], data().schema, properties={"format-version": "1"})
t.update_spec().add_identity("v").commit()
${appends}`,
  );
  return table;
}

test.each(["2", "3"])(
  "alter upgrades format version 1 to %s in place, and the table is then written like any",
  async (version) => {
    const table = await versionOne(
      `to${version}`,
      `t.append(data([1, "a"], [2, "a"]))\nt.append(data([3, "b"], [4, "b"]))`,
    );
    const files = (await table.files()).map(({ path }) => path).sort();
    for (const refused of [
      () => table.delete("id = 1"),
      () => alter(table, [set("owner", "x")]),
      () => alter(table, [set("format-version", "1")]),
    ])
      expect((await refusal(refused())).message).toMatch(
        /format version 1 is read-only; .* format-version=2/,
      );

    const upgraded = await alter(table, [
      set("write.delete.mode", "merge-on-read"),
      set("format-version", version),
    ]);
    expect(upgraded).toMatchObject({
      version: 1n,
      features: expect.arrayContaining([`format-version-${version}`]),
    });
    expect((await table.files()).map(({ path }) => path).sort()).toEqual(files);
    await Promise.all([
      table.delete("id = 1", { readVersion: 1n }),
      table.update("id = 2", { id: "20" }, { readVersion: 1n }),
      table.append([[5, "c"]]),
    ]);
    expect(await table.rows()).toEqual([
      [3, "b"],
      [4, "b"],
      [5, "c"],
      [20, "a"],
    ]);

    await restore(table, { version: 0n });
    await table.delete("id = 4");
    await optimize(table);
    await vacuum(table, NOTHING_OLD);
    await lake.restart();
    expect([await table.rows(), await table.scan()]).toEqual(
      Array(2).fill([
        [1, "a"],
        [2, "a"],
        [3, "b"],
      ]),
    );
  },
);

test("a table without a snapshot is upgraded, and PyIceberg goes on writing", async () => {
  const table = await versionOne("empty", "");
  await alter(table, [set("format-version", "2")]);
  await inPyIceberg(table, `catalog.load_table(args["name"]).append(data([1, "a"]))`);
  expect([await table.scan(), await table.version()]).toEqual([[[1, "a"]], 2n]);
});

test.each([
  ["alter", "PROTOCOL_CHANGED"],
  ["restart", "METADATA_CHANGED"],
  ["engine", "METADATA_CHANGED"],
])(
  "a write that read one of the snapshots numbered 0 is a conflict after the upgrade (%s)",
  async (how, reason) => {
    const table = await versionOne(`stale_${how}`, `t.append(data([1, "a"]))`);
    const readVersion = await table.version();
    await inPyIceberg(table, `catalog.load_table(args["name"]).append(data([2, "a"]))`);
    expect(await table.version()).toBe(readVersion);
    if (how === "engine") {
      await inPyIceberg(
        table,
        `catalog.load_table(args["name"]).transaction().upgrade_table_version(2).commit_transaction()`,
      );
    } else await alter(table, [set("format-version", "2")]);
    if (how === "restart") await lake.restart();
    expect((await refusal(table.delete("v = 'a'", { readVersion }))).reason).toBe(reason);
    expect(await table.delete("v = 'a'", { readVersion: await table.version() })).toMatchObject({
      rowsDeleted: 2n,
    });
  },
);

test("version 0 can be read and written on, if it has not changed since the table was registered", async () => {
  const made = await versionOne("made", `t.append(data([1, "a"]))\nt.append(data([2, "a"]))`);
  const { location } = await made.describe();
  await lake.client.tables.dropTable({ table: made.name });
  await lake.client.tables.registerTable({ table: made.name, location });
  await alter(made, [set("format-version", "2")]);
  await lake.restart();
  await Promise.all([1, 2].map((id) => made.delete(`id = ${id}`, { readVersion: 0n })));
  expect(await made.rows()).toEqual([]);
});
