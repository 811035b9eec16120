import { cp, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  changeOf,
  describeChanges,
  field,
  TestTable,
  temporaryFolder,
} from "../../../test/support/iceberg.ts";
import { python } from "../../../test/support/python.ts";
import { parseScalar } from "../../table/value-text.ts";

const bounds = (id, min, max) => new Map([[id, { min, max, nullCount: 0 }]]);
const summaryOf = (step) => step.snapshot.json.summary;

/** Name, status and sequence number of each manifest entry, as PyIceberg reads them. */
const entriesOf = (table) =>
  table.inPyIceberg(`
    result = sorted(
        [os.path.basename(e.data_file.file_path).split("-")[-1], e.status.name, e.sequence_number]
        for m in t.current_snapshot().manifests(t.io)
        for e in m.fetch_manifest_entry(t.io, discard_deleted=False))`);

describe.each(["2", "3"])("format version %s", (version) => {
  const create = (options = {}) =>
    TestTable.create({ ...options, properties: { "format-version": version, ...options.properties } });

  test("appends, deletes by position, rewrites and removals read back in PyIceberg", async () => {
    const table = await create();
    expect([(await table.log.latest()).version, await table.rows()]).toEqual([0n, []]);
    const steps = [
      await table.append("a", [
        [1, "a"],
        [2, "b"],
        [3, "c"],
      ]),
      await table.append("b", [[4, "d"]]),
      await table.commit({ masked: [await table.mask("a", [0])] }),
      await table.commit({ masked: [await table.mask("a", [0, 2])] }),
    ];
    expect(await table.rows()).toEqual([
      [2, "b"],
      [4, "d"],
    ]);
    expect((await table.live("a")).deletes).toHaveLength(1);
    steps.push(
      await table.commit({ removed: [await table.live("a")], added: [await table.file("c", [[2, "x"]])] }),
    );
    expect(await entriesOf(table)).toEqual([
      ["a.parquet", "DELETED", 1],
      ["b.parquet", "ADDED", 2],
      ["c.parquet", "ADDED", 5],
      ["deletes", "DELETED", 4],
    ]);
    steps.push(
      await table.commit({
        dataChange: false,
        removed: [await table.live("b"), await table.live("c")],
        added: [
          await table.file("d", [
            [2, "x"],
            [4, "d"],
          ]),
        ],
      }),
      await table.commit({}),
    );
    expect(await table.rows()).toEqual([
      [2, "x"],
      [4, "d"],
    ]);
    steps.push(await table.commit({ removed: [await table.live("d")] }));
    expect(await table.rows()).toEqual([]);

    const story = (step) =>
      [step.commit.version, step.commit.operation, ...describeChanges(step.commit)].join(" ");
    expect(steps.map(story)).toEqual([
      "1 append +a",
      "2 append +b",
      "3 delete ~a",
      "4 delete ~a",
      "5 overwrite +c -a",
      "6 replace +d -b -c",
      "7 append",
      "8 delete -d",
    ]);
    const other = table.reopen().log;
    const replayed = await other.advance(await other.snapshotAt(0n));
    expect(replayed.steps.map((step) => step.commit)).toEqual(steps.map((step) => step.commit));
    expect(summaryOf(steps[3])).toMatchObject({
      "added-position-deletes": "2",
      "removed-position-deletes": "1",
      "total-delete-files": "1",
      "total-records": "4",
    });
    expect(summaryOf(steps[4])).toMatchObject({
      "deleted-records": "3",
      "total-data-files": "2",
      "total-delete-files": "0",
    });
  });

  test("a lost race rebuilds the parent and the manifest list", async () => {
    const table = await create();
    const rival = table.reopen();
    const base = await table.log.latest();
    const change = changeOf({ added: [await table.file("b", [[2, "b"]])] });
    const first = await table.log.prepare(base, change);
    await rival.append("a", [[1, "a"]]);
    expect(await first.publish()).toEqual({ kind: "lost" });
    const { snapshot, steps } = await table.log.advance(base);
    expect(steps.map((step) => describeChanges(step.commit))).toEqual([["+a"]]);
    expect((await (await table.log.prepare(snapshot, change)).publish()).kind).toBe("committed");
    expect(await table.rows()).toEqual([
      [1, "a"],
      [2, "b"],
    ]);
    expect(
      await table.inPyIceberg(`
        first, second = t.snapshots()
        result = [second.parent_snapshot_id == first.snapshot_id, first.sequence_number,
                  second.sequence_number, t.metadata.last_sequence_number]`),
    ).toEqual([true, 1, 2, 2]);
  });

  test("eight first appends at once make one line of history", async () => {
    const table = await create();
    const append = async (id) => {
      const { log } = table.reopen();
      const change = changeOf({ added: [await table.file(`f${id}`, [[id, "v"]])] });
      let snapshot = await log.latest();
      while ((await (await log.prepare(snapshot, change)).publish()).kind === "lost") {
        ({ snapshot } = await log.advance(snapshot));
      }
    };
    await Promise.all([0, 1, 2, 3, 4, 5, 6, 7].map(append));
    expect(await table.rows()).toHaveLength(8);
    const versions = [];
    for await (const commit of table.log.history(await table.log.latest())) versions.push(commit.version);
    expect(versions).toEqual([8n, 7n, 6n, 5n, 4n, 3n, 2n, 1n]);
    expect((await table.metadata())["last-sequence-number"]).toBe(8n);
  });
});

