import { afterAll, describe, expect, test } from "vitest";
import { parsePredicate } from "../../lib/expression/parse.ts";
import { filesWhere } from "../../lib/table/file-search.ts";
import { DELTA_COPY, ICEBERG_COPY, Lake, refusal } from "../support/lake.ts";

const lake = await Lake.start();
afterAll(() => lake.stop());

const listOf = <Item>(length: number, item: (at: number) => Item) =>
  Array.from({ length }, (_, at) => item(at));
const nested = (open: string, depth: number, inner = "int") =>
  `${open.repeat(depth)}${inner}${">".repeat(depth)}`;

describe.each([DELTA_COPY, ICEBERG_COPY])("$name", (variant) => {
  test("what would hold the process is refused by its limit", async () => {
    const table = await lake.table(variant, [[[1, "a"]]]);
    const create = (options) => () => lake.table(variant, [], options);
    const deep = `n ${nested("array<", 30)}`;
    const many = listOf(2_001, (at) => `c${at} int`).join();
    const add = (definition) => () =>
      lake.client.tables.alterTable({
        table: table.name,
        alterations: [{ kind: { case: "addColumn", value: { definition } } }],
      });
    const evolve = (schema) => async () =>
      table.append([], { rows: await table.input([], schema), evolveSchema: true });
    const stage = (value) => () => table.append([], { rows: { source: { case: "stagedPath", value } } });
    const long = `'${"x".repeat(5 * 2 ** 20)}'`;
    for (const [call, limit] of [
      [create({ schema: listOf(20_001, (at) => `c${at} int`).join() }), "columns and parts"],
      [create({ schema: deep }), "arrays and maps"],
      [create({ schema: `n ${nested("struct<a: ", 100)}` }), "levels"],
      [create({ partitionBy: listOf(101, () => "id") }), "partition fields"],
      [create({ properties: Object.fromEntries(listOf(10_001, (at) => [at, ""])) }), "properties"],
      [stage("a/".repeat(50_000)), "characters in a path"],
      [stage("a/".repeat(2_000)), "levels of a path"],
      [add(deep), "arrays and maps"],
      [add(many), "alterations"],
      [evolve(deep), "arrays and maps"],
      [evolve(many), "new or wider columns"],
      [
        () =>
          table.delete(`CAST(${"array(".repeat(30)}id${")".repeat(30)} AS ${nested("array<", 30)}) IS NULL`),
        "arrays and maps",
      ],
      [() => table.update(`v = ${long}`, { v: long }), "characters in the expressions"],
    ]) {
      expect(await refusal(call())).toMatchObject({
        reason: "LIMIT_EXCEEDED",
        message: expect.stringContaining(limit),
      });
    }
    expect(await table.version()).toBe(1n);
  });

  test("structs may nest deep, and be converted", async () => {
    const value = listOf(30, () => 0).reduce((a) => ({ a }), 7);
    const table = await lake.table(variant, [], { schema: `n ${nested("struct<a: ", 30)}` });
    await table.append([], { rows: await table.input([[value]], `n ${nested("struct<a: ", 30, "bigint")}`) });
    expect(await table.scan()).toEqual([[value]]);
  });
});

test("a large predicate over many files gives way to other requests, and to its caller's leaving", async () => {
  const predicate = parsePredicate(listOf(1_000, () => "true").join(" AND "), {});
  const controller = new AbortController();
  let tested = 0;
  const after = (_: number, resume: () => void) => {
    controller.abort(new Error("gone"));
    resume();
  };
  const search = filesWhere(
    { after },
    listOf(10_000, () => ({})),
    predicate,
    () => ++tested > 0,
    controller.signal,
  );
  await expect(search).rejects.toThrow("gone");
  expect(tested).toBeLessThan(1_000);
});
