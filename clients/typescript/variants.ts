import type { Column } from "../../lib/gen/lakegate/v1/layout_pb.ts";
import type { Row } from "./row-objects.ts";

/** The row with JSON text for the values of its variants, at any depth. A string is taken to be such text already. */
export function withJsonTexts(row: Readonly<Row>, columns: readonly Column[]): Row {
  const columnOf = (key: string): Column | undefined =>
    columns.find(({ name }) => name === key) ??
    columns.find(({ name }) => name.toLowerCase() === key.toLowerCase());
  return Object.fromEntries(
    Object.entries(row).map(([key, value]) => [key, withJsonText(value, columnOf(key))]),
  );
}

function withJsonText(value: unknown, column: Column | undefined): unknown {
  if (value === null || value === undefined || !column) return value;
  const { type, name, children } = column;
  if (type === "variant") return typeof value === "string" ? value : jsonOf(value, name);
  const inner = (part: unknown): unknown => withJsonText(part, children.at(-1));
  if (type === "array" && Array.isArray(value)) return value.map(inner);
  if (type === "struct" && isPlain(value)) return withJsonTexts(value, children);
  const entries = type === "map" ? entriesOf(value) : undefined;
  return entries ? new Map(entries.map(([key, part]) => [key, inner(part)])) : value;
}

/** As `JSON.stringify`, but a bigint is exact, and what that would turn into `null` or `{}` is refused. */
function jsonOf(value: unknown, column: string): string {
  if (value === null || typeof value === "boolean" || typeof value === "bigint") return String(value);
  if (typeof value === "string" || Number.isFinite(value)) return JSON.stringify(value);
  if (value instanceof Date && value.toJSON()) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${Array.from(value, (element) => jsonOf(element ?? null, column))}]`;
  const entries = entriesOf(value)?.filter(([, member]) => member !== undefined);
  if (entries?.every(([key]) => typeof key === "string"))
    return `{${entries.map(([key, member]) => `${JSON.stringify(key)}:${jsonOf(member, column)}`)}}`;
  const shown = typeof value === "number" ? value : `a ${Object(value).constructor?.name}`;
  throw new TypeError(`Column ${column} (variant) cannot hold ${shown}, which JSON lacks`);
}

function isPlain(value: unknown): value is Row {
  return typeof value === "object" && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

function entriesOf(value: unknown): [unknown, unknown][] | undefined {
  return value instanceof Map ? [...value] : isPlain(value) ? Object.entries(value) : undefined;
}
