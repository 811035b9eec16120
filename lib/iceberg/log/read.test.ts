import { copyFile, readFile, writeFile } from "node:fs/promises";
import { expect, test } from "vitest";
import {
  CATALOG,
  changeOf,
  dedent,
  describeChanges,
  TestTable,
  temporaryFolder,
} from "../../../test/support/iceberg.ts";
import { python } from "../../../test/support/python.ts";
import { encodeMetadata } from "../metadata/codec.ts";

/** A table that PyIceberg made, in its own naming, and then ran `code` on. */
async function foreignTable(code, properties = {}) {
  const root = await temporaryFolder();
  const metadataLocation = await python.run(
    `${CATALOG}
data = lambda *values: table("id bigint, v string", values)
t = catalog.create_table("test.t", data().schema, location="file://" + args["root"], properties=args["properties"])
${dedent(code)}
result = t.metadata_location`,
    { root, properties },
  );
  return Object.assign(await TestTable.register(root), { metadataLocation });
}

const append = (id, more = "") => `t.append(table("id bigint, v string", [[${id}, "v"]])${more})`;

async function rewriteMetadata(table, edit) {
  const { metadata, metadataLocation } = await table.log.state();
  await writeFile(metadataLocation, encodeMetadata({ ...metadata, ...edit(metadata) }));
  return table.reopen();
}

test.each(["gzip", "snappy", "zstd", "null"])("manifests compressed with %s are read", async (codec) => {
  const table = await foreignTable(
    `
    from pyiceberg.avro.codecs import KNOWN_CODECS, Codec
    import zlib
    class Snappy(Codec):
        compress = staticmethod(lambda b: (lambda c: (c, len(c)))(
            pa.compress(b, "snappy", asbytes=True) + zlib.crc32(b).to_bytes(4, "big")))
    before, KNOWN_CODECS["snappy"] = KNOWN_CODECS["snappy"], Snappy
    try:
        t.append(data([1, "a"], [5, None]))
    finally:
        KNOWN_CODECS["snappy"] = before`,
    { "write.avro.compression-codec": codec === "zstd" ? "zstandard" : codec },
  );
  const { files, layout, json } = await table.log.latest();
  const [file] = files.values();
  const header = await readFile(json["manifest-list"].replace("file://", ""), "latin1");
  expect(header).toMatch(
    new RegExp(`avro.codec.${{ gzip: "deflate", zstd: "zstandard" }[codec] ?? codec}`, "s"),
  );
  expect(await python.parquetRows(`${table.root}/${file.path}`)).toEqual([
    [1, "a"],
    [5, null],
  ]);
  expect(layout.fields.map((field) => file.statistics([field]))).toEqual([
    { min: 1n, max: 5n, nullCount: 0 },
    { min: "a", max: "a", nullCount: 1 },
  ]);
});

test.each(["gzip", "zstandard"])("a list of no manifests is read under %s", async (codec) => {
  const table = await foreignTable("t.append(data())", { "write.avro.compression-codec": codec });
  const { version, files } = await table.log.latest();
  expect([version, [...files.values()]]).toEqual([1n, []]);
});

test("a registered table continues as vN and gains a name mapping", async () => {
  const table = await foreignTable(append(1));
  expect(await table.format.discover(table.metadataLocation)).toEqual(table.address);
  const before = await table.log.latest();
  const { snapshot } = await table.append("b", [[2, "b"]]);
  expect(snapshot.metadataLocation).toBe(`${table.root}/metadata/v2.metadata.json`);
  expect(snapshot.layout.fields[0].mappedNames).toEqual(["id"]);
  expect(snapshot.metadataKey).toBe(before.metadataKey);
  expect((await table.live("b")).uri).toBe(`file://${table.root}/data/b.parquet`);
  expect(await table.reopen().rows()).toEqual([
    [1, "v"],
    [2, "b"],
  ]);
  expect(await table.format.discover(table.root)).toEqual({
    location: table.root,
    options: { foreignNumber: "1" },
  });
  await expect(table.format.discover(table.metadataLocation)).rejects.toThrow(/has been followed by v2/);
});

test("discover finds nothing in an empty folder, and does not guess between rivals", async () => {
  const table = await foreignTable(append(1));
  expect(await table.format.discover(await temporaryFolder())).toBeUndefined();
  await copyFile(
    table.metadataLocation.replace("file://", ""),
    `${table.root}/metadata/00001-x.metadata.json`,
  );
  await expect(table.format.discover(table.root)).rejects.toThrow(/have the same number/);
});

