import { createHash } from "node:crypto";
import { LosslessNumber, stringify } from "lossless-json";
import { castableText } from "../../../../lib/duckdb/types.ts";
import { type Field, findField, formatType, isPrimitive } from "../../../../lib/table/schema.ts";
import { cannotHold, type Origin, scalarOf } from "./encodings.ts";
import { type ConnectSchema, isObject, type Json, membersOf, Refusal } from "./envelope.ts";

/** A value of any type, whose leaves are the text that DuckDB casts to them. A map is an object. */
export type Cell = null | string | Cell[] | { [name: string]: Cell };

/** What `json` is in the column, or in a part of one. */
export function cellOf(json: Json, schema: ConnectSchema | undefined, field: Field, origin: Origin): Cell {
  const { type } = field;
  if (json === null) {
    if (field.nullable) return null;
    throw new Refusal("CONSTRAINT_VIOLATED", `NOT NULL of ${field.name} fails`);
  }
  if (isPrimitive(type)) return castableText(scalarOf(json, schema, type, origin), type);
  if (type.kind === "variant") return variantText(json, origin);
  if (type.kind === "array" && Array.isArray(json))
    return json.map((each) => cellOf(each, schema?.items, type.element, origin));
  if (type.kind === "struct" && isObject(json)) {
    const members = schema && membersOf(schema);
    return Object.fromEntries(
      Object.entries(json).flatMap(([name, value]) => {
        const member = findField(type.fields, name);
        if (member) return [[member.name, cellOf(value, members?.get(name), member, origin)]];
        if (value === null) return [];
        throw new Refusal("SCHEMA_MISMATCH", `${formatType(type)} lacks a member that the value has`, name);
      }),
    );
  }
  // A map whose keys are not strings comes as a list of pairs.
  const entries = isObject(json) ? Object.entries(json) : json;
  if (type.kind !== "map" || !Array.isArray(entries) || !entries.every(isPair) || !isPrimitive(type.key.type))
    throw cannotHold(formatType(type), json);
  return Object.fromEntries(
    entries.map(([key, value]) => [
      cellOf(key, schema?.keys, type.key, origin),
      cellOf(value, schema?.values, type.value, origin),
    ]),
  );
}

/** Connectors give a column of JSON as its text. */
function variantText(json: Json, origin: Origin): string {
  const text = typeof json === "string" ? json : (stringify(json) ?? "");
  origin.expectJson(scalarOf(text, undefined, { kind: "string" }, origin) as string);
  return text;
}

function isPair(json: Json): json is [Json, Json] {
  return Array.isArray(json) && json.length === 2;
}

/** Tests for the forms in which a connector says that it does not know a value, which has not changed. */
export function placeholderTest(setting: string): (json: Json) => boolean {
  const bytes = setting.startsWith("hex:") ? Buffer.from(setting.slice(4), "hex") : Buffer.from(setting);
  const text = bytes.toString();
  const base64 = bytes.toString("base64");
  const texts = new Set([
    text,
    base64,
    base64.replaceAll("+", "-").replaceAll("/", "_"),
    bytes.toString("hex"),
  ]);
  const asMap = JSON.stringify({ [text]: text });
  const asUuid = nameUuid(bytes);
  return (json) => {
    if (typeof json === "string")
      return json.length <= 4 * asMap.length && (texts.has(json) || json === asMap);
    if (isObject(json)) return Object.hasOwn(json, text) && stringify(json) === asMap;
    if (!Array.isArray(json)) return false;
    const [first] = json;
    if (typeof first === "string") return json.length === 1 && (texts.has(first) || first === asUuid);
    return (
      json.length === bytes.length &&
      json.every((each, at) => each instanceof LosslessNumber && Number(each.value) === bytes.readInt8(at))
    );
  };
}

/** A UUID of version 3, without a namespace. */
function nameUuid(name: Uint8Array): string {
  const hash = createHash("md5").update(name).digest();
  hash.writeUInt8((hash.readUInt8(6) & 0x0f) | 0x30, 6);
  hash.writeUInt8((hash.readUInt8(8) & 0x3f) | 0x80, 8);
  return hash.toString("hex").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}
