import fc from "fast-check";
import { expect } from "vitest";
import type { Variant } from "./lake.ts";
import type { Plugin } from "./spark-plugin.ts";

// Random statements go through the plug-in and through the format's own connector, and must leave the same rows.

const SCHEMA = "(id bigint, p int, v string, s struct<a: int, b: string>)";
const id = fc.nat(24);
const part = fc.constantFrom("0", "1", "2", "NULL");
const text = fc.constantFrom("'a'", "'b'", "'It\\'s é'", "''", "NULL");
const struct = fc.oneof(
  fc.constant("NULL"),
  fc.tuple(fc.nat(3), text).map(([a, b]) => `named_struct('a', ${a}, 'b', ${b})`),
);
const rows = fc
  .uniqueArray(fc.tuple(id, part, text, struct), { minLength: 1, maxLength: 6, selector: ([key]) => key })
  .map(
    (all) =>
      `(${all.map(([key, p, v, s]) => `SELECT ${key}L AS id, CAST(${p} AS int) AS p, CAST(${v} AS string) AS v, CAST(${s} AS struct<a: int, b: string>) AS s`).join(" UNION ALL ")})`,
  );

const simple = (t: string) =>
  fc.oneof(
    id.map((each) => `${t}id < ${each}`),
    fc.array(id, { minLength: 1, maxLength: 14 }).map((ids) => `${t}id IN (${ids})`),
    fc.nat(2).map((rest) => `${t}id % 3 = ${rest}`),
    part.map((each) => `${t}p <=> ${each}`),
    text.map((each) => `${t}v <> ${each}`),
    fc.constantFrom(
      `upper(${t}v) = 'A'`,
      `${t}v LIKE 'I%'`,
      `${t}s IS NULL`,
      `${t}s.a + 1 > ${t}p`,
      `length(${t}s.b) = 1`,
    ),
  );
const condition = (t = "") =>
  fc.oneof(
    simple(t),
    fc
      .tuple(simple(t), fc.constantFrom("AND", "OR", "AND NOT"), simple(t))
      .map(([a, join, b]) => `(${a}) ${join} (${b})`),
  );
const assignment = fc.constantFrom(
  "v = concat(t.v, '!')",
  "p = (t.p + 1) % 3",
  "s.a = 7",
  "id = t.id + 100, v = NULL",
);
const clause = (start: string, test: fc.Arbitrary<string>, action: fc.Arbitrary<string>) =>
  fc.option(
    fc.tuple(test, action).map(([when, then]) => `WHEN ${start} AND ${when} THEN ${then}`),
    { nil: "", freq: 3 },
  );
// Delta's extension refuses to set a struct's member in a MERGE on any table but its own.
const change = fc.oneof(
  fc.constant("DELETE"),
  assignment.map((set) => `UPDATE SET ${set.replace("s.a = 7", "s = named_struct('a', 7, 'b', t.s.b)")}`),
);

const statement = fc.oneof(
  rows.map((source) => `INSERT INTO $t ${source}`),
  condition().map((where) => `INSERT INTO $t SELECT id + 1, p, v, s FROM $t WHERE ${where}`),
  fc
    .tuple(fc.nat(2), rows)
    .map(([p, source]) => `INSERT OVERWRITE $t PARTITION (p = ${p}) SELECT id, v, s FROM ${source}`),
  condition().map((where) => `DELETE FROM $t WHERE ${where}`),
  fc.tuple(assignment, condition("t.")).map(([set, where]) => `UPDATE $t t SET ${set} WHERE ${where}`),
  {
    weight: 3,
    arbitrary: fc
      .tuple(
        rows,
        fc.constantFrom("t.id = u.id", "t.id = u.id AND t.p <=> u.p", "t.id = u.id + 1 AND t.p > 0"),
        clause("MATCHED", condition("t."), change),
        fc.constantFrom("", "WHEN MATCHED THEN UPDATE SET *"),
        fc.constantFrom(
          "WHEN NOT MATCHED THEN INSERT *",
          "WHEN NOT MATCHED AND u.p = 1 THEN INSERT (id, p) VALUES (u.id, 2)",
        ),
        clause("NOT MATCHED BY SOURCE", condition("t."), change),
      )
      .map(([source, on, ...clauses]) => `MERGE INTO $t t USING ${source} u ON ${on} ${clauses.join(" ")}`),
  },
);

export async function expectSameAsStock(plugin: Plugin, variant: Variant, seed: number, count: number) {
  const definition = `${SCHEMA} $options PARTITIONED BY (p)`;
  const [own, stock] = [
    await plugin.table(variant, definition),
    await plugin.stockTable(variant, definition),
  ];
  const first =
    "INSERT INTO $t SELECT id, id % 3, 'a', named_struct('a', CAST(id % 4 AS int), 'b', 'b') FROM range(0, 24, 2)";
  const queries = fc.sample(condition(), { seed, numRuns: count + 1 });
  for (const [index, sql] of [first, ...fc.sample(statement, { seed, numRuns: count })].entries()) {
    await own.sql(sql);
    await stock.run(sql);
    const marked = await stock.run(`SELECT *, ${queries[index]} FROM $t`);
    expect(await own.sql("SELECT * FROM $t"), sql).toEqual(marked.map((row) => row.slice(0, -1)));
    expect(await own.sql(`SELECT *, true FROM $t WHERE ${queries[index]}`), queries[index]).toEqual(
      marked.filter((row) => row.at(-1)),
    );
  }
  const expected = await stock.run("SELECT * FROM $t");
  expect(await own.stock()).toEqual(expected);
  expect(await own.rows()).toEqual(expected);
}
