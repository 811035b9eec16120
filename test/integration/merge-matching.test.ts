import fc from "fast-check";
import { afterAll, afterEach, describe, expect, test } from "vitest";
import { MergeAction, MergeCase } from "../../clients/typescript/index.ts";
import { Faults, PUBLISH } from "../support/faults.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  Lake,
  refusal,
  type TestTable,
} from "../support/lake.ts";
import { sortRows } from "../support/python.ts";
import { Holder } from "./writer-support.ts";

const faults = new Faults();
const lake = await Lake.start({}, faults.seams);
afterEach(() => faults.clear());
afterAll(() => lake.stop());

/** `_` is a NULL id. */
const rowsOf = (text: string) =>
  sortRows(text.split(" ").map(([id, ...v]) => [id === "_" ? null : Number(id), v.join("")]));
const NULL_SAFE = { nullSafeKeys: true };
const where = (onCondition: string, more = {}) => ({ on: [], onCondition, ...more });
const UPDATE = { when: MergeCase.MATCHED, action: MergeAction.UPDATE };
const INSERT = { when: MergeCase.NOT_MATCHED, action: MergeAction.INSERT };
const PRUNE = { when: MergeCase.NOT_MATCHED_BY_SOURCE, action: MergeAction.DELETE };

/** `commits`, or the status that refuses a merge from the version before the winner's change. */
async function after(table: TestTable, winner: () => Promise<unknown>, rows: string, more: object) {
  const readVersion = await table.version();
  await winner();
  return table.merge(rowsOf(rows), { readVersion, ...more }).then(
    () => "commits",
    (error) => error.reason,
  );
}

describe.each([DELTA_COPY, DELTA_VECTORS, ICEBERG_COPY, ICEBERG_POSITIONS])("$name", (variant) => {
  test("a NULL key matches a NULL key, and is read like any other", async () => {
    const table = await lake.table(variant, [rowsOf("1a 2b")]);
    const race = (first: string, second: string) =>
      after(table, () => table.merge(rowsOf(first), NULL_SAFE), second, NULL_SAFE);
    expect(await race("_c", "_d")).toBe("CONCURRENT_APPEND");
    expect(await race("1x", "_e 2y")).toBe("commits");
    expect(await race("_f", "1z")).toBe("commits");
    await table.merge(rowsOf("_g"));
    expect(await table.rows()).toEqual(rowsOf("_f _g 1z 2y"));
  });

  test("merges by a condition conflict only on one key, among the rows that the condition allows", async () => {
    const table = await lake.table(variant, [rowsOf("1a 1old 2b")]);
    const current = where("source.id = target.id AND target.v <> 'old'");
    const merge = (rows: string) => () => table.merge(rowsOf(rows), current);
    expect(await after(table, merge("1x"), "2y", current)).toBe("commits");
    expect(await after(table, merge("3c"), "3d", current)).toBe("CONCURRENT_APPEND");
    expect(await after(table, () => table.delete("v = 'old'"), "1z", current)).toBe("commits");
    expect(await table.rows()).toEqual(rowsOf("1z 2y 3c"));
  });
});

