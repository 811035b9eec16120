import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, afterEach, describe, expect, test } from "vitest";
import { runCli } from "../support/cli.ts";
import { Faults, fails } from "../support/faults.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  fragment,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  ICEBERG_VECTORS,
  Lake,
  refusal,
  VARIANTS,
} from "../support/lake.ts";
import { alter, erase, NOTHING_OLD, optimize, restore, vacuum } from "../support/lifecycle.ts";
import { eventually } from "../support/processes.ts";
import { python } from "../support/python.ts";
import { Holder } from "./writer-support.ts";

const faults = new Faults();
const lake = await Lake.start({}, faults.seams);
const other = await Lake.start({ warehouse: lake.warehouse });
afterEach(() => faults.clear());
afterAll(async () => {
  await other.stop();
  await lake.stop();
});

// It is the lowest value, so that it is a bound, and short enough to be a whole one.
const SECRET = "0secret@x.org";
const IS_SECRET = `v = '${SECRET}'`;
const S = [1, SECRET];
const [B, C, D] = [
  [2, "b"],
  [3, "c"],
  [4, "d"],
];
const FORMATS = [DELTA_COPY, ICEBERG_COPY];
const tracesIn = (table) => python.traces(table.location, SECRET);
const conflictsOf = async (table) =>
  (await table.lake.client.commits.listConflicts({ table: table.name })).conflicts;
const asText = (value) =>
  JSON.stringify(value, (_, each) => (typeof each === "bigint" ? String(each) : each));

describe.each(VARIANTS)("$name", (variant) => {
  const feed = variant.format === "delta" && {
    "delta.enableChangeDataFeed": "true",
    "delta.checkpointInterval": "2",
  };

  test("a value is gone from every file, and from the conflicts, and the rest is whole", async () => {
    const table = await lake.table(variant, [[S, B, C], [D]], { properties: { ...feed } });
    await table.update("id = 2", { v: "'b2'" });
    await table.update(IS_SECRET, { id: "5" });
    const lost = await refusal(table.update(IS_SECRET, { id: "6" }, { readVersion: 3n }));
    await refusal(table.through(other).delete(IS_SECRET, { readVersion: 3n }));
    expect(asText(await conflictsOf(table))).toContain(SECRET);
    await table.writeFile([S, D]);
    const bystander = await table.writeFile([[7, "g"]]);
    const before = await tracesIn(table);
    const metadata =
      variant.format === "delta"
        ? ["_delta_log/", "checkpoint", "_change_data/", "acknowledged/"]
        : ["-m0.avro"];
    for (const place of ["job-", "part-", ...metadata]) expect(before.join()).toContain(place);

    const planned = await erase(table, IS_SECRET, { dryRun: true });
    expect(planned).toMatchObject({ version: 4n, rowsDeleted: 1n, lastVersionGivenUp: 4n, remaining: [] });
    expect(planned.versionsGivenUp).toBe(variant.format === "delta" ? 5n : 4n);
    expect([await tracesIn(table), await table.version()]).toEqual([before, 4n]);

    const erased = await erase(table, IS_SECRET);
    expect(erased).toMatchObject({ version: await table.version(), rowsDeleted: 1n, remaining: [] });
    expect(await tracesIn(table)).toEqual([]);
    expect(await table.rows()).toEqual([[2, "b2"], C, D]);
    for (const each of [table, table.through(other)]) {
      await expect.poll(() => conflictsOf(each), { timeout: 20_000 }).toHaveLength(2);
      const conflicts = await conflictsOf(each);
      expect(conflicts).toMatchObject(Array(2).fill({ reason: lost.reason, winningVersion: 4n }));
      const { insight } = each.lake.client;
      const readAgain = await Promise.all(
        conflicts.map(({ id }) => insight.getConflict({ table: table.name, id })),
      );
      expect(asText([conflicts, readAgain])).not.toContain(SECRET);
      expect(await refusal(each.files({ version: 3n }))).toMatchObject({ reason: "SNAPSHOT_TOO_OLD" });
    }

    await table.through(other).commit({ fragments: [fragment.add(bystander)] });
    expect(await erase(table, IS_SECRET)).toMatchObject({
      rowsDeleted: 0n,
      versionsGivenUp: 0n,
      filesDeleted: 0n,
    });
    expect(await table.scan({ version: erased.version })).toEqual([[2, "b2"], C, D]);
    await vacuum(table, NOTHING_OLD);
    expect(await table.rows()).toEqual([[2, "b2"], C, D, [7, "g"]]);
  });

  test("a partition's folder goes, with every path that spells it", async () => {
    const table = await lake.table(variant, [[S, [5, SECRET], [6, SECRET], B, [8, "b"]]], {
      partitionBy: ["v"],
    });
    await table.delete("id IN (5, 8)");
    await vacuum(table, NOTHING_OLD);
    // The job's file goes unused, which its version and the journal of requests say.
    const [file] = await table.files({ where: IS_SECRET });
    const readVersion = await table.version();
    const path = await table.writeFile([S], `v=${encodeURIComponent(SECRET)}/job.parquet`);
    await table.append([[9, SECRET]]);
    await optimize(table);
    const job = {
      requestId: "job",
      readVersion,
      readSet: { predicates: ["id = 6"] },
      fragments: [fragment.rewrite(file.path, [path])],
    };
    expect(await table.commit(job)).toMatchObject({
      unusedFiles: [path],
    });
    await writeFile(join(table.location, path.replace("job.parquet", ".job.parquet.crc")), "crc");

    expect(await erase(table, IS_SECRET)).toMatchObject({ rowsDeleted: 2n, remaining: [] });
    expect(await tracesIn(table)).toEqual([]);
    await table.through(other).append([C]);
    expect(await table.rows()).toEqual([B, C]);
    expect(await table.commit(job)).toMatchObject({
      replayed: true,
    });
  });
});

