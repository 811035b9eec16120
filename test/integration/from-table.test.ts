import { cp, mkdtemp, readdir, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { timestampNow } from "@bufbuild/protobuf/wkt";
import { afterAll, afterEach, describe, expect, test } from "vitest";
import { connect, RedirectState } from "../../clients/typescript/index.ts";
import { Faults, task } from "../support/faults.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  fragment,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  Lake,
  refusal,
  type TestTable,
} from "../support/lake.ts";
import { Holder } from "./writer-support.ts";

const folder = await mkdtemp(join(tmpdir(), "lakegate-auth-"));
const authFile = join(folder, "auth.json");
const GRANTS = { root: { admin: ["*"] }, loader: { write: ["*"], read: ["open.*"] } };
const tokens = Object.entries(GRANTS).map(([principal, grants]) => ({
  principal,
  token: `secret-token-of-${principal}`,
  ...grants,
}));
await writeFile(authFile, JSON.stringify({ tokens }));
const faults = new Faults();
const lake = await Lake.start({ authFile }, faults.seams);
const [root, loader] = tokens.map(({ token }) => connect(lake.server.address, { token }));
lake.client.close();
lake.client = root;
afterEach(() => faults.clear());
afterAll(async () => {
  loader.close();
  await lake.stop();
  await rm(folder, { recursive: true });
});

const rowsOf = (text: string) => text.split(" ").map(([id, ...v]) => [Number(id), v.join("")]);
const from = ({ name }: { name: string }, more = {}) =>
  ({ source: { case: "fromTable", value: { table: name, ...more } } }) as const;
const copy = ({ name }: TestTable, rows: ReturnType<typeof from>, more = {}) =>
  root.statements.append({ table: name, rows, ...more });

describe.each([
  { to: DELTA_COPY, of: ICEBERG_POSITIONS },
  { to: DELTA_VECTORS, of: DELTA_COPY },
  { to: ICEBERG_COPY, of: DELTA_VECTORS },
  { to: ICEBERG_POSITIONS, of: ICEBERG_COPY },
])("into $to.name", ({ to, of }) => {
  test("append, merge and overwrite take the live rows of a version", async () => {
    const [source, table] = [await lake.table(of, [rowsOf("1a 2b 3c")]), await lake.table(to)];
    const version = await source.version();
    await source.delete("id = 2");
    await copy(table, from(source));
    const columns = ["*", "upper(v) AS v"];
    const merge = {
      table: table.name,
      on: ["id"],
      rows: from(source, { version, where: "id < 3", columns }),
    };
    expect(await root.statements.merge(merge)).toMatchObject({ rowsInserted: 1n, rowsUpdated: 1n });
    const rows = from(source, { where: "id = 3", columns: ["id + 1 AS id", "v"] });
    await root.statements.overwrite({ table: table.name, where: "id > 2", rows });
    expect(await table.rows()).toEqual(rowsOf("1A 2B 4c"));
  });

  test("a statement that reads its own table is planned again when those rows change", async () => {
    const table = await lake.table(to, [rowsOf("1a 2b")]);
    const writing = faults.pause(task("write"));
    const copying = copy(table, from(table, { where: "id = 1", columns: ["id + 2 AS id", "v"] }));
    await writing.reached;
    await table.update("id = 1", { v: "'x'" });
    writing.resume();
    await copying;
    expect(await table.rows()).toEqual(rowsOf("1x 2b 3x"));
  });
});

test("with a read version, the table's own rows are those of that version, and are a read", async () => {
  const table = await lake.table(DELTA_COPY, [rowsOf("1a 2b")]);
  const readVersion = await table.version();
  await table.update("id = 1", { v: "'x'" });
  const own = (id: number, more = {}) =>
    from(table, { where: `id = ${id}`, columns: ["id + 2 AS id", "v"], ...more });
  expect((await refusal(copy(table, own(1), { readVersion }))).reason).toBe("CONCURRENT_DELETE_READ");
  await root.statements.merge({ table: table.name, on: ["id"], rows: own(2), readVersion });
  await copy(table, own(1, { version: readVersion }), { readVersion });
  expect(await table.rows()).toEqual(rowsOf("1x 2b 3a 4b"));
});

