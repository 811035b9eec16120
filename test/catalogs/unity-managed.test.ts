import { copyFile, readdir, readFile, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, afterEach, describe, expect, test } from "vitest";
import { RedirectState } from "../../clients/typescript/index.ts";
import { addressIn } from "../../lib/catalog/catalogs.ts";
import { openCatalogs } from "../../lib/catalog/open.ts";
import { parseCatalog } from "../../lib/catalog/settings.ts";
import { DeltaFormat } from "../../lib/delta/format.ts";
import { commitName } from "../../lib/delta/log/folder.ts";
import { Database } from "../../lib/duckdb/database.ts";
import { systemEnvironment as environment } from "../../lib/environment.ts";
import { LocalStorage } from "../../lib/storage/local.ts";
import { Holder } from "../integration/writer-support.ts";
import { testCommitter } from "../support/committer-contract.ts";
import { loseReply } from "../support/committers.ts";
import { changeOf } from "../support/delta.ts";
import { DELTA_COPY, fragment, refusal } from "../support/lake.ts";
import { alter, erase, NOTHING_OLD, optimize, range, restore, vacuum } from "../support/lifecycle.ts";
import { python } from "../support/python.ts";
import { startKernel } from "./support/kernel.ts";
import { lakeWith } from "./support/suite.ts";
import { startUnity } from "./support/unity.ts";

const unity = await startUnity();
const kernel = await startKernel(unity);
const database = await Database.open({ allowedFolders: [unity.managed] });
afterAll(() => Promise.all([kernel.stop(), database.close(), unity.stop()]));
afterEach(() => {
  unity.intercept = undefined;
});
await unity.call("schemas", { catalog_name: "main", name: "s" });

const parts = { storage: new LocalStorage(), environment, env: {} };
const catalogs = await openCatalogs([parseCatalog(`theirs=${unity.catalog.url}`, unity.catalog.env)], parts);
const deltaPath = (name: string) => `delta/v1/catalogs/main/schemas/s/tables/${name.split(".")[2]}`;
const loaded = (name: string) => unity.call(deltaPath(name));
const logPath = ({ location }, version: number) => join(location, "_delta_log", commitName(BigInt(version)));
const logNames = async ({ location }) =>
  (await readdir(join(location, "_delta_log"))).filter((name) => /^\d/.test(name));
const rowsOf = (ids: number[], v: string) => ids.map((id) => [id, v]);
const setProperty = (key: string, value: string) => ({ setProperty: { key, value } });
let tables = 0;

/** A table that Kernel has made, registered with a new server. */
async function registered(properties = {}) {
  const name = `main.s.t${++tables}`;
  await kernel.create(name, properties);
  return (await lakeWith(unity.catalog, { allowLocation: [unity.managed] })).register(DELTA_COPY, name);
}

function onNextCommit(rule): void {
  unity.intercept = ({ body }, send) => {
    if (!body.includes('"add-commit"')) return send();
    unity.intercept = undefined;
    return rule(send);
  };
}

/** A table that is driven through its log alone. */
async function open() {
  const name = `main.s.t${++tables}`;
  const location = await kernel.create(name);
  const place = catalogs.place("theirs", name);
  const address = addressIn(place, await place.catalog.find(name));
  const reopen = () => ({ log: new DeltaFormat({ ...parts, database, catalogs }).open(address) });
  const file = async (path: string, rows) => {
    await python.writeParquet(join(location, path), "id bigint, v string", rows);
    const partition = { spec: (await table.log.latest()).layout.spec, values: [] };
    const sizeBytes = (await stat(join(location, path))).size;
    return { path, sizeBytes, rowCount: rows.length, partition, columns: new Map() };
  };
  const prepare = async () =>
    table.log.prepare(await table.log.latest(), changeOf({ added: [await file("a.parquet", [[1, "a"]])] }));
  const table = { ...reopen(), name, location, file, prepare, rows: () => kernel.rows(name) };
  const throttle = () => {
    onNextCommit(() => [429, "{}"]);
    return () => unity.intercept === undefined;
  };
  return { table, reopen, failNextCommit: onNextCommit, throttle };
}

describe("as a committer", () => {
  testCommitter(open, /could not reach the Unity Catalog/, { isThrottled: true });

  test.each([
    ["committed", loseReply, 3],
    ["lost", () => [500, "{}"], 2],
  ])("a commit in doubt is found %s after the catalog has forgotten its file", async (kind, fault, rows) => {
    const { table, reopen } = await open();
    const pending = await table.prepare();
    onNextCommit(fault);
    expect((await pending.publish()).kind).toBe("unknown");
    for (const id of [2, 3]) await kernel.append(table.name, [id, "b"]);
    const { log } = reopen();
    await log.maintain(await log.latest());
    expect((await loaded(table.name)).commits ?? []).toEqual([]);
    expect((await pending.publish()).kind).toBe(kind);
    expect(await table.rows()).toHaveLength(rows);
  });

  test("a refusal of the second try says nothing of the first, which lands late", async () => {
    const { table } = await open();
    const [pending, delayed] = [await table.prepare(), []];
    onNextCommit((send) => delayed.push(send) && [504, "{}"]);
    await pending.publish();
    onNextCommit(() => [403, "{}"]);
    expect((await pending.publish()).kind).toBe("unknown");
    await delayed[0]();
    expect([(await pending.publish()).kind, await table.rows()]).toEqual(["committed", [[1, "a"]]]);
  });
});

