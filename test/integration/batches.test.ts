import fc from "fast-check";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { Faults, PUBLISH } from "../support/faults.ts";
import { DELTA_COPY, ICEBERG_VECTORS, Lake, type TestTable } from "../support/lake.ts";
import { sortRows } from "../support/python.ts";

const faults = new Faults();
let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start({}, faults.seams);
});
afterEach(() => faults.clear());
afterAll(() => lake.stop());

type Rows = [number, number][];
const KEYS = 40;
const ids = fc.uniqueArray(fc.nat(KEYS + 5), { minLength: 1, maxLength: 3 });
const statement = fc.record({
  kind: fc.constantFrom(...["add", "delete", "merge", "merge", "odd", "move", "fail"]),
  ids,
});

/** A merge that only inserted would leave the batch, so each also updates a row that nothing else names. */
const ownKey = (index: number) => 1_000 + index;

function send(table: TestTable, { kind, ids }, index: number) {
  const [where, more] = [`id IN (${ids})`, { writer: String(index) }];
  if (kind === "delete") return table.delete(where, more);
  if (kind === "odd") return table.delete(`${where} AND n % 2 = 1`, more);
  if (kind === "merge")
    return table.merge(
      ids.map((id) => [id, index]),
      more,
    );
  return table.update(
    where,
    { add: { n: "n + 1" }, move: { id: "id + 1" }, fail: { n: "NULL" } }[kind],
    more,
  );
}

/** The rows afterwards, and how many were changed. */
function replay(rows: Rows, { kind, ids }, index: number): [Rows, number] {
  const met = rows.filter(([id, n]) => ids.includes(id) && (kind !== "odd" || n % 2 === 1));
  const others = rows.filter((row) => !met.includes(row));
  if (kind === "delete" || kind === "odd") return [others, met.length];
  const made = met.map(([id, n]) => ({ add: [id, n + 1], move: [id + 1, n], merge: [id, index] })[kind]);
  if (kind === "merge")
    made.push(...ids.filter((id) => !met.some((row) => row[0] === id)).map((id) => [id, index]));
  return [[...others, ...made], made.length];
}

test.each([DELTA_COPY, ICEBERG_VECTORS])(
  "on $name, a batch does what its statements would do one by one",
  async (variant) => {
    for (const sample of fc.sample(fc.array(statement, { minLength: 20, maxLength: 20 }), {
      seed: 7,
      numRuns: 4,
    })) {
      const statements = sample.map(({ kind, ids }, index) => ({
        kind,
        ids: kind === "merge" ? [...ids, ownKey(index)] : ids,
      }));
      let rows: Rows = Array.from({ length: KEYS }, (_, id) => [id, id]);
      rows.push(...sample.map((_, index) => [ownKey(index), 0]));
      const table = await lake.table(variant, [rows], { schema: "id int, n int not null" });
      // While one batch is held up, the others queue, each after the last has been planned.
      const publish = faults.pause(PUBLISH);
      const first = table.update("id = 0", { n: "n" });
      await publish.reached;
      const replies = [];
      for (const [index, each] of statements.entries()) {
        replies.push(send(table, each, index).catch((error) => error));
        await expect
          .poll(() => lake.metric("lakegate_statement_queue_depth"), { interval: 5, timeout: 30_000 })
          .toBe(index + 1);
      }
      faults.calls.length = 0;
      publish.resume();
      await first;
      for (const [index, reply] of (await Promise.all(replies)).entries()) {
        const [after, count] = replay(rows, statements[index], index);
        if (statements[index].kind === "fail" && count > 0) {
          expect(reply.reason).toBe("CONSTRAINT_VIOLATED");
          continue;
        }
        const { rowsInserted = 0n, rowsUpdated = 0n, rowsDeleted = 0n } = reply;
        expect(Number(rowsInserted + rowsUpdated + rowsDeleted), JSON.stringify(statements[index])).toBe(
          count,
        );
        rows = after;
      }
      expect(faults.calls.filter((call) => call === "run evaluate")).toHaveLength(1);
      expect(await table.rows()).toEqual(sortRows(rows));
    }
  },
);

test("statements that cancel each other out get a version, so that a resend does nothing", async () => {
  const table = await lake.table(DELTA_COPY, [
    [
      [1, "a"],
      [9, "z"],
    ],
  ]);
  const publish = faults.pause(PUBLISH);
  const first = table.update("id = 1", { v: "'b'" });
  await publish.reached;
  const insert = () => table.merge([[5, "new"]], { requestId: "insert" });
  const replies = [];
  for (const sendOne of [insert, () => table.delete("id = 5")]) {
    replies.push(sendOne());
    await expect
      .poll(() => lake.metric("lakegate_statement_queue_depth"), { timeout: 30_000 })
      .toBe(replies.length);
  }
  publish.resume();
  await first;
  expect(await Promise.all(replies)).toMatchObject([
    { version: 3n, rowsInserted: 1n },
    { version: 3n, rowsDeleted: 1n },
  ]);
  await lake.restart();
  expect(await insert()).toMatchObject({ version: 3n, replayed: true });
  expect(await table.rows()).toEqual([
    [1, "b"],
    [9, "z"],
  ]);
});
