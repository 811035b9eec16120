import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { systemEnvironment } from "../../lib/environment.ts";
import { crowd } from "../support/crowd.ts";
import { Faults, PUBLISH, withoutSnapshot } from "../support/faults.ts";
import { TestTable as LogTable } from "../support/iceberg.ts";
import {
  DELTA_COPY,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  ICEBERG_VECTORS,
  Lake,
  refusal,
  TestTable,
  VARIANTS,
} from "../support/lake.ts";
import { alter, changes, NOTHING_OLD, optimize, range, restore, vacuum } from "../support/lifecycle.ts";
import { python, sortRows } from "../support/python.ts";
import { restUri, withPyIceberg } from "../support/rest-catalog.ts";

const faults = new Faults();
let aheadMs = 0;
const environment = { ...systemEnvironment, now: () => Date.now() + aheadMs, skip: (ms) => (aheadMs += ms) };
let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start({}, { ...faults.seams, environment });
});
afterAll(() => lake.stop());

const [A, B, C, D] = [..."abcd"].map((text, index) => [index + 1, text]);

/** A time that lies strictly between what came before and what comes next. */
function moment() {
  aheadMs += 2;
  const time = timestampFromMs(environment.now());
  aheadMs += 2;
  return time;
}

const inPyIceberg = (table, code) =>
  withPyIceberg(restUri(lake), `t = catalog.load_table(args["name"])\n${code}`, { name: table.name });
const rollBackTo = (table, version) =>
  inPyIceberg(
    table,
    `t.manage_snapshots().set_current_snapshot(next(s.snapshot_id for s in t.snapshots() if s.sequence_number == ${version})).commit()`,
  );
const metadataOf = async (table) =>
  JSON.parse(await readFile((await table.describe()).metadataLocation, "utf8"));
const reasonOf = async (call) => (await refusal(call)).reason;

/** The rows of a follower that starts with `rows` and applies the changes. */
async function mirrored(table, request, rows = []) {
  const bag = rows.map((row) => JSON.stringify(row));
  const all = await changes(table, request);
  for (const [, type, ...row] of all) if (type === "insert") bag.push(JSON.stringify(row));
  for (const [, , ...row] of all.filter(([, type]) => type === "delete")) {
    expect(bag).toContain(JSON.stringify(row));
    bag.splice(bag.indexOf(JSON.stringify(row)), 1);
  }
  return sortRows(bag.map((row) => JSON.parse(row)));
}

const ICEBERG = [ICEBERG_COPY, ICEBERG_POSITIONS, ICEBERG_VECTORS];

test.each([ICEBERG_COPY, ICEBERG_POSITIONS])(
  "version 1 outlasts 300 commits and a restart ($name)",
  async (variant) => {
    const table = await lake.table(variant, [[A, B]]);
    const log = new LogTable({ location: table.location }, { environment });
    for (const _ of range(299)) await log.commit({});
    await table.delete("id = 2");
    await lake.restart();
    expect(await table.scan({ version: 1n })).toEqual([A, B]);
    const first = "result = rows(t.scan(snapshot_id=t.snapshots()[0].snapshot_id).to_arrow())";
    expect(await inPyIceberg(table, first)).toEqual([A, B]);
    await table.update("id = 1", { v: "'x'" }, { readVersion: 1n });
    expect(await table.rows()).toEqual([[1, "x"]]);
  },
);

