import { expect, test } from "vitest";
import { MergeAction, MergeCase } from "../../clients/typescript/index.ts";
import { collectClause } from "./merge-clause.ts";

test.each([
  ["matched then delete", MergeCase.MATCHED, MergeAction.DELETE],
  ["WHEN NOT MATCHED THEN INSERT *", MergeCase.NOT_MATCHED, MergeAction.INSERT],
  ["not matched by target then insert", MergeCase.NOT_MATCHED, MergeAction.INSERT],
  ["not matched by source then delete", MergeCase.NOT_MATCHED_BY_SOURCE, MergeAction.DELETE],
  ["matched then update set *", MergeCase.MATCHED, MergeAction.UPDATE],
])("%s", (text, when, action) => {
  const [clause] = collectClause(text);
  expect([clause.when, clause.action, clause.condition, clause.set]).toEqual([when, action, undefined, {}]);
});

test("keywords and commas inside SQL stay there", () => {
  const condition = "CASE WHEN source.v = 'it''s then delete' THEN true ELSE a = b END";
  const [clause] = collectClause(
    `matched and ${condition} then update set \`a=b\`=coalesce(x, '😀,)'), v=a = 1`,
  );
  expect(clause.condition).toBe(condition);
  expect(clause.set).toEqual({ "`a=b`": "coalesce(x, '😀,)')", v: "a = 1" });
});

test.each([
  "delete",
  "matched then upsert",
  "matched then delete now",
  "matched then update set a",
  "matched then update set a=1, a=2",
])("%s is wrong usage", (text) => {
  expect(() => collectClause(text)).toThrow(expect.objectContaining({ code: "commander.invalidArgument" }));
});
