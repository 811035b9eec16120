import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { TableFormat } from "../../clients/typescript/index.ts";
import { Faults, fails } from "../support/faults.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  Lake,
  refusal,
  TestTable,
} from "../support/lake.ts";
import { alter, range } from "../support/lifecycle.ts";
import { python } from "../support/python.ts";
import { restUri, withPyIceberg } from "../support/rest-catalog.ts";
import {
  eventually,
  HOUR_MS,
  MINUTE_MS,
  namesIn,
  notedIn,
  retentionOf,
  SkippingClock,
  visitedSince,
} from "../support/upkeep.ts";
import { Holder } from "./writer-support.ts";

const DAY_MS = 24 * HOUR_MS;
const rowsOf = (ids: number[], v = "a") => ids.map((id) => [id, v]);
const oneRowEach = (count: number) => range(count).map((id) => rowsOf([id]));

/** `options` may be changed for the next restart. */
async function start(upkeep = true) {
  const [clock, faults] = [new SkippingClock(), new Faults()];
  const options = { upkeep, logLevel: "silent" as const };
  const lake = await Lake.start(options, { ...faults.seams, environment: clock });
  onTestFinished(() => lake.stop());
  /** Lets time pass, after which each of the tables must be visited. */
  const pass = async (ms: number, ...tables: TestTable[]) => {
    clock.skip(ms);
    const sinceMs = clock.now() - 1_000;
    for (const table of tables) await visitedSince(table, sinceMs);
  };
  const noted = () => notedIn(lake.warehouse);
  return { lake, clock, faults, options, pass, noted };
}

/** By delta-rs or PyIceberg. */
async function rowsAt(table: TestTable, version: bigint) {
  if (table.variant.format === "delta") return python.deltaRows(table.location, { version });
  return python.run(
    `
    from pyiceberg.table import StaticTable
    found = StaticTable.from_metadata(args[0])
    [wanted] = [each for each in found.snapshots() if each.sequence_number == args[1]]
    result = sorted(rows(found.scan(snapshot_id=wanted.snapshot_id).to_arrow()))`,
    [(await table.describe()).metadataLocation, Number(version)],
  );
}

describe.each([DELTA_COPY, ICEBERG_COPY])("$name", (variant) => {
  const everyVersion = variant.format === "delta" ? { "delta.checkpointInterval": "1" } : {};
  const properties = { ...retentionOf(variant.format, 3_600), ...everyVersion };

  test("what has left the retention goes, and every version inside it can still be read", async () => {
    const { lake, pass } = await start();
    const table = await lake.table(variant, [rowsOf([1, 2])], { properties });
    const first = await table.filesOnDisk();
    const { version: second } = await table.update("true", { v: "'b'" });
    await pass(50 * MINUTE_MS, table);
    expect(await rowsAt(table, 1n)).toEqual(rowsOf([1, 2]));

    const { version: third } = await table.update("true", { v: "'c'" });
    await table.update("true", { v: "'d'" });
    await pass(20 * MINUTE_MS, table);
    const left = await table.filesOnDisk();
    expect([left.length, left.includes(first[0])]).toEqual([3, false]);
    expect((await refusal(table.scan({ version: 1n }))).reason).toBe("SNAPSHOT_TOO_OLD");
    expect(await table.scan({ version: second })).toEqual(rowsOf([1, 2], "b"));
    expect(await rowsAt(table, third)).toEqual(rowsOf([1, 2], "c"));
    expect(await table.rows()).toEqual(rowsOf([1, 2], "d"));

    await table.append(rowsOf([3]));
    const [one, other] = await table.files();
    const bytes = await lake.metric("lakegate_table_bytes", { table: table.name });
    expect(BigInt(bytes)).toBe(one.sizeBytes + other.sizeBytes);
  });

  test("a table that nobody writes is cleaned after a restart, down to Lakegate's records, and then left alone", async () => {
    const { lake, clock, faults, options, pass } = await start(false);
    const table = await lake.table(variant, [], { properties });
    for (const id of range(5)) await table.append(rowsOf([id]), { requestId: `request-${id}` });
    options.upkeep = true;
    await lake.restart();
    await visitedSince(table, 1);
    for (const ms of [20 * MINUTE_MS, 2 * HOUR_MS, 2 * DAY_MS]) await pass(ms, table);
    await eventually(async () => expect(await lake.metric("lakegate_tables_open")).toBe(0));

    const [file, ...others] = await table.filesOnDisk();
    expect(others).toEqual([]);
    const labels = { table: table.name };
    expect(await lake.metric("lakegate_table_files", labels)).toBe(1);
    expect(await lake.metric("lakegate_table_bytes", labels)).toBe(
      (await readFile(join(table.location, file))).length,
    );
    // Delta keeps a commit, a checkpoint and its hint. Iceberg keeps two metadata files, a list, a manifest and its hint.
    const metadata = await namesIn(table.location, variant.format === "delta" ? "_delta_log" : "metadata");
    expect(metadata).toHaveLength(variant.format === "delta" ? 3 : 5);
    const [journal, ...records] = await namesIn(table.location, "_lakegate");
    expect(records).toEqual([]);
    const stored = await readFile(join(table.location, "_lakegate", "requests", journal), "utf8");
    expect(JSON.parse(stored)).toMatchObject({ through: "5", entries: [] });

    faults.clear();
    clock.skip(DAY_MS - HOUR_MS);
    await eventually(() => expect(faults.calls).toContain(`list ${lake.warehouse}/_lakegate/upkeep`));
    await lake.restart();
    await visitedSince(table, 1);
    expect(faults.calls.filter((call) => call.includes(table.location))).toEqual([]);
    await pass(2 * HOUR_MS, table);
    const writes = faults.calls.filter((call) => /^(put|create|adopt|delete) /.test(call));
    expect(writes.filter((call) => call.includes(table.location))).toEqual([]);
    expect(await table.rows()).toEqual(rowsOf(range(5)));
  });
});

