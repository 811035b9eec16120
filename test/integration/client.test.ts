import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { tableFromArrays } from "apache-arrow";
import { afterAll, afterEach, describe, expect, test } from "vitest";
import { ConflictError, FencedError, Lakegate, OutcomeUnknownError } from "../../clients/typescript/index.ts";
import { Faults, fails, losesReply, PUBLISH } from "../support/faults.ts";
import { DELTA_COPY, ICEBERG_COPY, Lake, type TableOptions, type Variant } from "../support/lake.ts";
import { python } from "../support/python.ts";

const faults = new Faults();
const lake = await Lake.start({ logLevel: "silent" }, faults.seams);
const client = new Lakegate(lake.server.address, { writer: "job" });
const impatient = new Lakegate(lake.server.address, { resendForMs: 0 });
afterEach(() => faults.clear());
afterAll(async () => {
  client.close();
  impatient.close();
  await lake.stop();
});

/** A table as the client has it, and as the independent readers do. */
async function open(rows: unknown[][] = [], options: TableOptions = {}, variant: Variant = DELTA_COPY) {
  const actual = await lake.table(variant, rows.length > 0 ? [rows] : [], options);
  return { table: await client.table(actual.name), actual };
}

describe.each([DELTA_COPY, ICEBERG_COPY])("on $name", (variant) => {
  test("every statement takes objects", async () => {
    const { table, actual } = await open([], {}, variant);
    await table.overwrite([{ ID: 1, v: "a" }]);
    await table.append([{ id: 2n }, { id: 3, v: "c" }]);
    await table.update({ where: "id = 2", set: { v: "'b'" } });
    await table.delete({ where: "id = 1" });
    const clauses = [
      { when: "matched", condition: "source.gone", action: "delete" },
      { when: "not matched", action: "insert" },
    ] as const;
    const merged = await table.merge(
      [
        { id: 3, gone: true },
        { id: 4, v: "d" },
      ],
      { on: ["id"], clauses },
    );
    expect(merged).toMatchObject({ version: 5n, rowsInserted: 1n, rowsDeleted: 1n });
    await table.append([{ id: 5, n: 7n }], { evolveSchema: true });
    expect(await actual.rows()).toEqual([
      [2, "b", null],
      [4, "d", null],
      [5, null, 7],
    ]);
    expect(await table.rows({ version: 1n, columns: ["v"] })).toEqual([{ v: "a" }]);
  });

  test("values keep every digit, on the way in and out", async () => {
    const schema =
      "a bigint, b decimal(38,10), c date, d timestamp, e timestamp_ntz, f binary, g string, h boolean, i double, " +
      "j struct<x: array<decimal(5,2)>, y: timestamp>, k map<string, int>";
    const { table, actual } = await open([], { schema }, variant);
    const row = {
      a: -(2n ** 63n),
      b: "-1234567890123456789012345678.0123456789",
      c: "0001-01-01",
      d: "1969-12-31T23:59:59.999999Z",
      e: "9999-12-31T23:59:59.000001",
      f: Uint8Array.of(0, 255),
      g: "\ufeffé",
      h: false,
      i: Number.NaN,
      j: { x: ["0.50", null], y: null },
      k: new Map([["k", 1]]),
    };
    const empty = Object.fromEntries(Object.keys(row).map((name) => [name, null]));
    await table.append([empty, row]);
    expect(await table.rows()).toEqual([empty, row]);
    expect((await actual.rows())[1]).toEqual([
      ...["-9223372036854775808", row.b, row.c, row.d, row.e, "00ff", row.g, false, "NaN", row.j, [["k", 1]]],
    ]);
  });
});

test("a value that would be changed is refused before anything is sent", async () => {
  const schema = "a int, b bigint, c decimal(5,2), d date, e timestamp_ntz, f string, g struct<x: int>";
  const { table, actual } = await open([], { schema });
  for (const row of [
    ...[{ a: 2 ** 31 }, { a: 1.5 }, { b: 2 ** 53 }, { c: "1.005" }, { c: 1000 }, { d: "2026-02-30" }],
    ...[{ d: new Date(1) }, { e: "2026-03-01T09:00:00+02:00" }, { f: 7 }, { g: { y: 1 } }],
  ]) {
    await expect(table.append([row])).rejects.toThrow("cannot hold");
  }
  expect(await table.append([])).toMatchObject({ rowsInserted: 0n });
  expect(await actual.version()).toBe(0n);
});

test("a large stream is sent again whole after a failure, and commits once", async () => {
  const { table, actual } = await open();
  async function* batches() {
    for (let start = 0; start < 3000; start += 1000) {
      const id = BigInt64Array.from({ length: 1000 }, (_, index) => BigInt(start + index));
      yield* tableFromArrays({ id, v: Array.from(id, () => randomBytes(500).toString("hex")) }).batches;
    }
  }
  faults.on((method) => method === "put", losesReply);
  expect(await table.append(batches())).toMatchObject({ version: 1n, rowsInserted: 3000n });
  expect(faults.calls.filter((call) => call.startsWith("put ")).length).toBeGreaterThan(1);
  const stored = await actual.rows();
  expect(stored.map(([id]) => id)).toEqual([...Array(3000).keys()]);
  expect(new Set(stored.map(([, v]) => v)).size).toBe(3000);
  let rows = 0;
  for await (const batch of table.batches()) rows += batch.numRows;
  expect(rows).toBe(3000);
});

