import { expect, test } from "vitest";
import { FIELDS, file, snapshot, withDeletes } from "../../../test/support/rules.ts";
import { areMet, effectOf, isBarrier } from "./updates.ts";

const [LOW, HIGH] = [file("low", 0, 9), file("high", 10, 19)];
const HEAD = snapshot([LOW, HIGH]);
const JOB = { name: "job", generation: 1 };
const at = (epoch) => ({ epoch, state: "", dedupInserts: false, chunks: [] });

/** The table once these updates of its properties have committed. */
function after(head, ...updates) {
  const { alterations } = effectOf(updates, head).amendment;
  return { ...head, properties: Object.fromEntries(alterations.map(({ key, value }) => [key, value])) };
}

test("an epoch is required to be missing until its writer has moved there, whatever other writers do", () => {
  const required = [{ kind: "epoch", writer: JOB, epoch: 2, generation: 1 }];
  const first = after(HEAD, { kind: "writer", writer: JOB, position: at(1) });
  const withOther = after(first, {
    kind: "writer",
    writer: { name: "other", generation: 1 },
    position: at(7),
  });
  const second = after(withOther, { kind: "writer", writer: JOB, position: at(2) });
  const reopened = after(first, { kind: "writer", writer: { ...JOB, generation: 2 }, position: at(1) });
  expect([first, withOther, second, reopened].map((head) => areMet(required, { head, barriers: 0 }))).toEqual(
    [true, true, false, false],
  );
});

test("a restore changes the files in which the two versions differ, and brings back only theirs", () => {
  const target = snapshot([withDeletes(LOW), file("gone", 20, 29)]);
  const { changes, paths } = effectOf([{ kind: "restore", target }], HEAD);
  expect(changes.map(({ before, after }) => [before?.path, after?.path])).toEqual([
    ["low", "low"],
    [undefined, "gone"],
    ["high", undefined],
  ]);
  expect(paths).toEqual(["low", "gone"]);
});

test("equality deletes reach the files that may hold their keys, and are left out if there are none", () => {
  const deleting = (keys) => effectOf([{ kind: "equality-deletes", keys: [FIELDS[0]], files: [keys] }], HEAD);
  expect(deleting(file("keys", 12, 12))).toMatchObject({ changes: [{ before: HIGH }], paths: ["keys"] });
  expect(deleting(file("keys", 50, 50)).amendment.equalityDeletes).toBeUndefined();
});

test("an application's version never goes back", () => {
  const head = { ...HEAD, appVersion: () => 5n };
  const moved = (version) =>
    effectOf([{ kind: "app-version", appId: "job", version }], head).amendment.appVersions.length;
  expect([4n, 5n, 6n].map(moved)).toEqual([0, 0, 1]);
});

test.each([
  [
    "an append",
    {
      snapshot: HEAD,
      steps: [{ snapshot: HEAD, commit: { record: { members: [{ operation: "append" }] } } }],
    },
    false,
  ],
  [
    "a withdrawal",
    {
      snapshot: HEAD,
      steps: [{ snapshot: HEAD, commit: { record: { members: [{ operation: "withdraw-epoch" }] } } }],
    },
    true,
  ],
  [
    "another engine's restore",
    { snapshot: HEAD, steps: [{ snapshot: HEAD, commit: { restored: {} } }] },
    true,
  ],
  [
    "a change of definition without a version",
    { snapshot: snapshot([], { metadataKey: "2" }), steps: [] },
    true,
  ],
  ["a gap in history", { snapshot: HEAD, steps: undefined }, true],
])("whether %s is a barrier", (_, advance, barrier) => {
  expect(isBarrier(HEAD, advance)).toBe(barrier);
});
