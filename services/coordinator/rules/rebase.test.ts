import { expect, test } from "vitest";
import { positionsOf } from "../../../lib/table/positions.ts";
import { file, snapshot, transaction, withDeletes } from "../../../test/support/rules.ts";
import { addedByValue, areLive, onSameFiles } from "./rebase.ts";

const OWN = file("own", 0, 9);
const { fragments } = transaction({ takes: [OWN], adds: [file("new", 0, 9)] });

test("a delete is rebased by position while its file is there and its row is live", () => {
  const masked = withDeletes(OWN);
  const rebased = onSameFiles(fragments, snapshot([masked]));
  expect(rebased.thinned[0].file).toBe(masked);
  expect([[3], [0, 3]].map((deleted) => areLive(rebased, [positionsOf(deleted)]))).toEqual([true, false]);
  expect(onSameFiles(fragments, snapshot([file("heir", 0, 9)]))).toBeUndefined();
});

test("a file that was removed whole cannot be rebased by position once it has lost a row", () => {
  expect(
    onSameFiles({ ...fragments, thinned: [], removed: [OWN] }, snapshot([withDeletes(OWN)])),
  ).toBeUndefined();
});

test("by value, a transaction keeps its own file only if that carries over no row", () => {
  const added = { rowCount: 1 };
  expect(addedByValue(fragments, { added, cancelledRows: 0 })).toMatchObject({
    added: [{ path: "new" }],
    rows: { rowCount: 0 },
  });
  expect(addedByValue(fragments, { added, cancelledRows: 9 })).toMatchObject({ added: [], rows: added });
});
