import { check } from "../codecs/damage.js";
import { unsupported } from "../errors.ts";
import { MAX_DEPTH, type SourceColumn, type SourceType } from "../transcode/source-column.ts";
import type { Message } from "./message.ts";

const TYPE = { kind: 1, children: 2, names: 3, precision: 5, scale: 6, attributes: 7 } as const;

/** By their numbers in the footer. */
const KINDS = [
  ...["boolean", "byte", "short", "int", "long", "float", "double", "string", "binary", "timestamp"],
  ...["array", "map", "struct", "union", "decimal", "date", "varchar", "char", "instant"],
] as const;
export type Kind = (typeof KINDS)[number];

const CHILD_NAMES: Partial<Record<Kind, string[]>> = { array: ["element"], map: ["key", "value"] };
/** Hive 0.11 declared neither, and Java's reader then takes these. */
const OLD_DECIMAL = { kind: "decimal", precision: 38, scale: 10 } as const;
const TRANSACTIONAL_COLUMNS = "operation,originalTransaction,bucket,rowId,currentTransaction,row";

export interface Types {
  readonly columns: readonly SourceColumn[];
  /** By a column's index. */
  readonly kinds: readonly (Kind | undefined)[];
}

/** The footer lists them depth first, so no type is another's child twice. */
export function parseTypes(types: readonly Message[]): Types {
  const kinds = types.map((type) => KINDS[type.count(TYPE.kind)]);
  let next = 0;
  const read = (index: number, name: string, depth: number): SourceColumn => {
    const [type, kind] = [types[index], kinds[index]];
    check(type && index === next++ && depth <= MAX_DEPTH, "its types form no tree");
    const indexes = type.counts(TYPE.children);
    const names = kind === "struct" ? type.bytes(TYPE.names).map(String) : (kind && CHILD_NAMES[kind]) || [];
    check(kind === "union" || names.length === indexes.length, "a type has the wrong number of parts");
    const attributes = new Map(type.messages(TYPE.attributes).map((pair) => [pair.text(1), pair.text(2)]));
    const id = attributes.get("iceberg.id");
    check(id === undefined || (/^\d+$/.test(id) && Number(id) < 2 ** 31), "a field id is no number");
    return {
      name,
      id: id === undefined ? undefined : Number(id),
      index,
      type: typeOf(kind, type, attributes),
      children: indexes.map((child, at) => read(child, names[at] ?? "", depth + 1)),
    };
  };
  const { children: columns } = read(0, "", 0);
  check(kinds[0] === "struct" && next === types.length, "its rows are no structs");
  if (columns.map(({ name }) => name).join() === TRANSACTIONAL_COLUMNS && columns[0]?.id === undefined)
    throw unsupported("Hive's transactional ORC files", "cannot be read");
  return { columns, kinds };
}

function typeOf(kind: Kind | undefined, type: Message, attributes: Map<unknown, unknown>): SourceType {
  const isNanoseconds = attributes.get("iceberg.timestamp-unit") === "NANOS";
  switch (kind) {
    case undefined:
      return { kind: "unreadable", feature: `the ORC type ${type.count(TYPE.kind)}` };
    case "union":
      return { kind: "unreadable", feature: "ORC's union type" };
    case "long":
      return { kind: attributes.get("iceberg.long-type") === "TIME" ? "time" : kind };
    case "binary":
      return { kind: attributes.get("iceberg.binary-type") === "UUID" ? "uuid" : kind };
    case "char":
    case "varchar":
      return { kind: "string" };
    case "timestamp":
      return { kind: isNanoseconds ? "timestamp_ntz_ns" : "timestamp_ntz" };
    case "instant":
      return { kind: isNanoseconds ? "timestamp_ns" : "timestamp" };
    case "decimal": {
      const [precision, scale] = [type.count(TYPE.precision), type.count(TYPE.scale)];
      check(precision <= 38 && (scale <= precision || precision === 0), "a decimal has an impossible type");
      return precision === 0 ? OLD_DECIMAL : { kind, precision, scale };
    }
    default:
      return { kind };
  }
}
