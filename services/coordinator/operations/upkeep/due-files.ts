import { sumBy } from "../../../../lib/collections.ts";
import { isAbsolute } from "../../../../lib/storage/location.ts";
import { byPartition } from "../../../../lib/table/bins.ts";
import type { DataFile } from "../../../../lib/table/file.ts";
import type { Layout } from "../../../../lib/table/snapshot.ts";

/** Far under what Optimize merges, or a growing file would be rewritten for every few new rows. */
const TINY_SHARE = 1 / 8;
/** Up to this size, a file costs a rewrite little more than opening it does. */
const NEGLIGIBLE_BYTES = 2 ** 20;

export function isTiny({ targetFileSizeBytes }: Layout, file: DataFile): boolean {
  return file.sizeBytes < TINY_SHARE * targetFileSizeBytes;
}

/** Whether compaction could want the file, and could open it. */
export function isCandidate(layout: Layout, file: DataFile): boolean {
  return (isTiny(layout, file) || file.deletes.length > 0) && !isAbsolute(file.path);
}

export interface DueFiles {
  readonly due: Set<DataFile>;
  /** The most tiny files that a partition keeps, or delete files that a file does. */
  readonly fullest: number;
}

/** The tiny files of each partition that has `minFiles` of them, and each file that has as many delete files. */
export function dueFiles(
  layout: Layout,
  candidates: readonly DataFile[],
  minFiles: number,
  expectsMore: boolean,
): DueFiles {
  const due = new Set<DataFile>();
  let fullest = 0;
  for (const tiny of byPartition(candidates.filter((file) => isTiny(layout, file)))) {
    const merged = tiny.length < minFiles ? [] : expectsMore ? withoutOutsized(tiny) : tiny;
    for (const file of merged) due.add(file);
    fullest = Math.max(fullest, tiny.length - Math.max(0, merged.length - 1));
  }
  for (const file of candidates) {
    if (file.deletes.length >= minFiles) due.add(file);
    else if (!due.has(file)) fullest = Math.max(fullest, file.deletes.length);
  }
  return { due, fullest };
}

/** A file waits until the smaller ones together are its size, so a row is rewritten a logarithmic number of times. */
function withoutOutsized(files: readonly DataFile[]): DataFile[] {
  const largestFirst = files.toSorted((left, right) => right.sizeBytes - left.sizeBytes);
  let smallerBytes = sumBy(files, (file) => file.sizeBytes);
  const first = largestFirst.findIndex(({ sizeBytes }) => {
    smallerBytes -= sizeBytes;
    return sizeBytes <= Math.max(smallerBytes, NEGLIGIBLE_BYTES);
  });
  return first < 0 ? [] : largestFirst.slice(first);
}