test("Delta Kernel and Lakegate write one table in turn and at once, and nothing is lost", async () => {
  const table = await registered();
  const { name } = table;
  await table.append(rowsOf([1, 2, 3, 4], "first"));
  const [{ path }] = await table.files();
  await kernel.append(name, [5, "theirs"]);
  await table.update("id = 5", { v: "'ours'" });

  // A job that read the first file finds it rewritten by Kernel, in a commit that is not published.
  const readVersion = await table.version();
  await kernel.delete(name, 1);
  const jobDeletes = (id: number) =>
    table.commit({
      readVersion,
      readSet: { predicates: [`id = ${id}`] },
      fragments: [fragment.deleteRows(path, [id - 1])],
    });
  expect((await refusal(jobDeletes(1))).reason).toMatch(/^CONCURRENT_/);
  expect(await jobDeletes(3)).toMatchObject({ rebased: true });
  expect(await kernel.rows(name)).toEqual([...rowsOf([2, 4], "first"), [5, "ours"]]);

  // The first two proposals wait for each other, so a race is certain.
  const [theirs, ours] = [rowsOf(range(8, 100), "theirs"), rowsOf(range(8, 1000), "ours")];
  let conflicts = 0;
  const held = [];
  unity.intercept = async ({ body }, send) => {
    if (body.includes('"add-commit"') && held.length < 2) {
      await new Promise((release) => held.push(release) === 2 && held.map((each) => each()));
    }
    const reply = await send();
    if (reply[0] === 409) conflicts++;
    return reply;
  };
  await Promise.all([
    (async () => {
      for (const row of theirs) await kernel.append(name, row);
    })(),
    (async () => {
      for (const row of ours)
        await table.append([row]).then(() => table.update("id = 4", { v: `'${row[0]}'` }));
    })(),
  ]);
  expect(conflicts).toBeGreaterThan(0);
  await table.lake.restart();
  const expected = expect.arrayContaining([[2, "first"], [4, "1007"], [5, "ours"], ...theirs, ...ours]);
  for (const rows of [await kernel.rows(name), await table.scan()])
    expect([rows, rows.length]).toEqual([expected, 19]);

  await kernel.publish(name);
  const times = [];
  for (const version of range(Number(await table.version()) + 1))
    times.push(
      JSON.parse((await readFile(logPath(table, version), "utf8")).split("\n")[0]).commitInfo
        .inCommitTimestamp,
    );
  expect(times.filter((time, index) => !(time > (times[index - 1] ?? 0)))).toEqual([]);
});

test("a full backlog is read from its staged files, and published by the next write, before a checkpoint", async () => {
  const table = await registered({ "delta.checkpointInterval": "11" });
  for (const row of rowsOf(range(10), "theirs")) await kernel.append(table.name, row);
  expect(await table.scan()).toEqual(rowsOf(range(10), "theirs"));
  expect(await table.scan({ version: 4n })).toHaveLength(4);
  expect((await logNames(table)).filter((name) => name.endsWith(".json"))).toEqual([commitName(0n)]);

  await table.delete("id = 0");
  await expect
    .poll(() => logNames(table), { timeout: 30_000 })
    .toContain("00000000000000000011.checkpoint.parquet");
  const { commits, "latest-table-version": latest } = await loaded(table.name);
  expect([commits ?? [], latest]).toEqual([[], 11]);
  // As the catalog's own cleanup would.
  for (const version of range(11)) await rm(logPath(table, version));
  await rm(join(table.location, "_delta_log/_staged_commits"), { recursive: true });
  await table.lake.restart();
  await table.append([[10, "theirs"]]);
  expect(await kernel.rows(table.name)).toEqual(rowsOf(range(10, 1), "theirs"));
});

test("only the catalog says which files of the log count", async () => {
  const { table, reopen } = await open();
  const start = await table.log.latest();
  await kernel.append(table.name, [7, "b"]);
  for (const version of [1, 2]) await copyFile(logPath(table, 0), logPath(table, version));
  for (const snapshot of [(await table.log.advance(start)).snapshot, await reopen().log.latest()])
    expect([snapshot.version, snapshot.files.size]).toEqual([1n, 1]);
  await expect(table.log.snapshotAt(2n)).rejects.toMatchObject({ reason: "VERSION_NOT_FOUND" });
  // To report version 1 as published would make the stray file history.
  await expect(table.log.maintain(await table.log.latest())).rejects.toThrow(
    /is not the commit that the Unity Catalog/,
  );
  const { commits } = await loaded(table.name);
  expect(commits).toHaveLength(1);

  const staged = join(table.location, "_delta_log/_staged_commits", commits[0]["file-name"]);
  await rm(staged);
  await expect(reopen().log.advance(start)).rejects.toThrow(/ratified version 1 .* whose file is missing/);
});