test("the flag takes the tables that Lakegate created, and the property overrides it", async () => {
  const { lake, options, pass, noted } = await start();
  const make = (properties = {}) => lake.table(DELTA_COPY, oneRowEach(2), { properties });
  const [created, optedOut, uncompacted] = [
    await make(),
    await make({ "lakegate.upkeep": "false" }),
    await make({ "lakegate.optimize.auto": "false" }),
  ];
  const register = async (name: string) => {
    const { location, schema } = await make({ "lakegate.upkeep": "false" });
    await lake.client.tables.registerTable({ table: name, location });
    return new TestTable(lake, DELTA_COPY, name, location, schema);
  };
  const [registered, optedIn] = [await register("old.plain"), await register("old.kept")];
  await alter(registered, [{ unsetProperty: { key: "lakegate.upkeep" } }]);
  await alter(optedIn, [{ setProperty: { key: "lakegate.upkeep", value: "true" } }]);
  const location = join(lake.warehouse, "given");
  await lake.client.tables.createTable({
    table: "given.t",
    format: TableFormat.DELTA,
    schema: "id int",
    location,
  });
  await pass(HOUR_MS, created, uncompacted, optedIn);
  const counts = [created, optedOut, uncompacted, registered, optedIn].map(
    async (each) => (await each.files()).length,
  );
  expect(await Promise.all(counts)).toEqual([1, 2, 2, 2, 1]);
  expect(await noted()).toEqual(expect.arrayContaining(["given.t"]));
  expect(await noted()).not.toContain(registered.name);

  options.upkeep = false;
  await lake.restart();
  await pass(2 * DAY_MS, optedIn);
  await eventually(async () => expect(await noted()).toEqual([optedIn.name]));
  await lake.client.tables.dropTable({ table: optedIn.name });
  await pass(2 * DAY_MS);
  await eventually(async () => expect(await noted()).toEqual([]));
  expect(await lake.metric("lakegate_upkeep_failures_total")).toBe(0);
});

test("equality deletes are folded in as they gather, and the last of them at a visit", async () => {
  const { lake, pass } = await start();
  // No file is tiny, so only its deletes can make it due.
  const properties = { "lakegate.optimize.minFiles": "3", "write.target-file-size-bytes": "2048" };
  const table = await lake.table(ICEBERG_POSITIONS, [rowsOf(range(6))], { properties });
  const holder = await Holder.open(table, ["id"]);
  const deletes = async () => (await table.files()).flatMap((file) => file.deletes).length;
  for (const epoch of [1, 2]) await holder.change(epoch, [["d", epoch]]);
  expect(await deletes()).toBe(2);
  await holder.change(3, [["d", 3]]);
  await eventually(async () => expect(await deletes()).toBe(0));
  await holder.change(4, [["d", 4]]);
  await pass(2 * MINUTE_MS, table);
  expect((await table.describe()).features).not.toContain("equality-deletes");
  expect(await table.rows()).toEqual(rowsOf([0, 5]));
});

