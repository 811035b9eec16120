import { DuckDBStructType, type DuckDBType } from "@duckdb/node-api";
import { sqlIdentifier, sqlString } from "../../duckdb/sql.ts";
import { sqlType } from "../../duckdb/types.ts";
import { type DataType, type Field, isFloating, physicalName } from "../../table/schema.ts";
import type { Rules } from "../snapshot/rules.ts";

// A checkpoint may hold statistics and partition values as typed structs. This is the SQL between those and the
// text that commits hold. No number passes through a double on the way.

/** The types that a typed struct can hold. */
const TYPED_KINDS: ReadonlySet<DataType["kind"]> = new Set([
  ...(["boolean", "byte", "short", "int", "long", "float", "double", "decimal"] as const),
  ...(["string", "date", "timestamp", "timestamp_ntz"] as const),
]);

/** A value in a query, and the type that the file gives it. */
export interface Column {
  readonly sql: string;
  readonly type: DuckDBType;
}

export function memberOf(struct: Column | undefined, name: string): Column | undefined {
  if (!(struct?.type instanceof DuckDBStructType)) return undefined;
  const type = struct.type.entryTypes[struct.type.entryNames.indexOf(name)];
  return type && { sql: `struct_extract(${struct.sql}, ${sqlString(name)})`, type };
}

/** `stats_parsed` as the text of `stats`. */
export function statisticsTextSql(parsed: Column, fields: readonly Field[]): string {
  const plain = (sql: string): string => `CAST(${sql} AS VARCHAR)`;
  const scalar = (name: string): string[] => {
    const column = memberOf(parsed, name);
    return column ? [pair(name, plain(column.sql))] : [];
  };
  const section = (name: string, render: typeof boundText): string[] => {
    const column = memberOf(parsed, name);
    return column ? [pair(name, objectText(column, fields, render))] : [];
  };
  const pairs = [
    ...scalar("numRecords"),
    ...section("minValues", boundText),
    ...section("maxValues", boundText),
    ...section("nullCount", plain),
    ...scalar("tightBounds"),
  ];
  return `CASE WHEN ${parsed.sql} IS NOT NULL THEN ${braced(pairs)} END`;
}

function objectText(struct: Column, fields: readonly Field[], render: typeof boundText): string {
  return braced(
    fields.flatMap((field) => {
      const column = memberOf(struct, physicalName(field));
      if (!column) return [];
      const { type } = field;
      const text =
        type.kind === "struct" ? objectText(column, type.fields, render) : render(column.sql, type);
      return [pair(physicalName(field), text)];
    }),
  );
}

function boundText(sql: string, type: DataType): string {
  const text = exactText(sql, type);
  if (type.kind !== "date" && type.kind !== "timestamp") return text;
  // Spark may have written the checkpoint in its legacy calendar, which is up to ten days off before then.
  return `CASE WHEN ${sql} >= '${type.kind === "date" ? "1582-10-15" : "1900-01-01"}' THEN ${text} END`;
}

function exactText(sql: string, type: DataType): string {
  const text = `CAST(${sql} AS VARCHAR)`;
  if (isFloating(type)) {
    const number = `CAST(CAST(${sql} AS DOUBLE) AS VARCHAR)`;
    return `CASE WHEN isfinite(${sql}) THEN ${number} WHEN isnan(${sql}) THEN '"NaN"' END`;
  }
  if (type.kind === "timestamp" || type.kind === "timestamp_ntz") {
    const zone = type.kind === "timestamp" ? "Z" : "";
    return `strftime(CAST(${sql} AS TIMESTAMP), '"%Y-%m-%dT%H:%M:%S.%g${zone}"')`;
  }
  if (type.kind === "string" || type.kind === "date") return `CAST(to_json(${text}) AS VARCHAR)`;
  if (type.kind === "decimal") return `regexp_replace(${text}, '^(-?)\\.', '\\10.')`;
  return TYPED_KINDS.has(type.kind) ? text : "NULL";
}

/** NULL if the value is, which leaves the pair out. */
function pair(name: string, valueSql: string): string {
  return `${sqlString(`${JSON.stringify(name)}:`)} || ${valueSql}`;
}

function braced(pairs: readonly string[]): string {
  return `'{' || concat_ws(',', ${[...pairs, "NULL"].join(", ")}) || '}'`;
}

/** `stats_parsed`, from JSON whose numbers are all quoted. */
export function parsedStatisticsSql(jsonSql: string, rules: Rules): string {
  const indexed = new Set(rules.layout.statisticsFieldIds);
  const structure = (fields: readonly Field[], typeOf: typeof typedAs): object | undefined => {
    const members = fields.flatMap((field) => {
      const { id, type } = field;
      const member =
        type.kind === "struct" ? structure(type.fields, typeOf) : indexed.has(id) && typeOf(type);
      return member ? [[physicalName(field), member]] : [];
    });
    return members.length > 0 ? Object.fromEntries(members) : undefined;
  };
  const bounds = structure(rules.schema.fields, (type) =>
    type.kind === "boolean" ? undefined : typedAs(type),
  );
  const whole = {
    numRecords: "BIGINT",
    minValues: bounds,
    maxValues: bounds,
    nullCount: structure(rules.schema.fields, () => "BIGINT"),
    tightBounds: rules.features.has("deletionVectors") ? "BOOLEAN" : undefined,
  };
  return `json_transform(${jsonSql}, ${sqlString(JSON.stringify(whole))})`;
}

/** `partitionValues_parsed`, from the map of texts. Undefined if the table has no partitions. */
export function parsedPartitionSql(mapSql: string, rules: Rules): string | undefined {
  const members = rules.layout.spec.fields.map(({ name, type }) => {
    const text = `nullif(${mapSql}[${sqlString(name)}], '')`;
    // A year past 9999 has a sign, which DuckDB does not read.
    const castable = /^(date|timestamp)/.test(type.kind) ? `ltrim(${text}, '+')` : text;
    const value =
      type.kind === "binary" ? `encode(${text})` : `CAST(${castable} AS ${typedAs(type) ?? "VARCHAR"})`;
    return `${sqlIdentifier(name)} := ${value}`;
  });
  return members.length > 0 ? `struct_pack(${members.join(", ")})` : undefined;
}

function typedAs(type: DataType): string | undefined {
  return TYPED_KINDS.has(type.kind) ? sqlType(type) : undefined;
}
