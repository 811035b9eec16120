import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, afterEach, describe, expect, test } from "vitest";
import { ConflictError, Lakegate, RedirectState } from "../../clients/typescript/index.ts";
import { runCli } from "../support/cli.ts";
import { Faults, losesReply, PUBLISH, task } from "../support/faults.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  Lake,
  refusal,
  TestTable,
  VARIANTS,
} from "../support/lake.ts";
import { alter, changes, NOTHING_OLD, optimize, restore, revert, vacuum } from "../support/lifecycle.ts";
import { python, sortRows } from "../support/python.ts";
import { restUri, withPyIceberg } from "../support/rest-catalog.ts";
import { queuesOf } from "../support/together.ts";
import { SOLE_WRITER, step, transact, versionsOf } from "../support/transactions.ts";
import { expectRevertsFitModel } from "./revert-model.ts";
import { deltaActions, Holder } from "./writer-support.ts";

const faults = new Faults();
const lake = await Lake.start({}, faults.seams);
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const [A, B, C, D] = [
  [1, "a"],
  [2, "b"],
  [3, "c"],
  [4, "d"],
];
const counts = (inserted: number, deleted: number) => ({
  rowsInserted: BigInt(inserted),
  rowsDeleted: BigInt(deleted),
});
const reasonOf = async (call: Promise<unknown>) => (await refusal(call)).reason;
const { until, together } = queuesOf(lake, faults);

describe.each(VARIANTS)("$name", (variant) => {
  test("each kind of statement is undone after later writes to its file and a compaction", async () => {
    const table = await lake.table(variant, [[A, B, C, D, [5, "e"], [6, "f"]]]);
    const append = await table.append([[7, "g"]]);
    const update = await table.update("id = 1", { v: "'x'" });
    const deletion = await table.delete("id = 2");
    const merge = await table.merge([3, 8].map((id) => [id, "x"]));
    const overwrite = await table.overwrite([[4, "x"]], { where: "id IN (4, 5)" });
    await table.update("id = 6", { v: "'kept'" });
    expect(await revert(table, deletion.version)).toMatchObject({ version: 8n, ...counts(1, 0) });
    await optimize(table);
    for (const [{ version }, expected] of [
      [append, counts(0, 1)],
      [merge, counts(1, 2)],
      [update, counts(1, 1)],
      [overwrite, counts(2, 1)],
    ])
      expect(await revert(table, version)).toMatchObject({ revertedVersion: version, ...expected });
    expect(await table.rows()).toEqual([A, B, C, D, [5, "e"], [6, "kept"]]);
  });
});

