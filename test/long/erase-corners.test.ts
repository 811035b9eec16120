import { randomUUID } from "node:crypto";
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, afterEach, describe, expect, test } from "vitest";
import { Holder } from "../integration/writer-support.ts";
import { Faults, fails, task } from "../support/faults.ts";
import { DELTA_COPY, fragment, ICEBERG_COPY, ICEBERG_POSITIONS, Lake, refusal } from "../support/lake.ts";
import { alter, erase, range, restore } from "../support/lifecycle.ts";
import { eventually } from "../support/processes.ts";
import { python } from "../support/python.ts";
import { restClient, restUri, withPyIceberg } from "../support/rest-catalog.ts";

const faults = new Faults();
const lake = await Lake.start({ logLevel: "silent" }, faults.seams);
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const SECRET = "0secret@x.org";
const IS_SECRET = `v = '${SECRET}'`;
const FOLDER = `v=${encodeURIComponent(SECRET)}`;
const [S, B, C, D] = [
  [1, SECRET],
  [2, "b"],
  [3, "c"],
  [4, "d"],
];
const tracesIn = (table) => python.traces(table.location, SECRET);
const isDataDelete = (method, location) => method === "delete" && /part-[^/]*\.parquet$/.test(location);

describe.each([DELTA_COPY, ICEBERG_COPY])("$name", (variant) => {
  test("an epoch that another coordinator is preparing loses nothing", async () => {
    const table = await lake.table(variant, [[S, B]]);
    const holder = await Holder.open(table);
    const other = await Lake.start({ warehouse: lake.warehouse });
    const recording = faults.pause(
      (method, location) => method === "create" && location.includes("/writers/"),
    );
    const preparing = holder.prepareRows(1, [C]);
    await recording.reached;
    const { remaining } = await erase(table.through(other), IS_SECRET).finally(() => other.stop());
    recording.resume();
    await preparing;
    await holder.commit(1);
    expect(await table.rows()).toEqual([B, C]);
    expect(remaining).toMatchObject([{ what: expect.stringMatching(/epochs.*content.json$/) }]);
    expect(await erase(table, IS_SECRET)).toMatchObject({ remaining: [] });
  });

  test("a row that comes while the files are being deleted is reported", async () => {
    const table = await lake.table(variant, [[S, B]]);
    const deleting = faults.pause(isDataDelete);
    const erasing = erase(table, IS_SECRET);
    await deleting.reached;
    await table.append([S]);
    deleting.resume();
    const [{ remaining }, [file]] = [await erasing, await table.files({ where: IS_SECRET })];
    expect(remaining).toMatchObject([{ what: file.path, why: expect.stringContaining("erase again") }]);
  });

  test("files without rows do not keep a partition's folder unreported", async () => {
    const table = await lake.table(variant, [[S, B]], { partitionBy: ["v"] });
    const [{ path }] = await table.files({ where: IS_SECRET });
    const folder = join(path, "..");
    await writeFile(join(table.location, folder, "begun.parquet"), "");
    await table.writeFile([], `${folder}/empty.parquet`);
    expect(await erase(table, IS_SECRET)).toMatchObject({ remaining: [] });
    expect(await tracesIn(table)).toEqual([]);

    await table.append([S]);
    await writeFile(join(table.location, folder, "_SUCCESS"), "");
    expect(await erase(table, IS_SECRET)).toMatchObject({ remaining: [{ what: `${folder}/_SUCCESS` }] });
    expect(await table.rows()).toEqual([B]);
  });

  test("a file that was patched before keeps no bound of the row that it lost", async () => {
    const table = await lake.table(variant);
    const rows = range(30_000, 2).map((id) => [id, `a${randomUUID()}`]);
    await table.append([S, ...rows]);
    await table.update("id = 1", { v: "'z'" });
    expect(await erase(table, IS_SECRET)).toMatchObject({ remaining: [] });
    expect([await tracesIn(table), (await table.rows()).length]).toEqual([[], 30_001]);
  });

  test.each(["table", "column"])(
    "one that is cut short is finished after the %s is renamed",
    async (what) => {
      const properties = variant.format === "delta" ? { "delta.columnMapping.mode": "name" } : {};
      const table = await lake.table(variant, [[S, B]], { properties });
      faults.on(isDataDelete, fails, Infinity);
      await refusal(erase(table, IS_SECRET));
      faults.clear();
      const name = what === "table" ? `${table.name}_new` : table.name;
      if (what === "table") await lake.client.tables.renameTable({ table: table.name, newName: name });
      else await alter(table, [{ renameColumn: { column: "v", newName: "w" } }]);
      await lake.restart();
      await eventually(async () =>
        expect(await readdir(join(lake.warehouse, "_lakegate", "erasures"))).toEqual([]),
      );
      expect([await tracesIn(table), await table.scan({ table: name })]).toEqual([[], [B]]);
    },
  );
});

