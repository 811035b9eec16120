import fc from "fast-check";
import { expect, test } from "vitest";
import { PRIMITIVE_TYPES, SEED, typeOf, useDatabase, values } from "../../test/support/expressions.ts";
import { formatType } from "../table/schema.ts";
import { fromDuckDBType, sqlLiteral, sqlType } from "./types.ts";
import { fromDuckDBValue } from "./values.ts";

const query = useDatabase();

async function typeOfSql(sql) {
  let id = 0;
  return fromDuckDBType((await query(`SELECT ${sql}`)).columnType(0), () => ++id);
}

test.each(PRIMITIVE_TYPES)("a %s literal reads back as the same value", async (name) => {
  const type = typeOf(name);
  const given = fc.sample(values(type), { seed: SEED, numRuns: 300 });
  const [row] = (await query(`SELECT ${given.map((value) => sqlLiteral(value, type))}`)).getRows();
  expect(row.map((cell) => fromDuckDBValue(cell, type))).toEqual(given);
});

test.each([
  ...PRIMITIVE_TYPES.filter((name) => name !== "fixed(3)"),
  'struct<`a "b`: array<int>, m: map<string, decimal(5,1)>>',
])("%s survives the way to DuckDB and back", async (name) => {
  expect(formatType(await typeOfSql(`CAST(NULL AS ${sqlType(typeOf(name))})`))).toBe(name);
});

test.each([
  ["1::UTINYINT", "smallint"],
  ["1::USMALLINT", "int"],
  ["1::UINTEGER", "bigint"],
  ["1::UBIGINT", "decimal(20,0)"],
  ["NULL::TIMESTAMP_S", "timestamp_ntz"],
  ["NULL::TIMESTAMP_MS", "timestamp_ntz"],
  ["'a'::ENUM('a')", "string"],
  ["NULL::INTEGER[3]", "array<int>"],
  ['NULL::"null"', "void"],
])("%s is held by %s", async (sql, name) => {
  expect(formatType(await typeOfSql(sql))).toBe(name);
});

test.each(["INTERVAL", "HUGEINT", "TIMETZ", "BIT"])("%s is refused by name", async (name) => {
  await expect(typeOfSql(`NULL::${name}[]`)).rejects.toThrow(
    new RegExp(`^SCHEMA_MISMATCH.*${name.slice(0, 4)}`),
  );
});
