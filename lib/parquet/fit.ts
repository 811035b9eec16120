import { LakegateError } from "../errors.ts";
import { identityValue, type Partition } from "../table/partition.ts";
import {
  childrenOf,
  type DataType,
  type Field,
  formatType,
  isPrimitive,
  physicalName,
} from "../table/schema.ts";
import type { Layout } from "../table/snapshot.ts";
import { findForeignArrowType } from "./arrow-schema.ts";
import { isInLegacyCalendar, legacyCalendarOf } from "./calendar.ts";
import { CHUNK, type FileMetadata } from "./footer.ts";
import { byExactName, byId, lookupFor } from "./lookup.ts";
import {
  REPETITION,
  repetitionOf,
  type StoredColumn,
  schemaTree,
  storedColumns,
  storedTypeOf,
} from "./schema.ts";
import { isMarkedVariant, whyNoVariant } from "./variant.ts";

/** A way of storing a field that some engine misreads, but only for some values. */
export type Hazard =
  /** Iceberg's readers take an old date or timestamp of Spark's legacy calendar for a Gregorian one. */
  | "legacy-calendar"
  /** The same for the calendars of ORC, in which Hive and Spark's own writer store an old date as another number. */
  | "orc-calendar"
  /** PyIceberg reads INT96 as nanoseconds, which reach only from 1677 to 2262. */
  | "int96"
  /** Of a struct: PyIceberg fails on a NULL one, if a member that the table requires is stored as optional. */
  | "optional-member";

/** For each type, the other stored types that every engine reads as it. */
const READABLE_AS: Partial<Record<DataType["kind"], readonly DataType["kind"][]>> = {
  short: ["byte"],
  int: ["byte", "short"],
  long: ["byte", "short", "int"],
  double: ["float"],
  timestamp: ["timestamp_ntz"],
};

/** By their numbers in parquet.thrift. Spark comes without them. */
const RARE_CODECS: Readonly<Record<number, string>> = { 3: "LZO", 4: "Brotli" };
const BYTE_STREAM_SPLIT = 9;

/**
 * Refuses a writer's file that some engine would misread, or fail on, as a part of this table. Gives the fields for
 * which only the rows can tell, by id.
 */