test("a visit purges a worn file, and checkpoints what another engine wrote", async () => {
  const { lake, pass } = await start();
  const worn = await lake.table(DELTA_VECTORS, [rowsOf(range(10))]);
  await worn.delete("id > 7");
  const foreign = await lake.table(DELTA_COPY, [], {
    properties: { "delta.checkpointInterval": "2", "lakegate.optimize.auto": "false" },
  });
  await python.run(
    `
    from deltalake import PostCommitHookProperties, write_deltalake
    for id in range(3):
        hooks = PostCommitHookProperties(create_checkpoint=False)
        write_deltalake(args, table("id bigint, v string", [[id, "a"]]), mode="append", post_commithook_properties=hooks)`,
    foreign.location,
  );
  await pass(2 * MINUTE_MS, worn, foreign);
  expect((await worn.files()).map(({ deletes }) => deletes)).toEqual([[]]);
  expect(await worn.rows()).toEqual(rowsOf(range(8)));
  expect(await namesIn(foreign.location, "_delta_log")).toContain(
    `${"3".padStart(20, "0")}.checkpoint.parquet`,
  );
  expect(await foreign.rows()).toEqual(rowsOf(range(3)));
});

test("the manifests of a REST client's appends are merged, and gc.enabled=false keeps every file", async () => {
  const { lake, pass } = await start();
  const properties = {
    "lakegate.optimize.auto": "false",
    "gc.enabled": "false",
    ...retentionOf("iceberg", 1),
  };
  const table = await lake.table(ICEBERG_COPY, [], { properties });
  const orphan = await table.writeFile(rowsOf([99]));
  const inPyIceberg = (code: string) =>
    withPyIceberg(restUri(lake), `found = catalog.load_table(args["name"])\n${code}`, { name: table.name });
  const manifests = () => inPyIceberg("result = len(found.current_snapshot().manifests(found.io))");
  await inPyIceberg(`for id in range(8): found.append(table("id bigint, v string", [[id, "a"]]))`);
  expect(await manifests()).toBe(8);
  await pass(2 * MINUTE_MS, table);
  await pass(2 * DAY_MS, table);
  expect([await manifests(), await table.version()]).toEqual([1, 9n]);
  expect(await table.filesOnDisk()).toContain(orphan);
  expect(await table.rows()).toEqual(rowsOf(range(8)));
});

test("a visit that fails is counted and tried again, and neither it nor a damaged note holds up others", async () => {
  const { lake, clock, faults, pass, noted } = await start();
  const [failing, sound] = [await lake.table(DELTA_COPY, oneRowEach(2)), await lake.table(DELTA_COPY)];
  await eventually(async () => expect(await noted()).toHaveLength(2));
  await writeFile(join(lake.warehouse, "_lakegate", "upkeep", sound.name), "{");
  faults.on((method, folder) => method === "list" && folder === failing.location, fails);
  await pass(HOUR_MS, sound);
  const labels = { table: failing.name };
  await eventually(async () => expect(await lake.metric("lakegate_upkeep_failures_total", labels)).toBe(1));
  expect(await lake.metric("lakegate_table_last_upkeep_timestamp_seconds", labels)).toBe(0);
  expect(await lake.metric("lakegate_table_files", labels)).toBe(1);
  clock.skip(MINUTE_MS);
  await visitedSince(failing, 1);
});

test("a visit ends when its table is dropped", async () => {
  const { lake, faults, pass, noted } = await start();
  const table = await lake.table(DELTA_COPY, oneRowEach(2));
  const rewrite = faults.pause((method, kind) => method === "run" && kind === "rewrite");
  await pass(HOUR_MS);
  await rewrite.reached;
  await lake.client.tables.dropTable({ table: table.name });
  rewrite.resume();
  await pass(HOUR_MS);
  await eventually(async () => expect(await noted()).toEqual([]));
  expect(await table.filesOnDisk()).toHaveLength(2);
});
