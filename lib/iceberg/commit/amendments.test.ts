import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { changeOf, describeChanges, field, TestTable } from "../../../test/support/iceberg.ts";
import { formatSchema } from "../../table/schema.ts";

const alter = (table, ...alterations) => table.commit({ operation: "alter", alterations });
const property = (key, value) => ({ kind: "property", key, value });
const restore = async (table, version, more = {}) =>
  table.commit({ operation: "restore", restore: await table.log.snapshotAt(version), ...more });
const POINT = { kind: "struct", fields: [field(4, "x", "int"), field(5, "y", "int")] };
const FIELDS = [field(1, "id", "int"), field(2, "v", "string"), field(3, "at", POINT)];
const BY_ID = [{ sourceId: 1, transform: { kind: "identity" } }];

describe("alterations", () => {
  test("one version makes them all, in order, and files without ids keep their meaning", async () => {
    const table = await TestTable.create({ fields: FIELDS, partitionBy: BY_ID });
    await table.append("a", [[1, "a", { x: 2, y: 3 }]], {
      schema: "id int, v string, at struct<x: int, y: int>",
      values: [1n],
    });
    const { snapshot, commit } = await alter(
      table,
      { kind: "rename-column", path: ["V"], name: "old" },
      {
        kind: "add-column",
        parent: [],
        field: field(1, "v", { kind: "array", element: field(1, "element", "long") }),
      },
      { kind: "drop-column", path: ["at", "x"] },
      { kind: "add-column", parent: ["at"], field: field(1, "x", "string") },
      { kind: "widen-column", path: ["id"], type: { kind: "long" } },
      { kind: "comment", path: ["old"], comment: "was v" },
      { kind: "comment", path: [], comment: "a table" },
    );
    expect([commit.version, commit.changes]).toEqual([2n, []]);
    expect(formatSchema(snapshot.layout.fields)).toBe(
      "id bigint, old string, at struct<y: int, x: string>, v array<bigint>",
    );
    expect(await table.rows()).toEqual([[1, "a", { y: 3, x: null }, null]]);
    const seen = `result = [len(t.schemas()), t.metadata.last_column_id, t.schema().find_field("old").doc, t.properties["comment"]]`;
    expect(await table.inPyIceberg(seen)).toEqual([2, 8, "was v", "a table"]);
    expect((await table.reopen().log.snapshotAt(1n)).layout.fields[1].name).toBe("v");
  });

  test("a widened partition column is written wide, beside its narrow files", async () => {
    const table = await TestTable.create({ fields: FIELDS.slice(0, 2), partitionBy: BY_ID });
    const [narrow, big] = [{ schema: "id int, v string", values: [1n] }, 2 ** 40];
    await table.commit({
      added: [await table.file("a", [[1, "a"]], narrow), await table.file("b", [[1, "b"]], narrow)],
    });
    await table.commit({
      alterations: [{ kind: "widen-column", path: ["id"], type: { kind: "long" } }],
      added: [await table.file("c", [[big, "c"]], { values: [BigInt(big)] })],
      removed: [await table.live("a")],
    });
    expect(await table.rows()).toEqual([
      [1, "b"],
      [big, "c"],
    ]);
    expect(await table.rows(`id = ${big}`)).toEqual([[big, "c"]]);
  });

  test("a writer's position changes with its files and conflicts with nothing, unlike a write mode", async () => {
    const table = await TestTable.create();
    const { metadataKey, hasEqualityDeletes } = await table.log.latest();
    const added = [await table.imaginaryFile("a")];
    const { snapshot } = await table.commit({ added, alterations: [property("lakegate.2pc", "{}")] });
    expect(hasEqualityDeletes).toBe(true);
    expect([snapshot.metadataKey, snapshot.properties["lakegate.2pc"], snapshot.files.size]).toEqual([
      metadataKey,
      "{}",
      1,
    ]);
    const next = await alter(
      table,
      property("lakegate.2pc", null),
      property("write.delete.mode", "merge-on-read"),
    );
    expect(next.snapshot.metadataKey).not.toBe(metadataKey);
    expect((await table.reopen().metadata()).properties).not.toHaveProperty(["lakegate.2pc"]);
  });

  test("an upgrade to format version 3 gives the old rows ids", async () => {
    const table = await TestTable.create();
    await table.append("a", [
      [1, "a"],
      [2, "b"],
    ]);
    const { snapshot } = await alter(table, property("format-version", "3"));
    expect([snapshot.protocolKey, (await table.reopen().live("a")).firstRowId]).toEqual(["3", 0n]);
    expect((await table.metadata())["next-row-id"]).toBe(2n);
    expect(await table.rows()).toHaveLength(2);
  });

  test.each([
    [{ kind: "constraint", name: "c", sql: "id > 0" }, /^UNSUPPORTED_FEATURE: CHECK constraints/],
    [{ kind: "redirect", redirect: undefined }, /^UNSUPPORTED_FEATURE: table redirect/],
    [
      { kind: "widen-column", path: ["id"], type: { kind: "double" } },
      /^UNSUPPORTED_FEATURE: widening int to double/,
    ],
    [{ kind: "drop-column", path: ["id"] }, /a partition spec uses it/],
    [{ kind: "drop-column", path: ["at", "x"] }, /equality deletes on a dropped member of at/],
    [{ kind: "drop-column", path: ["nope"] }, /no column nope/],
    [{ kind: "rename-column", path: ["v"], name: "ID" }, /ID already exists/],
    [{ kind: "add-column", parent: ["v"], field: field(1, "n", "int") }, /v is not a struct/],
    [
      { kind: "add-column", parent: [], field: field(1, "n", "int", { nullable: false }) },
      /must be nullable/,
    ],
    [{ kind: "add-column", parent: [], field: field(1, "n", "timestamp_ns") }, /needs format-version 3/],
    [property("format-version", "1"), /cannot go back/],
    [property("format-version", "4"), /^UNSUPPORTED_FEATURE/],
    [property("write.merge.mode", "quick"), /copy-on-write or merge-on-read/],
    [property("schema.name-mapping.default", "{"), /^BAD_REQUEST/],
    [property("encryption.key-id", "k"), /^UNSUPPORTED_FEATURE: encryption/],
  ])("%j is refused", async (alteration, message) => {
    const table = await TestTable.create({ fields: FIELDS, partitionBy: BY_ID });
    const keys = { path: "data/keys.parquet", sizeBytes: 1, rowCount: 1, fieldIds: [4] };
    const { snapshot } = await table.commit({ equalityDeletes: [keys] });
    await expect(table.log.prepare(snapshot, changeOf({ alterations: [alteration] }))).rejects.toThrow(
      message,
    );
  });
});

