import { expect, test } from "vitest";
import { parseSchema } from "../../../lib/expression/ddl.ts";
import { childrenOf } from "../../../lib/table/schema.ts";
import { snapshot } from "../../../test/support/rules.ts";
import { definitionConflict, isCompatible, sparesFiles } from "./definition.ts";

/** Ids go by place, as on a Delta table without column mapping. */
function fieldsOf(schema) {
  let id = 0;
  const numbered = (field) => [Object.assign(field, { id: ++id }), childrenOf(field.type).map(numbered)][0];
  return parseSchema(schema).map(numbered);
}
const table = (schema, { layout = {}, ...more } = {}) =>
  snapshot([], {
    layout: { fields: fieldsOf(schema), writtenFieldIds: "none", ...layout },
    metadataKey: schema,
    ...more,
  });
const SCHEMA = "id int, s struct<a: int>, l array<struct<x: int>>";
const CHANGED = { metadataKey: "other" };

test.each([
  ["a new column", table(`${SCHEMA}, n int`), true],
  ["a new last member", table(SCHEMA.replace("x: int", "x: int, y: int")), true],
  ["another compression", table(SCHEMA, { ...CHANGED, layout: { compression: "zstd" } }), true],
  ["a new column that must have a value", table(`${SCHEMA}, n int not null`), false],
  [
    "a new column with a default",
    table(SCHEMA, {
      ...CHANGED,
      layout: { fields: [...fieldsOf(SCHEMA), { ...parseSchema("n int")[0], initialDefault: 1n }] },
    }),
    false,
  ],
  ["a wider column", table(SCHEMA.replace("id int", "id bigint")), false],
  ["a renamed member", table(SCHEMA.replace("x:", "y:")), false],
  ["a dropped column", table("id int, s struct<a: int>"), false],
  ["a new constraint", table(SCHEMA, { ...CHANGED, constraints: [{ sql: "id > 0" }] }), false],
  ["append-only", table(SCHEMA, { ...CHANGED, appendOnlyBy: "delta.appendOnly" }), false],
  ["a change feed", table(SCHEMA, { ...CHANGED, layout: { changeFolder: "changes" } }), false],
  ["another write mode", table(SCHEMA, { ...CHANGED, policy: () => ({ mode: "merge-on-read" }) }), false],
])("%s refuses a transaction, and whether it spares a prepared epoch", (_, later, spares) => {
  expect(definitionConflict(table(SCHEMA), later).reason).toBe("METADATA_CHANGED");
  expect([isCompatible(table(SCHEMA), later), sparesFiles(table(SCHEMA), later)]).toEqual([spares, spares]);
});

test("a member that moves the ids of later columns spares files without ids, but not what was read", () => {
  const later = table(SCHEMA.replace("a: int", "a: int, b: int"));
  expect([isCompatible(table(SCHEMA), later), sparesFiles(table(SCHEMA), later)]).toEqual([false, true]);
});

test("columns that swap their names are not the same columns", () => {
  const withIds = (schema) => table(schema, { layout: { writtenFieldIds: "all" } });
  expect(isCompatible(withIds("a int, b int"), withIds("b int, a int"))).toBe(false);
});
