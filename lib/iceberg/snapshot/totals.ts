import { type Chunk, entriesOf } from "../manifest/chunk.ts";
import { contentOf, type Entry, isVector, sizeBytesOf } from "../manifest/entry.ts";
import { PackedChunk } from "../manifest/packed-chunk.ts";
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
    const rows = entry.file.record_count;
    totals["files-size"] += sign * sizeBytesOf(entry);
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

export function addChunk(start: Totals, chunk: Chunk): Totals {
  if (!(chunk instanceof PackedChunk)) return addTotals(start, entriesOf(chunk));
  return {
    ...start,
    "data-files": start["data-files"] + BigInt(chunk.size),
    records: start.records + chunk.rows,
    "files-size": start["files-size"] + chunk.sizeBytes,
  };
}
