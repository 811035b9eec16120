import { expect, test } from "vitest";
import { describeChanges, field, TestTable } from "../../../test/support/iceberg.ts";
import { expectSelectionsRight } from "../../../test/support/selections.ts";
import { referenceTo } from "../../table/file.ts";
import { MAX_PLAIN_ENTRIES, PackedChunk } from "../manifest/packed-chunk.ts";
import { fieldTypes } from "../metadata/schema.ts";

const COUNT = MAX_PLAIN_ENTRIES + 500;
const FIELDS = [field(1, "id", "int"), field(2, "p", "int"), field(3, "f", "float")];
const BY_P = [{ sourceId: 2, transform: { kind: "identity" } }];
const CONDITIONS = [
  "id = 4005",
  "id IS NULL",
  "p = 7",
  "p IS NULL",
  "isnan(f)",
  "f < 3 AND p < 9",
  "id = 1 OR p = 2",
];

const partitionOf = (n: number) => (n % 71 === 0 ? null : BigInt(n % 300));

async function filesOf(table, from: number, count: number, valuesOf = (n: number) => [partitionOf(n)]) {
  const { partition } = await table.imaginaryFile("");
  return Array.from({ length: count }, (_, at) => {
    const n = from + at;
    const columns = new Map([
      [1, { min: BigInt(10 * n), max: BigInt(10 * n + 9), nullCount: n % 83 === 0 ? 1 : 0 }],
      [3, { min: n % 50, max: n % 50, nullCount: 0, nanCount: n % 89 === 0 ? 1 : 0 }],
    ]);
    return {
      path: `data/f${n}.parquet`,
      sizeBytes: 100 + n,
      rowCount: 2 + (n % 9),
      partition: { ...partition, values: valuesOf(n) },
      columns: n % 97 === 0 ? new Map() : columns,
    };
  });
}

/** Opened anew, so that its files are the packed ones. */
async function largeTable(properties = {}) {
  const table = await TestTable.create({ fields: FIELDS, partitionBy: BY_P, properties });
  await table.commit({ added: await filesOf(table, 0, COUNT) });
  const reopened = table.reopen();
  const { manifests } = (await reopened.log.latest()).contents;
  expect(manifests.flatMap(({ entries }) => entries.chunks).every((it) => it instanceof PackedChunk)).toBe(
    true,
  );
  return reopened;
}

async function remove(table, ...numbers: number[]) {
  return table.commit({ removed: await Promise.all(numbers.map((n) => table.live(`f${n}`))) });
}

function describeFiles({ files }): string[] {
  return Array.from(files.values(), (file) => {
    const { path, sizeBytes, rowCount, partition, deletes, firstRowId } = referenceTo(file);
    const { snapshotId, sequenceNumber } = file.entry;
    const ids = deletes.map(({ id }) => id).sort();
    return [path, sizeBytes, rowCount, partition.values, ids, firstRowId, snapshotId, sequenceNumber].join(
      " ",
    );
  }).sort();
}

/** What commits have made of the files in memory is what their manifests say, and the index agrees with both. */
async function expectConsistent(table, conditions = CONDITIONS) {
  const [held, stored] = [await table.log.latest(), await table.reopen().log.latest()];
  expect(describeFiles(held).join("\n")).toBe(describeFiles(stored).join("\n"));
  expect(held.contents.totals).toEqual(stored.contents.totals);
  expect(expectSelectionsRight(held, conditions)).toEqual(expectSelectionsRight(stored, conditions));
  return stored;
}

const MANIFESTS = `
result = {"wrong": [], "files": []}
for manifest in t.current_snapshot().manifests(t.io):
    entries = manifest.fetch_manifest_entry(t.io, discard_deleted=False)
    live = [each for each in entries if each.status != 2]
    said = [manifest.existing_files_count, manifest.existing_rows_count, manifest.min_sequence_number]
    existing = [each.data_file.record_count for each in live if each.status == 0]
    if said != [len(existing), sum(existing), min([manifest.sequence_number] + [each.sequence_number for each in live])]:
        result["wrong"].append(manifest.manifest_path)
    result["files"] += [f"{each.data_file.file_path.split('/')[-1]} {each.sequence_number}" for each in live]
result["files"].sort()
result["planned"] = [len(list(t.scan(where).plan_files())) for where in ["p = 7", "p = 299", "p IS NULL"]]`;

test("manifests made of copied chunks hold the right files, counts and bounds for PyIceberg", async () => {
  const table = await largeTable();
  const { commit } = await remove(table, 7, 1000, COUNT - 1);
  expect(describeChanges(commit)).toEqual(["-f1000", `-f${COUNT - 1}`, "-f7"]);
  // One chunk goes whole, and another becomes too small to copy.
  await remove(table, ...Array.from({ length: 250 }, (_, at) => 128 + at));
  await table.commit({ added: await filesOf(table, COUNT, 40), removed: [await table.live("f8")] });
  await remove(table, COUNT + 1);

  const files = [...(await expectConsistent(table)).files.values()];
  expect(files).toHaveLength(COUNT + 40 - 255);
  expect(await table.inPyIceberg(MANIFESTS)).toEqual({
    wrong: [],
    files: files.map(({ path, entry }) => `${path.slice("data/".length)} ${entry.sequenceNumber}`).sort(),
    planned: [7n, 299n, null].map((value) => files.filter((it) => it.partition.values[0] === value).length),
  });
});

