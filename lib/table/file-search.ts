import type { Environment } from "../environment.ts";
import { TRUE } from "../expression/build.ts";
import { termsOf } from "../expression/limits.ts";
import { mayMatch } from "../expression/prune.ts";
import type { Expression } from "../expression/tree.ts";
import type { DataFile } from "./file.ts";
import type { Segment } from "./segment.ts";
import { searchFor, slotsFor } from "./segment-search.ts";
import { inTurns, passing, type Steps, TERMS_PER_FILE, TERMS_PER_TURN } from "./steps.ts";

/** Up to this size, testing a predicate against a file costs about as much as looking at the file. */
const FEW_TERMS = 16;

/** Hears of a file that was found, and of where it can be had again. */
export type Finder<File> = (file: File, segment: Segment<File>, slot: number) => void;

export function mayHoldMatch(predicate: Expression, file: DataFile): boolean {
  return predicate === TRUE || mayMatch(predicate, file, "statistics");
}

/** Finds the live files that metadata cannot rule out. An index only narrows the files that are tested. */
export function* findFiles<File extends DataFile>(
  segments: readonly Segment<File>[],
  predicate: Expression,
  found: Finder<File>,
): Steps<void> {
  const search = yield* searchFor(predicate);
  const cost = TERMS_PER_FILE + termsOf(predicate);
  for (const segment of segments) {
    for (const slot of yield* slotsFor(segment, search)) {
      const file = segment.live(slot);
      if (file && mayHoldMatch(predicate, file)) found(file, segment, slot);
      yield cost;
    }
  }
}

/** The files that pass a test of `predicate`. Other requests get turns meanwhile. */
export function filesWhere(
  environment: Environment,
  files: Iterable<DataFile>,
  predicate: Expression,
  test: (file: DataFile) => boolean,
  signal: AbortSignal,
): Promise<DataFile[]> {
  return inTurns(passing(files, test, TERMS_PER_FILE + termsOf(predicate)), environment, signal);
}

/** Whether a predicate can be tested against this many files in one turn. */
export function isQuickToTest(predicate: Expression, fileCount: number): boolean {
  const terms = termsOf(predicate);
  return terms <= FEW_TERMS || terms * fileCount <= TERMS_PER_TURN;
}
