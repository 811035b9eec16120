import { contentOf, type Entry, isVector } from "../manifest/manifest.ts";
import { DATA, EQUALITY_DELETES } from "../manifest/records.ts";

export const NO_TOTALS = {
  "data-files": 0n,
  records: 0n,
  "files-size": 0n,
  "delete-files": 0n,
  "position-deletes": 0n,
  "equality-deletes": 0n,
  "position-delete-files": 0n,
  "equality-delete-files": 0n,
  dvs: 0n,
};

/** Sums over entries, under the words that a snapshot's summary uses. */
export type Totals = Readonly<typeof NO_TOTALS>;

export function addTotals(start: Totals, entries: readonly Entry[], sign = 1n): Totals {
  const totals = { ...start };
  for (const entry of entries) {
    const {
      record_count: rows,
      content_size_in_bytes: vectorSize,
      file_size_in_bytes: fileSize,
    } = entry.file;
    totals["files-size"] += sign * (vectorSize ?? fileSize);
    if (contentOf(entry) === DATA) {
      totals["data-files"] += sign;
      totals.records += sign * rows;
      continue;
    }
    const kind = contentOf(entry) === EQUALITY_DELETES ? "equality" : "position";
    totals["delete-files"] += sign;
    totals[`${kind}-deletes`] += sign * rows;
    totals[isVector(entry) ? "dvs" : (`${kind}-delete-files` as const)] += sign;
  }
  return totals;
}