test("another engine's commits are steps with exact changes, and never blind appends", async () => {
  const table = await TestTable.create();
  const { snapshot } = await table.append("a", [
    [1, "a"],
    [2, "b"],
  ]);
  await table.inPyIceberg(`${append(3)}\nt.delete("id = 1")`);
  const { steps } = await table.log.advance(snapshot);
  expect(
    steps.map(({ commit }) => [commit.operation, commit.blindAppend, commit.filesAdded, commit.filesRemoved]),
  ).toEqual([
    ["append", false, 1, 0],
    ["overwrite", false, 1, 1],
  ]);
  expect(steps[1].commit.changes.find((change) => change.before).before).toBe(
    snapshot.files.get("data/a.parquet"),
  );
  await table.commit({ removed: [steps[0].commit.changes[0].after] });
  expect(await table.rows()).toEqual([[2, "b"]]);
});

test("schemas and partition specs evolve", async () => {
  const root = await foreignTable(`
    from pyiceberg.transforms import BucketTransform
    from pyiceberg.types import IntegerType, LongType
    t.update_schema().add_column("n", IntegerType()).commit()
    t.update_spec().add_identity("n").commit()
    t.append(table("id bigint, v string, n int", [[34, "a", -7]]))
    t.update_schema().update_column("n", LongType()).rename_column("v", "w").commit()
    t.update_spec().remove_field("n").add_field("id", BucketTransform(16), "b").commit()
    t.append(table("id bigint, w string, n bigint", [[34, "b", 8]]))`);
  const { files, layout } = await root.log.latest();
  const [old, recent] = [...files.values()].sort(
    (left, right) => left.partition.spec.id - right.partition.spec.id,
  );
  expect(old.partition).toMatchObject({
    spec: { fields: [{ sourceId: 3, type: { kind: "long" } }] },
    values: [-7n],
  });
  expect(recent.partition).toEqual({ spec: layout.spec, values: [3n] });
  expect(old.statistics([layout.fields[2]])).toMatchObject({ min: -7n, max: -7n });
  expect((await root.log.snapshotAt(1n)).layout.fields.map((field) => field.name)).toEqual(["id", "v", "n"]);
  await root.commit({ removed: [old] });
  expect(await root.rows()).toEqual([[34, "b", 8]]);
});

test("format version 1 is read as version 0, and written after an upgrade", async () => {
  const table = await foreignTable(`${append(1)}\n${append(2)}`, { "format-version": "1" });
  const first = await table.log.latest();
  expect([first.version, first.files.size, (await table.log.snapshotAt(0n)).files.size]).toEqual([0n, 2, 2]);
  await expect(table.log.prepare(first, changeOf())).rejects.toThrow(/Iceberg format version 1 is read-only/);
  await table.inPyIceberg(append(3));
  const { snapshot, steps } = await table.log.advance(first);
  expect([steps, snapshot.files.size]).toEqual([undefined, 3]);
  await table.update({ action: "set-properties", updates: { a: "b" } });
  expect(await table.rows()).toHaveLength(3);
  await table.update({ action: "upgrade-format-version", "format-version": 2 });
  const one = [...snapshot.files.values()].find(
    (file) => file.statistics([first.layout.fields[0]]).min === 1n,
  );
  expect((await table.commit({ removed: [one] })).commit.version).toBe(1n);
  expect(await table.rows()).toEqual([
    [2, "v"],
    [3, "v"],
  ]);
});

test("a branch leaves a gap in the versions", async () => {
  const table = await TestTable.create();
  const { snapshot } = await table.append("a", [[1, "a"]]);
  await table.inPyIceberg(`t.manage_snapshots().create_branch(t.current_snapshot().snapshot_id, "side").commit()
${append(9, ', branch="side"')}`);
  expect(await table.log.advance(snapshot)).toMatchObject({ steps: [], snapshot: { version: 1n } });
  await table.append("b", [[2, "b"]]);
  expect((await table.log.advance(snapshot)).steps.map((step) => step.commit.version)).toEqual([3n]);
  for (const version of [2n, 4n]) {
    await expect(table.log.snapshotAt(version)).rejects.toMatchObject({ reason: "VERSION_NOT_FOUND" });
  }
});

test("after a rollback there are no steps, though the undone version can still be read", async () => {
  const table = await TestTable.create();
  const first = await table.append("a", [[1, "a"]]);
  const second = await table.append("b", [[2, "b"]]);
  await table.inPyIceberg(
    `t.manage_snapshots().rollback_to_snapshot(${first.snapshot.json["snapshot-id"]}).commit()`,
  );
  expect(await table.log.advance(second.snapshot)).toMatchObject({
    steps: undefined,
    snapshot: { version: 1n },
  });
  expect((await table.log.snapshotAt(2n)).files.size).toBe(2);
  expect(describeChanges((await table.append("c", [[3, "c"]])).commit)).toEqual(["+c"]);
  expect(await table.log.advance(second.snapshot)).toMatchObject({
    steps: undefined,
    snapshot: { version: 3n },
  });
});