test.each([ICEBERG_COPY, ICEBERG_POSITIONS])(
  "archived versions are read, validated against, followed and restored ($name)",
  async (variant) => {
    const table = await lake.table(variant, [[A, B, C]]);
    const early = moment();
    await table.delete("id = 2");
    await crowd(new LogTable({ location: table.location }, { environment }), 20);
    await table.append([D]);
    await optimize(table);
    expect((await metadataOf(table)).snapshots.length).toBeLessThan(5);
    await vacuum(table);
    await lake.restart();

    expect(await table.scan({ version: 1n })).toEqual([A, B, C]);
    expect(await table.scan({ timestamp: early })).toEqual([A, B, C]);
    expect(await table.scan({ version: 0n })).toEqual([]);
    expect(await reasonOf(table.update("id = 2", { v: "'x'" }, { readVersion: 1n }))).toBe(
      "CONCURRENT_DELETE_DELETE",
    );
    expect(await reasonOf(table.delete("id = 4", { readVersion: 1n }))).toBe("CONCURRENT_APPEND");
    await table.update("id = 1", { v: "'x'" }, { readVersion: 1n });
    expect(await mirrored(table, { startVersion: 0n })).toEqual([[1, "x"], C, D]);
    expect(await changes(table, { startTimestamp: early, endVersion: 9n })).toEqual([[2, "delete", ...B]]);
    await restore(table, { version: 1n });
    expect(await table.rows()).toEqual([A, B, C]);

    const last = await table.version();
    expect((await vacuum(table, { ...NOTHING_OLD, dryRun: true })).versionsExpired).toBe(last - 1n);
    await vacuum(table, NOTHING_OLD);
    await lake.restart();
    expect(await reasonOf(table.scan({ version: 2n }))).toBe("SNAPSHOT_TOO_OLD");
    expect(await table.rows()).toEqual([A, B, C]);
    expect(Object.keys((await metadataOf(table)).refs)).toEqual(["main"]);
  },
);

describe.each(ICEBERG)("after a rollback on $name", (variant) => {
  test("a follower loses the rows that were undone, wherever it stood", async () => {
    const table = await lake.table(variant, [[A], [B]]);
    await rollBackTo(table, 1);
    expect(await reasonOf(changes(table, { startVersion: 3n }))).toBe("SNAPSHOT_TOO_OLD");
    expect(await changes(table, { startVersion: 2n })).toEqual([]);
    await table.append([C]);
    for (const _ of ["in memory", "from storage"]) {
      expect(sortRows(await changes(table, { startVersion: 3n }))).toEqual([
        [3, "delete", ...B],
        [3, "insert", ...C],
      ]);
      expect(await mirrored(table, { startVersion: 2n }, [A])).toEqual([A, C]);
      expect(await mirrored(table, { startVersion: 0n })).toEqual([A, C]);
      await lake.restart();
    }
  });

  test("every time has the rows that it had, and the undone version can come back", async () => {
    const table = await lake.table(variant, [[A, B]]);
    const first = moment();
    await table.update("id = 2", { v: "'x'" });
    const second = moment();
    await rollBackTo(table, 1);
    const undone = moment();
    expect(await table.scan({ timestamp: second })).toEqual([A, [2, "x"]]);
    await table.append([C]);
    await lake.restart();
    expect(await table.scan({ timestamp: first })).toEqual([A, B]);
    expect(await table.scan({ timestamp: second })).toEqual([A, [2, "x"]]);
    expect(await table.scan({ timestamp: undone })).toEqual([A, B]);
    expect(await changes(table, { startTimestamp: undone })).toEqual([[3, "insert", ...C]]);
    expect(await mirrored(table, { startTimestamp: second }, [A, [2, "x"]])).toEqual([A, B, C]);
    expect(await reasonOf(changes(table, { startTimestamp: second, endTimestamp: undone }))).toBe(
      "SNAPSHOT_TOO_OLD",
    );
    expect(await reasonOf(table.delete("id = 1", { readVersion: 2n }))).toBe("SNAPSHOT_TOO_OLD");
    await vacuum(table);
    await restore(table, { timestamp: second });
    expect(await table.rows()).toEqual([A, [2, "x"]]);
  });
});