describe.each([DELTA_COPY, ICEBERG_POSITIONS])("$name", (variant) => {
  test("a row that has changed again refuses it by name, until that change is undone", async () => {
    const table = await lake.table(variant, [[A, B, C]]);
    await table.update("id <= 2", { v: "'x'" });
    await table.update("id = 2", { v: "'y'" }, { writer: "later" });
    await table.delete("id = 3");
    const row = '{"id":2,"v":"x"}';
    expect(await refusal(revert(table, 2n))).toMatchObject({
      code: "ABORTED",
      reason: "CONCURRENT_DELETE_DELETE",
      message: expect.stringContaining(row),
      metadata: { row, winningVersion: "3", winningWriter: "later" },
    });
    await table.append([C]);
    expect(await refusal(revert(table, 4n))).toMatchObject({
      reason: "CONCURRENT_APPEND",
      metadata: { row: '{"id":3,"v":"c"}', winningVersion: "5" },
    });
    expect(await table.version()).toBe(5n);
    await revert(table, 3n);
    await revert(table, 2n);
    expect(await table.rows()).toEqual([A, B, C]);
  });

  test("of equal rows just as many go as the version added, and only once", async () => {
    const table = await lake.table(variant, [[A], [A, A], [A, A]]);
    expect(await revert(table, 2n)).toMatchObject(counts(0, 2));
    expect(await table.rows()).toEqual([A, A, A]);
    expect(await refusal(revert(table, 2n))).toMatchObject({
      code: "ABORTED",
      message: expect.stringContaining("version 4 has already reverted version 2"),
    });
    await revert(table, 4n);
    await revert(table, 2n);
    expect(await table.rows()).toEqual([A, A, A]);
  });

  test("a dry run counts and refuses as the revert would, and writes nothing", async () => {
    const table = await lake.table(variant, [[A, B]]);
    await table.update("id = 1", { v: "'x'" });
    const files = await table.filesOnDisk();
    const request = { dryRun: true, requestId: "undo" };
    expect(await revert(table, 2n, request)).toMatchObject({ version: 2n, ...counts(1, 1) });
    expect(await reasonOf(revert(table, 1n, request))).toBe("CONCURRENT_DELETE_DELETE");
    expect([await table.version(), await table.filesOnDisk()]).toEqual([2n, files]);
    expect(await revert(table, 2n, { requestId: "undo" })).toMatchObject({ version: 3n, replayed: false });
  });

  test("its request id commits once, even if the reply of storage is lost", async () => {
    const table = await lake.table(variant, [[A, B]]);
    await table.delete("id = 1", { requestId: "job" });
    faults.on(PUBLISH, losesReply);
    const request = { requestId: "undo", ofRequest: "job" };
    const expected = { version: 3n, revertedVersion: 2n, ...counts(1, 0) };
    expect(await revert(table, undefined, request)).toMatchObject({ ...expected, replayed: false });
    await lake.restart();
    expect(await revert(table, undefined, request)).toMatchObject({ ...expected, replayed: true });
    expect(await reasonOf(revert(table, 1n, { requestId: "undo" }))).toBe("ALREADY_EXISTS");
    expect(await table.rows()).toEqual([A, B]);
  });

  test("a version that changed no row makes no version, and its definition stays", async () => {
    const table = await lake.table(variant, [[A], [B]]);
    await optimize(table);
    await alter(table, [{ addColumn: { definition: "n int" } }]);
    for (const version of [0n, 3n, 4n])
      expect(await revert(table, version)).toMatchObject({ version: 4n, ...counts(0, 0) });
    expect(await table.rows()).toEqual([A, B].map((row) => [...row, null]));
  });

  test("a restore is undone, and so is a version whose revert a restore took back", async () => {
    const table = await lake.table(variant, [[A, B]]);
    await table.delete("id = 1");
    await revert(table, 2n);
    const { version } = await restore(table, { version: 2n });
    await table.append([C]);
    await revert(table, version);
    expect(await table.rows()).toEqual([A, B, C]);
    await restore(table, { version: 2n });
    await revert(table, 2n);
    expect(await table.rows()).toEqual([A, B]);
  });

  test("a version that is missing, or whose files are gone, is refused", async () => {
    const table = await lake.table(variant, [[A], [B]]);
    for (const version of [-1n, 3n]) expect(await reasonOf(revert(table, version))).toBe("VERSION_NOT_FOUND");
    expect(await reasonOf(revert(table, undefined))).toBe("BAD_REQUEST");
    expect(await reasonOf(revert(table, undefined, { ofRequest: "none" }))).toBe("VERSION_NOT_FOUND");
    expect(await reasonOf(revert(table, 1n, { ofRequest: "none" }))).toBe("BAD_REQUEST");
    await table.delete("id = 1");
    await vacuum(table, NOTHING_OLD);
    await lake.restart();
    const gone = variant.format === "delta" ? "FILE_VACUUMED" : "SNAPSHOT_TOO_OLD";
    expect(await reasonOf(revert(table, 3n))).toBe(gone);
    expect(await table.rows()).toEqual([B]);
  });

  test("rows are compared under today's columns, in partitions whose ids have moved", async () => {
    const schema = "id int, s struct<x: int>, old string, p string";
    const row = (id, p) => [id, { x: id }, "old", p];
    const table = await lake.table(variant, [[row(1, "a"), row(2, null), row(3, "b")]], {
      schema,
      partitionBy: ["p"],
    });
    await table.update("id = 1", { p: "'b'" });
    await table.delete("id = 2");
    await alter(table, [{ addColumn: { definition: "y int", parent: "s" } }]);
    await optimize(table);
    await revert(table, 2n);
    await alter(table, [
      { renameColumn: { column: "id", newName: "key" } },
      { dropColumn: { column: "old" } },
    ]);
    await alter(table, [{ widenColumn: { column: "key", type: "bigint" } }]);
    await revert(table, 3n);
    expect(await table.scan()).toEqual(["a", null, "b"].map((p, at) => [at + 1, { x: at + 1, y: null }, p]));
    expect(await table.files({ where: "p = 'a'" })).toHaveLength(1);
  });

  test("a restore that took a column away is refused by the column's name", async () => {
    const table = await lake.table(variant, [[A]]);
    await alter(table, [{ addColumn: { definition: "n int" } }]);
    await table.update("id = 1", { n: "7" });
    const { version } = await restore(table, { version: 1n });
    expect(await refusal(revert(table, version))).toMatchObject({
      reason: "SCHEMA_MISMATCH",
      message: expect.stringContaining("the column n,"),
    });
  });

  test("values that no key can hold are told apart exactly", async () => {
    const rows = [
      ["NaN", [1], "00"],
      ["-0.0", null, null],
    ];
    const table = await lake.table(variant, [[[0, null, null]], rows], {
      schema: "x double, l array<int>, b binary",
    });
    await optimize(table);
    await revert(table, 2n);
    expect(await table.rows()).toEqual([[0, null, null]]);
  });

  test("one request of a grouped version is undone by its id", async () => {
    const table = await lake.table(variant, [
      [A, B],
      [C, D],
    ]);
    const appends = await together(() => table.append([[5, "e"]]), "commit", [
      () => table.append([[6, "f"]], { requestId: "six" }),
      () => table.append([[7, "g"]], { requestId: "seven" }),
    ]);
    const updates = await together(() => table.append([[8, "h"]]), "commit", [
      () => table.update("id = 1", { v: "'x'" }, { requestId: "one", readVersion: appends }),
      () => table.delete("id = 4", { requestId: "four", readVersion: appends }),
    ]);
    await lake.restart();
    expect(await refusal(revert(table, appends))).toMatchObject({
      reason: "BAD_REQUEST",
      message: expect.stringContaining("holds 2 requests (six: append, seven: append)"),
    });
    await revert(table, appends, { ofRequest: "six" });
    await revert(table, undefined, { ofRequest: "four" });
    const ids = async () => (await table.rows()).map((row) => row.join("")).join(" ");
    expect(await ids()).toBe("1x 2b 3c 4d 5e 7g 8h");
    await revert(table, appends, { ofRequest: "seven" });
    await revert(table, updates, { ofRequest: "one" });
    expect(await ids()).toBe("1a 2b 3c 4d 5e 8h");
  });

  test("statements that ran as one batch are undone together or not at all", async () => {
    const table = await lake.table(variant, [[A, B, C]]);
    const version = await together(() => table.update("id = 3", { v: "'x'" }), "statement", [
      () => table.update("id = 1", { v: "'x'" }, { requestId: "one" }),
      () => table.delete("id = 2", { requestId: "two" }),
    ]);
    expect((await refusal(revert(table, version, { ofRequest: "one" }))).message).toContain(
      "the request one cannot be reverted alone",
    );
    expect(await revert(table, version, { allRequests: true })).toMatchObject(counts(2, 1));
    expect(await table.rows()).toEqual([A, B, [3, "x"]]);
  });

  test("a commit that comes first is kept if it is about other rows, and refuses it if not", async () => {
    const table = await lake.table(variant, [[A, B, C]]);
    await table.update("id = 1", { v: "'x'" });
    await table.delete("id = 3");
    const overtaken = async (version: bigint, kind: string, winner) => {
      const held = faults.pause(task(kind));
      const reply = revert(table, version).catch((error) => error);
      await held.reached;
      await winner();
      held.resume();
      return reply;
    };
    expect(await overtaken(3n, "rewrite", () => table.append([C]))).toMatchObject({
      reason: "CONCURRENT_APPEND",
      metadata: { winningVersion: "4" },
    });
    expect(await overtaken(2n, "locate", () => table.update("id = 2", { v: "'y'" }))).toMatchObject({
      version: 6n,
    });
    expect(await overtaken(5n, "locate", () => table.delete("id = 2"))).toMatchObject({
      reason: "CONCURRENT_DELETE_DELETE",
      metadata: { winningVersion: "7" },
    });
    expect(await overtaken(7n, "rewrite", () => revert(table, 7n))).toMatchObject({ code: "ABORTED" });
    expect(await table.rows()).toEqual([A, [2, "y"], C]);
  });

  test("it lands under a stream of updates to another row of its file", async () => {
    const table = await lake.table(variant, [[A, [2, ""]]]);
    await table.update("id = 1", { v: "'x'" });
    let [isDone, ticks] = [false, 0];
    const reverting = revert(table, 2n).finally(() => {
      isDone = true;
    });
    while (!isDone) await table.update("id = 2", { v: `'${++ticks}'` });
    await reverting;
    expect(await table.rows()).toEqual([A, [2, String(ticks)]]);
  });

  test("an epoch's rows go and its writer's position stays, after a prepared epoch that read them", async () => {
    const table = await lake.table(variant, [[A]]);
    const job = await Holder.open(table);
    const { version } = await job.write(1, [B]);
    const statement = { case: "update", value: { where: "id = 2", set: { v: "'x'" } } };
    await job.prepare(2, { statement, reserveFor: { seconds: 600n } });
    const reverting = revert(table, version);
    await until("commit_queue_depth", 1);
    await job.abort(2);
    await reverting;
    expect(await job.status()).toMatchObject({ committedEpoch: 1n });
    await job.write(2, [C]);
    expect(await table.rows()).toEqual([A, C]);
  });
});

