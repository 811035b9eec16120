import fc from "fast-check";
import { afterAll, beforeAll } from "vitest";
import { Database } from "../../lib/duckdb/database.ts";
import { sqlIdentifier } from "../../lib/duckdb/sql.ts";
import { sqlLiteral } from "../../lib/duckdb/types.ts";
import { parseSchema } from "../../lib/expression/ddl.ts";
import { render } from "../../lib/expression/render.ts";
import { formatType } from "../../lib/table/schema.ts";
import { formatScalar } from "../../lib/table/value-text.ts";
import { registerVariantFunctions } from "../../lib/variant/functions.ts";

export const SEED = Number(process.env.LAKEGATE_TEST_SEED ?? 20260301);

export const typeOf = (name) => parseSchema(`c ${name}`)[0].type;

export const PRIMITIVE_TYPES = [
  ...["boolean", "tinyint", "smallint", "int", "bigint", "float", "double"],
  ...[
    "decimal(7,2)",
    "decimal(38,10)",
    "decimal(38,0)",
    "decimal(3,3)",
    "string",
    "binary",
    "fixed(3)",
    "uuid",
  ],
  ...["date", "time", "timestamp", "timestamp_ntz", "timestamp_ns", "timestamp_ntz_ns"],
];

/** Opens a database for the test file, and returns a function that gives a query's result. */
export function useDatabase(allowedFolders = []) {
  let database: Database;
  beforeAll(async () => {
    database = await Database.open({ allowedFolders });
    await database.session(async ({ connection }) => registerVariantFunctions(connection));
  });
  afterAll(() => database.close());
  return (sql) => database.session(({ connection }) => connection.runAndReadAll(sql));
}

export const toSql = (expression) => render(expression, (field) => sqlIdentifier(field.name));

/** A relation with these rows, numbered in the column `position`. */
export function relation(fields, rows) {
  const tuples = rows.map(
    (row, at) => `(${at}, ${row.map((value, i) => sqlLiteral(value, fields[i].type))})`,
  );
  return `(VALUES ${tuples}) AS given(position, ${fields.map(({ name }) => sqlIdentifier(name))})`;
}

/** Non-NULL values of a type: its ends, a dense middle where values collide, and anything between. */
export function scalars(type) {
  const between = (min, max, unit = 1n) =>
    fc.oneof(
      fc.constantFrom(min, max),
      fc.bigInt({ min, max }),
      fc.bigInt({ min: min < 0n ? -4n : 0n, max: 4n }),
      fc
        .tuple(fc.bigInt({ min: min < 0n ? -40n : 1n, max: 40n }), fc.bigInt({ min: -1n, max: 1n }))
        .map(([count, offset]) => count * unit + offset),
    );
  const signed = (bits) => between(-(2n ** (bits - 1n)), 2n ** (bits - 1n) - 1n);
  const special = fc.constantFrom(Number.NaN, -0, 0, Infinity, -Infinity, 1, 1.5, -2.5, 2 ** 53, 2 ** 24);
  const bytes = fc.constantFrom(0, 1, 0x27, 0x5c, 0x7f, 0x80, 0xff);
  switch (type.kind) {
    case "boolean":
      return fc.boolean();
    case "byte":
      return signed(8n);
    case "short":
      return signed(16n);
    case "int":
      return signed(32n);
    case "long":
      return fc.oneof(signed(64n), fc.constantFrom(2n ** 53n, 2n ** 53n + 1n));
    case "decimal": {
      const limit = 10n ** BigInt(type.precision) - 1n;
      return between(-limit, limit, type.precision > type.scale + 1 ? 10n ** BigInt(type.scale) : 1n);
    }
    case "float":
      return fc.oneof(special, fc.float());
    case "double":
      return fc.oneof(special, fc.double());
    case "string":
      return fc.string({ unit: fc.constantFrom(..."aabB%_\\' \n\0é\uffff😀\u{10ffff}"), maxLength: 6 });
    case "binary":
      return fc.array(bytes, { maxLength: 9 }).map((it) => Uint8Array.from(it));
    case "fixed":
      return fc
        .array(bytes, { minLength: type.length, maxLength: type.length })
        .map((it) => Uint8Array.from(it));
    case "uuid":
      return fc.oneof(
        fc.uuid(),
        fc.constantFrom(...[..."078f"].map((it) => `${it.repeat(8)}-0000-0000-0000-000000000000`)),
      );
    case "date":
      return between(-1_000_000n, 3_000_000n, 31n);
    case "time":
      return between(0n, 86_399_999_999n, 1_000_000n);
    case "timestamp":
    case "timestamp_ntz":
      return between(-(10n ** 17n), 3n * 10n ** 17n, 43_200_000_000n);
    default:
      return between(-9n * 10n ** 18n, 9n * 10n ** 18n, 43_200_000_000_000n);
  }
}

export const values = (type) => fc.option(scalars(type), { freq: 6 });

/** A value as a caller would write it. */
export function spell(value, type) {
  if (value === null) return "NULL";
  const text = formatScalar(value, type);
  if (value instanceof Uint8Array) return `X'${text}'`;
  const quoted = `'${text.replaceAll("'", "''")}'`;
  if (typeof value === "number") return `CAST(${quoted} AS ${type.kind})`;
  if (type.kind === "string") return quoted;
  return /^(date|time|uuid)/.test(type.kind) ? `${formatType(type)} ${quoted}` : text;
}
