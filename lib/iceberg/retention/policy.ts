import { unsupported } from "../../errors.ts";
import type { ReferenceJson, TableMetadata } from "../metadata/shapes.ts";

type Properties = TableMetadata["properties"];

/** Iceberg's default for `MAX_AGE`. */
export const DEFAULT_RETENTION_MS = 5 * 24 * 60 * 60 * 1000;

export const TRIMS_METADATA = "write.metadata.delete-after-commit.enabled";
const GC_ENABLED = "gc.enabled";
const MAX_AGE = "history.expire.max-snapshot-age-ms";
const MIN_COUNT = "history.expire.min-snapshots-to-keep";

/** Why `what` may delete none of the table's files, if the table has switched garbage collection off. */
export function gcRefusal(properties: Properties, what: string): Error | undefined {
  const gc = properties[GC_ENABLED];
  if (isEnabled(gc)) return undefined;
  return unsupported(`${GC_ENABLED}=${gc}`, `forbids ${what}, since other tables may share the files`);
}

export function mayTrimMetadata(properties: Properties): boolean {
  return isEnabled(properties[TRIMS_METADATA] ?? properties[GC_ENABLED]);
}

/** In a catalog that other engines commit to, their default holds. */
export function asksToTrimMetadata(properties: Properties): boolean {
  return isEnabled(properties[TRIMS_METADATA] ?? "false");
}

/** Iceberg takes every other word for false. */
function isEnabled(text = "true"): boolean {
  return text.toLowerCase() === "true";
}

/** Why none of the table's history or files may be deleted, if its properties say so or cannot be understood. */
export function deletionRefusal(properties: Properties): Error | undefined {
  const refusal = gcRefusal(properties, "vacuum");
  if (refusal) return refusal;
  const unclear = [MAX_AGE, MIN_COUNT].find((key) => !/^\+?\d+$/.test(properties[key] ?? "0"));
  return unclear === undefined
    ? undefined
    : unsupported(
        `${unclear}=${properties[unclear]}`,
        "is no whole number, so it is unknown what may be deleted",
      );
}

/** The age up to which a branch keeps its snapshots, or without one the table, if either states it. */
export function statedAgeMs(properties: Properties, branch?: ReferenceJson): number | undefined {
  const stated = branch?.["max-snapshot-age-ms"] ?? properties[MAX_AGE];
  return stated === undefined ? undefined : Number(stated);
}

/** How many snapshots a branch or tag keeps whatever their age. */
export function statedCount(properties: Properties, reference: ReferenceJson): number {
  if (reference.type === "tag") return 1;
  return reference["min-snapshots-to-keep"] ?? (Number(properties[MIN_COUNT]) || 1);
}
