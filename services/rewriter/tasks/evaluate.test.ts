import fc from "fast-check";
import { expect, test } from "vitest";
import { column, TRUE } from "../../../lib/expression/build.ts";
import { parseAssignment } from "../../../lib/expression/parse.ts";
import { SEED } from "../../../test/support/expressions.ts";
import { TaskBench } from "../../../test/support/tasks.ts";

const bench = new TaskBench("id bigint, n bigint");
const { fields } = bench;

const remove = (where) => ({
  clauses: [{ when: "target-only", condition: bench.predicate(where).cover, action: "delete", set: [] }],
});
const update = (where, value) => {
  const set = [{ column: [fields[1]], value: parseAssignment(value, { target: fields }, fields[1].type) }];
  return { clauses: [{ ...remove(where).clauses[0], action: "update", set }] };
};
const upsert = async (rows) => {
  const set = fields.map((field) => ({ column: [field], value: column([field], "source") }));
  const clauses = [
    { when: "matched", condition: TRUE, action: "update", set },
    { when: "source-only", condition: TRUE, action: "insert", set },
  ];
  return { source: await bench.keys(rows, ["id"]), clauses };
};
const guarded = (statement, where?: string) => ({
  ...statement,
  unlessChanged: [
    where
      ? bench.predicate(where)
      : (statement.source ?? { kind: "predicate", cover: statement.clauses[0].condition }),
  ],
});

const START = [1, 2, 3, 3].map((id) => [id, id * 10]);
async function evaluate(statements) {
  const file = await bench.file(START);
  const output = await bench.run("evaluate", { checks: [], files: [file], statements });
  return { ...output, file, outcomes: output.results.map((result) => result.reason ?? "applied") };
}

test("of several statements that must see one row unchanged, the first applies and the others leave no trace", async () => {
  const { outcomes, rows } = await evaluate([
    guarded(update("id = 1", "n + 1")),
    guarded(update("id = 1", "n + 2")),
    guarded(update("id = 2", "n + 3")),
    guarded(
      await upsert([
        [1, 0],
        [9, 0],
      ]),
    ),
    guarded(await upsert([[9, 4]])),
    guarded(remove("id = 9")),
  ]);
  const refused = "CONCURRENT_TRANSACTION";
  expect(outcomes).toEqual(["applied", refused, "applied", refused, "applied", refused]);
  expect(await bench.texts(rows)).toEqual(
    await bench.texts([
      [1, 11],
      [2, 23],
      [9, 4],
    ]),
  );
});

test.each([
  ["its old form", "n = 10", "CONCURRENT_TRANSACTION"],
  ["its new form", "n = 11", "CONCURRENT_TRANSACTION"],
  ["a key that is not the statement's own", "id IN (1, 2)", "CONCURRENT_TRANSACTION"],
  ["a condition that fails on it", "10 / (n - 11) = 7", "CONCURRENT_TRANSACTION"],
  ["nothing", "n = 20", "applied"],
])("a changed row is met by %s", async (_, where, outcome) => {
  const { outcomes } = await evaluate([update("id = 1", "11"), guarded(remove("id = 2"), where)]);
  expect(outcomes).toEqual(["applied", outcome]);
});

test("neither a later statement nor one that failed counts as a change", async () => {
  const statements = [update("id = 1", "n / 0"), guarded(remove("id = 2"), "n = 10"), remove("id = 1")];
  expect((await evaluate(statements)).outcomes).toEqual(["BAD_EXPRESSION", "applied", "applied"]);
});

test("the change is what `net` gives", async () => {
  const step = fc.tuple(
    fc.constantFrom("update", "delete", "merge"),
    fc.integer({ min: 1, max: 4 }),
    fc.constantFrom(10, 20, 30),
  );
  const statementOf = ([kind, id, n]) =>
    kind === "merge"
      ? upsert([[id, n]])
      : kind === "update"
        ? update(`id = ${id}`, `${n}`)
        : remove(`id = ${id}`);
  const seen = async ({ removed, added, cancelledRows }) => ({
    sides: await Promise.all(
      [removed, added].map(async (side) => [side.rowCount, side.origins, await bench.texts(side)]),
    ),
    cancelledRows,
  });
  await fc.assert(
    fc.asyncProperty(fc.array(step, { minLength: 2, maxLength: 6 }), async (steps) => {
      const { file, deleted, rows, change } = await evaluate(await Promise.all(steps.map(statementOf)));
      const removed = [...deleted.values()].map((positions) => ({ file, positions }));
      const [net] = await bench.run("net", { transactions: [{ removed, added: [], rows }] });
      expect(await seen(change)).toEqual(await seen(net));
    }),
    { seed: SEED, numRuns: 40 },
  );
});

test("an update that changes one of its two rows has the other cancelled", async () => {
  const { change } = await evaluate([update("id <= 2", "20")]);
  expect(await bench.texts(change.removed)).toEqual(await bench.texts([[1, 10]]));
  expect(await bench.texts(change.added)).toEqual(await bench.texts([[1, 20]]));
  expect(change.cancelledRows).toBe(1);
});

test("a large change is left out", async () => {
  const files = [await bench.fileOf("SELECT range AS id, 0::BIGINT AS n FROM range(6000)")];
  const { rows, change } = await bench.run("evaluate", {
    checks: [],
    files,
    statements: [update("id >= 0", "1")],
  });
  expect([rows.rowCount, change]).toEqual([6000, undefined]);
});
