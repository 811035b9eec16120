import { type LakegateError, unsupported } from "../../errors.ts";
import { childrenOf, columnPaths, type Field, leafOf, pathName } from "../../table/schema.ts";
import type { Constraint } from "../../table/snapshot.ts";
import type { Protocol } from "../log/actions.ts";
import { IDENTITY_START_KEY } from "../schema/identity.ts";
import { DEFAULT_KEY, GENERATION_KEY, type Schema } from "../schema/schema.ts";
import {
  CONSTRAINT_PREFIX,
  isTrue,
  type Properties,
  ROW_ID_COLUMN,
  ROW_VERSION_COLUMN,
} from "./properties.ts";
import { featuresOf, REDIRECT_FEATURES, unknownToWriter } from "./protocol.ts";

export const INVARIANT_KEY = "delta.invariants";
/** Asks each writer to keep lists of the live files, for engines that cannot read the log. */
const SYMLINK_MANIFESTS = "delta.compatibility.symlinkFormatManifest.enabled";

/** CHECK constraints by their names, then invariants by their columns. */
export function constraintsOf(schema: Schema, properties: Properties): Constraint[] {
  const checks = Object.entries(properties)
    .filter(([key]) => key.toLowerCase().startsWith(CONSTRAINT_PREFIX))
    .map(([key, sql]) => ({ name: key.slice(CONSTRAINT_PREFIX.length), sql }));
  const invariants = columnPaths(schema.fields).flatMap((path) => {
    const sql = invariantSql(schema.metadata.get(leafOf(path).id)?.[INVARIANT_KEY]);
    return sql === undefined ? [] : [{ name: `invariant on ${pathName(path)}`, sql }];
  });
  return [...checks, ...invariants];
}

/** Makes the error for the first thing that the table asks of writers and Lakegate does not do. */
export function writeRefusal(
  protocol: Protocol,
  schema: Schema,
  properties: Properties,
): (() => LakegateError) | undefined {
  const feature = unknownToWriter(protocol) ?? refusedProperty(properties);
  if (feature) return () => unsupported(feature, "is not supported for writing");
  const isTracked = featuresOf(protocol).has("rowTracking") && isTrue(properties["delta.enableRowTracking"]);
  if (isTracked && !(properties[ROW_ID_COLUMN] && properties[ROW_VERSION_COLUMN])) {
    return () =>
      unsupported("rowTracking", "cannot be written: the table does not name its materialized columns");
  }
  const outsideCollections = new Set(columnPaths(schema.fields).map(leafOf));
  for (const field of allFields(schema.fields)) {
    const used = refusedOn(field, schema, outsideCollections.has(field));
    if (used) return () => unsupported(used, `is not supported for writing (column ${field.name})`);
  }
  if (!canStore(schema.fields)) return () => unsupported("void", "cannot be written where the schema has it");
  return undefined;
}

/** The feature that a property switches on, if Lakegate does not write it. */
export function refusedProperty(properties: Properties): string | undefined {
  if (properties["delta.universalFormat.enabledFormats"]?.trim()) return "UniForm";
  for (const [key, value] of Object.entries(properties)) {
    const compatibility = /^delta\.enableIceberg((?:Writer)?CompatV\d+)$/.exec(key);
    if (key.toLowerCase() === SYMLINK_MANIFESTS.toLowerCase() && isTrue(value)) return SYMLINK_MANIFESTS;
    if (compatibility && isTrue(value)) return `iceberg${compatibility[1]}`;
    const feature = key.slice("delta.".length);
    if (key.startsWith("delta.redirect") && !REDIRECT_FEATURES.includes(feature)) return feature;
  }
  return undefined;
}

export function allFields(fields: readonly Field[]): Field[] {
  return fields.flatMap((field) => [field, ...allFields(childrenOf(field.type))]);
}

function refusedOn(field: Field, schema: Schema, isOutsideCollections: boolean): string | undefined {
  const notes = schema.metadata.get(field.id) ?? {};
  const isColumn = schema.fields.includes(field);
  const isEnforced = isOutsideCollections && invariantSql(notes[INVARIANT_KEY]) !== undefined;
  if (INVARIANT_KEY in notes && !isEnforced) return "invariants";
  if (GENERATION_KEY in notes && !(isColumn && field.generatedSql)) return "generatedColumns";
  if (DEFAULT_KEY in notes && field.defaultSql === undefined) return "allowColumnDefaults";
  return IDENTITY_START_KEY in notes && !field.identity ? "identityColumns" : undefined;
}

export function invariantSql(note: unknown): string | undefined {
  try {
    const sql: unknown = typeof note === "string" ? JSON.parse(note).expression.expression : undefined;
    return typeof sql === "string" ? sql : undefined;
  } catch {
    return undefined;
  }
}

/** Void is never stored, so it cannot be all of a struct, nor any part of an array or a map. */
function canStore(fields: readonly Field[]): boolean {
  const isVoid = (field: Field): boolean => field.type.kind === "void";
  if (fields.length > 0 && fields.every(isVoid)) return false;
  return fields.every(({ type }) =>
    type.kind === "struct" ? canStore(type.fields) : !allFields(childrenOf(type)).some(isVoid),
  );
}
