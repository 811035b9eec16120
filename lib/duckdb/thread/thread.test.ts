import { afterAll, expect, test } from "vitest";
import { variantCall, variantJson } from "../../variant/sql.ts";
import { Database } from "../database.ts";
import type { Queries } from "../queries.ts";

const database = await Database.open({ allowedFolders: [] });
afterAll(() => database.close());

const onThread = <Result>(work: (connection: Queries) => Promise<Result>, signal?: AbortSignal) =>
  database.sessionOn("variants", ({ connection }) => work(connection), signal);

test("only the thread looks into variants, and it opens no other file than the main side may", async () => {
  const sql = `SELECT ${variantJson(variantCall("parsed", "'[ 1 ]'", {}), "exact")}`;
  expect(await onThread((connection) => connection.rows(sql))).toEqual([["[1]"]]);
  await expect(database.session(({ connection }) => connection.run(sql))).rejects.toThrow("does not exist");
  await expect(
    onThread((connection) => connection.run(`FROM read_text('${import.meta.filename}')`)),
  ).rejects.toThrow(/^Permission Error/);
});

test("values and types come from the thread as they come from the main side", async () => {
  const sql = `SELECT 1::HUGEINT, 1.50, -0.0::DOUBLE, 'a'::BLOB, DATE '2020-01-02', TIME '01:02:03',
    TIMESTAMPTZ '2020-01-02 03:04:05+00', '2020-01-02'::TIMESTAMP_NS, UUID '00112233-4455-6677-8899-aabbccddeeff',
    [{className: NULL, entries: [1]}], MAP {'k': 2.5}, '1'::JSON, 'a'::ENUM('a')`;
  const read = async ({ connection }) => [await connection.rows(sql), await connection.columns(sql)];
  const [here, there] = [await database.sessionOn("main", read), await database.sessionOn("variants", read)];
  expect(there).toStrictEqual(here);
});

test("many integers go into the thread and come back", async () => {
  const values = Array.from({ length: 140_000 }, (_, at) => at * 30_000);
  const read = await onThread(async (connection) => {
    await connection.run("CREATE TEMP TABLE given (n BIGINT)");
    await connection.append("given", BigInt64Array.from(values, BigInt));
    await connection.startIntegers("SELECT n::UINTEGER, 7::UINTEGER FROM given ORDER BY n");
    return [
      await connection.nextIntegers(),
      await connection.nextIntegers(),
      await connection.nextIntegers(),
    ];
  });
  expect(read.map(({ length }) => length > 0)).toEqual([true, true, false]);
  expect(read.flatMap((batch) => [...batch]).join()).toBe(values.flatMap((n) => [n, 7]).join());
});

test("a query that would parse for days lets another pass, and ends when it is cancelled", async () => {
  const cancel = new AbortController();
  const parsed = variantCall("parsed", "range::VARCHAR", {});
  const endless = onThread(async (connection) => {
    const running = connection.run(`SELECT count(${parsed}) FROM range(1_000_000_000_000)`);
    expect(await onThread((other) => other.rows(`SELECT count(${parsed}) FROM range(5)`))).toEqual([[5n]]);
    cancel.abort(new Error("gave up"));
    await running;
  }, cancel.signal);
  await expect(endless).rejects.toThrow("gave up");
});