test("a merge does what a loop over all pairs would", async () => {
  const equal = (left, right) => left !== null && left === right;
  const less = (left, right) => left !== null && right !== null && left < right;
  const many = Array.from({ length: 300 }, (_, at) => 2 * at);
  type Row = (number | null)[];
  const matchings: [object, (target: Row, source: Row) => boolean][] = [
    [{ on: ["a", "b"], ...NULL_SAFE }, (t, s) => t[0] === s[0] && t[1] === s[1]],
    [{ on: ["a"], onCondition: "target.b <=> source.b" }, (t, s) => equal(t[0], s[0]) && t[1] === s[1]],
    [
      { on: ["a"], onCondition: "target.b = source.b", ...NULL_SAFE },
      (t, s) => t[0] === s[0] && equal(t[1], s[1]),
    ],
    [where("target.a <=> source.b"), (t, s) => t[0] === s[1]],
    [where("target.a = source.a AND target.b < source.b"), (t, s) => equal(t[0], s[0]) && less(t[1], s[1])],
    [where("target.a = source.a OR target.b = source.b"), (t, s) => equal(t[0], s[0]) || equal(t[1], s[1])],
    [where("abs(target.a) = abs(source.a) AND source.b = 1"), (t, s) => equal(t[0], s[0]) && s[1] === 1],
    [
      where(`target.a = source.a AND target.b IN (${many})`),
      (t, s) => equal(t[0], s[0]) && many.includes(t[1] ?? 1),
    ],
    [where("target.a = 1"), (t) => t[0] === 1],
    [where("false"), () => false],
  ];
  const cell = fc.option(fc.nat(2), { freq: 4 });
  const some = fc.array(fc.tuple(cell, cell), { minLength: 3, maxLength: 7 });
  const samples = fc.sample(fc.tuple(some, some), { seed: 17, numRuns: 2 * matchings.length });
  const table = await lake.table(DELTA_COPY, [], { schema: "a int, b int, mark string" });
  for (const [at, [targets, sources]] of samples.entries()) {
    const [matching, matches] = matchings[at >> 1];
    const marks = at % 2 === 0;
    await table.overwrite(targets.map((row) => [...row, "old"]));
    const clauses = [...(marks ? [{ ...UPDATE, set: { mark: "'met'" } }] : []), INSERT, PRUNE];
    await table.merge([], { rows: await table.input(sources, "a bigint, b bigint"), ...matching, clauses });
    const expected = [
      ...targets.filter((t) => sources.some((s) => matches(t, s))).map((t) => [...t, marks ? "met" : "old"]),
      ...sources.filter((s) => !targets.some((t) => matches(t, s))).map((s) => [...s, null]),
    ];
    expect(await table.rows(), JSON.stringify(matching)).toEqual(sortRows(expected));
  }
});

test("two source rows may have one key if the condition tells them apart, but may not both change one row", async () => {
  const table = await lake.table(DELTA_COPY, [rowsOf("_n 1a 1b")]);
  await table.merge(rowsOf("1ax 1by"), { onCondition: "startswith(source.v, target.v)" });
  for (const [rows, more, key] of [
    ["1axx 1axy", { onCondition: "startswith(source.v, target.v)" }, "id = 1"],
    ["1axx 1axy", where("startswith(source.v, target.v)"), "id = 1"],
    ["_x _y", NULL_SAFE, "id = NULL"],
    ["_x _y", where("target.id <=> source.id"), "id = NULL"],
  ] as const) {
    expect(await refusal(table.merge(rowsOf(rows), more))).toMatchObject({
      reason: "DUPLICATE_SOURCE_KEY",
      metadata: { key },
    });
  }
  expect(await table.rows()).toEqual(rowsOf("_n 1ax 1by"));
});

test.each([
  ["int", "bigint", [1, 2], "9999999999"],
  ["int", "double", [1, 2], 0.5],
  ["decimal(5,1)", "decimal(20,3)", ["1.5", "2.5"], "123456.789"],
  ["char(3)", "string", ["a", "b"], "longer"],
])("a column of %s is a key for a source of %s", async (stored, given, [one, two], unfit) => {
  const table = await lake.table(DELTA_COPY, [], { schema: `id ${stored}, v string` });
  const input = (...ids) =>
    table.input(
      ids.map((id) => [id, "new"]),
      `id ${given}, v string`,
    );
  await lake.client.statements.append({ table: table.name, rows: await input(one, two) });
  const readVersion = await table.version();
  const mark = async (v: string, ...ids) =>
    lake.client.statements.merge({
      table: table.name,
      rows: await input(...ids),
      readVersion,
      ...where("target.id = source.id", { clauses: [{ ...UPDATE, set: { v } }] }),
    });
  await mark("'x'", one);
  expect(await mark("'y'", two, unfit)).toMatchObject({ rowsUpdated: 1n });
  expect((await table.rows()).map(([, v]) => v)).toEqual(["x", "y"]);
});