export function assertFitsTable(layout: Layout, metadata: FileMetadata, path: string): [number, Hazard][] {
  const refuse = (problem: string): never => {
    throw new LakegateError("SCHEMA_MISMATCH", `${path} ${problem}`);
  };
  const isIceberg = layout.fileRules === "iceberg";
  const calendar = legacyCalendarOf(metadata.properties);
  const hazards: [number, Hazard][] = [];
  const columns = storedColumns(schemaTree(metadata.elements));
  // Some engines take a name in another case for a missing column.
  const lookup = lookupFor(layout, { columns }) === byId ? byId : byExactName;
  if (layout.columnLookup === "id" && layout.writtenFieldIds === "named" && lookup !== byId) {
    refuse("has no field ids, which this table's column mapping needs");
  }

  /** Gives whether a required member is stored as optional, at any depth of structs. */
  const checkMembers = (
    stored: readonly StoredColumn[],
    fields: readonly Field[],
    prefix: string,
  ): boolean => {
    const unknown = new Set(stored);
    let hasOptionalMember = false;
    for (const field of fields) {
      const found = lookup(stored, field);
      if (!found) continue;
      unknown.delete(found);
      const isLoose = !field.nullable && repetitionOf(found.node) === REPETITION.optional;
      if (checkField(found, field, `${prefix}${field.name}`) || isLoose) hasOptionalMember = true;
    }
    const [extra] = unknown;
    if (!extra) return hasOptionalMember;
    if (lookup !== byId && fields.some((field) => physicalName(field) === extra.name)) {
      refuse(`needs field ids, since an earlier column had the name ${prefix}${extra.name}`);
    }
    const expected = fields.map((field) =>
      lookup === byId ? `${field.name} (id ${field.id})` : physicalName(field),
    );
    return refuse(
      `has the column ${prefix}${extra.name}, which the table lacks; it has ${expected.join(", ")}`,
    );
  };

  const checkField = (stored: StoredColumn, field: Field, name: string): boolean => {
    const { type } = field;
    const mismatch = (found: string): never =>
      refuse(`stores ${name} as ${found}, but the table has ${formatType(type)}`);
    if (stored.shape === "primitive") {
      const { type: storedType, form } = storedTypeOf(stored.node);
      if (!storedType || !isReadableAs(storedType, type, isIceberg)) {
        mismatch(storedType ? formatType(storedType) : (form ?? ""));
      }
      if (!isIceberg) return false;
      if (form === "INT96") hazards.push([field.id, "int96"]);
      else if (form)
        refuse(`stores ${name} as ${form}, which Iceberg's readers do not all read as ${formatType(type)}`);
      if (isInLegacyCalendar(stored.node, calendar)) hazards.push([field.id, "legacy-calendar"]);
      return false;
    }
    if (type.kind === "variant" && stored.shape === "struct") {
      const problem = whyNoVariant(stored, isIceberg, isIceberg || layout.allowsShredding === true);
      return problem ? refuse(`stores the variant ${name} ${problem}`) : false;
    }
    if (isMarkedVariant(stored.node.element)) mismatch("a variant");
    if (isPrimitive(type) || stored.shape !== type.kind)
      return mismatch(`${stored.shape === "array" ? "an" : "a"} ${stored.shape}`);
    if (type.kind === "struct") {
      const hasOptionalMember = checkMembers(stored.children, type.fields, `${name}.`);
      if (hasOptionalMember && isIceberg) hazards.push([field.id, "optional-member"]);
      return hasOptionalMember;
    }
    for (const [index, child] of childrenOf(type).entries()) {
      const part = stored.children[index] ?? mismatch("a map without values");
      if (isIceberg && repetitionOf(part.node) === REPETITION.repeated)
        refuse(`stores ${name} as a list of two levels, which Iceberg's Java reader can fail on`);
      if (lookup === byId && layout.writtenFieldIds === "all" && part.id !== child.id) {
        refuse(
          `gives ${name}.${child.name} ${part.id === undefined ? "no id" : `the id ${part.id}`}, but the table has ${child.id}`,
        );
      }
      checkField(part, child, `${name}.${child.name}`);
    }
    return false;
  };

  const hidden = Object.values(layout.lineage ?? {}).map(physicalName);
  checkMembers(
    columns.filter(({ name }) => !hidden.includes(name)),
    layout.fields,
    "",
  );
  for (const chunk of metadata.chunks) {
    const codec = RARE_CODECS[chunk.number(CHUNK.codec) ?? 0];
    if (codec)
      throw new LakegateError("BAD_FILE", `${path} is compressed with ${codec}, which Spark cannot read`);
    if (!isIceberg && chunk.list(CHUNK.encodings).includes(BYTE_STREAM_SPLIT)) {
      throw new LakegateError(
        "BAD_FILE",
        `${path} has the encoding BYTE_STREAM_SPLIT, which Spark cannot read`,
      );
    }
  }
  const foreign = isIceberg ? findForeignArrowType(metadata.properties) : undefined;
  if (foreign) refuse(`has an Arrow schema in which ${foreign}, which PyIceberg cannot read`);
  return hazards;
}

/** Whether, for all that its schema and partition say, a file that fits could have NULL where the table forbids it. */
export function mayLackValues(layout: Layout, metadata: FileMetadata, partition: Partition): boolean {
  const columns = storedColumns(schemaTree(metadata.elements));
  const lookup = lookupFor(layout, { columns });
  const mayLack = (field: Field, stored: StoredColumn | undefined): boolean => {
    const { id, type, nullable } = field;
    const constant = identityValue(partition, id);
    if (constant !== undefined) return constant === null && !nullable;
    if (!nullable && (!stored || repetitionOf(stored.node) === REPETITION.optional)) return true;
    return childrenOf(type).some(
      (child, index) =>
        stored &&
        mayLack(child, type.kind === "struct" ? lookup(stored.children, child) : stored.children[index]),
    );
  };
  return layout.fields.some((field) => mayLack(field, lookup(columns, field)));
}

function isReadableAs(stored: DataType, wanted: DataType, isIceberg: boolean): boolean {
  if (stored.kind === "decimal" && wanted.kind === "decimal") {
    return stored.scale === wanted.scale && stored.precision <= wanted.precision;
  }
  if (stored.kind === "fixed") {
    if (wanted.kind === "fixed") return stored.length === wanted.length;
    return wanted.kind === "binary" ? !isIceberg : wanted.kind === "uuid" && stored.length === 16;
  }
  return stored.kind === wanted.kind || (READABLE_AS[wanted.kind]?.includes(stored.kind) ?? false);
}
