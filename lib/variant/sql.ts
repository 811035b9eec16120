import { bind } from "../duckdb/functions.ts";
import { CHUNK_ROWS, sqlIdentifier, sqlString } from "../duckdb/sql.ts";
import { sqlType } from "../duckdb/types.ts";
import { LakegateError, toLakegateError } from "../errors.ts";
import { type DataType, isPrimitive, mapChildren, type PrimitiveType } from "../table/schema.ts";
import type { Path } from "./encoding.ts";
import type { Style } from "./format-json.ts";
import type { Numbers } from "./identity.ts";
import type { ShreddedVariant } from "./vectors.ts";

// SQL for variants, over the functions of functions.ts.

export const FUNCTION_PREFIX = "lakegate_variant_";
/**
 * Node runs the waiting calls of one function back to back, and DuckDB's threads would see to it that one always
 * waits. So each chunk of rows first passes this function, which does nothing, and other queries get their turn.
 */
export const TURN_FUNCTION = "lakegate_turn";

/** By function. */
export interface Settings {
  /** Gives a BLOB that only the same value has. */
  identity: { numbers: Numbers };
  /** Gives UTF-8. */
  json: { style: Style };
  /** Gives the variant as it is, or fails if it cannot be read. `isGiven` blames the caller's file. */
  checked: { isGiven?: boolean };
  part: { path: Path };
  /** Gives a binary's bytes, or UTF-8 that DuckDB casts to the type. */
  primitive: { path: Path; type: PrimitiveType; mayFail: boolean };
  /**
   * Gives `key,metadata,value;` in hexadecimal for each part, and for a struct nothing. As a list, millions of parts
   * would not fit on the heap.
   */
  entries: { path: Path; of: "array" | "map" | "struct"; mayFail: boolean };
  /** Takes JSON text. Without a reason to fail with, what is not JSON gives NULL. */
  parsed: { reason?: "BAD_EXPRESSION" | "SCHEMA_MISMATCH"; column?: string | undefined };
  converted: { type: DataType };
  unshredded: ShreddedVariant;
}

/** One call takes about this many bytes of values, or one value. The thread serves other queries between calls. */
const BYTES_PER_CALL = 256 * 1024;

export function variantCall<Name extends keyof Settings>(
  name: Name,
  value: string,
  settings: Settings[Name],
): string {
  const call = `${FUNCTION_PREFIX}${name}(given, ${sqlString(JSON.stringify(settings))}, ${TURN_FUNCTION}(given IS NULL))`;
  // DuckDB gives a lambda a chunk of elements at a time, so a large value takes up the room of many.
  const room = `least(1 + coalesce(${bytesOf(name)}, 0) // ${BYTES_PER_CALL / CHUNK_ROWS}, ${CHUNK_ROWS})`;
  return bind(
    { given: value },
    `list_transform(range(${room}), lambda nth: CASE WHEN nth = 0 THEN ${call} END)[1]`,
  );
}

function bytesOf(name: keyof Settings): string {
  if (name === "parsed") return "strlen(given)";
  // Without the string, the key of a small type would be a number.
  if (name === "converted" || name === "unshredded")
    return "octet_length(create_sort_key(given, 'ASC NULLS LAST', '', 'ASC NULLS LAST'))";
  return "octet_length(struct_extract(given, 'value')) + octet_length(struct_extract(given, 'metadata'))";
}

export function variantJson(variant: string, style: Style): string {
  return `decode(${variantCall("json", variant, { style })})`;
}

export function toVariant(value: string, type: DataType): string {
  const bare = (each: DataType): DataType =>
    mapChildren(each, (child) => ({ id: 0, name: child.name, nullable: true, type: bare(child.type) }));
  return variantCall("converted", value, { type: bare(type) });
}

/** What lies at the path, as this type. Where it cannot be that, the query fails if it `mayFail`, or it is NULL. */
export function variantGet(variant: string, path: Path, type: DataType, mayFail: boolean): string {
  // DuckDB plans a lambda's body twice, so a struct's members share this one and do not each add their own.
  return type.kind === "struct"
    ? bind({ whole: variant }, partAs("whole", path, type, mayFail))
    : partAs(variant, path, type, mayFail);
}

function partAs(variant: string, path: Path, type: DataType, mayFail: boolean): string {
  if (type.kind === "variant") return variantCall("part", variant, { path });
  if (isPrimitive(type)) {
    const bytes = variantCall("primitive", variant, { path, type, mayFail });
    return type.kind === "binary" ? bytes : `CAST(decode(${bytes}) AS ${sqlType(type)})`;
  }
  const entries = variantCall("entries", variant, { path, of: type.kind, mayFail });
  if (type.kind === "struct") {
    const members = type.fields.map(
      ({ name, type }) => `${sqlIdentifier(name)} := ${partAs(variant, [...path, name], type, mayFail)}`,
    );
    return `CASE WHEN ${entries} IS NOT NULL THEN struct_pack(${members.join(", ")}) END`;
  }
  const piece = (nth: number): string => `unhex(split_part(entry, ',', ${nth}))`;
  const itemType = (type.kind === "array" ? type.element : type.value).type;
  const item = partAs(`{'metadata': ${piece(2)}, 'value': ${piece(3)}}`, [], itemType, mayFail);
  const list = `array_pop_back(string_split(decode(${entries}), ';'))`;
  if (type.kind === "array") return `list_transform(${list}, lambda entry: ${item})`;
  return `map_from_entries(list_transform(${list}, lambda entry: {'key': decode(${piece(1)}), 'value': ${item}}))`;
}

const FAILURE = /^Invalid Input Error: \[variant\] (\{[^\n]*\})/;

/** An error as the text that a function fails its query with. */
export function failureText(error: unknown): string {
  const { reason, detail, metadata } = toLakegateError(error);
  return `[variant] ${JSON.stringify({ reason, detail, metadata })}`;
}

/** That error again, from the query's message. */
export function variantFailure(message: string): LakegateError | undefined {
  const [, json] = FAILURE.exec(message) ?? [];
  if (json === undefined) return undefined;
  const { reason, detail, metadata } = JSON.parse(json);
  return new LakegateError(reason, detail, { metadata });
}