test.each([
  [7, 2, "-3.10", "19.99"],
  [38, 10, "-9999999999999999999999999999.9999999999", "19.9999999999"],
])("bounds of decimal(%i,%i) keep every digit", async (precision, scale, low, high) => {
  const type = { kind: "decimal", precision, scale };
  const table = await TestTable.create({ fields: [field(1, "d", type)] });
  const columns = bounds(1, parseScalar(low, type), parseScalar(high, type));
  await table.append("a", [[low], [high]], { schema: `d decimal(${precision},${scale})`, columns });
  const literal = `20.${"0".repeat(scale)}`;
  expect(await table.rows(`d < ${literal}`)).toEqual([[low], [high]]);
  expect(
    await table.inPyIceberg(`
      metrics = t.inspect.files().to_pylist()[0]["readable_metrics"]["d"]
      result = [metrics["lower_bound"], metrics["upper_bound"], len(t.scan("d >= ${literal}").plan_files())]`),
  ).toEqual([low, high, 0]);
});

test.each([
  ["boolean", "true", true],
  ["int", "-7", -7],
  ["long", "9007199254740993", "9007199254740993"],
  ["float", "1.5", 1.5],
  ["double", "NaN", "NaN"],
  ["string", "é/😀", "é/😀"],
  ["binary", "00ff", "00ff"],
  ["date", "1969-12-31", -1],
  ["time", "00:00:01", 1_000_000],
  ["timestamp", "1970-01-01 00:00:00.000001", 1],
  ["timestamp_ntz", "1969-12-31 23:59:59.999999", -1],
  ["uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7", "f79c3e09-677c-4bbd-a479-3f349cb785e7"],
  [{ kind: "fixed", length: 2 }, "80ff", "80ff"],
  [{ kind: "decimal", precision: 9, scale: 2 }, "-1.28", "-1.28"],
])("a partition value of type %j survives a manifest", async (kind, text, inPython) => {
  const column = field(1, "a b", kind);
  const partitionBy = [{ sourceId: 1, transform: { kind: "identity" } }];
  const table = await TestTable.create({ fields: [column], partitionBy });
  const value = parseScalar(text, column.type);
  const added = [
    await table.imaginaryFile("a", { values: [value] }),
    await table.imaginaryFile("n", { values: [null] }),
  ];
  await table.commit({ added });
  const files = [...(await table.reopen().log.latest()).files.values()];
  expect(files.map((file) => file.partition.values)).toEqual([[value], [null]]);
  expect(
    await table.inPyIceberg("result = [task.file.partition[0] for task in t.scan().plan_files()]"),
  ).toEqual([inPython, null]);
});

test("PyIceberg prunes by the partitions that Lakegate writes", async () => {
  const partitionBy = [
    { sourceId: 1, transform: { kind: "bucket", count: 16 } },
    { sourceId: 2, transform: { kind: "truncate", width: 2 } },
  ];
  const table = await TestTable.create({ partitionBy });
  // The specification's appendix gives 2017239379 as the hash of 34.
  await table.append("a", [[34, "iceberg"]], { values: [2017239379n % 16n, "ic"] });
  await table.append("b", [[34, "lake"]], { values: [2017239379n % 16n, "la"] });
  expect(await table.rows("id = 34 and v = 'lake'")).toEqual([[34, "lake"]]);
  expect(await table.inPyIceberg(`result = [len(t.scan("v = 'lake'").plan_files()), str(t.spec())]`)).toEqual(
    [1, expect.stringMatching(/id_bucket: bucket\[16\]\(1\)\s+1001: v_trunc: truncate\[2\]\(2\)/)],
  );
});