test("a snapshot that is staged for an audit keeps its rows, and is reported", async () => {
  const table = await lake.table(ICEBERG_COPY, [[S, B]]);
  const withTable = (code) =>
    withPyIceberg(restUri(lake), `t = catalog.load_table(args["name"])\n${code}`, { name: table.name });
  await withTable(
    `t.append(table("id bigint, v string", [[3, "c"]]), snapshot_properties={"wap.id": "night"}, branch=None)`,
  );
  const staged = `[each.snapshot_id for each in t.snapshots() if each.summary["wap.id"]][0]`;
  const { remaining } = await erase(table, IS_SECRET);
  expect(await withTable(`result = rows(t.scan(snapshot_id=${staged}).to_arrow())`)).toContainEqual(C);
  expect(remaining).toMatchObject([{ what: expect.stringMatching(/^the staged snapshot \d+$/) }]);
  await withTable(`t.maintenance.expire_snapshots().by_id(${staged}).commit()`);
  expect(await erase(table, IS_SECRET)).toMatchObject({ remaining: [] });
  expect([await tracesIn(table), await table.rows()]).toEqual([[], [B]]);
});

test("the tag that guards a restore keeps nothing", async () => {
  const table = await lake.table(ICEBERG_COPY, [[S], [B]]);
  await table.delete("id = 1");
  await table.delete("id = 2");
  await table.append([D]);
  await restore(table, { version: 3n });
  expect(await erase(table, IS_SECRET)).toMatchObject({ remaining: [] });
  expect([await tracesIn(table), await table.rows()]).toEqual([[], [B]]);
});

test("a key that a mirror deletes during the search leaves the equality deletes", async () => {
  const table = await lake.table(ICEBERG_POSITIONS, [
    [S, B],
    [C, [5, "0"]],
  ]);
  const holder = await Holder.open(table, ["v"]);
  const counting = faults.pause(task("countMatches"));
  const erasing = erase(table, "id = 1");
  await counting.reached;
  await holder.change(1, [["d", 1, SECRET]]);
  counting.resume();
  expect(await erasing).toMatchObject({ remaining: [] });
  expect([await tracesIn(table), await table.scan()]).toEqual([[], [B, C, [5, "0"]]]);
});

test("the manifest list of a large table keeps no bound of an erased partition", async () => {
  const table = await lake.table(ICEBERG_COPY, [], { partitionBy: ["v"] });
  const [secret, other] = [await table.writeFile([S]), await table.writeFile([B])];
  const bytes = await readFile(join(table.location, other));
  const copies = range(4_100).map((index) => `copy-${index}.parquet`);
  for (const path of copies) await writeFile(join(table.location, path), bytes);
  await table.commit({ fragments: [secret, ...copies].map((path) => fragment.add(path)) });
  expect(await erase(table, IS_SECRET)).toMatchObject({ rowsDeleted: 1n, remaining: [] });
  expect(await python.traces(join(table.location, "metadata"), SECRET)).toEqual([]);
  expect(await table.files({ where: "v = 'b'" })).toHaveLength(copies.length);
});

test("the record of a lost request keeps its id, and no path in a partition's folder", async () => {
  const table = await lake.table(DELTA_COPY, [[S, B]], { partitionBy: ["v"] });
  const members = [{ requestId: "job", operation: "commit", unusedFiles: [`${FOLDER}/job.parquet`] }];
  const loss = {
    formatVersion: 1,
    version: "1",
    timeMs: 1,
    noticedMs: 1,
    reason: "CONCURRENT_APPEND",
    members,
  };
  const file = join(table.location, "_lakegate/lost/1-a.json");
  await mkdir(join(file, ".."), { recursive: true });
  await writeFile(file, JSON.stringify(loss));
  expect(await erase(table, IS_SECRET)).toMatchObject({ remaining: [] });
  expect(await tracesIn(table)).toEqual([]);
  expect(JSON.parse(await readFile(file, "utf8"))).toMatchObject({ members: [{ requestId: "job" }] });
});

test("a refusal that the REST catalog has stored is repeated without its words", async () => {
  const table = await lake.table(ICEBERG_COPY, [[S, B]]);
  const rest = restClient(lake, { "idempotency-key": randomUUID() });
  const requirements = [{ type: "assert-ref-snapshot-id", ref: SECRET, "snapshot-id": 1 }];
  const send = () =>
    rest(`POST /namespaces/${table.name.replace(".", "/tables/")}`, { requirements, updates: [] });
  const { status, error } = await send();
  expect(error.message).toContain(SECRET);
  expect(await erase(table, IS_SECRET)).toMatchObject({ remaining: [] });
  expect(await python.traces(join(lake.warehouse, "_lakegate", "rest-answers"), SECRET)).toEqual([]);
  expect(await send()).toMatchObject({ status, error: { type: error.type, code: error.code } });
});
