import { expect, test } from "vitest";
import { column, isIn, TRUE } from "../../lib/expression/build.ts";
import { parseAssignment, parsePredicate } from "../../lib/expression/parse.ts";
import { wavesOf } from "./waves.ts";

const [id, n, x] = [
  ["id", "long"],
  ["n", "long"],
  ["x", "double"],
].map(([name, kind], index) => ({ id: index + 1, name, type: { kind }, nullable: true }));
const scope = { target: [id, n, x] };

const remove = (where) => ({
  clauses: [{ when: "target-only", condition: parsePredicate(where, scope), action: "delete", set: [] }],
});
const update = (where, field) => ({
  clauses: [
    {
      ...remove(where).clauses[0],
      action: "update",
      set: [{ column: [field], value: parseAssignment("7", scope, field.type) }],
    },
  ],
});
const key = { column: [id], value: column([id], "source") };
const merge = (ids, { isDistinct = true, set = [key], when = "source-only", action = "insert" } = {}) => ({
  source: { keys: [key], rows: { fields: [id] }, cover: isIn(column([id]), ids.map(BigInt)), isDistinct },
  clauses: [{ when, condition: TRUE, action, set }],
});
const split = (...statements) => wavesOf(statements).map((wave) => wave.map(({ index }) => index));

test("statements on keys of their own take two queries, in whatever order they came", () => {
  const statements = [remove("id IN (1, 2)"), merge([3]), update("4 = id AND n > 0", n), merge([5, 6])];
  expect(split(...statements)).toEqual([
    [0, 2],
    [1, 3],
  ]);
});

test.each([
  ["shares a key", remove("id IN (1, 3)")],
  ["lists no keys", remove("id > 5")],
  ["lists another column", remove("n = 5")],
  ["lists floating values", remove("x = 0.0")],
  ["may hold for other keys too", remove("id = 5 OR n = 1")],
  ["changes its key", update("id = 5", id)],
  ["inserts rows without their key", merge([5], { set: [] })],
  ["may have a source key twice", merge([5], { isDistinct: false })],
  ["acts on rows outside its source", merge([5], { when: "target-only", action: "delete", set: [] })],
])("no statement passes one that %s", (_, between) => {
  expect(split(remove("id = 1"), between, remove("id = 3"))).toEqual([[0], [1], [2]]);
});
