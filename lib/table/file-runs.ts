import { runsOf } from "../collections.ts";
import type { FileReference } from "./file.ts";

const FILES_PER_TASK = 256;

/** What a file weighs in a task that reads `taskBytes`. A small one counts for more, since it must be opened too. */
export function taskWeightOf({ sizeBytes }: FileReference, taskBytes: number): number {
  return Math.max(sizeBytes, taskBytes / FILES_PER_TASK);
}

/** The files in runs for one task each. */
export function taskRunsOf<File extends FileReference>(
  files: Iterable<File>,
  taskBytes: number,
): Generator<File[]> {
  return runsOf(files, taskBytes, (file) => taskWeightOf(file, taskBytes));
}
