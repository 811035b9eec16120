import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { TestTable } from "../../../test/support/iceberg.ts";
import { ManifestReader } from "../manifest/reader.ts";

const HOUR_MS = 3_600_000;

/** An hour later, makes `name` the table's only file. Gives a moment just before that. */
async function replaceWith(table, name) {
  table.environment.skip(HOUR_MS);
  const beforeMs = table.environment.now() - 1;
  const removed = [...(await table.log.latest()).files.values()];
  await table.commit({ added: [await table.imaginaryFile(name)], removed });
  return beforeMs;
}

async function needed(table, sinceMs) {
  const paths = await table.log.retention.neededPaths(await table.log.latest(), sinceMs);
  return [...paths].map((path) => path.replace(/^data\/|\.parquet$/g, "")).sort();
}

const expire = async (table, sinceMs, dryRun = false) => table.expire(sinceMs, dryRun);
const versions = async (table) =>
  (await table.metadata()).snapshots.map((each) => Number(each["sequence-number"]));
const future = (table) => table.environment.now() + HOUR_MS;

async function point(table, name, type, version, more = {}) {
  const snapshot = (await table.metadata()).snapshots.find((each) => each["sequence-number"] === version);
  await table.update({
    action: "set-snapshot-ref",
    "ref-name": name,
    type,
    "snapshot-id": snapshot["snapshot-id"],
    ...more,
  });
}

/** The manifests and lists in the folder are exactly those of the table's snapshots. */
async function expectTidy(table) {
  const metadata = await table.metadata();
  const reader = new ManifestReader(table.storage, table.root, metadata);
  const used = new Set();
  for (const snapshot of metadata.snapshots) {
    used.add(snapshot["manifest-list"]);
    for (const manifest of await reader.list(snapshot)) used.add(manifest.manifest_path);
  }
  const folder = join(table.root, "metadata");
  const stored = (await readdir(folder)).filter((name) => name.endsWith(".avro"));
  expect(stored.map((name) => join(folder, name)).sort()).toEqual([...used].sort());
}

test("the version that was the newest at the time is retained, and the ones before it expire", async () => {
  const table = await TestTable.create();
  await replaceWith(table, "a");
  await replaceWith(table, "b");
  const sinceMs = await replaceWith(table, "c");
  expect(await needed(table, sinceMs)).toEqual(["b", "c"]);
  expect([await expire(table, sinceMs, true), await versions(table)]).toEqual([1, [1, 2, 3]]);
  expect([await expire(table, sinceMs), await versions(table)]).toEqual([1, [2, 3]]);
  await expectTidy(table);
  expect(await needed(table, sinceMs)).toEqual(["b", "c"]);
  await table.log.maintain(await table.log.latest());
  await expectTidy(table);
});

test("history lists what a vacuum has just expired, though it can no longer be read", async () => {
  const table = await TestTable.create();
  for (const name of "abc") await table.commit({ added: [await table.imaginaryFile(name)] });
  expect(await expire(table, future(table))).toBe(2);
  const history = [];
  for await (const { version } of table.log.history(await table.log.latest())) history.push(version);
  expect(history).toEqual([3n, 2n, 1n]);
  await expect(table.log.snapshotAt(2n)).rejects.toThrow(/^SNAPSHOT_TOO_OLD/);
  expect(await expire(table, future(table))).toBe(0);
});

test.each([
  [{}, 2],
  [{ "write.metadata.previous-versions-max": "4" }, 5],
  [{ "write.metadata.delete-after-commit.enabled": "false" }, 9],
])("past the table's own retention, archives and old metadata files go too (%o)", async (more, left) => {
  const table = await TestTable.create();
  const updates = { "history.expire.max-snapshot-age-ms": String(HOUR_MS), ...more };
  await table.update({ action: "set-properties", updates });
  for (const name of "abcdef") await table.commit({ added: [await table.imaginaryFile(name)] });
  const stored = async () => {
    const names = await readdir(join(table.root, "metadata"), { recursive: true });
    return [/metadata\.json$/, /^lakegate-expired\//].map(
      (kind) => names.filter((name) => kind.test(name)).length,
    );
  };
  expect([await expire(table, future(table)), await stored()]).toEqual([5, [9, 1]]);
  table.environment.skip(1.5 * HOUR_MS);
  await expire(table, future(table));
  expect(await stored()).toEqual([left, 0]);
  await expectTidy(table);
  expect(await needed(table, future(table))).toEqual([..."abcdef"]);
});