describe("on Iceberg", () => {
  test("a compaction that follows a rollback takes the undone rows back too", async () => {
    const table = await lake.table(ICEBERG_COPY, [[A], [B], [C]]);
    await rollBackTo(table, 2);
    await optimize(table);
    expect(await changes(table, { startVersion: 4n })).toEqual([[4, "delete", ...C]]);
  });

  test("a follower and a time whose version was undone and expired are told", async () => {
    const table = await lake.table(ICEBERG_COPY, [[A], [B]]);
    const then = moment();
    await rollBackTo(table, 1);
    await table.append([C]);
    await inPyIceberg(table, "t.maintenance.expire_snapshots().by_id(t.snapshots()[1].snapshot_id).commit()");
    expect(await reasonOf(changes(table, { startVersion: 3n }))).toBe("SNAPSHOT_TOO_OLD");
    expect(await reasonOf(table.scan({ timestamp: then }))).toMatch(/SNAPSHOT_TOO_OLD|VERSION_NOT_FOUND/);
    expect(await mirrored(table, { startVersion: 2n }, [A])).toEqual([A, C]);
  });

  test("another branch's commits are no changes of the table", async () => {
    const table = await lake.table(ICEBERG_COPY, [[A]]);
    await inPyIceberg(
      table,
      `t.manage_snapshots().create_branch(t.current_snapshot().snapshot_id, "side").commit()
t.append(table("id bigint, v string", [[9, "side"]]), branch="side")`,
    );
    await table.append([B]);
    for (const startVersion of [2n, 3n])
      expect(await changes(table, { startVersion })).toEqual([[3, "insert", ...B]]);
    await inPyIceberg(table, `t.manage_snapshots().remove_branch("side").commit()`);
    expect(await mirrored(table, { startVersion: 0n })).toEqual([A, B]);
    expect(await reasonOf(table.scan({ version: 2n }))).toBe("VERSION_NOT_FOUND");
  });

  test("a version keeps its columns when another engine changes them without a snapshot", async () => {
    const table = await lake.table(ICEBERG_COPY, [[A, B]]);
    const before = moment();
    await withoutSnapshot(faults, () => inPyIceberg(table, `t.update_schema().delete_column("v").commit()`));
    expect(await table.scan({ timestamp: before })).toEqual([A, B]);
    expect(await table.scan({ timestamp: moment() })).toEqual([[1], [2]]);
    await table.delete("id = 2");
    for (const _ of ["in memory", "from storage"]) {
      expect(await table.scan({ version: 1n })).toEqual([A, B]);
      expect((await lake.client.tables.getTable({ table: table.name, version: 1n })).table.schema).toBe(
        table.schema,
      );
      expect(await changes(table, { startVersion: 2n })).toEqual([[2, "delete", 2]]);
      await lake.restart();
    }
  });

  test("a restore of the newest version brings back a column that another engine has dropped since", async () => {
    const table = await lake.table(ICEBERG_COPY, [[A]]);
    await withoutSnapshot(faults, () => inPyIceberg(table, `t.update_schema().delete_column("v").commit()`));
    await restore(table, { version: 1n });
    expect(await table.rows()).toEqual([A]);
  });

  test("format version 1 is read as of a time, and a follower is told that it has no versions", async () => {
    const name = "old.format";
    const APPEND = `t.append(table("id bigint, v string", [args["row"]]))`;
    const madeMs = await withPyIceberg(
      restUri(lake),
      `catalog.create_namespace("old")
t = catalog.create_table(args["name"], table("id bigint, v string", []).schema, properties={"format-version": "1"})
${APPEND}
result = t.current_snapshot().timestamp_ms`,
      { name, row: A },
    );
    await withPyIceberg(restUri(lake), `t = catalog.load_table(args["name"])\n${APPEND}`, { name, row: B });
    const table = new TestTable(lake, ICEBERG_COPY, name, "", "");
    expect(await table.scan({ timestamp: timestampFromMs(madeMs) })).toEqual([A]);
    expect(await reasonOf(changes(table, { startVersion: 1n }))).toBe("UNSUPPORTED_FEATURE");
  });
});

test.each([DELTA_COPY, ICEBERG_COPY])(
  "version 0 has the columns that it was created with ($name)",
  async (variant) => {
    const table = await lake.table(variant);
    await alter(table, [{ addColumn: { definition: "n int" } }]);
    await lake.restart();
    expect((await lake.client.tables.getTable({ table: table.name, version: 0n })).table.schema).toBe(
      table.schema,
    );
  },
);

