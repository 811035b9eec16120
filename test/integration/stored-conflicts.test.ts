import { readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { afterAll, afterEach, describe, expect, onTestFinished, test } from "vitest";
import { systemEnvironment } from "../../lib/environment.ts";
import { Faults, losesReply } from "../support/faults.ts";
import { DELTA_COPY, fragment, ICEBERG_COPY, Lake, refusal, VARIANTS } from "../support/lake.ts";
import { alter, erase, NOTHING_OLD, range, restore, revert, vacuum } from "../support/lifecycle.ts";
import { restClient } from "../support/rest-catalog.ts";
import { queuesOf } from "../support/together.ts";
import { step, transact } from "../support/transactions.ts";

const HOUR_MS = 3_600_000;
const SOON = { timeout: 20_000 };
const SECRET = "kim@x.org";
const STORING = (method, location) => method === "create" && location.includes("/_lakegate/activity/");

const faults = new Faults();
const lake = await Lake.start({ logLevel: "silent" }, faults.seams);
afterEach(() => faults.clear());
afterAll(() => lake.stop());
const { together } = queuesOf(lake, faults);

async function another(seams = {}, { warehouse } = lake) {
  const other = await Lake.start({ warehouse }, seams);
  onTestFinished(() => other.stop());
  return other;
}

const conflictsOf = async (table, more = {}) =>
  (await table.lake.client.commits.listConflicts({ table: table.name, ...more })).conflicts;
const explained = (table, { id }) => table.lake.client.insight.getConflict({ table: table.name, id });
const activityOf = (table, spanMs?: number) =>
  table.lake.client.insight.getActivity({ table: table.name, span: spanMs && durationFromMs(spanMs) });
const totalsOf = async (table, spanMs?: number) => {
  const { periods } = await activityOf(table, spanMs);
  return ["commits", "conflicts", "conflictsAvoided"].map((what) =>
    periods.reduce((sum, each) => sum + Number(each[what]), 0),
  );
};

/** Only after a restart, since a coordinator with news may be writing there. */
async function storedFiles({ warehouse } = lake): Promise<string[]> {
  const entries = await readdir(join(warehouse, "_lakegate/activity"), {
    recursive: true,
    withFileTypes: true,
  });
  return entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
}

async function filesNaming(text: string): Promise<string[]> {
  const files = await storedFiles();
  const texts = await Promise.all(files.map((file) => readFile(file, "utf8")));
  return files.filter((_, index) => texts[index].includes(text));
}

/** A table whose version 2 changed row 1, and a way to lose to that. */
async function contested(variant = DELTA_COPY, at = lake) {
  const table = await at.table(variant, [
    [
      [1, "a"],
      [2, "b"],
    ],
  ]);
  await table.update("id = 1", { v: "'x'" }, { writer: "winner" });
  const lose = (writer: string, through = table) =>
    refusal(through.delete("id = 1", { readVersion: 1n, writer }));
  return { table, lose };
}

describe.each(VARIANTS)("$name", (variant) => {
  test("conflicts outlive a restart with no value stored, and their rows are read again until a vacuum", async () => {
    const rows = [
      [70001, SECRET],
      [70002, SECRET],
      [9, SECRET],
      [70003, SECRET],
      [5, "b"],
    ];
    const table = await lake.table(variant, [rows], { partitionBy: ["v"] });
    const loser = { readVersion: 1n, writer: "audit" };
    // The coordinator knows this change's rows, and so does not read its files.
    await table.update("id > 70000", { id: "id + 10" }, { writer: "billing" });
    const errors = [
      await refusal(table.update(`v = '${SECRET}' AND id IN (70002, 70004)`, { id: "1" }, loser)),
      await refusal(table.delete("id = 70013", loser)),
      await refusal(table.merge([[70003, SECRET]], loser)),
    ];
    const path = await table.writeFile(
      [
        [80001, SECRET],
        [80002, SECRET],
      ],
      `v=${encodeURIComponent(SECRET)}/job.parquet`,
    );
    await table.commit({ fragments: [fragment.add(path)], writer: "loader" });
    errors.push(await refusal(table.delete("id = 80002", { ...loser, readVersion: 2n })));
    expect(errors.map(({ metadata }) => JSON.parse(metadata.row).id)).toEqual([70002, 70013, 70003, 80002]);
    expect(Object.keys(errors[0].metadata)).not.toContain("trace");
    const fresh = (await conflictsOf(table)).reverse();
    expect(fresh).toMatchObject(
      errors.map(({ message, metadata: { row } }) => ({ message, row, valuesOmitted: false })),
    );

    await lake.restart();
    expect(await filesNaming(fresh[0].id)).toHaveLength(1);
    const [file] = await filesNaming(fresh[0].id);
    // Ids and times are random digits.
    const stored = (await readFile(file, "utf8")).replaceAll(/[\da-f-]{36}|\d{13}/g, "");
    expect(stored).not.toMatch(/kim|x\.org|[78]00\d\d|parquet/);
    const kept = (await conflictsOf(table)).reverse();
    expect(kept.map(({ predicate, winner }) => [predicate, winner])).toEqual([
      ["v = ? AND id IN (?, ?)", "billing"],
      ["id = ?", "billing"],
      ["the keys (id)", "billing"],
      ["id = ?", "loader"],
    ]);
    for (const [index, conflict] of kept.entries()) {
      const { message, predicate, row, file, ...facts } = fresh[index];
      expect(conflict).toMatchObject({ ...facts, row: "", file: "", valuesOmitted: true });
      expect(await explained(table, conflict)).toMatchObject({ conflict: { row, file }, whyNoRow: "" });
    }

    await table.delete("true");
    await vacuum(table, NOTHING_OLD);
    for (const conflict of kept)
      expect(await explained(table, conflict)).toMatchObject({
        conflict: { row: "" },
        whyNoRow: expect.stringContaining("no longer has"),
      });
  });
});

test("coordinators see each other's conflicts, and count each once", async () => {
  const { table, lose } = await contested();
  const elsewhere = table.through(await another());
  await Promise.all(range(6).map((index) => (index % 3 ? lose("often") : lose("seldom", elsewhere))));
  await table.delete("id = 2", { readVersion: 1n });
  for (const each of [table, elsewhere]) await expect.poll(() => conflictsOf(each), SOON).toHaveLength(6);
  expect((await activityOf(elsewhere)).rivalries).toMatchObject([
    { loser: "often", winner: "winner", conflicts: 4n },
    { loser: "seldom", winner: "winner", conflicts: 2n },
  ]);
  expect(await conflictsOf(table, { loser: "seldom" })).toHaveLength(2);
  expect(await conflictsOf(table, { winner: "" })).toEqual([]);
  expect(await totalsOf(table)).toEqual([3, 6, 1]);
  await lake.restart();
  expect(await totalsOf(table)).toEqual([3, 6, 1]);
});

test("no commit and no reader waits for the store, and a write whose reply is lost counts once", async () => {
  const { table, lose } = await contested();
  const storing = faults.pause(STORING);
  await lose("first");
  await storing.reached;
  await lose("second");
  await table.delete("id = 2");
  expect(await totalsOf(table)).toEqual([3, 2, 0]);
  faults.on(STORING, losesReply, 3);
  storing.resume();
  await lake.restart();
  expect((await conflictsOf(table)).map(({ writer }) => writer)).toEqual(["second", "first"]);
  expect(await totalsOf(table)).toEqual([3, 2, 0]);
});

test("the last thousand are kept, in one record, and all are counted", async () => {
  const { table, lose } = await contested();
  // A change of columns refuses without any row work.
  await alter(table, [{ addColumn: { definition: "w string" } }]);
  for (const batch of range(11)) await Promise.all(range(100).map(() => lose(`batch-${batch}`)));
  await lake.restart();
  const kept = await conflictsOf(table);
  expect([kept.length, kept[0].writer, kept.at(-1).writer]).toEqual([1000, "batch-10", "batch-1"]);
  expect(await filesNaming("batch-")).toHaveLength(1);
  expect((await totalsOf(table))[1]).toBe(1100);
});

test("counts grow coarser after a day, and go after a month", async () => {
  const { table, lose } = await contested();
  await lose("early");
  await lake.restart();
  let skippedMs = 48 * HOUR_MS;
  const later = table.through(
    await another({ environment: { ...systemEnvironment, now: () => Date.now() + skippedMs } }),
  );
  await lose("late", later);
  expect(await totalsOf(later, 24 * HOUR_MS)).toEqual([0, 1, 0]);
  expect(await totalsOf(later, 72 * HOUR_MS)).toEqual([2, 2, 0]);
  expect(await activityOf(later, 72 * HOUR_MS)).toMatchObject({
    period: { seconds: 3600n },
    periods: { length: 72 },
  });
  skippedMs = 31 * 24 * HOUR_MS;
  expect(await totalsOf(later, 30 * 24 * HOUR_MS)).toEqual([0, 1, 0]);
  expect((await refusal(activityOf(later, 31 * 24 * HOUR_MS))).reason).toBe("BAD_REQUEST");
});

test("they follow a rename, go with a drop, and are not those of the name's next table", async () => {
  const own = await Lake.start();
  onTestFinished(() => own.stop());
  const { table, lose } = await contested(DELTA_COPY, own);
  const other = await another({}, own);
  const { tables, commits } = own.client;
  await lose("renamed-away");
  await tables.renameTable({ table: table.name, newName: "moved.t" });
  await expect
    .poll(async () => (await commits.listConflicts({ table: "moved.t" })).conflicts, SOON)
    .toHaveLength(1);
  await tables.renameTable({ table: "moved.t", newName: table.name });
  await own.restart();
  expect(await storedFiles(own)).toHaveLength(1);

  // This coordinator has counts left to store when the table is dropped.
  await table.through(other).delete("id = 2");
  await own.client.tables.dropTable({ table: table.name });
  await own.client.tables.registerTable({ table: table.name, location: table.location });
  await other.restart();
  expect(await storedFiles(own)).toEqual([]);
  expect([await conflictsOf(table), await totalsOf(table)]).toEqual([[], [0, 0, 0]]);
});

test("of a version that several share, the winner is whoever changed the file, and none is hidden", async () => {
  const table = await lake.table(DELTA_COPY, [range(6).map((id) => [id, "a"])]);
  const winnersOver = async (where: string, readVersion: bigint) => {
    const { metadata } = await refusal(table.delete(where, { readVersion }));
    return [metadata.winningWriter, (await conflictsOf(table))[0].winner];
  };
  const grouped = await together(
    () => table.append([[10, "a"]]),
    "commit",
    range(5, 11).map((id) => () => table.append([[id, "a"]], { writer: `loader-${id}` })),
  );
  for (const id of [11, 15])
    expect(await winnersOver(`id = ${id}`, grouped - 1n)).toEqual([`loader-${id}`, `loader-${id}`]);

  // Statements of one batch share their files.
  const batched = await together(
    () => table.update("id = 0", { v: "'x'" }),
    "statement",
    [5, 4, 3, 2, 1].map((id) => () => table.delete(`id = ${id}`, { writer: `job-${id}` })),
  );
  expect(await winnersOver("id = 5", batched - 1n)).toEqual([
    "job-1, job-2, job-3 and 2 more",
    "job-1, job-2, job-3 and 2 more",
  ]);
});

test("a request that changes nothing is no commit, alone or in a batch", async () => {
  const { table } = await contested();
  await table.delete("id = 99");
  await table.delete("id = 99", { readVersion: 1n });
  await revert(table, 0n);
  expect(await totalsOf(table)).toEqual([2, 0, 0]);
  await together(() => table.update("id = 1", { v: "'y'" }), "statement", [
    () => table.delete("id = 2"),
    () => table.delete("id = 1 AND v = 'w' || v", { readVersion: 2n }),
  ]);
  expect(await totalsOf(table)).toEqual([4, 0, 0]);
});

test("a transaction across tables counts in each, and a conflict in the table that refused it", async () => {
  const tables = [(await contested(ICEBERG_COPY)).table, (await contested(ICEBERG_COPY)).table];
  const appending = (table) => [table, [step.append([[3, "c"]])]];
  for (const _resend of range(2)) await transact(tables.map(appending), { requestId: "both" });
  const rest = restClient(lake);
  const setting = ({ name }, requirements = []) => ({
    identifier: { namespace: ["test"], name: name.split(".")[1] },
    requirements,
    updates: [{ action: "set-properties", updates: { k: "v" } }],
  });
  const sendOverRest = async (...changes) =>
    (await rest("POST /transactions/commit", { "table-changes": changes })).status;
  expect(await sendOverRest(...tables.map((table) => setting(table)))).toBe(204);

  for (const [refusing, other] of [tables, tables.toReversed()]) {
    await refusal(transact([appending(other), [refusing, [step.delete("id = 1")], { readVersion: 1n }]]));
    const stale = [{ type: "assert-ref-snapshot-id", ref: "main", "snapshot-id": 1 }];
    expect(await sendOverRest(setting(other), setting(refusing, stale))).toBe(409);
  }
  for (const table of tables) {
    expect.soft(await totalsOf(table)).toEqual([4, 2, 0]);
    expect
      .soft(await conflictsOf(table))
      .toMatchObject([{ operation: "rest" }, { operation: "transact", readVersion: 1n }]);
  }
});

test.each([DELTA_COPY, ICEBERG_COPY])(
  "$name: after an erasure no conflict leads to its value, not even one that it won",
  async (variant) => {
    // The partition tier stores a file's place and no row's, so that nothing need be read to name the file.
    const properties = { "lakegate.conflict.tier": "partition" };
    const table = await lake.table(
      variant,
      [
        [
          [1, SECRET],
          [2, "b"],
        ],
      ],
      { partitionBy: ["v"], properties },
    );
    const marking = faults.pause(
      (method, location) =>
        (method === "put" && location.includes("/_lakegate/vacuum/")) ||
        (method === "create" && location.includes("/_lakegate/vacuum/")),
    );
    const erasing = erase(table, `v = '${SECRET}'`);
    await marking.reached;
    const { metadata } = await refusal(table.delete(`v = '${SECRET}'`, { readVersion: 1n }));
    expect(metadata).toMatchObject({ winningVersion: "2", file: expect.stringContaining("kim") });
    marking.resume();
    await erasing;
    for (const restarts of [false, true]) {
      if (restarts) await lake.restart();
      const [kept] = await conflictsOf(table);
      expect(await explained(table, kept)).toMatchObject({
        conflict: { predicate: "v = ?", file: "", row: "", message: expect.not.stringContaining("kim") },
      });
    }
    expect(await filesNaming("kim")).toEqual([]);
  },
);

test("the keys that a predicate looks up in a variant or a map are not stored either", async () => {
  const schema = "id bigint, v variant, m map<string, int>";
  const table = await lake.table(DELTA_COPY, [], { schema });
  const rows = await table.input([[1, `{"${SECRET}":1}`]], "id bigint, v string");
  await lake.client.statements.append({ table: table.name, rows });
  await refusal(table.delete(`v:['${SECRET}']::int = 1 OR m['${SECRET}'] = 1`, { readVersion: 0n }));
  await lake.restart();
  expect(await conflictsOf(table)).toMatchObject([{ predicate: "variant_get(v, ?, 'int') = ? OR m[?] = ?" }]);
  expect(await filesNaming("kim")).toEqual([]);
});

test("a revert that is refused keeps the place of the row that had changed again", async () => {
  const { table } = await contested();
  await table.update("id = 1", { v: "'y'" });
  await refusal(revert(table, 2n));
  await lake.restart();
  const { conflict } = await explained(table, (await conflictsOf(table))[0]);
  expect(conflict).toMatchObject({
    row: '{"id":1,"v":"x"}',
    advice: expect.stringContaining("Revert the later change"),
  });
});

test("a record of format version 1 is read", async () => {
  const { table, lose } = await contested();
  await lose("to-be-replaced");
  await lake.restart();
  await writeFile(
    (await filesNaming("to-be-replaced"))[0],
    `{"formatVersion":1,"batches":["b"],"periods":[{"startMs":${Date.now()},"commits":7,"conflicts":1,"avoided":2}],
    "conflicts":[{"id":"c","timeMs":1000,"operation":"update","requestId":"r","writer":"","principal":"ops",
    "readVersion":"1","reason":"CONCURRENT_DELETE_READ","winningVersion":"2","winningWriter":"w","tier":"row",
    "shape":"id = ?","winner":"w","place":{"stamp":"of another commit","file":0,"row":{"position":0}}}]}`,
  );
  await lake.restart();
  expect(await totalsOf(table)).toEqual([7, 1, 2]);
  expect(await explained(table, { id: "c" })).toMatchObject({
    conflict: { loser: "ops", winner: "w", predicate: "id = ?", time: { seconds: 1n }, row: "" },
  });
});

test("a damaged record starts anew, and one of a later release is refused and left alone", async () => {
  const { table, lose } = await contested(ICEBERG_COPY);
  await lose("before-damage");
  await lake.restart();
  await writeFile((await filesNaming("before-damage"))[0], '{"formatVersion":1,');
  await lose("after-damage");
  await lake.restart();
  expect(await conflictsOf(table)).toMatchObject([{ writer: "after-damage" }]);

  const [file] = await filesNaming("after-damage");
  await writeFile(file, '{"formatVersion":2}');
  await lake.restart();
  await lose("unstored");
  await restore(table, { version: 1n });
  expect((await refusal(conflictsOf(table))).reason).toBe("UNSUPPORTED_FEATURE");
  await lake.restart();
  expect(await readFile(file, "utf8")).toBe('{"formatVersion":2}');
});