describe.each([DELTA_VECTORS, ICEBERG_VECTORS])("$name", (variant) => {
  test("a row that was deleted long ago is still in a live file, and is erased from there", async () => {
    const table = await lake.table(variant, [[S, B]]);
    await table.delete("id = 1");
    await vacuum(table, NOTHING_OLD);
    expect(await erase(table, IS_SECRET)).toMatchObject({ rowsDeleted: 0n, remaining: [] });
    expect([await tracesIn(table), await table.rows()]).toEqual([[], [B]]);
  });

  test("writers go on meanwhile, and lose nothing", async () => {
    const table = await lake.table(variant, [[S, [2, "0"]]]);
    const holder = await Holder.open(table);
    let [isDone, rounds] = [false, 0];
    const writing = (async () => {
      for (; !isDone; rounds++) {
        await Promise.all([
          table.through(other).update("id = 2", { v: "CAST(CAST(v AS INT) + 1 AS STRING)" }),
          table.append([[100 + rounds, "a"]]),
          holder.write(rounds + 1, [[-1 - rounds, "e"]]),
        ]);
      }
    })();
    await holder.status();
    const erased = await erase(table, "id = 1").finally(() => {
      isDone = true;
    });
    await writing;
    expect(erased).toMatchObject({ rowsDeleted: 1n, remaining: [] });
    expect(await tracesIn(table)).toEqual([]);
    const rows = await table.rows();
    expect(rows).toContainEqual([2, String(rounds)]);
    expect(rows).toHaveLength(1 + 2 * rounds);
  });
});

