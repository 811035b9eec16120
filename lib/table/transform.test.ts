import fc from "fast-check";
import { expect, test } from "vitest";
import {
  PRIMITIVE_TYPES,
  relation,
  SEED,
  toSql,
  typeOf,
  useDatabase,
  values,
} from "../../test/support/expressions.ts";
import { fromDuckDBValue } from "../duckdb/values.ts";
import { column, transformed } from "../expression/build.ts";
import { fits } from "../expression/convert.ts";
import { parseSchema } from "../expression/ddl.ts";
import { acceptsSource, applyTransform, hashValue } from "./transform.ts";
import { formatScalar, parseScalar } from "./value-text.ts";

const query = useDatabase();

// The test values of the Iceberg specification, appendix B.
test.each([
  ["int", "34", 2017239379],
  ["bigint", "34", 2017239379],
  ["decimal(4,2)", "14.20", -500754589],
  ["date", "2017-11-16", -653330422],
  ["time", "22:31:08", -662762989],
  ["timestamp_ntz", "2017-11-16T22:31:08", -2047944441],
  ["timestamp", "2017-11-16T14:31:08.000001-08:00", -1207196810],
  ["timestamp_ntz_ns", "2017-11-16T22:31:08.000001001", -1207196810],
  ["timestamp_ns", "2017-11-16T14:31:08-08:00", -2047944441],
  ["string", "iceberg", 1210000089],
  ["uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7", 1488055340],
  ["fixed(4)", "00010203", -188683207],
  ["binary", "00010203", -188683207],
])("the hash of %s %s is %i", (name, text, hash) => {
  expect(hashValue(parseScalar(text, typeOf(name)), typeOf(name))).toBe(hash);
});

test.each([
  [{ kind: "bucket", count: 16 }, "date", "2017-11-16", "int", "10"],
  [{ kind: "truncate", width: 10 }, "int", "1", "int", "0"],
  [{ kind: "truncate", width: 10 }, "bigint", "-1", "bigint", "-10"],
  [{ kind: "truncate", width: 50 }, "decimal(4,2)", "10.65", "decimal(4,2)", "10.50"],
  [{ kind: "truncate", width: 3 }, "string", "iceberg", "string", "ice"],
  [{ kind: "truncate", width: 2 }, "string", "a😀b", "string", "a😀"],
  [{ kind: "truncate", width: 3 }, "binary", "0102030405", "binary", "010203"],
  [{ kind: "year" }, "date", "2017-11-16", "int", "47"],
  [{ kind: "month" }, "date", "1969-12-31", "int", "-1"],
  [{ kind: "day" }, "timestamp", "1969-12-31 23:59:59.999999", "date", "1969-12-31"],
  [{ kind: "hour" }, "timestamp_ns", "1969-12-31 23:59:59.999999999", "int", "-1"],
])("%j of %s %s", (transform, name, text, resultName, result) => {
  const value = applyTransform(transform, parseScalar(text, typeOf(name)), typeOf(name));
  expect(formatScalar(value, typeOf(resultName))).toBe(result);
});

const TRANSFORMS = [
  ...["identity", "void", "year", "month", "day", "hour"].map((kind) => ({ kind })),
  ...[7, 2 ** 31 - 1].map((count) => ({ kind: "bucket", count })),
  ...[1, 3, 100].map((width) => ({ kind: "truncate", width })),
];

test.each(PRIMITIVE_TYPES)("SQL computes the same partition values from a %s", async (name) => {
  // The SQL's own variables must not capture a column of the same name.
  const fields = parseSchema(`v ${name}`);
  const { type } = fields[0];
  const sample = fc.sample(values(type), { seed: SEED, numRuns: 200 });
  for (const transform of TRANSFORMS.filter((it) => acceptsSource(it, type))) {
    const node = transformed(transform, column(fields));
    const cases = sample
      .map((value) => [value, applyTransform(transform, value, type)])
      .filter(([, result]) => typeof result !== "bigint" || fits(result, node.type));
    const rows = relation(
      fields,
      cases.map(([value]) => [value]),
    );
    const result = await query(`SELECT ${toSql(node)} FROM ${rows} ORDER BY position`);
    expect(result.getRows().map(([cell], at) => [cases[at][0], fromDuckDBValue(cell, node.type)])).toEqual(
      cases,
    );
  }
});