test("random statements and reverts fit a model", () => expectRevertsFitModel(lake, DELTA_VECTORS, 2, 1));

test("of a transaction across tables, only this table's part is undone", async () => {
  const options = { properties: SOLE_WRITER };
  const [from, to] = [
    await lake.table(DELTA_COPY, [[A, B]], options),
    await lake.table(ICEBERG_COPY, [], options),
  ];
  const moving = [
    [from, [step.delete("id = 1"), step.append([C])]],
    [to, [step.append([A])]],
  ] as const;
  await transact(moving, { requestId: "move" });
  const reply = await revert(from, undefined, { ofRequest: "move" });
  expect(reply).toMatchObject(counts(1, 1));
  expect([await from.rows(), await to.rows()]).toEqual([[A, B], [A]]);
  expect(await versionsOf(lake, from, to)).toEqual([reply.version, await to.version()]);
});

test("an epoch that hid rows by equality deletes is undone, although its key was dropped since", async () => {
  const table = await lake.table(ICEBERG_POSITIONS, [[A, B, C]]);
  const job = await Holder.open(table, ["id"]);
  const first = await job.change(1, [["u", 1, "x"]]);
  const second = await job.change(2, [["d", 2]]);
  expect((await table.files()).flatMap(({ deletes }) => deletes)).not.toEqual([]);
  await revert(table, first.version);
  expect(await table.scan()).toEqual([A, C]);
  await job.drop();
  await optimize(table, { purgeDeletes: true });
  await alter(table, [{ dropColumn: { column: "id" } }]);
  await revert(table, second.version);
  expect(await table.scan()).toEqual([["a"], ["b"], ["c"]]);
});

