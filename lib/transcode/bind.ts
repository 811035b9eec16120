import { Damage } from "../codecs/damage.js";
import { unsupported } from "../errors.ts";
import { byName, type Lookup, lookupFor } from "../parquet/lookup.ts";
import {
  childrenOf,
  type DataType,
  type Field,
  formatType,
  isPrimitive,
  type PrimitiveType,
} from "../table/schema.ts";
import type { Layout } from "../table/snapshot.ts";
import type { Source } from "./source.ts";
import { PLACEHOLDER, type SourceColumn, type SourceType } from "./source-column.ts";

const TIMESTAMPS = ["timestamp", "timestamp_ntz", "timestamp_ns", "timestamp_ntz_ns"] as const;

/** For each type, the other stored types that are converted to it as they are read. */
const CONVERTED_FROM: Partial<Record<DataType["kind"], readonly SourceType["kind"][]>> = {
  int: ["byte", "short"],
  long: ["byte", "short", "int"],
  double: ["float"],
  string: ["binary"],
  binary: ["string", "fixed"],
  uuid: ["string"],
  ...Object.fromEntries(TIMESTAMPS.map((kind) => [kind, ["date", ...TIMESTAMPS]])),
};

/**
 * The parts of a file's columns that hold `fields` or row lineage, in the file's order, each with the type that it is
 * to be written as. They keep their names and ids, so the result is looked up like any other Parquet file.
 */
export function bind(
  source: Source,
  layout: Layout,
  fields: readonly Field[],
): Map<Field | undefined, SourceColumn> {
  const lookup = lookupFor(layout, source);
  const columns = namedColumns(source, layout);
  const found = [
    ...membersOf(columns, fields, lookup),
    ...membersOf(columns, Object.values(layout.lineage ?? {}), byName),
  ];
  return bindAll(source, found, lookup);
}

function membersOf(stored: readonly SourceColumn[], fields: readonly Field[], lookup: Lookup) {
  return fields.flatMap((field) => {
    const column = field.type.kind === "void" ? undefined : lookup(stored, field);
    return column ? [{ field, column }] : [];
  });
}

function bindAll(
  source: Source,
  found: ReturnType<typeof membersOf>,
  lookup: Lookup,
): Map<Field | undefined, SourceColumn> {
  if (found.length === 0) return new Map([[undefined, PLACEHOLDER]]);
  // Two fields may find one column, by names that differ only in case.
  const distinct = new Map(found.map((each) => [each.column.index, each]));
  return new Map(
    [...distinct]
      .sort(([left], [right]) => left - right)
      .map(([, { field, column }]) => [field, bindOne(source, column, field, lookup)]),
  );
}

function bindOne(source: Source, column: SourceColumn, field: Field, lookup: Lookup): SourceColumn {
  const [stored, { type }] = [column.type, field];
  if (stored.kind === "unreadable")
    throw unsupported(stored.feature, `cannot be read, and the column ${field.name} is stored so`);
  if (stored.kind === "void") return column;
  const mismatch = () =>
    new Damage(`it stores ${field.name} as ${describe(stored)}, which cannot be read as ${formatType(type)}`);
  if (isPrimitive(type)) {
    if (isMeantAs(source, stored, type)) return { ...column, type };
    if (!isConverted(stored, type)) throw mismatch();
    return column;
  }
  if (type.kind === "variant" && isVariant(column)) return column;
  if (stored.kind !== type.kind) throw mismatch();
  const children =
    type.kind === "struct"
      ? [...bindAll(source, membersOf(column.children, type.fields, lookup), lookup).values()]
      : childrenOf(type).map((child, at) =>
          bindOne(source, column.children[at] as SourceColumn, child, lookup),
        );
  return { ...column, children };
}

/** Neither encoding shreds one. */
export function isVariant({ type, children }: SourceColumn): boolean {
  const parts = children.map((child) => `${child.name} ${child.type.kind}`);
  return type.kind === "struct" && parts.join() === "metadata binary,value binary";
}

export function describe(type: SourceType): string {
  return type.kind === "decimal" || type.kind === "fixed" ? formatType(type) : type.kind;
}

/** Whether the file leaves it to the table to say what such values are. */
export function isMeantAs({ encoding }: Source, stored: SourceType, wanted: PrimitiveType): boolean {
  const isTimestamp = (type: SourceType) => type.kind.startsWith("timestamp");
  if (wanted.kind === "time") return stored.kind === "long";
  if (wanted.kind === "uuid")
    return stored.kind === "binary" || (stored.kind === "fixed" && stored.length === 16);
  if (wanted.kind === "fixed") return stored.kind === "binary";
  // ORC stores every timestamp in nanoseconds, and each decimal with a scale of its own.
  if (encoding !== "orc") return false;
  return wanted.kind === "decimal" ? stored.kind === "decimal" : isTimestamp(stored) && isTimestamp(wanted);
}

function isConverted(stored: SourceType, wanted: PrimitiveType): boolean {
  if (stored.kind === "decimal" && wanted.kind === "decimal") return stored.scale <= wanted.scale;
  if (stored.kind === "fixed" && wanted.kind === "fixed") return stored.length === wanted.length;
  return stored.kind === wanted.kind || (CONVERTED_FROM[wanted.kind]?.includes(stored.kind) ?? false);
}

/**
 * Hive before 2.0 named a file's columns `_col0`, `_col1` and so on. Unless the name mapping knows those names they go
 * by position, which is safe only while the table's columns still stand in the order of their ids.
 */
export function namedColumns({ columns }: Source, { fields }: Layout): readonly SourceColumn[] {
  const isNameless = columns.every(({ name, id }) => id === undefined && /^_col\d+$/.test(name));
  if (!isNameless || fields.some((field) => byName(columns, field))) return columns;
  return columns.map((column, at) => {
    const field = fields[at];
    if (!field && fields.every(({ id }) => id !== at + 1)) return column;
    const [name] = field?.id === at + 1 ? (field.mappedNames ?? [field.name]) : [];
    if (name !== undefined) return { ...column, name };
    throw unsupported(
      "files without column names",
      `cannot be read once the table's columns have moved: add ${column.name} and the others to schema.name-mapping.default`,
    );
  });
}
