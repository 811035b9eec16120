import { LosslessNumber } from "lossless-json";
import { LakegateError } from "../../errors.ts";
import type { Amendment, FileEdits } from "../../table/change.ts";
import { asDataFile, type DataFile } from "../../table/file.ts";
import {
  type IdentityField,
  type IdentityMarks,
  identityFields,
  isBeyond,
  lastValueThrough,
  markAfter,
} from "../../table/identity.ts";
import { physicalName } from "../../table/schema.ts";
import { isLong } from "../../table/value.ts";
import { annotate, type Draft } from "../alter/draft.ts";
import { IDENTITY_MARK_KEY, IDENTITY_START_KEY } from "../schema/identity.ts";
import { PHYSICAL_NAME_KEY } from "../schema/schema.ts";
import type { DeltaSnapshot } from "../snapshot/snapshot.ts";

/** The marks that the version after `base` must state. None ever goes back, or a value would be given out twice. */
export function changedMarks(base: DeltaSnapshot, change: Amendment & Partial<FileEdits>): IdentityMarks {
  const { alterations = [], restore } = change;
  const fields = identityFields(base.layout.fields);
  const marks = new Map(base.identityMarks);
  for (const alteration of alterations) {
    if (alteration.kind !== "take-identity") continue;
    const field = fields.find((each) => physicalName(each) === alteration.column);
    if (!field) throw new LakegateError("METADATA_CHANGED", "an identity column has left the table");
    marks.set(alteration.column, markAfter(field, marks.get(alteration.column), alteration.count));
  }
  for (const field of fields) {
    const mark = markOverGiven(field, change);
    if (mark !== undefined && isBeyond(field, mark, marks.get(physicalName(field))))
      marks.set(physicalName(field), mark);
  }
  if (!restore)
    return new Map([...marks].filter(([column, mark]) => base.identityMarks.get(column) !== mark));
  for (const field of identityFields(restore.layout.fields)) {
    const column = physicalName(field);
    const mark = marks.get(column);
    if (mark !== undefined && !isBeyond(field, mark, restore.identityMarks?.get(column)))
      marks.delete(column);
  }
  return marks;
}

/** The mark that keeps generated values clear of those that writers have given themselves. */
function markOverGiven(
  field: IdentityField,
  { added = [], removed = [], masked = [] }: Partial<FileEdits>,
): bigint | undefined {
  const brought = furthestIn(field, added.map(asDataFile));
  // A value that is only carried over is not this commit's to answer for.
  const carried = furthestIn(field, [...removed, ...masked.map(({ file }) => file)]);
  const mark = brought !== undefined && isBeyond(field, brought, carried) && lastValueThrough(field, brought);
  if (typeof mark !== "bigint") return undefined;
  // A placeholder such as the largest bigint must not use up the column.
  return isLong(mark + BigInt(field.identity.step)) ? mark : undefined;
}

function furthestIn(field: IdentityField, files: readonly DataFile[]): bigint | undefined {
  let furthest: bigint | undefined;
  for (const file of files) {
    const bound = file.statistics([field])?.[field.identity.step.startsWith("-") ? "min" : "max"];
    if (typeof bound === "bigint" && isBeyond(field, bound, furthest)) furthest = bound;
  }
  return furthest;
}

export function setMarks(draft: Draft, marks: IdentityMarks, hasMappingFeature: boolean): void {
  const isMapped = hasMappingFeature && draft.mappingMode !== "none";
  for (const column of draft.columns) {
    const stored = isMapped ? column.metadata?.[PHYSICAL_NAME_KEY] : column.name;
    const mark = marks.get(String(stored));
    if (mark !== undefined && column.metadata?.[IDENTITY_START_KEY] !== undefined)
      annotate(column, IDENTITY_MARK_KEY, new LosslessNumber(String(mark)));
  }
}