test("a change of definition reaches the catalog with its commit", async () => {
  const table = await registered({ "delta.enableRowTracking": "true", old: "1" });
  await table.append(rowsOf([1, 2, 3], "a"));
  await kernel.append(table.name, [4, "b"]);
  await table.update("id = 1", { v: "'x'" });
  await alter(table, [
    { addColumn: { definition: "more struct<at: timestamp_ntz, tags: map<string, array<decimal(9,2)>>>" } },
    setProperty("team", "sales".repeat(2000)),
    { unsetProperty: { key: "old" } },
    { setComment: { comment: "orders" } },
  ]);
  const { properties, columns, comment } = await unity.call(`tables/${table.name}`);
  expect([comment, properties.old, columns[2].type_text.toLowerCase()]).toEqual([
    "orders",
    undefined,
    "struct<at:timestamp_ntz,tags:map<string,array<decimal(9,2)>>>",
  ]);
  expect(properties).toMatchObject({
    team: "sales".repeat(2000),
    "delta.feature.timestampNtz": "supported",
    "delta.feature.catalogManaged": "supported",
    "delta.rowTracking.rowIdHighWaterMark": "4",
  });
  expect(await kernel.rows(table.name)).toEqual([
    [1, "x"],
    [2, "a"],
    [3, "a"],
    [4, "b"],
  ]);
  await restore(table, { version: 1n });
  expect(await kernel.rows(table.name)).toEqual(rowsOf([1, 2, 3], "a"));
  expect((await loaded(table.name)).metadata.columns.fields).toHaveLength(2);
});

test("two-phase writers commit their epochs", async () => {
  const table = await registered();
  for (const id of range(4)) {
    const writer = await Holder.open(table, [], `a-writer-with-a-long-name-${id}`);
    await writer.write(1, [[id, "a"]]);
  }
  expect(await kernel.rows(table.name)).toEqual(rowsOf(range(4), "a"));
});

test("what is the catalog's to do is refused by name, and leaves the table as it was", async () => {
  const table = await registered();
  const { client } = table.lake;
  for (const id of [1, 2]) await table.append([[id, "a"]]);
  const [files, destination] = [await table.filesOnDisk(), join(unity.managed, "elsewhere")];
  const calls = {
    vacuum: () => vacuum(table, NOTHING_OLD),
    erase: () => erase(table, "id = 1"),
    optimize: () => optimize(table),
    move: () => client.redirects.moveTable({ table: table.name, destination })[Symbol.asyncIterator]().next(),
    redirect: () =>
      client.tables.setRedirect({ table: table.name, state: RedirectState.ENABLE_IN_PROGRESS, destination }),
    upkeep: () => alter(table, [setProperty("lakegate.upkeep", "true")]),
    soleWriter: () => alter(table, [setProperty("lakegate.soleWriter", "true")]),
    timestamps: () => alter(table, [setProperty("delta.enableInCommitTimestamps", "false")]),
    drop: () => client.tables.dropTable({ table: table.name, fromCatalog: true }),
    byPath: () => client.tables.registerTable({ table: "by.path", location: table.location }),
  };
  for (const [what, call] of Object.entries(calls))
    expect((await refusal(call())).message, what).toMatch(/^UNSUPPORTED_FEATURE: catalogManaged /);
  await expect.poll(() => table.filesOnDisk()).toEqual(files);
  expect([await table.version(), await kernel.rows(table.name)]).toEqual([2n, rowsOf([1, 2], "a")]);
});

test("a missing right is named, and a table whose name has gone to another is not written", async () => {
  const table = await registered();
  onNextCommit(() => [403, JSON.stringify({ error: { message: "no MODIFY" } })]);
  expect((await refusal(table.append([[1, "a"]]))).message).toContain(
    `the Unity Catalog theirs answered 403 when asked to commit to ${table.name}: no MODIFY`,
  );
  await table.append([[2, "b"]]);
  expect(await kernel.rows(table.name)).toEqual([[2, "b"]]);

  await unity.call(`${deltaPath(table.name)}/rename`, { "new-name": "renamed" });
  expect((await refusal(table.append([[3, "c"]]))).reason).toBe("TABLE_NOT_FOUND");
  await kernel.create(table.name);
  expect((await refusal(table.append([[3, "c"]]))).reason).toBe("TABLE_REPLACED");
  expect([await kernel.rows(table.name), await kernel.rows("main.s.renamed")]).toEqual([[], [[2, "b"]]]);
});
