import type { Layout } from "../../table/snapshot.ts";

export type Properties = Readonly<Record<string, string>>;

export const CONSTRAINT_PREFIX = "delta.constraints.";
export const MAPPING_MODE = "delta.columnMapping.mode";
export const MAX_COLUMN_ID = "delta.columnMapping.maxColumnId";
export const STATISTICS_COLUMNS = "delta.dataSkippingStatsColumns";
export const IN_COMMIT_TIMESTAMPS = "delta.enableInCommitTimestamps";
export const SOLE_WRITER = "lakegate.soleWriter";
export const ROW_TRACKING = "delta.enableRowTracking";
export const ROW_ID_COLUMN = "delta.rowTracking.materializedRowIdColumnName";
export const ROW_VERSION_COLUMN = "delta.rowTracking.materializedRowCommitVersionColumnName";

const UNIT_MS = new Map([
  ["nanosecond", 1e-6],
  ["microsecond", 1e-3],
  ["millisecond", 1],
  ["second", 1000],
  ["minute", 60_000],
  ["hour", 3_600_000],
  ["day", 86_400_000],
  ["week", 604_800_000],
]);

export const CODECS = new Map<string, Layout["compression"]>([
  ["none", "uncompressed"],
  ["uncompressed", "uncompressed"],
  ["snappy", "snappy"],
  ["gzip", "gzip"],
  ["zstd", "zstd"],
]);

// Each parser gives undefined for a property that is missing or malformed.

export function isTrue(text: string | undefined): boolean {
  return text?.toLowerCase() === "true";
}

export function parseInteger(text: string | undefined, least: number): number | undefined {
  return /^-?\d{1,15}$/.test(text ?? "") && Number(text) >= least ? Number(text) : undefined;
}

/** `interval 1 week`, `2 days 12 hours`. */
export function parseIntervalMs(text: string | undefined): number | undefined {
  const words = (text ?? "").trim().toLowerCase().split(/\s+/);
  if (words[0] === "interval") words.shift();
  let totalMs = words.length === 0 ? Number.NaN : 0;
  for (let index = 0; index < words.length; index += 2) {
    const unitMs = UNIT_MS.get(words[index + 1]?.replace(/s$/, "") ?? "");
    totalMs += (parseInteger(words[index], 0) ?? Number.NaN) * (unitMs ?? Number.NaN);
  }
  return Number.isNaN(totalMs) ? undefined : totalMs;
}

/** `134217728`, `128mb`. */
export function parseSizeBytes(text: string | undefined): number | undefined {
  const [, digits, unit = ""] = /^(\d+)\s*([kmgt]?)b?$/.exec(text?.toLowerCase() ?? "") ?? [];
  const count = parseInteger(digits, 1);
  return count && count * 1024 ** ["", "k", "m", "g", "t"].indexOf(unit);
}

/** ``a, b.c, `d e` `` as lists of names. */
export function parseColumnList(text: string): string[][] {
  const columns = text.match(/(?:`[^`]*`|[^,`])+/g) ?? [];
  return columns
    .map((column) => column.match(/(?:`[^`]*`)+|[^.`\s]+/g) ?? [])
    .filter((names) => names.length > 0)
    .map((names) => names.map((name) => (name[0] === "`" ? name.slice(1, -1).replaceAll("``", "`") : name)));
}