describe("restore", () => {
  test.each(["2", "3"])("files and deletes come back as they were, on format version %s", async (version) => {
    const table = await TestTable.create({ properties: { "format-version": version } });
    await table.append("a", [
      [1, "a"],
      [2, "a"],
      [3, "a"],
    ]);
    await table.append("b", [
      [4, "b"],
      [5, "b"],
    ]);
    const target = (await table.commit({ masked: [await table.mask("a", [0]), await table.mask("b", [0])] }))
      .snapshot;
    await table.commit({ masked: [await table.mask("a", [0, 1])], removed: [await table.live("b")] });
    await table.append("c", [[6, "c"]]);
    const other = table.reopen();
    const before = await other.log.latest();

    const { commit } = await restore(table, 3n);
    expect([commit.version, commit.operation]).toEqual([6n, "overwrite"]);
    expect(await table.rows()).toEqual([
      [2, "a"],
      [3, "a"],
      [5, "b"],
    ]);
    const [reloaded] = (await other.log.advance(before)).steps;
    for (const each of [commit, reloaded.commit]) expect(describeChanges(each)).toEqual(["+b", "-c", "~a"]);
    const facts = ({ files }) =>
      [...files.values()]
        .map((file) => [file.path, file.entry.sequenceNumber, file.firstRowId, file.deletes])
        .sort();
    expect(facts(await table.reopen().log.latest())).toEqual(facts(target));

    expect((await restore(table, 0n)).commit.version).toBe(7n);
    expect(await table.rows()).toEqual([]);
  });

  test("equality deletes come and go, and hide only the rows that they hid then", async () => {
    const table = await TestTable.create();
    await table.commit({ added: [await table.imaginaryFile("a")] });
    const keys = { path: join("data", "keys.parquet"), sizeBytes: 1, rowCount: 1, fieldIds: [1] };
    await table.commit({ equalityDeletes: [keys], added: [await table.imaginaryFile("b")] });
    const { commit } = await restore(table, 1n);
    expect([commit.operation, describeChanges(commit)]).toEqual(["overwrite", ["-b", "~a"]]);
    await restore(table, 2n);
    const other = table.reopen();
    expect([(await other.live("a")).deletes.length, (await other.live("b")).deletes.length]).toEqual([1, 0]);
  });

  test("the schema comes back with its types still wide, and the properties stay", async () => {
    const table = await TestTable.create({ fields: FIELDS.slice(0, 2) });
    await table.append("a", [[1, "a"]], { schema: "id int, v string" });
    await alter(
      table,
      { kind: "widen-column", path: ["id"], type: { kind: "long" } },
      { kind: "drop-column", path: ["v"] },
      property("lakegate.2pc", "{}"),
    );
    const { snapshot } = await restore(table, 1n, { alterations: [property("note", "restored")] });
    expect(formatSchema(snapshot.layout.fields)).toBe("id bigint, v string");
    expect(snapshot.properties).toMatchObject({ "lakegate.2pc": "{}", note: "restored" });
    expect(await table.rows()).toEqual([[1, "a"]]);
  });

  test("position-delete files cannot come back after an upgrade", async () => {
    const table = await TestTable.create();
    await table.append("a", [
      [1, "a"],
      [2, "a"],
    ]);
    await table.commit({ masked: [await table.mask("a", [0])] });
    await table.commit({ removed: [await table.live("a")], alterations: [property("format-version", "3")] });
    await expect(restore(table, 2n)).rejects.toThrow(/^UNSUPPORTED_FEATURE: position-delete files/);
    await restore(table, 1n);
    expect(await table.rows()).toHaveLength(2);
  });
});
