import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import {
  PRIMITIVE_TYPES,
  relation,
  SEED,
  spell,
  toSql,
  useDatabase,
  values,
} from "../../test/support/expressions.ts";
import { fileOf, fileSpecs, predicates, ROW_ERROR } from "../../test/support/predicates.ts";
import { readParquet, sqlString } from "../duckdb/sql.ts";
import { hasReason } from "../errors.ts";
import { isFloating } from "../table/schema.ts";
import { parseSchema } from "./ddl.ts";
import { parsePredicate } from "./parse.ts";
import { mayMatch, mustMatch } from "./prune.ts";

const folder = realpathSync(mkdtempSync(join(tmpdir(), "lakegate-prune-")));
const query = useDatabase([folder]);
afterAll(() => rmSync(folder, { recursive: true }));

/** Undefined if the work fails in a way that the language promises. */
function unlessRefused(work) {
  return work().catch((error) => {
    if (!(hasReason(error, "BAD_EXPRESSION") ? /overflows/ : ROW_ERROR).test(error.message)) throw error;
  });
}

function scenarios(type) {
  return fc.array(values(type), { minLength: 5, maxLength: 5 }).chain((pool) => {
    return fc.tuple(
      fc.array(fileSpecs(type, pool), { minLength: 12, maxLength: 12 }),
      predicates(type, pool),
    );
  });
}

test.each(PRIMITIVE_TYPES)("pruning on a %s never contradicts DuckDB", async (name) => {
  const fields = parseSchema(`a ${name}, b ${name}`);
  const { type } = fields[0];
  const seen = { cleared: 0, claimed: 0 };
  const property = fc.asyncProperty(scenarios(type), async ([specs, text]) => {
    const files = specs.map((spec) => fileOf(spec, type));
    const outcome = await unlessRefused(async () => {
      const predicate = parsePredicate(text, { target: fields });
      const rows = relation(
        fields,
        files.flatMap((it) => it.rows),
      );
      const result = await query(`SELECT ${toSql(predicate)} FROM ${rows} ORDER BY position`);
      return { predicate, answers: result.getRows().flat() };
    });
    fc.pre(outcome !== undefined);
    const { predicate, answers } = outcome;
    for (const { rows, file } of files) {
      const results = answers.splice(0, rows.length);
      const isCleared = !mayMatch(predicate, file, "partition") || !mayMatch(predicate, file, "statistics");
      const isClaimed = mustMatch(predicate, file);
      if (isCleared) expect(results).not.toContain(true);
      if (isClaimed) expect(results).toEqual(rows.map(() => true));
      seen.cleared += Number(isCleared);
      seen.claimed += Number(isClaimed);
    }
  });
  await fc.assert(property, { seed: SEED, numRuns: 150, endOnFailure: true });
  expect(seen.cleared).toBeGreaterThan(200);
  expect(seen.claimed).toBeGreaterThan(100);
});

test.each(PRIMITIVE_TYPES)("DuckDB's own pruning of a Parquet %s loses no row", async (name) => {
  const fields = parseSchema(`a ${name}, b ${name}`);
  const { type } = fields[0];
  const pools = fc.sample(fc.array(values(type), { minLength: 3, maxLength: 3 }), { seed: SEED, numRuns: 3 });
  if (isFloating(type)) pools.push([-0, 1, null], [0, -1, Number.NaN]);
  for (const [index, pool] of pools.entries()) {
    // Repeats make the writer use a dictionary and a Bloom filter.
    const rows = `${relation(
      fields,
      pool.flatMap((a) => pool.map((b) => [a, b])),
    )}, range(10)`;
    const path = join(folder, `${name}-${index}.parquet`);
    await query(`COPY (FROM ${rows}) TO ${sqlString(path)}`);
    const texts = fc.sample(predicates(type, pool), { seed: SEED, numRuns: 15 });
    const listed = [...pool, ...(isFloating(type) ? [0, -0] : [])].map((it) => spell(it, type));
    for (const text of [...texts, ...listed.flatMap((it) => [`a = ${it}`, `a IN (${it}, ${listed[1]})`])]) {
      const outcome = await unlessRefused(async () => {
        const sql = toSql(parsePredicate(text, { target: fields }));
        return {
          sql,
          count: (await query(`SELECT count(CASE WHEN ${sql} THEN 1 END) FROM ${rows}`)).value(0, 0),
        };
      });
      if (!outcome) continue;
      const filtered = await query(`SELECT count(*) FROM ${readParquet([path])} WHERE ${outcome.sql}`);
      expect.soft(filtered.value(0, 0), `${text} on ${listed}`).toBe(outcome.count);
    }
  }
});
