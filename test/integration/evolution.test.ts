import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { MergeAction, MergeCase } from "../../clients/typescript/index.ts";
import { DELTA_COPY, ICEBERG_COPY, Lake, refusal } from "../support/lake.ts";

let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start();
});
afterAll(() => lake.stop());

describe.each([DELTA_COPY, ICEBERG_COPY])("$name", (variant) => {
  test("an append that opts in adds columns and struct members, once", async () => {
    const table = await lake.table(variant, [[[1, { a: 1 }]]], { schema: "id bigint, s struct<a: int>" });
    const rows = await table.input(
      [[2, { a: 2, b: "x" }, 0.5]],
      "id bigint, s struct<a: int, b: string>, n double",
    );
    expect((await refusal(table.append([], { rows }))).reason).toBe("SCHEMA_MISMATCH");
    expect((await table.append([], { rows, evolveSchema: true, readVersion: 1n })).version).toBe(2n);
    const stale = table.append([], { rows, evolveSchema: true, readVersion: 1n });
    expect((await refusal(stale)).reason).toBe("METADATA_CHANGED");
    expect((await table.append([], { rows, evolveSchema: true })).version).toBe(3n);
    const added = [2, { a: 2, b: "x" }, 0.5];
    expect(await table.rows()).toEqual([[1, { a: 1, b: null }, null], added, added]);
  });

  test("a merge adds only the columns that it stores", async () => {
    const table = await lake.table(variant, [
      [
        [1, "a"],
        [2, "b"],
      ],
    ]);
    const rows = await table.input([[1, 7, true]], "id bigint, n int, flag boolean");
    const clauses = [
      { when: MergeCase.MATCHED, action: MergeAction.UPDATE, condition: "flag", set: { n: "source.n" } },
    ];
    await table.merge([], { rows, clauses, evolveSchema: true });
    expect(await table.rows()).toEqual([
      [1, "a", 7],
      [2, "b", null],
    ]);
  });

  test("rows that do not fit the columns that exist add none", async () => {
    const table = await lake.table(variant);
    const rows = await table.input([["one", 7]], "id string, n int");
    expect((await refusal(table.append([], { rows, evolveSchema: true }))).reason).toBe("SCHEMA_MISMATCH");
    expect(await table.version()).toBe(0n);
  });
});
