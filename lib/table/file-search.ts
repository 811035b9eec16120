import { runsOf } from "../collections.ts";
import { type Environment, sleep } from "../environment.ts";
import { termsOf } from "../expression/limits.ts";
import type { Expression } from "../expression/tree.ts";
import type { DataFile } from "./file.ts";

/** Terms that are tested against files between two turns of other requests. */
const TERMS_PER_TURN = 200_000;

/** Up to this size, testing a predicate against a file costs about as much as looking at the file. */
const FEW_TERMS = 16;

/** The files that pass a test of `predicate`. A large one takes long on many files, so other requests get turns. */
export async function filesWhere(
  environment: Environment,
  files: Iterable<DataFile>,
  predicate: Expression,
  test: (file: DataFile) => boolean,
  signal: AbortSignal,
): Promise<Iterable<DataFile>> {
  const terms = termsOf(predicate);
  if (terms <= FEW_TERMS) return lazily(files, test);
  const found = [];
  for (const run of runsOf(files, TERMS_PER_TURN, () => terms)) {
    if (found.length > 0) await sleep(environment, 0);
    signal.throwIfAborted();
    found.push(run.filter(test));
  }
  return found.flat();
}

/** Whether a predicate can be tested against this many files in one turn. */
export function isQuickToTest(predicate: Expression, fileCount: number): boolean {
  const terms = termsOf(predicate);
  return terms <= FEW_TERMS || terms * fileCount <= TERMS_PER_TURN;
}

function* lazily(files: Iterable<DataFile>, test: (file: DataFile) => boolean): Generator<DataFile> {
  for (const file of files) if (test(file)) yield file;
}
