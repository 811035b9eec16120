import { isDeepStrictEqual } from "node:util";
import { LakegateError, toLakegateError } from "../../../lib/errors.ts";
import type { CommitSummary } from "../../../lib/table/change.ts";
import { childrenOf, type Field, isPrimitive } from "../../../lib/table/schema.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { conflictWith } from "./conflicts.ts";
import type { Transaction } from "./transaction.ts";

/** Throws if the table does not allow what a transaction does. */
export function assertAllowed(snapshot: Snapshot, removesRows: boolean): void {
  snapshot.assertWritable({ removesRows });
  if (!removesRows || !snapshot.appendOnlyBy) return;
  throw new LakegateError("CONSTRAINT_VIOLATED", `the table is append-only (${snapshot.appendOnlyBy})`);
}

/** Why the table takes no write at all. */
export function writeRefusalOf(snapshot: Snapshot): string | undefined {
  try {
    assertAllowed(snapshot, false);
    return undefined;
  } catch (error) {
    return toLakegateError(error).message;
  }
}

/** The refusal for a transaction that read `base` and would commit after `later`, if the table's rules differ. */
export function definitionConflict(
  base: Snapshot,
  later: Snapshot,
  winner?: CommitSummary,
): LakegateError | undefined {
  if (base.tableId !== later.tableId) {
    return new LakegateError("TABLE_REPLACED", "another table has taken this table's place in storage");
  }
  const by = winner ?? { version: later.version, engine: undefined, record: undefined };
  if (base.protocolKey !== later.protocolKey) {
    return conflictWith("PROTOCOL_CHANGED", "changed the table's protocol", by, { tier: "metadata" });
  }
  if (base.metadataKey === later.metadataKey) return undefined;
  return conflictWith("METADATA_CHANGED", "changed the table's schema, partitioning or properties", by, {
    tier: "metadata",
  });
}

/** The same for a transaction, which may follow more or less than the usual. */
export function definitionObstacle(
  transaction: Transaction,
  later: Snapshot,
  winner?: CommitSummary,
): LakegateError | undefined {
  const { base, definition, followsCompatible } = transaction;
  const conflict = definitionConflict(base, later, winner);
  if (followsCompatible) return conflict && !isCompatible(base, later) ? conflict : undefined;
  // Its files were written with the ids that its new columns would get next.
  const isRenumbered = definition.lastFieldId !== base.lastFieldId && later.lastFieldId !== base.lastFieldId;
  if (conflict || !isRenumbered) return conflict;
  const by = { version: later.version, engine: undefined, record: undefined };
  return conflictWith("METADATA_CHANGED", "follows a change of the table's columns", by, {
    tier: "metadata",
  });
}

/** Whether whatever was written and read for `base` is as good, and means the same, under `later`. */
export function isCompatible(base: Snapshot, later: Snapshot): boolean {
  return spares(base, later, true);
}

/**
 * Whether files that were written for `base` are as good under `later`. Where files hold no field ids, a field's id
 * is its place in the schema, so a new member changes the ids of what follows it. That misleads only what was read.
 */
export function sparesFiles(base: Snapshot, later: Snapshot): boolean {
  return spares(base, later, later.layout.writtenFieldIds !== "none");
}

function spares(base: Snapshot, later: Snapshot, keepsIds: boolean): boolean {
  if (!definitionConflict(base, later)) return true;
  return (
    isDeepStrictEqual(demandsOf(base), demandsOf(later)) &&
    later.constraints.every(({ sql }) => base.constraints.some((each) => each.sql === sql)) &&
    onlyGains(base.layout.fields, later.layout.fields, keepsIds)
  );
}

/** All that a table asks of a write, besides its columns and constraints. */
function demandsOf(snapshot: Snapshot): unknown[] {
  const { tableId, appendOnlyBy, redirect, layout } = snapshot;
  const {
    spec,
    columnLookup,
    writtenFieldIds,
    storesPartitionColumns,
    deleteEncoding,
    changeFolder,
    lineage,
  } = layout;
  return [
    [tableId, appendOnlyBy, redirect, columnLookup, writtenFieldIds, storesPartitionColumns, deleteEncoding],
    [changeFolder, lineage, spec.id, spec.fields.map(({ name, transform }) => [name, transform])],
    (["delete", "update", "merge"] as const).map((operation) => snapshot.policy(operation).mode),
  ];
}

/** Whether every field is still there as it was, and each new one is NULL wherever it is not written. */
function onlyGains(earlier: readonly Field[], later: readonly Field[], haveIds: boolean): boolean {
  const byName = new Map(earlier.map((field) => [field.name, field]));
  const essenceOf = (
    { id, type, comment: _comment, mappedNames: _names, ...rest }: Field,
    hasId: boolean,
  ): unknown => [hasId && id, isPrimitive(type) ? type : type.kind, rest];
  const isKept = (before: Field, after: Field, hasId: boolean): boolean => {
    if (!isDeepStrictEqual(essenceOf(before, hasId), essenceOf(after, hasId))) return false;
    const [inner, laterInner] = [childrenOf(before.type), childrenOf(after.type)];
    return after.type.kind === "struct"
      ? onlyGains(inner, laterInner, haveIds)
      : inner.every((part, index) => isKept(part, laterInner[index] as Field, false));
  };
  const isOptional = ({ nullable, initialDefault, writeDefault, defaultSql, generatedSql }: Field): boolean =>
    nullable && (initialDefault ?? writeDefault ?? defaultSql ?? generatedSql ?? null) === null;
  const fits = (field: Field): boolean => {
    const before = byName.get(field.name);
    return before ? byName.delete(field.name) && isKept(before, field, haveIds) : isOptional(field);
  };
  return later.every(fits) && byName.size === 0;
}
