import fc from "fast-check";
import { expect, test } from "vitest";
import {
  PRIMITIVE_TYPES,
  relation,
  SEED,
  toSql,
  useDatabase,
  values,
} from "../../test/support/expressions.ts";
import { fileOf, fileSpecs, predicates, ROW_ERROR } from "../../test/support/predicates.ts";
import { hasReason } from "../errors.ts";
import { and, column, compare, isNull, literal, transformed } from "../expression/build.ts";
import { parseSchema } from "../expression/ddl.ts";
import { parsePredicate } from "../expression/parse.ts";
import { mayMatch } from "../expression/prune.ts";
import { FileIndex } from "./file-index.ts";

const query = useDatabase();
const pathsOf = (files) => Array.from(files, ({ path }) => path).sort();

function parsed(text, fields) {
  try {
    return [parsePredicate(text, { target: fields })];
  } catch (error) {
    if (hasReason(error, "BAD_EXPRESSION")) return [];
    throw error;
  }
}

/** As an overwrite of the file's partition reads it. */
function inPartitionOf({ partition }, field) {
  return and(
    partition.spec.fields.map(({ transform, type }, index) => {
      const [actual, value] = [transformed(transform, column([field])), partition.values[index]];
      return value === null ? isNull(actual) : compare(actual, "=", literal(value, type));
    }),
  );
}

/** Whether DuckDB finds the predicate true of a row. One on which it overflows is no match. */
async function matches(predicate, fields, row): Promise<boolean> {
  try {
    return (await query(`SELECT ${toSql(predicate)} FROM ${relation(fields, [row])}`)).value(0, 0) === true;
  } catch (error) {
    if (ROW_ERROR.test(error.message)) return false;
    throw error;
  }
}

test.each(PRIMITIVE_TYPES)(
  "in every version, the index of a %s finds what a plain pass finds",
  async (name) => {
    const fields = parseSchema(`a ${name}, b ${name}`);
    const { type } = fields[0];
    let seed = SEED;
    const sample = (arbitrary, numRuns) => fc.sample(arbitrary, { seed: seed++, numRuns, unbiased: true });
    const pool = sample(values(type), 24);
    const texts = predicates(type, pool);
    const newFiles = (count, firstNumber) =>
      sample(fileSpecs(type, pool), count).map((spec, at) => {
        const { rows, file } = fileOf(spec, type);
        return { ...file, path: `f${firstNumber + at}`, rows };
      });

    const live = new Map(newFiles(700, 0).map((file) => [file.path, file]));
    const versions = [{ index: FileIndex.of(new Map(live)), files: [...live.values()] }];
    let left = [];
    for (const count of [150, 3, 200, 40, 0, 300]) {
      const [firstNumber, share] = [...sample(fc.nat(1200), 1), count === 0 ? 1.2 : 8];
      const removed = sample(fc.constantFrom(...live.values()), Math.floor(live.size / share));
      // Some replace live files, and some are the very objects that left before.
      const added = [...newFiles(count, firstNumber), ...left.slice(0, count / 2)];
      for (const { path } of removed) live.delete(path);
      for (const file of added) live.set(file.path, file);
      versions.push({
        index: versions.at(-1).index.with(pathsOf(removed), added),
        files: [...live.values()],
      });
      left = removed;
    }

    const counts = { skipped: 0, differing: 0, searches: 0 };
    for (const { index, files } of [...versions, versions[1]]) {
      expect([index.size, pathsOf(index.values()).join()]).toEqual([files.length, pathsOf(files).join()]);
      const conditions = sample(texts, 14).flatMap((text) => parsed(text, fields));
      for (const predicate of [
        ...conditions,
        ...files.slice(0, 3).map((it) => inPartitionOf(it, fields[0])),
      ]) {
        const found = index.select(predicate);
        const isFound = new Set(found);
        const plain = files.filter((file) => mayMatch(predicate, file, "statistics"));
        const missed = plain.filter((file) => !isFound.has(file));
        expect(found.length).toBe(plain.length - missed.length);
        // Where a bound overflows in arithmetic, a neighbour's bound can prove more than the file's own.
        for (const row of new Map(
          missed.flatMap(({ rows }) => rows.map((row) => [String(row), row])),
        ).values())
          expect(await matches(predicate, fields, row)).toBe(false);
        counts.searches++;
        counts.skipped += files.length - found.length;
        counts.differing += Number(missed.length > 0);
      }
    }
    expect(counts.skipped / counts.searches).toBeGreaterThan(100);
    expect(counts.differing).toBeLessThan(counts.searches / 20);
  },
);