test("types survive from Delta to Iceberg and back, and a renamed column has its new name", async () => {
  const schema = `id bigint, d decimal(38,10), n timestamp_ntz, t timestamp, day date, b binary, f float,
    s struct<a: int, l: array<struct<x: decimal(5,2)>>>, m map<string, array<date>>`;
  const properties = { "delta.columnMapping.mode": "name" };
  const first = await lake.table(DELTA_COPY, [], { schema, properties });
  await first.append([], { rows: await first.input([[1], [2]], "id bigint") });
  await first.update("id = 1", {
    d: "1234567890123456789012345678.0123456789",
    n: "TIMESTAMP_NTZ '1500-01-02 03:04:05.678901'",
    t: "TIMESTAMP '2024-01-02 03:04:05.678901'",
    day: "DATE '0001-01-01'",
    b: "X'00ff'",
    f: "0.1",
    s: "named_struct('a', 1, 'l', array(named_struct('x', 1.25), NULL))",
    m: "map('k', array(DATE '2020-02-29'))",
  });
  await root.tables.alterTable({
    table: first.name,
    alterations: [{ kind: { case: "renameColumn", value: { column: "day", newName: "born" } } }],
  });
  const [second, third] = [
    await lake.table(ICEBERG_COPY, [], { schema: "id bigint" }),
    await lake.table(DELTA_COPY, [], { schema: "id bigint" }),
  ];
  await copy(second, from(first), { evolveSchema: true });
  await copy(third, from(second), { evolveSchema: true });
  const expected = await first.rows();
  expect(expected[0]).not.toContain(null);
  expect(await third.rows()).toEqual(expected);
  expect(await second.scan()).toEqual(expected);
  expect((await third.describe()).schema).toBe((await first.describe()).schema);
});

test("a uuid stays one or becomes text, NULL fits any column, and no value is rounded", async () => {
  const uuid = "f79c3e09-677c-4bbd-a479-3f349cb785e7";
  const source = await lake.table(ICEBERG_COPY, [[[1, uuid]]], { schema: "id bigint, v uuid" });
  const [same, text] = [
    await lake.table(ICEBERG_COPY, [], { schema: "id bigint, v uuid" }),
    await lake.table(DELTA_COPY, [], { schema: "id bigint, v string, at timestamp" }),
  ];
  await copy(same, from(source));
  await copy(text, from(source, { columns: ["*", "NULL AS at"] }));
  expect(await same.rows()).toEqual(await source.rows());
  expect(await text.rows()).toEqual([[1, uuid, null]]);
  const error = await refusal(copy(text, from(source, { columns: ["id + 0.5 AS id"] })));
  expect(error.message).toContain("cannot hold the value 1.5");
});

test("an empty source adds nothing, and empties what it overwrites", async () => {
  const [source, table] = [await lake.table(ICEBERG_COPY), await lake.table(DELTA_COPY, [rowsOf("1a 2b")])];
  const version = await table.version();
  expect((await copy(table, from(source))).version).toBe(version);
  expect((await root.statements.merge({ table: table.name, on: ["id"], rows: from(source) })).version).toBe(
    version,
  );
  await root.statements.overwrite({ table: table.name, where: "id = 1", rows: from(source) });
  expect(await table.rows()).toEqual(rowsOf("2b"));
});

test("a source of several tasks is read once, waits in storage, and is removed", async () => {
  const rows = Array.from({ length: 260 }, (_, id) => [id, "a"]);
  const source = await lake.table(DELTA_COPY, [rows], { partitionBy: ["id"] });
  const table = await lake.table(ICEBERG_COPY, [], { schema: "id bigint" });
  faults.clear();
  await root.statements.merge({ table: table.name, on: ["id"], rows: from(source), evolveSchema: true });
  expect(faults.calls.filter((call) => call === "run scan")).toHaveLength(2);
  expect(faults.calls.filter((call) => /^adopt .*staging/.test(call))).toHaveLength(2);
  expect(await readdir(join(lake.warehouse, "_lakegate/staging"))).toEqual([]);
  expect(await table.rows()).toEqual(rows);
});

test("a key set's rows may be a table's", async () => {
  const [keys, table] = [
    await lake.table(ICEBERG_COPY, [rowsOf("1a 2b")]),
    await lake.table(DELTA_COPY, [rowsOf("1a 2b")]),
  ];
  const readVersion = await table.version();
  await table.delete("id = 1");
  const commit = async (where: string) =>
    table.commit({
      readVersion,
      readSet: { keySets: [{ columns: ["id"], rows: from(keys, { where }) }] },
      fragments: [fragment.add(await table.writeFile(rowsOf("3c")))],
    });
  expect((await refusal(commit("id = 1"))).reason).toBe("CONCURRENT_DELETE_READ");
  await commit("id = 2");
  expect(await table.rows()).toEqual(rowsOf("2b 3c"));
});

test("a resend is answered as the first try was, and a refused one shuts the first try out", async () => {
  const [source, table] = [await lake.table(DELTA_COPY, [rowsOf("1a")]), await lake.table(DELTA_COPY)];
  await copy(table, from(source), { requestId: "load" });
  await source.append(rowsOf("2b"));
  const resend = { firstSentAt: timestampNow() };
  expect(await copy(table, from(source), { requestId: "load", ...resend })).toMatchObject({
    replayed: true,
    rowsInserted: 1n,
  });
  const other = await Lake.start({ warehouse: lake.warehouse });
  const writing = faults.pause(task("write"));
  const request = { table: table.name, rows: from(source), requestId: "stalls" };
  const stalled = refusal(root.statements.append(request));
  await writing.reached;
  await other.client.tables.dropTable({ table: source.name });
  expect((await refusal(other.client.statements.append({ ...request, ...resend }))).reason).toBe(
    "TABLE_NOT_FOUND",
  );
  writing.resume();
  await stalled;
  await other.stop();
  expect(await table.rows()).toEqual(rowsOf("1a"));
});

