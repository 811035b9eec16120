import { groupBy, runsOf, sumBy } from "../collections.ts";
import { type DataFile, liveRowCount } from "./file.ts";
import { mixingKey } from "./partition.ts";

/** Files of one partition that one task rewrites and one commit replaces. */
export type Bin = readonly DataFile[];

const MAX_FILES_PER_BIN = 1_000;
/** A file under this share of the target size is merged with others. */
export const SMALL_SHARE = 0.75;
/** A larger partition is clustered in several bins, each by itself. */
const MAX_CLUSTERED_BYTES = 2 * 2 ** 30;

export function isSmall(file: DataFile, targetBytes: number): boolean {
  return file.sizeBytes < SMALL_SHARE * targetBytes;
}

export function byPartition(files: Iterable<DataFile>): DataFile[][] {
  return [...groupBy(files, (file) => mixingKey(file.partition)).values()];
}

/** The size that the file would have without its deleted rows, as far as metadata says. */
export function liveBytes(file: DataFile): number {
  const live = liveRowCount(file);
  return live === undefined || !file.rowCount ? file.sizeBytes : (file.sizeBytes * live) / file.rowCount;
}

/** Bins of about the target size, without those that a rewrite would leave as they are. */
export function packedBins(files: Iterable<DataFile>, targetBytes: number): Bin[] {
  return binsUpTo(files, targetBytes).filter(isWorthPacking);
}

export function isWorthPacking(bin: Bin): boolean {
  return bin.length > 1 || bin.some(({ deletes }) => deletes.length > 0);
}

/** Bins that are as large as they may be, since rows are clustered only within one. */
export function clusteredBins(files: Iterable<DataFile>, targetBytes: number): Bin[] {
  return binsUpTo(files, clusteredBinBytes(targetBytes));
}

export function clusteredBinBytes(targetBytes: number): number {
  return Math.max(targetBytes, Math.min(MAX_CLUSTERED_BYTES, MAX_FILES_PER_BIN * targetBytes));
}

/** How many files of the target size the bin's rows fill. */
export function piecesOf(bin: Bin, targetBytes: number): number {
  return Math.min(Math.max(1, Math.round(sumBy(bin, liveBytes) / targetBytes)), MAX_FILES_PER_BIN);
}

/** Files keep the table's order, which tends to be the order of arrival, so their bounds stay narrow. */
function binsUpTo(files: Iterable<DataFile>, limitBytes: number): Bin[] {
  const leastBytes = Math.floor(limitBytes / MAX_FILES_PER_BIN);
  return byPartition(files).flatMap((partition) => [
    ...runsOf(partition, limitBytes, (file) => Math.max(liveBytes(file), leastBytes)),
  ]);
}