test("files are found, and manifests rewritten, across changes of columns and of the spec", async () => {
  const table = await largeTable();
  const [byId] = expectSelectionsRight(await table.log.latest(), CONDITIONS);
  expect(byId).toBeLessThan(COUNT / 50);
  await table.commit({
    alterations: [
      { kind: "widen-column", path: ["p"], type: { kind: "long" } },
      { kind: "widen-column", path: ["f"], type: { kind: "double" } },
      { kind: "rename-column", path: ["id"], name: "key" },
      { kind: "add-column", parent: [], field: field(1, "id", "int") },
    ],
  });
  await remove(table, 5);
  const fields = [{ "field-id": 1001, "source-id": 1, name: "tens", transform: "truncate[10]" }];
  await table.update(
    { action: "add-spec", spec: { "spec-id": 1, fields } },
    { action: "set-default-spec", "spec-id": 1 },
  );
  await table.commit({ added: await filesOf(table, COUNT, 300, (n) => [BigInt(10 * n)]) });
  await remove(table, 6, COUNT + 6);
  const stored = await expectConsistent(table, [...CONDITIONS, "key = 4005", `key = ${10 * COUNT + 75}`]);
  expect(expectSelectionsRight(stored, ["id = 4005", "key = 4005"])).toEqual([COUNT + 297, byId]);
  expect((await table.inPyIceberg(MANIFESTS)).files).toHaveLength(COUNT + 297);
});

test("an upgrade gives packed files row ids, which later rewrites and a restore keep", async () => {
  const table = await largeTable();
  await table.update({ action: "upgrade-format-version", "format-version": 3 });
  const { snapshot } = await remove(table, 1);
  const idsOf = ({ files }) => new Map(Array.from(files.values(), (file) => [file.path, file.firstRowId]));
  const ids = idsOf(await expectConsistent(table, []));
  expect(new Set([undefined, ...ids.values()]).size).toBe(COUNT);

  await remove(table, 2, COUNT - 2);
  await table.commit({ masked: [await table.mask("f3", [0])] });
  expect((await expectConsistent(table, ["p = 3"])).files.get("data/f3.parquet").deletes).toHaveLength(1);
  await table.commit({ operation: "restore", restore: snapshot });
  expect(idsOf(await expectConsistent(table, []))).toEqual(ids);
});

test("equality deletes reach just the files that they apply to, and go with the last of those", async () => {
  const table = await largeTable();
  const keys = (name: string, min: bigint, max: bigint, nullCount: number) => ({
    path: `data/${name}.parquet`,
    sizeBytes: 1,
    rowCount: 2,
    fieldIds: [1],
    columns: new Map([[1, { min, max, nullCount }]]),
  });
  const holdersOf = (snapshot, name: string) =>
    [...snapshot.files.values()].filter(({ deletes }) => deletes.some(({ path }) => path.includes(name)));

  await table.commit({ equalityDeletes: [keys("some", 105n, 125n, 0), keys("nulls", 9000n, 9000n, 1)] });
  const stored = await expectConsistent(table, ["id = 110"]);
  const types = fieldTypes(stored.state.metadata);
  const { files, deletes } = (await table.log.latest()).contents;
  for (const file of files.values())
    expect(file.deleteEntries).toEqual(deletes.applyingTo(file.entry, types));
  const [last, ...others] = holdersOf(stored, "some");
  expect(others.length).toBe(2 + Math.ceil(COUNT / 97));

  const { snapshot } = await table.commit({ removed: others });
  expect(snapshot.contents.totals["equality-delete-files"]).toBe(2n);
  await table.commit({ removed: [last] });
  const after = await expectConsistent(table, []);
  expect([after.contents.totals["equality-delete-files"], holdersOf(after, "nulls").length]).toEqual([
    1n,
    56,
  ]);
});

test("another engine's rewrite of a packed manifest changes only the files that it names", async () => {
  const table = await largeTable();
  const before = await table.log.latest();
  await table.inPyIceberg(`
    from pyiceberg.expressions import EqualTo
    with t.transaction() as transaction, transaction.update_snapshot().overwrite() as overwrite:
        for task in t.scan(EqualTo("p", 299)).plan_files():
            overwrite.delete_data_file(task.file)
    result = None`);
  const { steps } = await table.log.advance(before);
  const gone = [...before.files.values()].filter(({ partition }) => partition.values[0] === 299n);
  expect(steps.flatMap(({ commit }) => describeChanges(commit))).toEqual(
    describeChanges({ changes: gone.map((file) => ({ before: file })) }),
  );
  expect(gone.length).toBeGreaterThan(10);
  await remove(table, 298);
  await expectConsistent(table);
});
