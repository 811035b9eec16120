import { LakegateError } from "../../errors.ts";
import type { Isolation, Layout, RowOperation, WriteMode } from "../../table/snapshot.ts";

type Properties = Readonly<Record<string, string>>;

const DEFAULT_TARGET_FILE_SIZE_BYTES = 512 << 20;
export const PREVIOUS_VERSIONS = "write.metadata.previous-versions-max";
const DEFAULT_PREVIOUS_VERSIONS = 100;
const DEFAULT_BOUND_LENGTH = 16;
const DEFAULT_COLUMNS_WITH_METRICS = 100;

function choice<Choice extends string>(properties: Properties, key: string, ...choices: [Choice, Choice]) {
  const text = properties[key]?.toLowerCase() ?? choices[0];
  const chosen = choices.find((each) => each === text);
  if (chosen) return chosen;
  throw new LakegateError("BAD_REQUEST", `${key} is ${properties[key]}; it must be ${choices.join(" or ")}`);
}

export function policyOf(
  properties: Properties,
  operation: RowOperation,
): { mode: WriteMode; isolation: Isolation } {
  return {
    mode: choice(properties, `write.${operation}.mode`, "copy-on-write", "merge-on-read"),
    isolation: choice(properties, `write.${operation}.isolation-level`, "serializable", "snapshot"),
  };
}

/** Undefined unless the property is a whole number. */
export function wholeNumber(properties: Properties, key: string): number | undefined {
  const text = properties[key];
  return text !== undefined && /^\d+$/.test(text) ? Number(text) : undefined;
}

export function isSwitchedOff(properties: Properties, key: string): boolean {
  return properties[key]?.toLowerCase() === "false";
}

export function previousVersionsKept(properties: Properties): number {
  return Math.max(1, wholeNumber(properties, PREVIOUS_VERSIONS) ?? DEFAULT_PREVIOUS_VERSIONS);
}

export function targetFileSizeBytes(properties: Properties): number {
  return wholeNumber(properties, "write.target-file-size-bytes") || DEFAULT_TARGET_FILE_SIZE_BYTES;
}

export function compressionOf(properties: Properties): Layout["compression"] {
  const wanted = properties["write.parquet.compression-codec"]?.toLowerCase();
  return (["snappy", "gzip", "uncompressed"] as const).find((codec) => codec === wanted) ?? "zstd";
}

/** The length of a column's bounds in a manifest: 0 for counts alone, undefined for no metrics at all. */
export function boundLength(properties: Properties, column: string, ordinal: number): number | undefined {
  const limit =
    wholeNumber(properties, "write.metadata.metrics.max-inferred-column-defaults") ??
    DEFAULT_COLUMNS_WITH_METRICS;
  const mode = (
    properties[`write.metadata.metrics.column.${column}`] ??
    properties["write.metadata.metrics.default"] ??
    (ordinal < limit ? "" : "none")
  ).toLowerCase();
  if (mode === "none") return undefined;
  if (mode === "counts") return 0;
  return mode === "full" ? Infinity : Number(/^truncate\((\d+)\)$/.exec(mode)?.[1] ?? DEFAULT_BOUND_LENGTH);
}

/** The properties that decide what a transaction writes, or how it is checked, in a fixed order. */
export function writeProperties(properties: Properties): [string, string][] {
  return Object.entries(properties)
    .filter(([key]) => /^write\.(?!metadata\.|summary\.)/.test(key))
    .sort(([left], [right]) => (left < right ? -1 : 1));
}
