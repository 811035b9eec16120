import { LosslessNumber } from "lossless-json";
import { assertWithin, LIMITS } from "../../../../lib/config/limits.ts";
import {
  commonType,
  decimal,
  isExact,
  isSameType,
  MAX_PRECISION,
  STRING,
} from "../../../../lib/expression/types.ts";
import type { FormatName } from "../../../../lib/table/format.ts";
import { type DataType, type Field, findField, type SimpleKind } from "../../../../lib/table/schema.ts";
import { widensOnWrite } from "../../../../lib/table/widening.ts";
import type { TaskInput } from "../../../../lib/tasks/tasks.ts";
import { COUNTS, DECIMAL, fromBase64, STRUCTURED, VARIABLE_DECIMAL } from "./encodings.ts";
import { type ConnectSchema, isObject, type Json, Refusal } from "./envelope.ts";

type Input = Pick<TaskInput<"decodeEvents">, "fields" | "evolution">;

/** A column that the events have. Its type may widen from one event to the next. */
export interface Column {
  readonly index: number;
  field: Field;
  /** The table lacks it, and no schema has told its type. */
  isGuessed: boolean;
  /** The last schema that its type was fitted to. */
  schema?: ConnectSchema | undefined;
}

const LITERAL_KINDS = new Map<string, SimpleKind>([
  ["boolean", "boolean"],
  // Iceberg has no narrower integers.
  ["int8", "int"],
  ["int16", "int"],
  ["int32", "int"],
  ["int64", "long"],
  ["float", "float"],
  ["float32", "float"],
  ["double", "double"],
  ["float64", "double"],
  ["string", "string"],
  ["bytes", "binary"],
]);

const TEMPORAL_KINDS = new Map<string | undefined, SimpleKind>([
  ["date", "date"],
  ["time", "time"],
  ["timestamp", "timestamp_ntz"],
  ["zonedtimestamp", "timestamp"],
  ["zonedtime", "string"],
]);

/** The columns that the events have, each with the type that it has in the table, or is to get there. */
export class Columns {
  readonly all: Column[] = [];
  readonly #input: Input;
  readonly #bySpelling = new Map<string, Column>();
  readonly #byName = new Map<string, Column>();

  constructor(input: Input) {
    this.#input = input;
  }

  /** Undefined for a new column whose type is not known yet, since it has held only NULL. */
  of(name: string, json: Json, schema: ConnectSchema | undefined): Column | undefined {
    const column = this.#bySpelling.get(name) ?? this.#add(name, json, schema);
    const { evolution } = this.#input;
    if (!column || !evolution) return column;
    const { type } = column.field;
    if (schema && column.schema !== schema && isExact(type)) {
      const given = typeOfSchema(schema, evolution.format);
      const wider = isExact(given) ? commonType(type, given) : undefined;
      const isNew = !findField(this.#input.fields, name);
      if (wider && (isNew || widensOnWrite(evolution.format, evolution, type, wider)))
        column.field = { ...column.field, type: wider };
    } else if (column.isGuessed && json !== null) {
      const given = typeOfJson(json);
      const wider = given && !isSameType(given, type) ? commonType(type, given) : undefined;
      if (wider) column.field = { ...column.field, type: wider };
    }
    column.schema = schema;
    return column;
  }

  #add(name: string, json: Json, schema: ConnectSchema | undefined): Column | undefined {
    const known = findField(this.#input.fields, name);
    const folded = known?.name ?? name.toLowerCase();
    let column = this.#byName.get(folded);
    if (!column) {
      const field =
        known && (known.type.kind !== "void" || !this.#input.evolution)
          ? known
          : this.#newField(known?.name ?? name, json, schema);
      if (!field) return undefined;
      assertWithin(this.all.length + 1, LIMITS.fields, "or more columns in the events");
      column = { index: this.all.length, field, isGuessed: field !== known && !schema };
      this.all.push(column);
      this.#byName.set(folded, column);
    }
    this.#bySpelling.set(name, column);
    return column;
  }

  #newField(name: string, json: Json, schema: ConnectSchema | undefined): Field | undefined {
    const { evolution } = this.#input;
    if (!evolution)
      throw new Refusal("SCHEMA_MISMATCH", "the table has no such column; add it, or let the schema evolve");
    const type = schema ? typeOfSchema(schema, evolution.format) : typeOfJson(json);
    if (type) return member(name, type);
    if (json === null) return undefined;
    throw untyped("an empty list");
  }
}

function member(name: string, type: DataType, nullable = true): Field {
  return { id: 0, name, type, nullable };
}

/** The type that holds every value of the schema, but for times that are finer than a microsecond. */
function typeOfSchema(schema: ConnectSchema, format: FormatName): DataType {
  const { type, name = "", parameters = {}, fields, items, keys, values } = schema;
  const inner = (each: string, of: ConnectSchema, nullable?: boolean): Field =>
    member(each, typeOfSchema(of, format), nullable);
  const temporal = STRUCTURED.exec(name)?.[1] ?? /^io\.debezium\.time\.(?:Iso)?(\w+)$/.exec(name)?.[1];
  const kind = TEMPORAL_KINDS.get(COUNTS.get(name)?.of ?? temporal?.toLowerCase());
  if (kind) return kind === "time" && format === "delta" ? STRING : { kind };
  if (name === VARIABLE_DECIMAL) return STRING;
  if (name === DECIMAL) {
    const scale = Number(parameters.scale);
    const precision = Number(parameters["connect.decimal.precision"] ?? MAX_PRECISION);
    const digits = Math.max(precision - Math.min(scale, 0), scale);
    const fits =
      Number.isInteger(digits) && Number.isInteger(scale) && digits >= 1 && digits <= MAX_PRECISION;
    return fits ? decimal(digits, Math.max(scale, 0)) : STRING;
  }
  if (type === "struct" && fields?.length)
    return { kind: "struct", fields: fields.map((each) => inner(each.field ?? "", each)) };
  if (type === "array" && items) return { kind: "array", element: inner("element", items) };
  if (type === "map" && keys && values)
    return { kind: "map", key: inner("key", keys, false), value: inner("value", values) };
  const literal = LITERAL_KINDS.get(type);
  if (literal) return { kind: literal };
  throw new Refusal(
    "SCHEMA_MISMATCH",
    `no column can hold the schema's type ${JSON.stringify(type.slice(0, 50))}`,
  );
}

/** JSON's own type, unless the value is plainly an encoding of something else. */
function typeOfJson(json: Json): DataType | undefined {
  if (json === null) return undefined;
  if (typeof json === "boolean") return { kind: "boolean" };
  if (json instanceof LosslessNumber) return { kind: /^-?\d+$/.test(json.value) ? "long" : "double" };
  if (isObject(json)) throw untyped("an object, which could be a struct, a map or a decimal");
  if (typeof json === "string") {
    if (json.endsWith("=") && fromBase64(json))
      throw untyped("base64, which could be a decimal, binary or text");
    return STRING;
  }
  const type = json
    .map(typeOfJson)
    .reduce((all, each) => (all && each ? (commonType(all, each) ?? all) : (all ?? each)), undefined);
  return type && { kind: "array", element: member("element", type) };
}

function untyped(what: string): Refusal {
  return new Refusal(
    "SCHEMA_MISMATCH",
    `the column is new, the event has no schema, and the value is ${what}; add the column to the table`,
  );
}