describe.each(FORMATS)("$name", (variant) => {
  test("only the history that held the rows goes, and none if there never were any", async () => {
    const table = await lake.table(variant, [[S], [B]], { properties: { "delta.checkpointInterval": "1" } });
    await table.delete("id = 1");
    await table.append([C]);
    await table.append([D]);
    expect(await erase(table, "v = 'bb'")).toMatchObject({ versionsGivenUp: 0n, filesDeleted: 0n });
    expect(await table.scan({ version: 1n })).toEqual([S]);

    expect(await erase(table, IS_SECRET)).toMatchObject({ lastVersionGivenUp: 3n, filesDeleted: 1n });
    expect(await tracesIn(table)).toEqual([]);
    expect(await table.scan({ version: 4n })).toEqual([B, C]);
    expect(await refusal(restore(table, { version: 2n }))).toMatchObject({ reason: "SNAPSHOT_TOO_OLD" });
    await restore(table, { version: 4n });
    expect(await table.rows()).toEqual([B, C]);
  });

  test("earlier forms of the row go too, and a column that was dropped and added again", async () => {
    const table = await lake.table(variant, [[S, B]]);
    await table.update("id = 1", { v: "'new'" });
    await erase(table, "v = 'new'");
    expect(await tracesIn(table)).toEqual([]);

    await table.append([S]);
    await alter(table, [{ dropColumn: { column: "v" } }]);
    await alter(table, [{ addColumn: { definition: "v string" } }]);
    expect(await erase(table, IS_SECRET)).toMatchObject({ rowsDeleted: 0n, remaining: [] });
    expect(await tracesIn(table)).toEqual([]);
    expect(await table.rows()).toEqual([
      [1, null],
      [2, null],
    ]);
  });

  test("a prepared epoch that has the rows is reported and left whole, and one that has not is passed over", async () => {
    const table = await lake.table(variant, [[S, B]]);
    const [holder, harmless] = [await Holder.open(table), await Holder.open(table, [], "harmless")];
    await holder.prepareRows(1, [[5, SECRET], C]);
    await harmless.prepareRows(1, [D]);
    const remaining = [
      { what: "epoch 1 of the writer job", why: expect.stringContaining("commit or abort it") },
    ];
    expect(await erase(table, IS_SECRET, { dryRun: true })).toMatchObject({ remaining });
    expect(await erase(table, IS_SECRET)).toMatchObject({ rowsDeleted: 1n, remaining });
    await holder.commit(1);
    await harmless.commit(1);
    expect(await erase(table, IS_SECRET)).toMatchObject({ rowsDeleted: 1n, remaining: [] });
    expect([await tracesIn(table), await table.rows()]).toEqual([[], [B, C, D]]);
  });

  test("so is one whose rows wait for their unchanged columns", async () => {
    const properties = variant.format === "delta" ? { "delta.columnMapping.mode": "name" } : {};
    const table = await lake.table(variant, [[B]], { properties });
    const holder = await Holder.open(table, ["id"]);
    const changes = [
      ["u", ["v"], 2, null],
      ["c", [], 5, SECRET],
    ];
    const rows = await table.input(changes, "op string, same array<string>, id bigint, v string");
    await holder.prepare(1, { rows, operationColumn: "op", unchangedColumn: "same" });
    expect(await erase(table, IS_SECRET)).toMatchObject({
      remaining: [{ what: "epoch 1 of the writer job" }],
    });
    await holder.commit(1);
    expect(await erase(table, IS_SECRET)).toMatchObject({ rowsDeleted: 1n, remaining: [] });
    expect([await tracesIn(table), await table.rows()]).toEqual([[], [B]]);
  });

  test("an epoch that read the table keeps the history that it needs", async () => {
    const table = await lake.table(variant, [[S], [B]]);
    const holder = await Holder.open(table);
    await holder.prepare(1, { statement: { case: "update", value: { where: "id = 2", set: { v: "'x'" } } } });
    expect(await erase(table, IS_SECRET)).toMatchObject({
      lastVersionGivenUp: 1n,
      remaining: [{ what: "epoch 1 of the writer job" }],
    });
    await holder.through(other).commit(1);
    expect(await erase(table, IS_SECRET)).toMatchObject({ remaining: [] });
    expect([await tracesIn(table), await table.rows()]).toEqual([[], [[2, "x"]]]);
  });

  test("one that is cut short is finished by the next server, unasked", async () => {
    const table = await lake.table(variant, [[S, B], [C]]);
    faults.on(
      (method, location) => method === "delete" && /part-[^/]*\.parquet$/.test(location),
      fails,
      Infinity,
    );
    expect(await refusal(erase(table, IS_SECRET))).toMatchObject({ reason: "STORAGE_UNAVAILABLE" });
    expect(await tracesIn(table)).not.toEqual([]);
    faults.clear();
    await lake.restart();
    await eventually(async () =>
      expect(await readdir(join(lake.warehouse, "_lakegate", "erasures"))).toEqual([]),
    );
    expect([await tracesIn(table), await table.rows()]).toEqual([[], [B, C]]);
  });

  test("what is not the table's own is reported, and stays", async () => {
    const table = await lake.table(variant, [[S, B]]);
    await table.writeFile([S], "_temporary/0/left.parquet");
    await table.writeFile([B], "_temporary/0/other.parquet");
    await writeFile(join(table.location, "export.csv"), SECRET);
    const { remaining } = await erase(table, IS_SECRET);
    expect(remaining.map(({ what }) => what)).toEqual(["_temporary/0/left.parquet", "export.csv"]);
    expect(await tracesIn(table)).toEqual(["_temporary/0/left.parquet", "export.csv"]);
  });
});

