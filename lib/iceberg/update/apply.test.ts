import { describe, expect, test } from "vitest";
import { TestTable, temporaryFolder } from "../../../test/support/iceberg.ts";
import { python } from "../../../test/support/python.ts";
import { systemEnvironment } from "../../environment.ts";
import { encodeMetadata } from "../metadata/codec.ts";
import { formatJson, parseJson } from "../metadata/json.ts";
import { applyUpdates } from "./apply.ts";
import { metadataFromCreate } from "./new-table.ts";
import { parseCommitRequest, parseCreateRequest } from "./request.ts";
import { checkRequirements } from "./requirements.ts";

const ID = 9007199254740993n;
const column = (id, name, type = "long") => ({ id, name, type, required: false });
const schema = (...fields) => ({ type: "struct", fields });
const snapshot = (id, sequence, more = {}) => ({
  action: "add-snapshot",
  snapshot: {
    "snapshot-id": id,
    "sequence-number": sequence,
    "timestamp-ms": Date.now(),
    "manifest-list": "/t/list.avro",
    summary: { operation: "append" },
    ...more,
  },
});
const point = (name, id, type = "branch") => ({
  action: "set-snapshot-ref",
  "ref-name": name,
  type,
  "snapshot-id": id,
});
const statistics = { "snapshot-id": ID, "statistics-path": "/t/s", "file-size-in-bytes": 1 };
const fullStatistics = { ...statistics, "file-footer-size-in-bytes": 1, "blob-metadata": [] };
const bucket = { "source-id": 1, "field-id": 1000, name: "b", transform: "bucket[4]" };
const ascending = { "source-id": 1, transform: "identity", direction: "asc", "null-order": "nulls-first" };

const request = (parts) =>
  parseCommitRequest(
    parseJson(formatJson({ requirements: [], updates: [], ...parts }), "BAD_REQUEST", "test"),
  );
const apply = (metadata, ...updates) => applyUpdates(metadata, request({ updates }).updates, Date.now());
const creation = parseCreateRequest({ name: "t", schema: schema(column(7, "id")) });
const base = apply(metadataFromCreate(creation, "/t", systemEnvironment), snapshot(ID, 1), point("main", ID));

