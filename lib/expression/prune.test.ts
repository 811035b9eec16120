import { expect, test } from "vitest";
import { asDataFile } from "../table/file.ts";
import { transformType } from "../table/partition.ts";
import { findPathById, leafOf } from "../table/schema.ts";
import { applyTransform } from "../table/transform.ts";
import { parseScalar } from "../table/value-text.ts";
import { column, compare, literal, transformed } from "./build.ts";
import { parsePartitionField, parseSchema } from "./ddl.ts";
import { parsePredicate } from "./parse.ts";
import { mayMatch, mustMatch } from "./prune.ts";

const target = parseSchema("id int, name string, x double, at timestamp, other int");

/** A file of ten rows, in the partition of a row with these values. */
function fileOf(partition, columns = {}) {
  const entries = Object.entries(partition).map(([text, sample]) => {
    const { sourceId, transform } = parsePartitionField(text, target);
    const { type } = leafOf(findPathById(target, sourceId));
    const value = applyTransform(transform, sample === null ? null : parseScalar(sample, type), type);
    return [{ name: text, sourceId, transform, type: transformType(transform, type) }, value];
  });
  return asDataFile({
    path: "f",
    sizeBytes: 1,
    rowCount: 10,
    partition: {
      spec: { id: 0, fields: entries.map(([field]) => field) },
      values: entries.map(([, it]) => it),
    },
    columns: new Map(target.map(({ id, name }) => [id, columns[name]])),
  });
}

function verdict(predicate, file) {
  if (!mayMatch(predicate, file, "partition")) return "cleared by partition";
  if (!mayMatch(predicate, file, "statistics")) return "cleared by statistics";
  return mustMatch(predicate, file) ? "all" : "some";
}

const judge = (text, file) => verdict(parsePredicate(text, { target }), file);

test.each([
  ["id = 21", "cleared by statistics"],
  ["id = 20", "some"],
  ["id BETWEEN 10 AND 20", "all"],
  ["id IN (1, 9, 21)", "cleared by statistics"],
  ["id NOT IN (1, 9, 21)", "all"],
  ["id NOT IN (1, NULL)", "cleared by partition"],
  ["id + 1 > 21 OR CAST(id AS double) < 9.5", "cleared by statistics"],
  ["id < 99999999999", "all"],
  ["id = 15.5", "cleared by partition"],
  ["id > 0 OR other = 1", "all"],
  ["id > 0 AND other = 1", "some"],
  ["x > 5", "some"],
  ["x < 5", "some"],
  ["x < 0", "cleared by statistics"],
  ["name LIKE 'b%'", "cleared by statistics"],
  ["name LIKE 'ap%'", "some"],
  ["name LIKE 'ap%' OR name IS NULL", "some"],
  ["at > '2026-01-01'", "cleared by statistics"],
  ["at IS NULL", "all"],
])("by statistics, %s: %s", (text, expected) => {
  const file = fileOf(
    {},
    {
      id: { min: 10n, max: 20n, nullCount: 0 },
      x: { min: -0, max: 1, nullCount: 0 },
      name: { min: "apple", max: "apricot", nullCount: 1 },
      at: { nullCount: 10 },
    },
  );
  expect(judge(text, file)).toBe(expected);
});

test.each([
  [{ id: "7" }, "id % 2 = 1", "all"],
  [{ id: null }, "id <> 1", "cleared by partition"],
  [{ id: null }, "coalesce(id, 0) = 0", "all"],
  [{ name: "eu-west" }, "upper(substring(name, 1, 2)) = 'US'", "cleared by partition"],
  [{ name: "eu-west" }, "name LIKE '%w_st'", "all"],
  [{ at: "2026-03-01 09:00:00" }, "month(at) = 3 AND hour(at) = 9", "all"],
  [{ "day(at)": "2026-03-01" }, "at >= '2026-03-01' AND at < '2026-03-02'", "all"],
  [{ "day(at)": "2026-03-01" }, "CAST(at AS date) = '2026-03-01'", "all"],
  [{ "day(at)": "2026-03-01" }, "at >= '2026-03-02'", "cleared by partition"],
  [{ "month(at)": "2026-12-05" }, "year(at) = 2026", "all"],
  [{ "hour(at)": "1969-12-31 23:00:00" }, "at < '1969-12-31 23:00:00'", "some"],
  [{ "truncate(10, id)": "-1" }, "id >= 0 OR id < -10", "cleared by partition"],
  [{ "truncate(2, name)": "abc" }, "name >= 'ac'", "cleared by partition"],
  [{ "truncate(2, name)": "abc" }, "startswith(name, 'a')", "all"],
  [{ "truncate(2, name)": "a" }, "name = 'a'", "all"],
  [{ "bucket(1000, id)": "34" }, "id = 35", "cleared by partition"],
  [{ "bucket(1000, id)": "34" }, "id IN (1, 2, 3)", "cleared by partition"],
  [{ "bucket(1000, id)": "34" }, "id IN (1, 34)", "some"],
  [{ "void(id)": "1" }, "id = 2", "some"],
])("in partition %j, %s: %s", (partition, text, expected) => {
  expect(judge(text, fileOf(partition))).toBe(expected);
});

test("a transform is compared with the file's own partition value, if it has one", () => {
  const bucket = transformed({ kind: "bucket", count: 16 }, column([target[0]]));
  const inBucket = (index) => compare(bucket, "is not distinct from", literal(index, bucket.type));
  const file = fileOf({ "bucket(16, id)": "34" });
  expect([3n, 4n, null].map((index) => verdict(inBucket(index), file))).toEqual([
    "all",
    "cleared by partition",
    "cleared by partition",
  ]);
  expect(verdict(inBucket(4n), fileOf({ "bucket(8, id)": "34" }))).toBe("some");
});

test("a source column is not mistaken for the target column with its id", () => {
  const predicate = parsePredicate("source.id = 1", { target, source: parseSchema("id int") });
  expect(verdict(predicate, fileOf({ id: "2" }))).toBe("some");
});

test("concat_ws has a value in a partition of NULL", () => {
  expect(judge("concat_ws('-', name, 'x') = 'x'", fileOf({ name: null }))).toBe("some");
});