test("an erased key leaves Iceberg's equality deletes, and the mirror goes on", async () => {
  const table = await lake.table(ICEBERG_POSITIONS, [[S, B, C]]);
  const holder = await Holder.open(table, ["v"]);
  await holder.change(1, [
    ["u", 1, SECRET],
    ["u", 5, "b"],
  ]);
  await holder.change(2, [["d", 1, SECRET]]);
  expect(await erase(table, "id = 1")).toMatchObject({ remaining: [] });
  expect([await tracesIn(table), await table.rows()]).toEqual([[], [C, [5, "b"]]]);
  await holder.change(3, [["u", 6, "c"]]);
  expect(await table.scan()).toEqual([
    [5, "b"],
    [6, "c"],
  ]);
});

test("a tag keeps its rows and is reported, until it is removed", async () => {
  const table = await lake.table(ICEBERG_COPY, [[S, B], [C]]);
  const withTable = (code) =>
    python.run(
      `from pyiceberg.catalog.rest import RestCatalog\nt = RestCatalog("lake", uri=args[0]).load_table(args[1])\n${code}`,
      [`http://${lake.server.httpAddress}/iceberg`, table.name],
    );
  await withTable(`t.manage_snapshots().create_tag(t.snapshots()[0].snapshot_id, "audit").commit()`);
  expect(await erase(table, IS_SECRET)).toMatchObject({
    rowsDeleted: 1n,
    remaining: [{ what: "the tag audit" }],
  });
  expect(
    await withTable(`result = rows(t.scan(snapshot_id=t.refs()["audit"].snapshot_id).to_arrow())`),
  ).toEqual([S, B]);
  expect(await erase(table, IS_SECRET)).toMatchObject({
    versionsGivenUp: 0n,
    remaining: [{ what: "the tag audit" }],
  });
  await withTable(`t.manage_snapshots().remove_tag("audit").commit()`);
  expect(await erase(table, IS_SECRET)).toMatchObject({ versionsGivenUp: 1n, remaining: [] });
  expect([await tracesIn(table), await table.rows()]).toEqual([[], [B, C]]);
});

