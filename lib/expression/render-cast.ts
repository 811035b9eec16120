import { bind, convertTime, fail } from "../duckdb/functions.ts";
import { sqlIdentifier, sqlString } from "../duckdb/sql.ts";
import { sqlLiteral, sqlType } from "../duckdb/types.ts";
import { type DataType, type Field, findField, formatType, isFloating } from "../table/schema.ts";
import { toVariant, variantCall } from "../variant/sql.ts";
import { BINARY, isBytes, isInteger, isSameType, isTemporal } from "./types.ts";
import { isEncodedVariant } from "./variants.ts";

/**
 * SQL for a checked cast. Where DuckDB's own CAST differs from Spark's, this follows Spark. An error may name the
 * `column` that the value is in.
 */
export function renderCast(value: string, from: DataType, to: DataType, column?: string): string {
  if (isSameType(from, to)) return value;
  if (from.kind === "void") return sqlLiteral(null, to);
  const plain = (inner: string): string => `CAST(${inner} AS ${sqlType(to)})`;
  if (to.kind === "variant") {
    if (from.kind === "string") return variantCall("parsed", value, { reason: "SCHEMA_MISMATCH", column });
    // A cast of a struct goes by its members' names.
    return isEncodedVariant(from) ? variantCall("checked", plain(value), {}) : toVariant(value, from);
  }
  if (from.kind === "struct" && to.kind === "struct")
    return plain(castStruct(value, from.fields, to.fields, column));
  if (from.kind === "array" && to.kind === "array") {
    return plain(
      `list_transform(${value}, lambda item: ${renderCast("item", from.element.type, to.element.type, column)})`,
    );
  }
  if (from.kind === "map" && to.kind === "map") {
    const key = renderCast("struct_extract(entry, 'key')", from.key.type, to.key.type);
    const item = renderCast("struct_extract(entry, 'value')", from.value.type, to.value.type, column);
    const entries = `list_transform(map_entries(${value}), lambda entry: {'key': ${key}, 'value': ${item}})`;
    return plain(`map_from_entries(${entries})`);
  }
  if (to.kind === "fixed") {
    return guarded(renderCast(value, from, BINARY), `octet_length(v) <> ${to.length}`, to);
  }
  if (to.kind === "string") return toText(value, from);
  if (from.kind === "string") return fromText(value, to);
  if (isTemporal(from)) return convertTime(value, from, to);
  if (isInteger(to) && (isFloating(from) || from.kind === "decimal")) return plain(`trunc(${value})`);
  // Through text, these round once and to the nearest value.
  if ((from.kind === "decimal" && isFloating(to)) || (isFloating(from) && to.kind === "decimal")) {
    return plain(`CAST(${value} AS VARCHAR)`);
  }
  return plain(value);
}

function castStruct(
  value: string,
  given: readonly Field[],
  wanted: readonly Field[],
  column?: string,
): string {
  const from = (whole: string): string => {
    const members = wanted.map((field) => {
      const source = findField(given, field.name);
      const member = source
        ? renderCast(`struct_extract(${whole}, ${sqlString(source.name)})`, source.type, field.type, column)
        : sqlLiteral(field.writeDefault ?? null, field.type);
      return `${sqlIdentifier(field.name)} := ${member}`;
    });
    return `CASE WHEN ${whole} IS NOT NULL THEN struct_pack(${members.join(", ")}) END`;
  };
  // DuckDB plans a lambda's body twice, so each lambda inside another would double the time.
  return /^(struct_extract\()+(whole|item|entry), /.test(value)
    ? from(value)
    : bind({ whole: value }, from("whole"));
}

function toText(value: string, from: DataType): string {
  if (isBytes(from)) return `decode(${value})`;
  const text = `CAST(${value} AS VARCHAR)`;
  if (isFloating(from)) return `regexp_replace(replace(${text}, 'inf', 'Infinity'), '-?nan', 'NaN')`;
  if (from.kind === "decimal") return `regexp_replace(${text}, '^(-?)\\.', '\\10.')`;
  return isTemporal(from) ? `replace(${text}, '+00', '')` : text;
}

function fromText(value: string, to: DataType): string {
  if (to.kind === "binary") return `encode(${value})`;
  // DuckDB alone would take '1.5' and '0x10' for integers, and 'infinity' for a date.
  const shape = isInteger(to) ? "\\s*[+-]?\\d+\\s*" : isTemporal(to) ? "\\s*-?\\d{4,}-.*" : undefined;
  const checked = shape ? guarded(value, `NOT regexp_full_match(v, '${shape}')`, to) : value;
  return `CAST(${checked} AS ${sqlType(to)})`;
}

function guarded(value: string, isInvalid: string, to: DataType): string {
  const refusal = fail(`a value is not a valid ${formatType(to)}`);
  return bind({ v: value }, `CASE WHEN ${isInvalid} THEN ${refusal} ELSE v END`);
}