test("nested columns of a file without field ids are found through the name mapping", async () => {
  const fields = [
    field(1, "s", { kind: "struct", fields: [field(2, "x", "short")] }),
    field(3, "l", { kind: "array", element: field(4, "element", "string") }),
    field(5, "m", { kind: "map", key: field(6, "key", "string"), value: field(7, "value", "long") }),
  ];
  const table = await TestTable.create({ fields });
  const row = [{ x: 1 }, ["a"], [["k", 2]]];
  await table.append("a", [row], { schema: "s struct<x: int>, l array<string>, m map<string, bigint>" });
  expect(await table.rows()).toEqual([row]);
});

test("the parent id 9007199254740993 keeps its digits", async () => {
  const table = await TestTable.create();
  const { snapshot } = await table.append("a", [[1, "a"]]);
  const text = await readFile(snapshot.metadataLocation, "utf8");
  const id = snapshot.json["snapshot-id"];
  await writeFile(snapshot.metadataLocation, text.replaceAll(`:${id}`, ":9007199254740993"));
  const reopened = table.reopen();
  const next = await reopened.append("b", [[2, "b"]]);
  expect(await readFile(next.snapshot.metadataLocation, "utf8")).toContain(
    '"parent-snapshot-id":9007199254740993,',
  );
  expect(await reopened.inPyIceberg("result = t.current_snapshot().parent_snapshot_id")).toBe(
    "9007199254740993",
  );
  expect(await reopened.rows()).toHaveLength(2);
});

test("row ids are assigned after an upgrade, at publish, and survive merged manifests", async () => {
  const table = await TestTable.create();
  await table.commit({ added: [await table.imaginaryFile("old", { rowCount: 5 })] });
  const before = await table.log.latest();
  await table.update({ action: "upgrade-format-version", "format-version": 3 });
  const upgraded = await table.log.latest();
  expect([upgraded.protocolKey, before.protocolKey]).toEqual(["3", "2"]);
  expect((await table.live("old")).firstRowId).toBeUndefined();
  for (let index = 0; index < 10; index++) {
    const step = await table.commit({ added: [await table.imaginaryFile(`f${index}`, { rowCount: 10 })] });
    expect(describeChanges(step.commit)).toEqual([`+f${index}`]);
  }
  await table.commit({ removed: [await table.live("f1")] });
  const lineage = (snapshot) =>
    Object.fromEntries(
      [...snapshot.files.values()].map((file) => [file.path, [file.firstRowId, file.rowVersion]]),
    );
  const reread = lineage(await table.reopen().log.latest());
  expect(reread).toEqual(lineage(await table.log.latest()));
  expect(reread).toMatchObject({
    "data/f0.parquet": [0n, 2n],
    "data/old.parquet": [10n, 1n],
    "data/f9.parquet": [95n, 11n],
  });
  expect((await table.metadata())["next-row-id"]).toBe(105n);
});

