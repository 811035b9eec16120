import { expect, test } from "vitest";
import { appending, file, proposal, replacing, snapshot, withDeletes } from "../../../test/support/rules.ts";
import { Group } from "./group.ts";
import { isOvertaken } from "./proposal.ts";

const [LOW, HIGH] = [file("low", 0, 9), file("high", 10, 19)];
const HEAD = snapshot([LOW, HIGH]);
const append = (path) => ({ adds: [file(path, 0, 9)] });

test.each([
  ["two appends", append("a"), append("b"), true],
  ["two that bring one file", append("a"), append("a"), false],
  [
    "deletes in files with other bounds",
    { where: "id = 1", takes: [LOW] },
    { where: "id = 11", takes: [HIGH] },
    true,
  ],
  ["deletes in one file", { where: "id = 1", takes: [LOW] }, { where: "id = 2", takes: [LOW] }, false],
  [
    "a delete, and one that read its file",
    { where: "id = 1", takes: [LOW] },
    { where: "id > 5", takes: [HIGH] },
    false,
  ],
  ["an append and a delete", append("a"), { where: "id = 11", takes: [HIGH] }, false],
  [
    "a delete and a compaction",
    { where: "id = 1", takes: [LOW] },
    { takes: [HIGH], label: "compact" },
    false,
  ],
  [
    "an append, and one with an update",
    append("a"),
    { ...append("b"), updates: [{ kind: "alter", alterations: [] }] },
    false,
  ],
])("whether %s share a version", (_, first, second, shares) => {
  const group = new Group(HEAD);
  expect([first, second].map((each) => group.admit(proposal(each)))).toEqual([true, shares]);
});

test("a version holds its members' files, under a label that fits them all", () => {
  const group = new Group(HEAD);
  group.admit(proposal({ where: "id = 1", takes: [LOW], label: "delete" }));
  group.admit(proposal({ where: "id = 11", takes: [HIGH], adds: [file("new", 10, 19)], label: "update" }));
  expect(group.toChange({ commitId: "one" })).toMatchObject({
    operation: "merge",
    removed: [LOW, HIGH],
    added: [{ path: "new" }],
    record: { commitId: "one", blindAppend: false, members: [{}, {}] },
  });
});

test.each([
  ["nothing", HEAD, [], false],
  ["an append of other rows", HEAD, [appending(file("new", 20, 29))], false],
  ["an append that may hold its row", HEAD, [appending(file("new", 0, 9))], true],
  [
    "a compaction of its file",
    snapshot([HIGH]),
    [{ ...replacing(LOW), record: { rowsUnchanged: true } }],
    true,
  ],
  ["new deletes in its file", snapshot([withDeletes(LOW)]), [], true],
  ["a change of definition", snapshot([LOW], { metadataKey: "2" }), [], true],
  ["history that is not known", HEAD, undefined, true],
])("whether a delete is overtaken by %s", (_, head, winners, overtaken) => {
  expect(isOvertaken(proposal({ where: "id = 1", takes: [LOW] }), head, () => winners)).toBe(overtaken);
});
