import { check, Damage } from "../codecs/damage.js";
import { unsupported } from "../errors.ts";
import { MAX_DEPTH, type SourceColumn, type SourceType } from "../transcode/source-column.ts";

const PLAIN_TYPES = {
  null: "void",
  boolean: "boolean",
  int: "int",
  long: "long",
  float: "float",
  double: "double",
  bytes: "binary",
  string: "string",
  enum: "string",
} as const;

/** A named type is spelled out wherever it is used, so a short schema could stand for a vast one. */
const MAX_NODES = 200_000;
const INVALID = "its schema is not valid";

export type Form = keyof typeof PLAIN_TYPES | "fixed" | "record" | "array" | "map" | "union";

/** How a column is encoded. A map of either kind is blocks of a key and a value. */
export interface Node extends SourceColumn {
  readonly form: Form;
  /** For a union of NULL and one other type, the number of the branch that is NULL. */
  readonly nullBranch?: number;
  /** Its one branch has a number before it all the same. */
  readonly isLoneBranch?: boolean;
  readonly size?: number;
  readonly symbols?: readonly Buffer[];
  readonly isMilliseconds?: boolean;
  readonly children: readonly Node[];
}

type Json = Readonly<Record<string, unknown>>;
type Shape = Omit<Node, "name" | "id" | "index">;

/** The record that each row is. */
export function parseSchema(text: string): Node {
  const root = new Parser().node(parseJson(text), "", undefined, "", 0);
  check(
    root.form === "record" && root.nullBranch === undefined && !root.isLoneBranch,
    "its rows are no records",
  );
  assertTakesRoom(root);
  return root;
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new Damage(INVALID);
  }
}

class Parser {
  readonly #named = new Map<string, { schema: Json; space: string }>();
  #count = 0;

