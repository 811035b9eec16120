import { runsOf } from "../../../lib/collections.ts";
import { type Environment, sleep } from "../../../lib/environment.ts";
import { TRUE } from "../../../lib/expression/build.ts";
import { termsOf } from "../../../lib/expression/limits.ts";
import { parsePredicate } from "../../../lib/expression/parse.ts";
import { mayMatch } from "../../../lib/expression/prune.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import type { DataFile } from "../../../lib/table/file.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { Job, Table } from "../engine/table.ts";

/** Terms that are tested against files between two turns of other requests. */
const TERMS_PER_TURN = 200_000;
/** Up to this size, testing a predicate against a file costs about as much as looking at the file. */
const FEW_TERMS = 16;

/** The files that metadata cannot rule out. */
export async function candidates(
  { context }: Pick<Table, "context">,
  snapshot: Snapshot,
  predicate: Expression,
  signal: AbortSignal,
  among: Iterable<DataFile> = snapshot.files.values(),
): Promise<Iterable<DataFile>> {
  const test = (file: DataFile): boolean => predicate === TRUE || mayMatch(predicate, file, "statistics");
  return filesWhere(context.environment, among, predicate, test, signal);
}

/** The same for work that asks again at later versions, for which only the files that came since are tested. */
export class Candidates {
  readonly #job: Job;
  readonly #predicate: Expression;
  #known: { readonly snapshot: Snapshot; readonly files: DataFile[] } | undefined;

  constructor(job: Job, predicate: Expression) {
    this.#job = job;
    this.#predicate = predicate;
  }

  async at(snapshot: Snapshot): Promise<DataFile[]> {
    const { table, signal } = this.#job;
    const known = this.#known;
    if (known?.snapshot === snapshot) return known.files;
    const steps = known && table.sequencer.timeline.stepsBetween(known.snapshot, snapshot);
    const changed = steps?.flatMap(({ commit }) => commit.changes.flatMap(({ after }) => after ?? []));
    const paths = changed && new Set([...(known?.files ?? []), ...changed].map(({ path }) => path));
    const among = paths && [...paths].flatMap((path) => snapshot.files.get(path) ?? []);
    const files = [...(await candidates(table, snapshot, this.#predicate, signal, among))];
    this.#known = { snapshot, files };
    return files;
  }
}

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

export function whereOf({ layout }: Snapshot, where: string | undefined): Expression {
  return where === undefined ? TRUE : parsePredicate(where, { target: layout.fields });
}