test("a stream that changes its schema writes nothing", async () => {
  const { table, actual } = await open();
  async function* batches() {
    yield* tableFromArrays({ id: BigInt64Array.of(1n) }).batches;
    yield* tableFromArrays({ v: ["a"] }).batches;
  }
  await expect(table.append(batches())).rejects.toThrow("one schema");
  expect(await actual.version()).toBe(0n);
});

test("an unknown outcome names the id that settles it", async () => {
  const { table, actual } = await open();
  faults.on(PUBLISH, fails, Infinity);
  const error = await (await impatient.table(table.name)).append([{ id: 1 }]).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(OutcomeUnknownError);
  faults.clear();
  await table.append([{ id: 1 }], { requestId: error.requestId, firstSentAt: error.firstSentAt });
  expect(await actual.rows()).toEqual([[1, null]]);
});

test("a handle does not write to a later table of its name", async () => {
  const first = await client.createTable("client.again", { schema: "id int", format: "iceberg" });
  await first.drop({ purge: true });
  const second = await client.createTable("client.again", { schema: "id int" });
  await expect(first.delete({ where: "true" })).rejects.toMatchObject({ reason: "TABLE_REPLACED" });
  expect((await client.createTable("client.again", { schema: "id int", ifNotExists: true })).id).toBe(
    second.id,
  );
  expect(await client.listTables("client")).toMatchObject([{ tableId: second.id }]);
});

describe("a transaction", () => {
  test("runs again when a row that it only read has changed, and not for another row", async () => {
    const { table, actual } = await open([
      [1, "a"],
      [2, "b"],
    ]);
    const rivals = ["id = 1", "id = 2"];
    const result = await table.transaction(async (transaction) => {
      const [{ v }] = await transaction.rows({ where: "id = 1" });
      await actual.update(rivals.shift(), { v: "'x'" });
      transaction.append([{ id: 3, v }]);
      return v;
    });
    expect(result).toMatchObject({ value: "x", attempts: 2, version: 4n });
    expect(await actual.rows()).toEqual([
      [1, "x"],
      [2, "x"],
      [3, "x"],
    ]);
  });

  test("throws its conflict when it has no attempt left", async () => {
    const { table } = await open([[1, "a"]]);
    const body = async (transaction) => {
      await transaction.scan();
      await table.append([{ id: 2 }]);
      transaction.delete({ where: "id = 1" });
    };
    const error = await table.transaction(body, { maxAttempts: 1 }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(ConflictError);
    expect(error).toMatchObject({
      reason: "CONCURRENT_APPEND",
      winningVersion: 2n,
      winningWriter: "job",
      tier: "row",
    });
  });

  test("commits a job's files, once for its id", async () => {
    const { table, actual } = await open([[1, "a"]]);
    const body = async (transaction) => {
      const [file] = await transaction.files({ where: "id = 1" });
      await python.writeParquet(join(table.location, "new.parquet"), actual.schema, [[1, "z"]]);
      transaction.rewriteFile(file.path, ["new.parquet"]);
    };
    expect(await table.transaction(body, { requestId: "r" })).toMatchObject({ version: 2n, replayed: false });
    expect(await table.transaction(body, { requestId: "r" })).toMatchObject({
      version: 2n,
      replayed: true,
      attempts: 0,
    });
    expect(await actual.rows()).toEqual([[1, "z"]]);
  });
});

describe("a writer", () => {
  test("that is opened again finishes what was prepared, and fences the old one", async () => {
    const { table, actual } = await open();
    const old = await table.openWriter("w", { keyColumns: ["id"] });
    await old.write({ rows: [{ id: 1, v: "a" }], state: "1" });
    await old.prepare({ rows: [{ id: 1, v: "b", op: "u" }], operationColumn: "op", state: "2" });
    expect(await actual.rows()).toEqual([[1, "a"]]);
    const next = await table.openWriter("w");
    expect(next.state).toBe("2");
    await expect(old.write({ state: "3" })).rejects.toBeInstanceOf(FencedError);
    await next.prepare({ files: [await actual.writeFile([[9, "never"]])], state: "3" });
    const last = await table.openWriter("w", { prepared: "abort" });
    await last.write({ rows: [{ id: 2, v: "x".repeat(3_000_000) }], state: "3" });
    await last.write({ statement: { kind: "update", where: "id = 2", set: { v: "'c'" } }, state: "4" });
    expect(await actual.rows()).toEqual([
      [1, "b"],
      [2, "c"],
    ]);
    expect(last.status).toMatchObject({ committedEpoch: 4n, state: "4" });
  });

  test("repeats a write that failed as the same epoch, and sends none that waited behind it", async () => {
    const { table, actual } = await open();
    const writer = await (await impatient.table(table.name)).openWriter("w");
    const epoch = (id: number) => ({ rows: [{ id }], state: String(id) });
    faults.on(PUBLISH, fails, Infinity);
    const outcomes = await Promise.allSettled([writer.write(epoch(1)), writer.write(epoch(2))]);
    expect(outcomes).toMatchObject([
      { reason: { code: "UNAVAILABLE" } },
      { reason: { message: expect.stringContaining("Not sent") } },
    ]);
    faults.clear();
    await Promise.all([writer.write(epoch(1)), writer.write(epoch(2))]);
    expect(await actual.rows()).toEqual([
      [1, null],
      [2, null],
    ]);
  });
});