describe("updates", () => {
  test.each([
    [
      "a schema",
      [
        { action: "add-schema", schema: { ...schema(column(1, "id"), column(2, "v")), "schema-id": 1 } },
        { action: "set-current-schema", "schema-id": -1 },
      ],
    ],
    [
      "a spec",
      [
        { action: "add-spec", spec: { "spec-id": 1, fields: [bucket] } },
        { action: "set-default-spec", "spec-id": -1 },
      ],
    ],
    [
      "a sort order",
      [
        { action: "add-sort-order", "sort-order": { "order-id": 1, fields: [ascending] } },
        { action: "set-default-sort-order", "sort-order-id": -1 },
      ],
    ],
    ["a snapshot", [snapshot(5, 2, { "parent-snapshot-id": ID }), point("main", 5)]],
    ["a tag", [{ ...point("t", ID, "tag"), "max-ref-age-ms": 9 }]],
    ["a removed branch", [point("b", ID), { action: "remove-snapshot-ref", "ref-name": "b" }]],
    [
      "a removed snapshot",
      [snapshot(5, 2), point("t", 5, "tag"), { action: "remove-snapshots", "snapshot-ids": [5] }],
    ],
    [
      "properties",
      [
        { action: "set-properties", updates: { a: "1", b: "2" } },
        { action: "remove-properties", removals: ["a"] },
      ],
    ],
    ["a location", [{ action: "set-location", location: "/u" }]],
    [
      "statistics",
      [
        { action: "set-statistics", statistics: fullStatistics },
        { action: "set-partition-statistics", "partition-statistics": statistics },
      ],
    ],
    [
      "removed statistics",
      [
        { action: "set-statistics", statistics: fullStatistics },
        { action: "set-partition-statistics", "partition-statistics": statistics },
        { action: "remove-statistics", "snapshot-id": ID },
        { action: "remove-partition-statistics", "snapshot-id": ID },
      ],
    ],
    [
      "a removed spec and schema",
      [
        { action: "add-spec", spec: { "spec-id": 1, fields: [bucket] } },
        { action: "remove-partition-specs", "spec-ids": [1] },
        { action: "add-schema", schema: { ...schema(column(2, "v")), "schema-id": 1 } },
        { action: "remove-schemas", "schema-ids": [1] },
      ],
    ],
  ])("%s comes out as in PyIceberg", async (_name, updates) => {
    const [ours, theirs] = await python.run(
      `
      import json
      from pydantic import TypeAdapter
      from pyiceberg.table.metadata import TableMetadataUtil
      from pyiceberg.table.update import TableUpdate, update_table_metadata
      base, ours = (TableMetadataUtil.parse_raw(text) for text in args[:2])
      theirs = update_table_metadata(base, tuple(TypeAdapter(list[TableUpdate]).validate_json(args[2])))
      result = [json.loads(each.model_dump_json(exclude={"last_updated_ms"})) for each in (ours, theirs)]`,
      [String(encodeMetadata(base)), String(encodeMetadata(apply(base, ...updates))), formatJson(updates)],
    );
    expect(ours).toEqual(theirs);
  });

  test("a schema that the table has keeps its id, whatever the client calls it", () => {
    const again = { action: "add-schema", schema: { ...schema(column(1, "id")), "schema-id": 8 } };
    const next = apply(base, again, { action: "set-current-schema", "schema-id": -1 });
    expect([next.schemas.length, next["current-schema-id"]]).toEqual([1, 0]);
  });

  test("only the last of a commit's snapshots was ever current", () => {
    const next = apply(base, snapshot(5, 2), point("main", 5), snapshot(6, 3), point("main", 6));
    expect(next["snapshot-log"].map((entry) => entry["snapshot-id"])).toEqual([ID, 6n]);
  });

  test("row ids are handed out once", () => {
    const rows = (first) => ({ "first-row-id": first, "added-rows": 10 });
    const next = apply(
      base,
      { action: "upgrade-format-version", "format-version": 3 },
      snapshot(5, 2, rows(0)),
    );
    expect(next["next-row-id"]).toBe(10n);
    expect(() => apply(next, snapshot(6, 3, rows(9)))).toThrow(/CONCURRENT_TRANSACTION/);
    expect(() => apply(next, snapshot(6, 3))).toThrow(/BAD_REQUEST.*first-row-id/);
  });

  test("encryption keys come and go", () => {
    const key = { "key-id": "k", "encrypted-key-metadata": "AA==" };
    const next = apply(base, { action: "add-encryption-key", "encryption-key": key });
    expect(next["encryption-keys"]).toEqual([key]);
    expect(
      apply(next, { action: "remove-encryption-key", "key-id": "k" })["encryption-keys"],
    ).toBeUndefined();
  });

  test.each([
    [{ action: "add-view-version" }, /BAD_REQUEST.*unknown action add-view-version/],
    [{ action: "assign-uuid", uuid: crypto.randomUUID() }, /UUID cannot change/],
    [{ action: "upgrade-format-version", "format-version": 1 }, /cannot go back/],
    [{ action: "set-current-schema", "schema-id": -1 }, /none was added/],
    [{ action: "set-default-spec", "spec-id": 4 }, /would not exist/],
    [{ action: "set-default-sort-order", "sort-order-id": 4 }, /would not exist/],
    [{ action: "remove-schemas", "schema-ids": [0] }, /would not exist/],
    [{ action: "add-schema", schema: schema(column(1, "a"), column(1, "b")) }, /id 1 occurs twice/],
    [{ action: "add-schema", schema: schema(column(1, "a", "text")) }, /unknown type text/],
    [point("main", 4), /unknown snapshot 4/],
    [point("main", ID, "tag"), /must be a branch/],
    [snapshot(2n ** 63n, 2), /does not fit 64 bits/],
    [snapshot(5, 1), /CONCURRENT_TRANSACTION.*not above the last/],
  ])("refusal %#", (update, message) => {
    expect(() => apply(base, update)).toThrow(message);
  });
});