describe.each(VARIANTS)("on $name", (variant) => {
  test("a restore brings back dropped and renamed columns, and a follower gets their values", async () => {
    const schema = "id bigint, v string, at struct<x: int, y: int>, day int";
    const rows = [
      [1, "a", { x: 1, y: 2 }, 7],
      [2, "b", { x: 3, y: 4 }, 8],
    ];
    const table = await lake.table(variant, [rows], { schema, partitionBy: ["day"] });
    await alter(table, [
      { dropColumn: { column: "v" } },
      { dropColumn: { column: "at.y" } },
      { renameColumn: { column: "id", newName: "v" } },
    ]);
    await table.delete("v = 2");
    await restore(table, { version: 1n });
    await lake.restart();
    expect((await table.describe()).schema).toBe(schema);
    expect([await table.rows(), await table.scan()]).toEqual([rows, rows]);
    expect(await mirrored(table, { startVersion: 4n }, [[1, { x: 1 }, 7]])).toEqual(rows);

    await table.update("id = 1", { v: "'x'" });
    expect(await table.scan()).toEqual([rows[0].with(1, "x"), rows[1]]);
    await restore(table, { version: 3n });
    expect(await table.scan()).toEqual([[1, { x: 1 }, 7]]);
  });

  test("statements that only insert share no version with one that removes rows", async () => {
    // The new keys lie within the file's bounds, so that all wait for it.
    const table = await lake.table(variant, [[A, B, [99, "z"]]]);
    const publish = faults.pause(PUBLISH);
    const replies = [table.update("id = 1", { v: "'first'" })];
    await publish.reached;
    for (const id of range(6, 10)) replies.push(table.merge([[id, "new"]]), table.merge([[2, "changed"]]));
    await expect.poll(() => lake.metric("lakegate_statement_queue_depth"), { timeout: 30_000 }).toBe(12);
    publish.resume();
    await Promise.all(replies);
    const { commits } = await lake.client.tables.listHistory({ table: table.name, pageSize: 2 });
    const counts = commits.map(({ transactions }) => [
      transactions.filter(({ rowsInserted }) => rowsInserted > 0n).length,
      transactions.filter(({ rowsUpdated }) => rowsUpdated > 0n).length,
    ]);
    expect(counts.sort()).toEqual([
      [0, 6],
      [6, 0],
    ]);
    expect(await table.rows()).toHaveLength(9);
  });
});

test("Delta is followed and restored across another engine's change of columns and partitioning", async () => {
  const table = await lake.table(DELTA_COPY, [[A, B]], { partitionBy: ["v"] });
  await python.run(
    `
    from deltalake import write_deltalake
    replace = dict(mode="overwrite", schema_mode="overwrite")
    write_deltalake(args, table("id bigint, v string", [[1, "a"], [3, "c"]]), partition_by=["id"], **replace)
    write_deltalake(args, table("v int, n string", [[7, "x"]]), partition_by=["n"], **replace)`,
    table.location,
  );
  expect(await mirrored(table, { startVersion: 0n, endVersion: 2n })).toEqual([A, C]);
  expect(await mirrored(table, { startVersion: 3n }, [A, C])).toEqual([[7, "x"]]);
  expect(await table.scan({ version: 1n })).toEqual([A, B]);
  await restore(table, { version: 1n });
  expect([await table.rows(), await mirrored(table, { startVersion: 4n }, [[7, "x"]])]).toEqual([
    [A, B],
    [A, B],
  ]);
});

test("a Delta transaction is validated against more winners than are held in memory at once", async () => {
  const table = await lake.table(DELTA_COPY, [[A, B]]);
  for (const version of range(1_100, 2)) {
    const name = `_delta_log/${String(version).padStart(20, "0")}.json`;
    await writeFile(
      join(table.location, name),
      `${JSON.stringify({ commitInfo: { timestamp: Date.now() } })}\n`,
    );
  }
  await table.delete("id = 2");
  await lake.restart();
  expect(await reasonOf(table.update("id = 2", { v: "'x'" }, { readVersion: 1n }))).toBe(
    "CONCURRENT_DELETE_DELETE",
  );
  await table.delete("id = 1", { readVersion: 1n });
  expect(await changes(table, { startVersion: 2n })).toEqual([
    [1_102, "delete", ...B],
    [1_103, "delete", ...A],
  ]);
});