test("tags and branches keep their snapshots, and what a rollback left behind counts from the rollback", async () => {
  const table = await TestTable.create();
  for (const name of "abcdef") await replaceWith(table, name);
  await point(table, "first", "tag", 1n);
  await point(table, "audit", "branch", 4n, { "min-snapshots-to-keep": 2 });
  table.environment.skip(HOUR_MS);
  const sinceMs = table.environment.now() - 1;
  await point(table, "main", "branch", 5n);
  expect(await needed(table, sinceMs)).toEqual([..."acdef"]);
  expect(await needed(table, future(table))).toEqual([..."acde"]);
  expect([await expire(table, future(table)), await versions(table)]).toEqual([2, [1, 3, 4, 5]]);
  await expectTidy(table);
});

test("a file that left inside the retention is needed after its snapshots are trimmed, and swept", async () => {
  const table = await TestTable.create({ properties: { "history.expire.max-snapshot-age-ms": "0" } });
  await replaceWith(table, "a");
  await replaceWith(table, "b");
  const sinceMs = await replaceWith(table, "c");
  for (const name of "defg") await replaceWith(table, name);
  expect(await versions(table)).toEqual([6, 7]);
  expect(await needed(table, sinceMs)).toEqual([..."bcdefg"]);
  await table.log.maintain(await table.log.latest());
  await expectTidy(table);
  expect(await needed(table.reopen(), sinceMs)).toEqual([..."bcdefg"]);

  await expire(table, future(table));
  expect(await needed(table, future(table))).toEqual(["g"]);
  expect(await table.storage.list(join(table.root, "metadata/lakegate-departed"))).toEqual([]);
});

test("so is one that a rollback left behind", async () => {
  const table = await TestTable.create();
  await replaceWith(table, "a");
  await table.commit({ added: [await table.imaginaryFile("abandoned")] });
  table.environment.skip(HOUR_MS);
  const sinceMs = table.environment.now() - 1;
  await point(table, "main", "branch", 1n);
  await table.update({ action: "set-properties", updates: { "history.expire.max-snapshot-age-ms": "0" } });
  for (const name of "bcd") await replaceWith(table, name);
  await table.log.maintain(await table.log.latest());
  expect(await versions(table)).toEqual([4, 5]);
  expect(await needed(table, sinceMs)).toContain("abandoned");
});

test("expiry gets through a steady stream of commits, which lose nothing", async () => {
  const table = await TestTable.create();
  let [count, isDone] = [0, false];
  const commitOne = () =>
    table
      .imaginaryFile(`f${count}`)
      .then((file) => table.commit({ added: [file] }))
      .then(
        () => count++,
        (error) => expect(error.message).toBe("the commit was lost"),
      );
  for (let index = 0; index < 3; index++) await commitOne();
  const stream = (async () => {
    while (!isDone) await commitOne();
  })();
  const expired = await expire(table, future(table)).finally(() => {
    isDone = true;
  });
  await stream;
  expect(expired).toBeGreaterThanOrEqual(2);
  expect((await table.reopen().log.latest()).files.size).toBe(count);
});

test("a missing manifest list of a retained version is an error, not a shorter answer", async () => {
  const table = await TestTable.create();
  for (const name of "ab") await replaceWith(table, name);
  await table.storage.delete((await table.metadata()).snapshots[0]["manifest-list"]);
  await expect(needed(table, 0)).rejects.toThrow(/^TABLE_CORRUPT/);
});

test("gc.enabled=false is refused by name", async () => {
  const table = await TestTable.create({ properties: { "gc.enabled": "false" } });
  await expect(needed(table, 0)).rejects.toThrow(/^UNSUPPORTED_FEATURE: gc.enabled/);
  await expect(expire(table, 0)).rejects.toThrow(/^UNSUPPORTED_FEATURE: gc.enabled/);
});

test("metadata and hidden files are never collectable", async () => {
  const { retention } = (await TestTable.create()).log;
  const collectable = ["data/a.parquet", "data/_kind=x/a.parquet", "job.parquet", "data/a.puffin"];
  const others = [
    "metadata/x.stats",
    "_lakegate/writers/a=b/x.parquet",
    "data/.a.crc",
    "meta/m0.avro",
    "meta/1.metadata.json",
  ];
  expect([...collectable, ...others].filter((path) => retention.isCollectable(path))).toEqual(collectable);
});