test("equality deletes hit older files whose bounds allow it, and go with the last of them", async () => {
  const table = await TestTable.create({ partitionBy: [{ sourceId: 2, transform: { kind: "identity" } }] });
  const file = (name, min, max) =>
    table.imaginaryFile(name, { values: [name], columns: bounds(1, min, max) });
  await table.commit({
    added: [await file("a", 1n, 5n), await file("b", 5n, 9n), await file("far", 20n, 30n)],
  });
  const keys = {
    path: "data/keys.parquet",
    sizeBytes: 9,
    rowCount: 1,
    fieldIds: [1],
    columns: bounds(1, 5n, 5n),
  };
  const { commit } = await table.commit({ equalityDeletes: [keys], added: [await file("new", 5n, 5n)] });
  expect([commit.operation, ...describeChanges(commit)]).toEqual(["overwrite", "+new", "~a", "~b"]);
  expect((await table.reopen().live("a")).deletes).toEqual([
    {
      kind: "equality",
      id: keys.path,
      path: keys.path,
      encoding: "parquet",
      fieldIds: [1],
      fileSizeBytes: 9,
    },
  ]);
  expect((await table.live("new")).deletes).toEqual([]);
  expect(await entriesOf(table)).toContainEqual(["keys.parquet", "ADDED", 2]);

  const { fields } = (await table.metadata()).schemas[0];
  await table.update(
    { action: "add-schema", schema: { type: "struct", "schema-id": 1, fields: fields.slice(1) } },
    { action: "set-current-schema", "schema-id": -1 },
  );
  expect((await table.log.latest()).layout.retiredFields).toMatchObject([{ id: 1, name: "id" }]);
  const first = await table.commit({ removed: [await table.live("a")] });
  expect(summaryOf(first)["total-equality-deletes"]).toBe("1");
  const second = await table.commit({ removed: [await table.live("b")] });
  expect(summaryOf(second)).toMatchObject({
    "total-equality-deletes": "0",
    "removed-equality-delete-files": "1",
  });
  expect(second.snapshot.layout.retiredFields).toBeUndefined();
});

test("a vector replaces the position deletes of a table that was upgraded", async () => {
  const table = await TestTable.create();
  await table.append("a", [
    [1, "a"],
    [2, "b"],
    [3, "c"],
  ]);
  await table.commit({ masked: [await table.mask("a", [0])] });
  await table.update({ action: "upgrade-format-version", "format-version": 3 });
  const step = await table.commit({ masked: [await table.mask("a", [0, 1])] });
  expect(summaryOf(step)).toMatchObject({ "added-dvs": "1", "removed-position-delete-files": "1" });
  expect((await table.reopen().live("a")).deletes).toMatchObject([
    { kind: "vector", offset: 4, rowCount: 2 },
  ]);
  expect(await table.rows()).toEqual([[3, "c"]]);
});

test("a copied table is read, written and copied again without its original", async () => {
  const original = await TestTable.create();
  await original.append("a", [
    [1, "a"],
    [2, "b"],
  ]);
  await original.commit({ masked: [await original.mask("a", [0])] });
  const move = async (from) => {
    const root = join(await temporaryFolder(), "copy");
    await cp(from.root, root, { recursive: true });
    await rm(from.root, { recursive: true });
    return TestTable.register(root);
  };
  const copy = await move(original);
  await copy.append("b", [[3, "c"]]);
  expect((await copy.metadata()).location).toBe(copy.root);
  const last = await move(copy);
  expect(await last.live("a")).toMatchObject({
    uri: `${original.root}/data/a.parquet`,
    deletes: [{ path: expect.stringMatching(/^data\//) }],
  });
  expect(await python.parquetRows(join(last.root, (await last.live("b")).path))).toEqual([[3, "c"]]);
});

test("gzip metadata is written when the table asks for it", async () => {
  const table = await TestTable.create({ properties: { "write.metadata.compression-codec": "gzip" } });
  const { snapshot } = await table.append("a", [[1, "a"]]);
  expect(snapshot.metadataLocation).toMatch(/v2\.gz\.metadata\.json$/);
  expect(await table.reopen().rows()).toEqual([[1, "a"]]);
});

test("version-hint.text leads other engines to the newest version", async () => {
  const table = await TestTable.create();
  await table.append("a", [[1, "a"]]);
  expect(await python.icebergRows(table.root)).toEqual([[1, "a"]]);
});

test.each([
  [{ properties: { "format-version": "1" } }, /UNSUPPORTED_FEATURE: Iceberg format version 1/],
  [{ properties: { "format-version": "4" } }, /UNSUPPORTED_FEATURE: Iceberg format version 4/],
  [{ properties: { "format-version": "two" } }, /BAD_REQUEST: format-version is two/],
  [{ properties: { "write.delete.mode": "fast" } }, /write.delete.mode is fast/],
  [{ properties: { "encryption.key-id": "k" } }, /UNSUPPORTED_FEATURE: encryption/],
  [{ fields: [field(1, "at", "timestamp_ns")] }, /timestamptz_ns of at needs format-version 3/],
  [{ partitionBy: [{ sourceId: 2, transform: { kind: "day" } }] }, /day cannot be applied to v/],
])("create refuses %j", async (options, message) => {
  await expect(TestTable.create(options)).rejects.toThrow(message);
});
