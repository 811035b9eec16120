import { cp, readdir, readFile, rm, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { crowd } from "../../../test/support/crowd.ts";
import { TestTable } from "../../../test/support/iceberg.ts";
import { startRestCatalog } from "../../../test/support/rest-catalog.ts";
import { formatJson, parseJson } from "../metadata/json.ts";
import { ARCHIVE_FOLDER } from "./archive.ts";
import { DEFAULT_RETENTION_MS } from "./policy.ts";

const DAY_MS = 86_400_000;
const NO_AGE = { "history.expire.max-snapshot-age-ms": "0" };

/** Makes `f<version>` the table's only file. */
const replacing = (table) => async () => {
  const { files, state } = await table.log.latest();
  const name = `f${state.metadata["last-sequence-number"] + 1n}`;
  return { added: [await table.imaginaryFile(name)], removed: [...files.values()] };
};

async function busyTable() {
  const table = await TestTable.create();
  await crowd(table, 15, replacing(table));
  return table;
}

const archivesOf = async (table) =>
  (await readdir(join(table.root, ARCHIVE_FOLDER)))
    .sort()
    .map((name) => join(table.root, ARCHIVE_FOLDER, name));

/** For each version, its one file, or why it cannot be read. */
async function readEach(table) {
  const { log } = table.reopen({ environment: table.environment });
  const found = [];
  for (let version = 1n; version <= (await table.log.latest()).version; version++) {
    const read = log
      .snapshotAt(version)
      .then(({ files }) => [...files.values()].map(({ path }) => path).join());
    found.push(await read.catch(({ reason }) => reason));
  }
  return found;
}

const filesOf = (first, last) =>
  Array.from({ length: last - first + 1 }, (_, index) => `data/f${first + index}.parquet`);
const needed = async (table, sinceMs) => table.log.retention.neededPaths(await table.log.latest(), sinceMs);

async function sweepAfter(table, ms) {
  table.environment.skip(ms);
  await table.log.maintain(await table.log.latest());
}

async function winnersOf({ log }, version) {
  const versions = [];
  for await (const { commit } of log.past.winners(await log.snapshotAt(version), await log.latest()))
    versions.push(commit.version);
  return versions;
}

test("archived versions stay for the retention, and each goes when its own time is up", async () => {
  const table = await busyTable();
  table.environment.skip(2 * DAY_MS);
  await crowd(table, 15, replacing(table));
  expect((await table.metadata()).snapshots.length).toBe(2);
  await sweepAfter(table, 2 * DAY_MS);
  expect(await readEach(table)).toEqual(filesOf(1, 30));
  expect([...(await needed(table, table.environment.now() - DEFAULT_RETENTION_MS))].sort()).toEqual(
    filesOf(1, 30).sort(),
  );

  await sweepAfter(table, 2 * DAY_MS);
  const found = await readEach(table);
  expect([found[0], ...found.slice(14)]).toEqual(["SNAPSHOT_TOO_OLD", ...filesOf(15, 30)]);
});

test("history starts at any version, archived or not", async () => {
  const { log } = await busyTable();
  const head = await log.latest();
  const versionsFrom = async (latest?: bigint) => {
    const versions = [];
    for await (const { version } of log.history(head, latest)) versions.push(version);
    return versions;
  };
  const all = await versionsFrom();
  expect(all.length).toBeGreaterThan(head.state.metadata.snapshots.length);
  for (const [index, version] of all.entries()) expect(await versionsFrom(version)).toEqual(all.slice(index));
});

test("an archive that is cut short costs only its own versions", async () => {
  const table = await busyTable();
  const [first] = await archivesOf(table);
  const lost = JSON.parse(await readFile(first, "utf8")).snapshots.length;
  await truncate(first, 1_000);
  const expected = [...Array(lost).fill("SNAPSHOT_TOO_OLD"), ...filesOf(lost + 1, 15)];
  expect(await readEach(table)).toEqual(expected);
  const history = [];
  for await (const { version } of table.log.history(await table.log.latest())) history.push(version);
  expect(history).toHaveLength(15 - lost);
  expect(await winnersOf(table, BigInt(lost + 1))).toHaveLength(14 - lost);
  expect([...(await needed(table, 0))]).toEqual(expect.arrayContaining(filesOf(lost + 1, 15)));
  await table.expire(0);
  expect(await readEach(table)).toEqual(expected);

  await sweepAfter(table, DEFAULT_RETENTION_MS + DAY_MS);
  expect(await archivesOf(table)).toEqual([]);
  expect((await readEach(table)).at(-1)).toBe("data/f15.parquet");
});

test("a record of departures that is cut short stops only a vacuum that reaches back to it", async () => {
  const table = await TestTable.create({ properties: NO_AGE });
  for (let count = 0; count < 6; count++) await table.commit(await replacing(table)());
  await sweepAfter(table, DAY_MS);
  const folder = join(table.root, "metadata/lakegate-departed");
  const [name] = await readdir(folder);
  await truncate(join(folder, name), 20);
  await expect(needed(table, 0)).rejects.toThrow(new RegExp(`^TABLE_CORRUPT.*${name}`));
  expect([...(await needed(table, table.environment.now()))]).toEqual(["data/f6.parquet"]);
  await table.expire(table.environment.now());
  expect(await readdir(folder)).toEqual([]);
});

test("the first release's archives are read, followed and swept", async () => {
  const table = await busyTable();
  for (const path of await archivesOf(table)) {
    const { snapshots, offMain, children } = parseJson(await readFile(path, "utf8"), "INTERNAL", path);
    await rm(path);
    await writeFile(
      join(path, `../${children[0].id}.json`),
      formatJson({ formatVersion: 1, snapshots, offMain }),
    );
  }
  expect(await readEach(table)).toEqual(filesOf(1, 15));
  expect(await winnersOf(table, 0n)).toHaveLength(15);
  await sweepAfter(table, DEFAULT_RETENTION_MS + DAY_MS);
  expect(await archivesOf(table)).toEqual([]);
});

test("another table's archives in the folder are neither read nor swept", async () => {
  const [table, other] = [
    await TestTable.create({ properties: NO_AGE }),
    await TestTable.create({ properties: NO_AGE }),
  ];
  for (let count = 0; count < 4; count++) await other.commit({});
  await cp(join(other.root, ARCHIVE_FOLDER), join(table.root, ARCHIVE_FOLDER), { recursive: true });
  const foreign = await archivesOf(table);
  for (let count = 0; count < 4; count++) await table.commit(await replacing(table)());
  expect(await readEach(table)).toEqual(filesOf(1, 4));
  await sweepAfter(table, DAY_MS);
  expect(await archivesOf(table)).toEqual(foreign);
});

test("an archived version keeps its columns when the table has dropped their schema", async () => {
  const table = await TestTable.create({ properties: NO_AGE });
  await table.commit({});
  await table.commit({ alterations: [{ kind: "drop-column", path: ["v"] }] });
  table.environment.skip(1_000);
  await table.commit({});
  await table.update({ action: "remove-schemas", "schema-ids": [0] });
  expect((await table.log.snapshotAt(1n)).layout.fields.map(({ name }) => name)).toEqual(["id", "v"]);
});

test("a rolled-back version and its time are found in the archives", async () => {
  const table = await TestTable.create();
  const times = [];
  const note = () => {
    table.environment.skip(1_000);
    times.push(table.environment.now());
    table.environment.skip(1_000);
  };
  const { snapshot } = await table.commit(await replacing(table)());
  note();
  await table.commit(await replacing(table)());
  note();
  const main = { "ref-name": "main", type: "branch", "snapshot-id": snapshot.json["snapshot-id"] };
  await table.update({ action: "set-snapshot-ref", ...main });
  note();
  await table.update({ action: "set-properties", updates: NO_AGE });
  for (let count = 0; count < 3; count++) await table.commit(await replacing(table)());
  const { log } = table.reopen();
  const head = await log.latest();
  expect(head.state.metadata.snapshots).toHaveLength(2);
  expect(await Promise.all(times.map(async (ms) => (await log.past.asOf(head, ms)).version))).toEqual([
    1n,
    2n,
    1n,
  ]);
  expect((await log.past.before(head, 3n)).version).toBe(2n);
  expect(await winnersOf({ log }, 1n)).toEqual([3n, 4n, 5n]);
  await expect(winnersOf({ log }, 2n)).rejects.toThrow(/^SNAPSHOT_TOO_OLD/);
});

test("an outside catalog gets one id in each removal, and may erase the ids of parents", async () => {
  const catalog = await startRestCatalog();
  const table = await TestTable.create({ restCatalog: { uri: catalog.uri } });
  for (let count = 0; count < 5; count++) await table.commit(await replacing(table)());
  await table.commit({
    ...(await replacing(table)()),
    alterations: Object.entries(NO_AGE).map(([key, value]) => ({ kind: "property", key, value })),
  });
  const removals = JSON.parse(catalog.requests.findLast(({ isCommit }) => isCommit).body).updates.filter(
    ({ action }) => action === "remove-snapshots",
  );
  expect(removals.map((update) => update["snapshot-ids"].length)).toEqual([1, 1, 1, 1]);
  expect((await table.metadata()).snapshots[0]["parent-snapshot-id"]).toBeUndefined();
  expect(await readEach(table)).toEqual(filesOf(1, 6));
  expect(await winnersOf(table.reopen(), 0n)).toEqual([1n, 2n, 3n, 4n, 5n, 6n]);
});