test("without a key, a merge reads what the condition says of the table alone, or else all of it", async () => {
  const table = await lake.table(ICEBERG_COPY, [rowsOf("1a 5b")]);
  const clauses = [{ ...UPDATE, set: { v: "source.v" } }];
  const low = where("target.id < source.id AND target.id < 3", { clauses });
  const add = (rows: string) => () => table.append(rowsOf(rows));
  expect(await after(table, add("7c"), "9x", low)).toBe("commits");
  expect(await after(table, add("2d"), "9y", low)).toBe("CONCURRENT_APPEND");
  expect(await after(table, add("8e"), "2z", where("target.id < source.id", { clauses }))).toBe(
    "CONCURRENT_APPEND",
  );
  expect(await table.rows()).toEqual(rowsOf("1x 2d 5b 7c 8e"));
});

test("a condition's keys spare the files of other keys", async () => {
  const table = await lake.table(DELTA_COPY, [rowsOf("1a"), rowsOf("2b")]);
  const [{ path }] = await table.files({ where: "id = 2" });
  faults.clear();
  await table.merge(rowsOf("0x"), where("target.id = source.id + 1"));
  expect(faults.calls.filter((call) => call.includes(path))).toEqual([]);
  expect(await table.rows()).toEqual(rowsOf("0x 2b"));
});

test("in one batch, each merge sees the NULL keys and the rows that those before it made", async () => {
  const table = await lake.table(DELTA_COPY, [rowsOf("1a 2b 3c 4d")]);
  const publish = faults.pause(PUBLISH);
  const replies = [table.update("id = 1", { v: "'x'" })] as Promise<unknown>[];
  await publish.reached;
  for (const [rows, more] of [
    ["1e _f", NULL_SAFE],
    ["2g _h", NULL_SAFE],
    ["3i 5j", { onCondition: "target.id IN (3)" }],
    ["4k 5l", NULL_SAFE],
  ] as const) {
    replies.push(table.merge(rowsOf(rows), more));
    await expect
      .poll(() => lake.metric("lakegate_statement_queue_depth"), { interval: 5, timeout: 30_000 })
      .toBe(replies.length - 1);
  }
  faults.calls.length = 0;
  publish.resume();
  await Promise.all(replies);
  expect(faults.calls.filter((call) => call === "run evaluate")).toHaveLength(1);
  expect(await table.rows()).toEqual(rowsOf("_h 1e 2g 3i 4k 5l"));
});

test.each([
  ["nullSafeKeys", { on: ["id"], ...NULL_SAFE }, "2old"],
  ["onCondition", { onCondition: "target.id <=> source.id AND target.v <> 'old' AND at IS NULL" }, "_old"],
  ["onCondition without a key", { onCondition: "target.v <> 'old' AND at <=> CAST(NULL AS date)" }, "_old"],
])("after a restart, an epoch's merge with %s has the same read set", async (_name, matching, harmless) => {
  const [source, table] = [
    await lake.table(ICEBERG_COPY, [rowsOf("_x")]),
    await lake.table(DELTA_COPY, [rowsOf("_a")]),
  ];
  const rows = { source: { case: "fromTable", value: { table: source.name, columns: ["*", "NULL AS at"] } } };
  const statement = { case: "merge", value: { rows, ...matching, clauses: [UPDATE] } };
  const holder = await Holder.open(table);
  const commitAfter = async (epoch: number, winner: string) => {
    await holder.prepare(epoch, { statement, reserveFor: { seconds: 0n } });
    await lake.restart();
    await table.append(rowsOf(winner));
    return holder.commit(epoch);
  };
  await commitAfter(1, harmless);
  expect((await refusal(commitAfter(2, "_b"))).reason).toBe("CONCURRENT_APPEND");
  expect(await table.rows()).toEqual(rowsOf(`_x _b ${harmless}`));
});

test("a merge that cannot match is refused with the cause", async () => {
  const table = await lake.table(DELTA_COPY);
  for (const [more, message] of [
    [{ on: [] }, "at least one key column, or an onCondition"],
    [where("true", NULL_SAFE), "in onCondition, write <=>"],
    [where(""), "the condition is empty"],
    [where("id = id"), "column id is ambiguous"],
    [where("source.v"), "is not a condition"],
  ] as const)
    expect((await refusal(table.merge(rowsOf("1a"), more))).message).toContain(message);
});