test("an epoch takes a table's rows, unless their order or their version would matter", async () => {
  const [source, table] = [await lake.table(ICEBERG_COPY, [rowsOf("1a 2b")]), await lake.table(DELTA_COPY)];
  const holder = await Holder.open(table, ["id"]);
  const refused = async (more) => (await refusal(holder.prepare(1, more))).message;
  expect(await refused({ rows: from(table) })).toContain("fromTable needs a version");
  expect(await refused({ rows: from(source), operationColumn: "v" })).toContain("have none");
  await holder.prepare(1, { rows: from(source) });
  await holder.commit(1);
  const rows = from(table, { where: "id = 1", columns: ["3 AS id", "v"] });
  await holder.prepare(2, { statement: { case: "append", value: { rows } }, reserveFor: { seconds: 0n } });
  await table.update("id = 1", { v: "'x'" });
  expect((await refusal(holder.commit(2))).reason).toBe("CONCURRENT_DELETE_READ");
  expect(await table.rows()).toEqual(rowsOf("1x 2b"));
});

test("a backfill refuses a table's rows that hold a key twice", async () => {
  const [source, table] = [await lake.table(DELTA_COPY, [rowsOf("1a 1b")]), await lake.table(DELTA_COPY)];
  const holder = await Holder.open(table, ["id"]);
  expect((await refusal(holder.prepare(1, { rows: from(source) }))).reason).toBe("DUPLICATE_SOURCE_KEY");
});

test("a source that has moved is followed, and its redirect never leads the write astray", async () => {
  const [source, table] = [await lake.table(DELTA_COPY, [rowsOf("1a")]), await lake.table(DELTA_COPY)];
  const destination = join(lake.warehouse, "moved");
  for (const state of [RedirectState.ENABLE_IN_PROGRESS, RedirectState.READY]) {
    if (state === RedirectState.READY) await cp(source.location, destination, { recursive: true });
    await root.tables.setRedirect({ table: source.name, state, destination });
  }
  await copy(table, from(source));
  expect((await refusal(copy(table, from(source, { version: 1n })))).message).toContain(
    "TABLE_REDIRECTED: fromTable",
  );
  expect([await table.rows(), await source.scan()]).toEqual([rowsOf("1a"), rowsOf("1a")]);
});

test("a bad source is refused by name", async () => {
  const [source, table] = [await lake.table(DELTA_COPY, [rowsOf("1a")]), await lake.table(DELTA_COPY)];
  const cases = [
    [from({ name: "" }), "BAD_REQUEST: fromTable names no table"],
    [from({ name: "test.none" }), "TABLE_NOT_FOUND: fromTable test.none: there is no table"],
    [from(source, { version: 9n }), "VERSION_NOT_FOUND: fromTable"],
    [from(source, { where: "w = 1" }), "BAD_EXPRESSION: fromTable"],
    [from(source, { columns: ["id + 1"] }), "id + 1 needs a name"],
    [from(source, { columns: ["id", "v AS ID"] }), "two columns are named ID"],
    [from(source, { columns: ["id", "v AS w"] }), "SCHEMA_MISMATCH: the table has no column w"],
  ] as const;
  for (const [rows, message] of cases) expect((await refusal(copy(table, rows))).message).toContain(message);
});

test("the caller must be able to read the source, wherever it is named, and whether or not it exists", async () => {
  const { name: table } = await lake.table(DELTA_COPY, [rowsOf("1a")]);
  for (const name of [table, "test.none"]) {
    const rows = from({ name });
    const readSet = { keySets: [{ columns: ["id"], rows }] };
    async function* upload() {
      yield { part: { case: "append", value: { table, readSet } } } as const;
    }
    const calls = [
      loader.statements.merge({ table, rows }),
      loader.statements.delete({ table, readSet }),
      loader.statements.upload(upload()),
      loader.commits.commit({ table, readSet }),
      loader.transactions.transact({ tables: [{ table, readSet }] }),
      loader.transactions.transact({
        tables: [{ table, steps: [{ kind: { case: "merge", value: { rows } } }] }],
      }),
      loader.writers.prepare({ table, rows }),
      loader.writers.prepare({ table, statement: { case: "update", value: { readSet } } }),
    ];
    for (const error of await Promise.all(calls.map(refusal)))
      expect(error.message).toContain(`loader has no read right on ${name}`);
  }
  await root.tables.createTable({ table: "open.source", schema: "id bigint" });
  await loader.statements.append({ table, rows: from({ name: "open.source" }) });
});
