import type { Variant as Kind } from "./lake.ts";
import type { Settings } from "./spark-tables.ts";
import { JSON_VALUES } from "./variants.ts";

// Tables with variants, in Spark's SQL.

/** The values that JSON cannot spell. */
const TYPED_VALUES = [
  "DATE '1582-10-04'",
  "TIMESTAMP '1969-12-31 23:59:58.999999'",
  "TIMESTAMP_NTZ '2024-02-29 12:00:00.12'",
  "X'41C3A900'",
  "1.1F",
  "double('NaN')",
  "double('-Infinity')",
].map((value) => `CAST(${value} AS variant)`);

export function propertiesOf({ format }: Kind, isShredded: boolean): Settings {
  if (format === "delta")
    return { "delta.enableVariantShredding": String(isShredded), "delta.enableChangeDataFeed": "true" };
  // Iceberg's columnar reader fails on a variant in a list, in its own files too.
  return {
    "write.parquet.shred-variants": String(isShredded),
    "read.parquet.vectorization.enabled": "false",
  };
}

export const quoted = (text: string) => `'${text.replace(/['\\]/g, "\\$&")}'`;
export const VALUES = [...JSON_VALUES.map((text) => `parse_json(${quoted(text)})`), ...TYPED_VALUES, "NULL"];
const TYPED_OBJECT = `to_variant_object(named_struct('d', DATE '1500-02-03', 't', TIMESTAMP '1200-03-04 05:06:07.123456',
  'n', TIMESTAMP_NTZ '2020-01-01 00:00:00.5', 'b', X'00FF', 'f', 1.1F, 'x', -0.0D, 'w', 12345678901234567890.123BD, 's', '\\uFEFFé',
  'y', true, 'l', array(named_struct('', id, 'k', 'a'), NULL)))`;

/** `v` has every kind of value. `o` and `typed` are regular enough to be shredded. */
export const rowsFrom = (first: number, count = VALUES.length) => `
  SELECT /*+ COALESCE(1) */ id, 'old' AS note, v,
    parse_json(concat('{"n":', if(id % 3 = 0, string(id), concat(id, '.25')), ',"i":', id, ',"I":"x","":[1,null,2]',
      if(id % 4 = 0, ',"rare":{"a":null}', ''), '}')) AS o,
    ${TYPED_OBJECT} AS typed,
    if(id % 5 = 0, NULL, named_struct('x', v, 'y', id)) AS s, array(v, NULL, parse_json('null')) AS a, map('k', v) AS m
  FROM (SELECT id, array(${VALUES})[CAST(id % ${VALUES.length} AS int)] AS v FROM range(${first}, ${first + count}, 1, 1))`;

/** With each value's type, which its JSON does not tell. */
export const shown = (value: string) => `concat(schema_of_variant(${value}), ' ', to_json(${value}))`;
export const READ = `SELECT id, note, ${["v", "typed", "s.x", "a[0]", "a[1]", "a[2]", "m['k']"].map(shown)}, to_json(o), s.y FROM $t`;
