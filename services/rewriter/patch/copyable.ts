import { isDeepStrictEqual } from "node:util";
import { isInLegacyCalendar, legacyCalendarOf } from "../../../lib/parquet/calendar.ts";
import { type Column, type Contents, pathsBelow } from "../../../lib/parquet/contents.ts";
import { FILE, propertiesOf } from "../../../lib/parquet/footer.ts";
import { byId, byName, lookupFor } from "../../../lib/parquet/lookup.ts";
import {
  ELEMENT,
  leavesOf,
  PHYSICAL,
  REPETITION,
  repetitionOf,
  type SchemaNode,
  type StoredColumn,
  storedTypeOf,
} from "../../../lib/parquet/schema.ts";
import type { FileReference } from "../../../lib/table/file.ts";
import { identityValue } from "../../../lib/table/partition.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { lineageOf } from "../write/format.ts";
import { storedParts } from "../write/stored-form.ts";

/** The one order of statistics that every reader knows. */
const TYPE_ORDER = 1;

/** A column of the new file. */
export interface Target {
  readonly field: Field;
  /** How Lakegate declares it. */
  readonly form: Column;
  /** The old file's column, if its chunks mean the same under that declaration. */
  readonly old: Column | undefined;
}

/** `fields` are all that a new file stores, and `forms` their columns. */
export function targetsOf(
  layout: Layout,
  file: FileReference,
  contents: Contents,
  fields: readonly Field[],
  forms: readonly Column[],
): Target[] {
  const lookup = lookupFor(layout, contents);
  const calendar = layout.fileRules === "spark" ? legacyCalendarOf(propertiesOf(contents.footer)) : undefined;
  // Readers work around the faults of writers that are too old to state an order, and know those by the file's footer.
  const orders = contents.footer.structs(FILE.columnOrders);
  const isOrdered = ({ from, to }: Column): boolean =>
    to <= orders.length && orders.slice(from, to).every((order) => order.fields.has(TYPE_ORDER));

  const meansSame = (old: StoredColumn, form: StoredColumn, { type }: Field): boolean => {
    if (old.shape !== form.shape || old.children.length !== form.children.length) return false;
    if (old.shape === "primitive")
      return hasSameType(old.node, form.node) && !isInLegacyCalendar(old.node, calendar);
    if (type.kind === "variant")
      return old.children.every(({ name }, at) => name === form.children[at]?.name);
    return storedParts(type).every((part, at) => {
      const [oldPart, formPart] = [old.children[at], form.children[at]];
      const isInPlace = type.kind !== "struct" || lookup(old.children, part) === oldPart;
      return !!oldPart && !!formPart && isInPlace && meansSame(oldPart, formPart, part);
    });
  };
  return forms.map((form, at) => {
    const field = fields[at] as Field;
    const old = (isLineage(layout, field) ? byName : lookup)(contents.columns, field);
    const readsAsPartition =
      identityValue(file.partition, field.id) !== undefined &&
      !(lookup === byId && layout.storesPartitionColumns);
    const fits =
      old &&
      !readsAsPartition &&
      isOrdered(old) &&
      hasSameLevels(old.node, form.node) &&
      meansSame(old, form, field);
    return { field, form, old: fits ? old : undefined };
  });
}

export function isLineage(layout: Layout, field: Field): boolean {
  return lineageOf(layout).includes(field);
}

export function isRequired({ old }: Target): boolean {
  return old !== undefined && repetitionOf(old.node) === REPETITION.required;
}

/** The column's declaration in the new file, which is required where the old chunks are. */
export function declarationOf(target: Target): SchemaNode {
  const { node } = target.form;
  const repetition = target.old?.node.element.fields.get(ELEMENT.repetition);
  if (!repetition) return node;
  const element = node.element.copy();
  element.fields.set(ELEMENT.repetition, repetition);
  return { ...node, element };
}

/** Whether a chunk that was written under one declaration decodes under the other. */
export function decodesAs(written: SchemaNode, declared: SchemaNode): boolean {
  const leaves = leavesOf(declared);
  return (
    repetitionOf(written) === repetitionOf(declared) &&
    hasSameLevels(written, declared) &&
    leavesOf(written).every((leaf, at) => hasSameType(leaf, leaves[at] as SchemaNode))
  );
}

/** A primitive column may be required in one and optional in the other. DuckDB can be made to write either. */
function hasSameLevels(left: SchemaNode, right: SchemaNode): boolean {
  const levelsOf = (node: SchemaNode): unknown => [
    node.children.length > 0 ? repetitionOf(node) : repetitionOf(node) === REPETITION.repeated,
    pathsBelow(node).map((path) => path.slice(1).map(repetitionOf)),
  ];
  return isDeepStrictEqual(levelsOf(left), levelsOf(right));
}

function hasSameType(left: SchemaNode, right: SchemaNode): boolean {
  const typeOf = (node: SchemaNode): unknown => {
    const physical = node.element.number(ELEMENT.physicalType);
    return [physical, physical === PHYSICAL.fixed && node.element.number(ELEMENT.length), storedTypeOf(node)];
  };
  return isDeepStrictEqual(typeOf(left), typeOf(right));
}