  node(schema: unknown, name: string, id: unknown, space: string, depth: number): Node {
    if (depth > MAX_DEPTH || this.#count > MAX_NODES)
      throw unsupported("Avro schemas that are recursive, or as large,", "cannot be read");
    check(id === undefined || (typeof id === "number" && id === (id | 0)), "a field id is no number");
    return { name, id, index: this.#count++, ...this.#shape(schema, space, depth) };
  }

  #shape(given: unknown, space: string, depth: number): Shape {
    if (Array.isArray(given)) return this.#union(given, space, depth);
    const schema = (typeof given === "string" ? { type: given } : given) as Json | null;
    check(typeof schema?.type === "string", INVALID);
    const { type } = schema;
    const child = (part: unknown, name: string, id: unknown) => this.node(part, name, id, space, depth + 1);
    if (type === "array") {
      const element = child(schema.items, "element", schema["element-id"]);
      assertTakesRoom(element);
      if (schema.logicalType !== "map")
        return { form: "array", type: { kind: "array" }, children: [element] };
      const isPair = element.form === "record" && element.children.length === 2;
      check(isPair && element.nullBranch === undefined && !element.isLoneBranch, INVALID);
      return { form: "map", type: { kind: "map" }, children: element.children };
    }
    if (type === "map") {
      const children = [
        child("string", "key", schema["key-id"]),
        child(schema.values, "value", schema["value-id"]),
      ];
      return { form: "map", type: { kind: "map" }, children };
    }
    if (type === "record" || type === "enum" || type === "fixed") return this.#define(schema, space, depth);
    if (Object.hasOwn(PLAIN_TYPES, type)) return primitive(type as Form, schema);
    const known = this.#named.get(`${space}.${type}`) ?? this.#named.get(type) ?? this.#named.get(`.${type}`);
    check(known, INVALID);
    return this.#define(known.schema, known.space, depth);
  }

  #union(branches: readonly unknown[], space: string, depth: number): Shape {
    check(branches.length > 0 && !branches.some(Array.isArray), INVALID);
    const nullBranch = branches.findIndex(
      (each) => each === "null" || (each as Json | null)?.type === "null",
    );
    if (branches.length === 1) return { ...this.#shape(branches[0], space, depth), isLoneBranch: true };
    if (branches.length === 2 && nullBranch >= 0)
      return { ...this.#shape(branches[1 - nullBranch], space, depth), nullBranch };
    const children = branches.map((branch) => this.node(branch, "", undefined, space, depth + 1));
    return {
      form: "union",
      type: { kind: "unreadable", feature: "Avro's unions of several types" },
      children,
    };
  }

  #define(schema: Json, outer: string, depth: number): Shape {
    const { name, namespace = outer, fields, symbols, size } = schema;
    check(typeof name === "string" && (typeof namespace === "string" || namespace === null), INVALID);
    const fullName = name.includes(".") ? name : `${namespace ?? ""}.${name}`;
    this.#named.set(fullName, { schema, space: outer });
    if (schema.type === "fixed") {
      check(typeof size === "number" && size === (size | 0) && size >= 0, INVALID);
      return { ...primitive("fixed", schema), size };
    }
    if (schema.type === "enum") {
      check(Array.isArray(symbols), INVALID);
      return { ...primitive("enum", schema), symbols: symbols.map((symbol) => Buffer.from(String(symbol))) };
    }
    check(Array.isArray(fields), INVALID);
    const space = fullName.slice(0, fullName.lastIndexOf("."));
    const children = fields.map((field: Json | null) => {
      check(typeof field?.name === "string", INVALID);
      return this.node(field.type, field.name, field["field-id"], space, depth + 1);
    });
    return { form: "record", type: { kind: "struct" }, children };
  }
}

/** A count of rows or elements can be checked only against the bytes that they take. */
function assertTakesRoom(node: Node): void {
  const takesRoom = ({ form, nullBranch, isLoneBranch, size, children }: Node): boolean =>
    nullBranch !== undefined ||
    isLoneBranch ||
    (form === "record" ? children.some(takesRoom) : form !== "null" && size !== 0);
  if (!takesRoom(node)) throw unsupported("Avro rows or elements that take no bytes", "cannot be read");
}

function primitive(form: Form, schema: Json): Shape {
  const logical = typeof schema.logicalType === "string" ? schema.logicalType : "";
  const plain: SourceType =
    form === "fixed"
      ? { kind: "fixed", length: Number(schema.size) }
      : { kind: PLAIN_TYPES[form as keyof typeof PLAIN_TYPES] };
  const type = logicalTypeOf(form, logical, schema);
  return { form, type: type ?? plain, isMilliseconds: !!type && logical.endsWith("-millis"), children: [] };
}

/** As Avro asks, a logical type that is not known, or is on the wrong type, is ignored. */
function logicalTypeOf(form: Form, logical: string, schema: Json): SourceType | undefined {
  const { precision, scale = 0 } = schema;
  if (logical === "decimal" && (form === "bytes" || form === "fixed")) {
    check(Number.isInteger(precision) && Number.isInteger(scale), INVALID);
    const type = { kind: "decimal", precision: Number(precision), scale: Number(scale) } as const;
    check(type.precision > 0 && type.scale >= 0 && type.scale <= type.precision, INVALID);
    return type.precision <= 38 ? type : { kind: "unreadable", feature: "decimals of more than 38 digits" };
  }
  if (logical === "uuid" && form === "fixed" && schema.size === 16) return { kind: "uuid" };
  if (logical === "date" && form === "int") return { kind: "date" };
  if (logical === (form === "int" ? "time-millis" : form === "long" && "time-micros"))
    return { kind: "time" };
  const [isTimestamp, local, unit] = /^(local-)?timestamp-(millis|micros|nanos)$/.exec(logical) ?? [];
  if (!isTimestamp || form !== "long") return undefined;
  const kind = !local && schema["adjust-to-utc"] === true ? "timestamp" : "timestamp_ntz";
  return { kind: unit === "nanos" ? `${kind}_ns` : kind };
}