test("an expired first snapshot hides the way from version 0, even with its id erased", async () => {
  const table = await TestTable.create();
  const empty = await table.log.latest();
  const { snapshot } = await table.append("a", [[1, "a"]]);
  await table.append("b", [[2, "b"]]);
  await table.inPyIceberg(`t.maintenance.expire_snapshots().by_id(${snapshot.json["snapshot-id"]}).commit()`);
  expect((await table.log.advance(empty)).steps).toBeUndefined();
  await expect(table.log.snapshotAt(0n)).rejects.toMatchObject({ reason: "SNAPSHOT_TOO_OLD" });
});

test("policy follows each statement's properties, and only write properties change the key", async () => {
  const properties = { "write.delete.mode": "merge-on-read", "write.merge.isolation-level": "snapshot" };
  const table = await TestTable.create({ properties });
  const snapshot = await table.log.latest();
  expect(["delete", "update", "merge"].map((operation) => snapshot.policy(operation))).toEqual([
    { mode: "merge-on-read", isolation: "serializable" },
    { mode: "copy-on-write", isolation: "serializable" },
    { mode: "copy-on-write", isolation: "snapshot" },
  ]);
  await table.update({ action: "set-properties", updates: { "lakegate.2pc": "{}", owner: "me" } });
  expect((await table.log.latest()).metadataKey).toBe(snapshot.metadataKey);
  await table.update({ action: "remove-properties", removals: ["write.delete.mode"] });
  expect((await table.log.latest()).metadataKey).not.toBe(snapshot.metadataKey);
});

const withColumn =
  (column) =>
  ({ schemas: [schema] }) => ({
    schemas: [{ ...schema, fields: [...schema.fields, { id: 9, name: "c", required: false, ...column }] }],
  });

test("defaults are exact", async () => {
  const column = { type: "long", "initial-default": 9007199254740993n, "write-default": -1 };
  const table = await rewriteMetadata(await TestTable.create(), withColumn(column));
  expect((await table.log.latest()).layout.fields[2]).toMatchObject({
    initialDefault: 9007199254740993n,
    writeDefault: -1n,
    mappedNames: [],
  });
});

test.each([
  ["geography", withColumn({ type: "geography" })],
  ["geometry", withColumn({ type: "geometry(srid:4326)" })],
  ["encryption", () => ({ properties: { "encryption.key-id": "k" } })],
  ["Iceberg format version 4", () => ({ "format-version": 4 })],
])("%s is refused by name", async (feature, edit) => {
  const table = await rewriteMetadata(await TestTable.create(), edit);
  await expect(table.log.latest()).rejects.toMatchObject({
    reason: "UNSUPPORTED_FEATURE",
    metadata: { feature },
  });
});

test("an unknown transform is ignored by reads and refused by writes", async () => {
  const written = await TestTable.create({ partitionBy: [{ sourceId: 2, transform: { kind: "identity" } }] });
  await written.append("a", [[1, "a"]], { values: ["a"] });
  const table = await rewriteMetadata(written, ({ "partition-specs": [spec] }) => ({
    "partition-specs": [{ ...spec, fields: [{ ...spec.fields[0], transform: "zorder" }] }],
  }));
  expect((await table.live("a")).partition).toEqual({ spec: { id: 0, fields: [] }, values: [] });
  await expect(table.commit({})).rejects.toThrow(/UNSUPPORTED_FEATURE: the partition transform zorder/);
});

test("damaged files are named, and a manifest list outside the table is not opened", async () => {
  const table = await TestTable.create();
  const { snapshot } = await table.append("a", [[1, "a"]]);
  const manifest = snapshot.contents.manifests[0].record.manifest_path;
  for (const path of [manifest, snapshot.json["manifest-list"], snapshot.metadataLocation]) {
    const bytes = await readFile(path);
    // The last cut ends an Avro file exactly after its header, where it still looks whole.
    for (const length of [0, 30, bytes.length - 1, bytes.indexOf(bytes.subarray(-16)) + 16].filter(
      (end) => end < bytes.length,
    )) {
      await writeFile(path, bytes.subarray(0, length));
      await expect(table.reopen().log.latest()).rejects.toMatchObject({
        reason: "TABLE_CORRUPT",
        detail: expect.stringContaining(path),
      });
    }
    await writeFile(path, bytes);
  }
  const outside = `${await temporaryFolder()}/list.avro`;
  await copyFile(snapshot.json["manifest-list"], outside);
  const edited = await rewriteMetadata(table, () => ({
    snapshots: [{ ...snapshot.json, "manifest-list": outside }],
  }));
  await expect(edited.log.latest()).rejects.toMatchObject({ reason: "PATH_OUTSIDE_TABLE" });
});