test("PyIceberg's overwrite is undone, and a version that it rolled back is refused", async () => {
  const table = await lake.table(ICEBERG_COPY, [[A, B]]);
  const inPyIceberg = (code: string) =>
    withPyIceberg(restUri(lake), `t = catalog.load_table(args["name"])\n${code}`, { name: table.name });
  await inPyIceberg(`t.delete("id = 1")\nt.append(table("id bigint, v string", [[3, "c"], [4, "d"]]))`);
  await revert(table, 2n);
  expect(await table.rows()).toEqual([A, B, C, D]);
  await inPyIceberg("t.manage_snapshots().rollback_to_snapshot(t.snapshots()[1].snapshot_id).commit()");
  const { version } = await table.append([D]);
  expect(await reasonOf(revert(table, 3n))).toBe("SNAPSHOT_TOO_OLD");
  expect(await revert(table, version)).toMatchObject(counts(0, 1));
  expect(await table.rows()).toEqual([B]);
});

test("delta-rs's versions are undone, the first too, but not across a new schema or a replacement", async () => {
  const location = join(lake.warehouse, "foreign");
  const inDeltaRs = (code: string) =>
    python.run(`from deltalake import DeltaTable, write_deltalake\n${code}`, location);
  await inDeltaRs(`write_deltalake(args, table("id bigint, v string", [[1, "a"], [2, "b"]]))
write_deltalake(args, table("id bigint, v string", [[3, "c"]]), mode="append")
DeltaTable(args).delete("id = 2")
DeltaTable(args).optimize.compact()`);
  await lake.client.tables.registerTable({ table: "test.foreign", location });
  const table = new TestTable(lake, DELTA_COPY, "test.foreign", location, "");
  expect(await revert(table, 3n)).toMatchObject({ version: 3n, ...counts(0, 0) });
  await revert(table, 2n);
  const { version } = await revert(table, 0n);
  expect(await table.rows()).toEqual([C]);

  const overwrite = (schema: string) =>
    inDeltaRs(
      `write_deltalake(args, table("${schema}", [[5, 5]]), mode="overwrite", schema_mode="overwrite")`,
    );
  await overwrite("id bigint, v int");
  expect((await refusal(revert(table, version))).message).toContain("column v as string, which is now int");
  await overwrite("id bigint, w int");
  expect((await refusal(revert(table, version))).message).toContain("the column v,");
  await inDeltaRs(`DeltaTable.create(args, table("id bigint, v string", []).schema, mode="overwrite")`);
  expect(await reasonOf(revert(table, version))).toBe("TABLE_REPLACED");
});