describe("requirements", () => {
  const check = (metadata, requirement) => () =>
    checkRequirements(metadata, request({ requirements: [requirement] }).requirements);

  test.each([
    ["assert-table-uuid", "uuid", base["table-uuid"], "other"],
    ["assert-ref-snapshot-id", "snapshot-id", ID, ID - 1n],
    ["assert-ref-snapshot-id", "ref", "main", "constructor"],
    ["assert-last-assigned-field-id", "last-assigned-field-id", 1, 7],
    ["assert-current-schema-id", "current-schema-id", 0, 1],
    ["assert-last-assigned-partition-id", "last-assigned-partition-id", 999, 1000],
    ["assert-default-spec-id", "default-spec-id", 0, 1],
    ["assert-default-sort-order-id", "default-sort-order-id", 0, 1],
  ])("%s compares %s", (type, key, right, wrong) => {
    const requirement = (value) => ({ type, ref: "main", "snapshot-id": ID, [key]: value });
    expect(check(base, requirement(right))).not.toThrow();
    expect(check(base, requirement(wrong))).toThrow(/CONCURRENT_TRANSACTION/);
  });

  test("absence can be required, and an unknown type is an error", () => {
    expect(check(base, { type: "assert-ref-snapshot-id", ref: "b", "snapshot-id": null })).not.toThrow();
    expect(check(base, { type: "assert-ref-snapshot-id", ref: "main", "snapshot-id": null })).toThrow(/main/);
    expect(check(undefined, { type: "assert-create" })).not.toThrow();
    expect(check(base, { type: "assert-create" })).toThrow(/already exists/);
    expect(check(base, { type: "assert-view-uuid" })).toThrow(/BAD_REQUEST.*unknown type assert-view-uuid/);
  });
});

test("a staged table appears with its first rows, once", async () => {
  const location = await temporaryFolder();
  const { format } = new TestTable({ location });
  const staged = format.stageTable(location, creation);
  expect(await format.discover(location)).toBeUndefined();
  const text = await python.run(
    `
    from pyiceberg.catalog.noop import NoopCatalog
    from pyiceberg.io import load_file_io
    from pyiceberg.table import CommitTableRequest, CreateTableTransaction, StagedTable, TableIdentifier
    from pyiceberg.table.metadata import TableMetadataUtil
    from pyiceberg.table.update import AssertCreate
    t = StagedTable(("a", "t"), TableMetadataUtil.parse_raw(args), None, load_file_io(), NoopCatalog("none"))
    x = CreateTableTransaction(t)
    x.append(table("id bigint", [[1]]))
    result = CommitTableRequest(identifier=TableIdentifier(namespace=["a"], name="t"),
                                requirements=(AssertCreate(),), updates=x._updates).model_dump_json()`,
    String(encodeMetadata(staged)),
  );
  const commit = parseCommitRequest(parseJson(text, "BAD_REQUEST", "test"));
  const { state } = await format.createTable(location, commit);
  expect(state.metadata["table-uuid"]).toBe(staged["table-uuid"]);
  expect(await python.icebergRows(state.metadataLocation)).toEqual([[1]]);
  await expect(format.createTable(location, commit)).rejects.toMatchObject({ reason: "ALREADY_EXISTS" });
});

test("a client can neither move a table nor write a commit record", async () => {
  const table = await TestTable.create();
  await expect(table.update({ action: "set-location", location: `${table.root}/../other` })).rejects.toThrow(
    /set-location/,
  );
  const forged = snapshot(5n, 1n, { summary: { operation: "append", "lakegate.commit": "{}" } });
  await expect(table.update(forged)).rejects.toThrow(/lakegate.commit is reserved/);
});