test("delta-rs cannot commit into the erased past, and goes on from the present", async () => {
  const table = await lake.table(DELTA_COPY, [[S, B]]);
  await python.run(
    `
    import builtins
    from deltalake import DeltaTable
    builtins.stale = DeltaTable(args)`,
    table.location,
  );
  await erase(table, IS_SECRET);
  const late = python.run(
    `
    from deltalake.transaction import AddAction
    stale.create_write_transaction([AddAction("late.parquet", 1, {}, 0, True, "{}")], "append", stale.schema())`,
  );
  await expect(late).rejects.toThrow(/protocol/i);
  await python.run(
    `
    from deltalake import write_deltalake
    write_deltalake(args[0], table("id bigint, v string", args[1]), mode="append")`,
    [table.location, [C]],
  );
  expect([await table.rows(), await table.scan()]).toEqual([
    [B, C],
    [B, C],
  ]);

  // It bypasses Lakegate, so a new file of no version may be one that it is about to commit.
  const path = await table.writeFile([S, D]);
  expect(await erase(table, IS_SECRET)).toMatchObject({ remaining: [{ what: path }] });
  expect(await tracesIn(table)).toEqual([path]);
});

test("what a crash left goes: staged rows, half-written files and epochs that were never prepared", async () => {
  const table = await lake.table(DELTA_COPY, [[S, B]]);
  const whole = await readFile(join(table.location, (await table.files())[0].path));
  const left = {
    [join(lake.warehouse, "_lakegate/staging/upload")]: whole,
    [join(lake.warehouse, "_lakegate/staging/.lakegate-tmp-1")]: SECRET,
    [join(table.location, "cut-short.parquet")]: `PAR1${SECRET}`,
    [join(table.location, "_delta_log/.lakegate-tmp-2")]: SECRET,
    [join(table.location, "_lakegate/epochs/job-1/1-a/content.json")]: SECRET,
    [join(table.location, "_lakegate/epochs/job-1/1-a/keys.rows")]: whole,
  };
  for (const [path, content] of Object.entries(left)) {
    await mkdir(join(path, ".."), { recursive: true });
    await writeFile(path, content);
  }
  expect(await erase(table, IS_SECRET)).toMatchObject({ remaining: [] });
  expect([await tracesIn(table), await python.traces(join(lake.warehouse, "_lakegate"), SECRET)]).toEqual([
    [],
    [],
  ]);
});

test.each([
  [DELTA_COPY, {}, "", "BAD_REQUEST"],
  [DELTA_COPY, {}, `nope = '${SECRET}'`, "BAD_EXPRESSION"],
  [DELTA_COPY, { "delta.appendOnly": "true" }, IS_SECRET, "CONSTRAINT_VIOLATED"],
  [ICEBERG_COPY, { "gc.enabled": "false" }, IS_SECRET, "UNSUPPORTED_FEATURE"],
])(
  "a refused erasure changes nothing, and leaves no record (%#)",
  async (variant, properties, where, reason) => {
    const table = await lake.table(variant, [[S]], { properties });
    expect(await refusal(erase(table, where))).toMatchObject({ reason });
    expect([await table.version(), await python.traces(join(lake.warehouse, "_lakegate"), SECRET)]).toEqual([
      1n,
      [],
    ]);
  },
);

test("the command says what would go and asks first", async () => {
  const table = await lake.table(ICEBERG_COPY, [[S, B]]);
  const run = (input, ...more) =>
    runCli(["erase", table.name, "--where", IS_SECRET, ...more], {
      input,
      env: { LAKEGATE_SERVER: lake.server.address },
    });
  const declined = await run("");
  expect(declined).toMatchObject({ code: 2, stdout: "" });
  expect(declined.stderr).toMatch(
    /^Would delete 1 row and 1 file, and give up 1 version of history.*Erase\? .*--yes/s,
  );
  expect(await table.version()).toBe(1n);
  expect(await run("y\n")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^Erased at version \d+: deleted 1 row/),
  });
  expect(JSON.parse((await run("", "--yes", "--json")).stdout)).toMatchObject({
    rowsDeleted: "0",
    remaining: [],
  });
  expect([await tracesIn(table), await table.rows()]).toEqual([[], [B]]);
});