test("today's constraints, append-only and redirects hold", async () => {
  const table = await lake.table(DELTA_COPY, [[A, B, C]]);
  await table.delete("id = 1");
  await table.delete("id = 2");
  const { version } = await table.append([D]);
  await alter(table, [{ addConstraint: { name: "big", condition: "id > 1" } }]);
  await alter(table, [{ setProperty: { key: "delta.appendOnly", value: "true" } }]);
  for (const dryRun of [true, false]) {
    expect((await refusal(revert(table, 2n, { dryRun }))).message).toMatch(
      /^CONSTRAINT_VIOLATED.*big.*"id":1/,
    );
    expect((await refusal(revert(table, version, { dryRun }))).message).toContain("append-only");
  }
  await revert(table, 3n);
  expect(await table.rows()).toEqual([B, C, D]);
  const [state, destination] = [RedirectState.ENABLE_IN_PROGRESS, `${table.location}-moved`];
  await lake.client.tables.setRedirect({ table: table.name, state, destination });
  expect(await reasonOf(revert(table, 2n))).toBe("REDIRECT_IN_PROGRESS");
});

test.each([DELTA_COPY, DELTA_VECTORS])(
  "the change feed has just the reverted rows: $name",
  async (variant) => {
    const table = await lake.table(variant, [[A, B, C]], {
      properties: { "delta.enableChangeDataFeed": "true" },
    });
    await table.update("id = 1", { v: "'x'" });
    await table.delete("id = 2");
    await revert(table, 2n);
    await revert(table, 3n);
    const expected = [
      [4, "delete", 1, "x"],
      [4, "insert", ...A],
      [5, "insert", ...B],
    ];
    expect(sortRows(await changes(table, { startVersion: 4n }))).toEqual(expected);
    const feed = await python.run(
      `from deltalake import DeltaTable
feed = pa.table(DeltaTable(args).load_cdf(starting_version=4).read_all())
result = rows(feed.select(["_commit_version", "_change_type", "id", "v"]))`,
      table.location,
    );
    expect(feed).toEqual(expected);
  },
);

test("rows come back into a timestamp partition as it was spelled", async () => {
  const [at, local] = ["2026-03-01T09:00:00.000000Z", "2026-03-01 09:00:00"];
  const table = await lake.table(DELTA_COPY, [[[1, at]]], {
    schema: "id int, at timestamp",
    partitionBy: ["at"],
  });
  const commit = join(table.location, "_delta_log/00000000000000000001.json");
  await writeFile(commit, (await readFile(commit, "utf8")).replace(`"at":"${at}"`, `"at":"${local}"`));
  await lake.restart();
  await table.delete("id = 1");
  await revert(table, 2n);
  expect((await deltaActions(table, 3n)).flatMap(({ add }) => add?.partitionValues ?? [])).toEqual([
    { at: local },
  ]);
  expect(await table.rows()).toEqual([[1, at]]);
});

test("the client's method", async () => {
  const actual = await lake.table(ICEBERG_COPY, [[A], [B]]);
  const client = new Lakegate(lake.server.address);
  try {
    const table = await client.table(actual.name);
    expect(await table.revert({ version: 1n, dryRun: true })).toMatchObject({ version: 2n, ...counts(0, 1) });
    expect(await table.revert({ version: 1n })).toMatchObject({ version: 3n });
    await expect(table.revert({ version: 1n })).rejects.toThrow(ConflictError);
    await expect(table.revert({ version: 2n, dry: true })).rejects.toThrow("Unknown option dry");
  } finally {
    client.close();
  }
  expect(await actual.rows()).toEqual([B]);
});

test("the command", async () => {
  const table = await lake.table(DELTA_COPY, [[A, B]]);
  await table.update("id = 1", { v: "'x'" }, { requestId: "job" });
  const run = (...args: string[]) =>
    runCli(["revert", table.name, ...args], { env: { LAKEGATE_SERVER: lake.server.address } });
  expect((await run("2", "--dry-run")).stdout).toBe(
    "Would delete 1 row and bring back 1 row of version 2.\n",
  );
  const { code, stderr } = await run("1");
  expect(code).toBe(1);
  expect(stderr).toMatch(/\{"id":1,"v":"a"\}.*Nothing was reverted/s);
  expect((await run("--of-request", "job")).stdout).toBe(
    "Committed version 3: deleted 1 row and brought back 1 row of version 2.\n",
  );
  expect((await run()).code).toBe(2);
  expect(await table.rows()).toEqual([A, B]);
});
