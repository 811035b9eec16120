import { ICEBERG_COPY, type TestTable } from "./lake.ts";

export const ICEBERG_3 = {
  ...ICEBERG_COPY,
  name: "Iceberg v3, copy-on-write",
  properties: { "format-version": "3" },
};

/** JSON that is easily changed on its way, each as a scan spells it. */
export const JSON_VALUES = [
  "null",
  "1",
  "1.0",
  "1.00",
  "1.0E0",
  "-0.0E0",
  "1.0E300",
  "true",
  '"1"',
  '""',
  '"null"',
  `"\ufeff'é😀\\u0000\\u001F\\n\\"\\\\u001f"`,
  `"${"long ".repeat(60)}"`,
  "9007199254740993",
  "-9223372036854775808",
  "99999999999999999999999999999999999999",
  "0.00000000000000000000000000000000000001",
  "[]",
  "{}",
  "[[1,2],[null],[]]",
  '{"":1,"A":"upper","__proto__":{"":[]},"a":null,"é😀":"x"}',
  '{"a":2,"b":{"c":[1.5,{"d":false}]}}',
  `[${Array.from({ length: 300 }, (_, index) => index * 1000)}]`,
  `{${Array.from({ length: 300 }, (_, index) => `"k${1000 + index}":${index}`)}}`,
];

/** Appends rows whose variants are JSON text. `schema` is the table's with strings in their place. */
export async function appendJson(table: TestTable, rows: readonly (readonly unknown[])[], more = {}) {
  const input = await table.input(rows, table.schema.replace(/variant( not null)?/g, "string"));
  return table.lake.client.statements.append({ table: table.name, rows: input, ...more });
}
