import { type Definition, keyed, named } from "../checker/definition.ts";
import type { LiveFile } from "../checker/history.ts";
import { EVERY_ROW, type Leaf, NO_CHANGE, type Row, valueAt } from "../checker/rows.ts";
import type { Run } from "../run.ts";
import { mayRename } from "../scenario.ts";
import type { Random } from "../world/random.ts";
import { someEdit, someIsolation, someKeyedRows, someOptional, somePredicate, someRows } from "./choices.ts";
import { byName, having, type Write, type WriteMaker } from "./statements.ts";

// Writer jobs: they read a version, write their own files, and commit fragments.

const fragment = (kind: string, value: object) => ({ kind: { case: kind, value } });

/** Writes rows into the table's folder, and describes the files. For some, the job vouches. */
function newFiles(
  run: Run,
  random: Random,
  rows: readonly Row[],
  definition: Definition,
): { path: string }[] {
  // Bounds go by name, so after a rename they could be another column's.
  const measured: Leaf[] = ["id", "p", "s", "n.a", "n.b", ...(mayRename(run.scenario) ? [] : ["v" as const])];
  const files = run.table.writeFiles(
    rows.map((row) => keyed(row, definition)),
    definition,
  );
  return files.map(({ path, sizeBytes, rows: held, partitionValues }) => {
    if (random.chance(0.5) || partitionValues.s === null) return { path };
    const statistics = random.some(measured, 0.7).flatMap((leaf) => {
      const values = held
        .flatMap((row) => valueAt(row, leaf) ?? [])
        .sort((left, right) => (left < right ? -1 : 1));
      const bounds = { min: String(values[0]), max: String(values.at(-1)) };
      return values.length > 0 ? [[leaf, { ...bounds, nullCount: BigInt(held.length - values.length) }]] : [];
    });
    const sizes = { sizeBytes: BigInt(sizeBytes), rowCount: BigInt(held.length) };
    return { path, ...sizes, partitionValues, statistics: Object.fromEntries(statistics) };
  });
}

export function addFragments(run: Run, random: Random, rows: readonly Row[], definition: Definition) {
  return newFiles(run, random, rows, definition).map((file) => fragment("addFile", file));
}

/** It knows the table as it was made. */
export const blindJob: WriteMaker = (run, random) => {
  const added = someRows(random, ["w"], 6);
  const intent = { reads: [], isBlind: true, effect: () => ({ removed: [], added }) };
  return {
    method: "commit",
    fields: { fragments: addFragments(run, random, added, run.table.observer.versions[0].definition) },
    intent,
  };
};

/** A recent version, with its rows as a caller sees them. */
function readRecent(run: Run, random: Random) {
  const version = run.table.recentVersion(random);
  const { definition } = version;
  const files = version.files.map(({ path, rows }) => ({
    path,
    rows: rows.map((row) => named(row, definition)),
  }));
  return { version, definition, files };
}

/** Inserts the keys that it did not find. */
const insertingJob: WriteMaker = (run, random) => {
  const { version, definition } = readRecent(run, random);
  const {
    rows: wanted,
    columns,
    keys,
    isSame,
  } = someKeyedRows(random, someOptional(random, definition), true);
  const added = wanted.filter((each) => !version.rows.some((row) => isSame(row, each)));
  const readSet = { keySets: [{ columns, rows: run.table.input(wanted) }] };
  const intent = { reads: [keys], effect: byName(() => ({ removed: [], added })) };
  const fields = { readSet, fragments: addFragments(run, random, added, definition) };
  return having({ method: "commit", fields, intent }, version, someIsolation(random));
};

/** Deletes or updates rows, in each file by a rewrite or by positions. */
const changingJob: WriteMaker = (run, random) => {
  const { version, definition, files } = readRecent(run, random);
  const where = somePredicate(random, definition);
  const alsoRead = somePredicate(random, definition);
  const edit = random.chance(0.6) ? someEdit(random, definition) : undefined;
  const removed = files.flatMap(({ rows }) => rows.filter(where.matches));
  const changed = (rows: readonly Row[]) => (edit ? rows.map(edit.apply) : []);
  const fragmentsFor = ({ path, rows }: LiveFile) => {
    const hit = rows.filter(where.matches);
    if (hit.length === 0) return [];
    if (random.chance(0.5)) {
      const positions = hit.map(({ position }) => BigInt(position));
      return [
        fragment("deleteRows", { path, positions }),
        ...addFragments(run, random, changed(hit), definition),
      ];
    }
    const replacements = newFiles(
      run,
      random,
      [...rows.filter((row) => !hit.includes(row)), ...changed(hit)],
      definition,
    );
    return [
      replacements.length > 0
        ? fragment("rewriteFile", { path, replacements })
        : fragment("removeFile", { path }),
    ];
  };
  const { readSet, reads } = random.pick([
    { readSet: { predicates: [where.sql] }, reads: [where] },
    { readSet: { predicates: [where.sql] }, reads: [where] },
    { readSet: { predicates: [where.sql, alsoRead.sql] }, reads: [where, alsoRead] },
    { readSet: {}, reads: [] },
    { readSet: { wholeTable: true }, reads: [EVERY_ROW] },
  ]);
  const intent = { reads, effect: byName(() => ({ removed, added: changed(removed) })) };
  const write: Write = {
    method: "commit",
    fields: { readSet, fragments: files.flatMap(fragmentsFor) },
    intent,
  };
  return having(write, version, someIsolation(random));
};

const compactingJob: WriteMaker = (run, random) => {
  const { version, definition, files } = readRecent(run, random);
  const chosen = random.some(files, 0.6);
  const [path, ...additionalPaths] = chosen.map((file) => file.path);
  const replacements = newFiles(
    run,
    random,
    chosen.flatMap(({ rows }) => rows),
    definition,
  );
  const fragments = path
    ? [fragment("rewriteFile", { path, additionalPaths, replacements, dataChange: false })]
    : [];
  const intent = { reads: [], effect: () => NO_CHANGE };
  return having({ method: "commit", fields: { fragments }, intent }, version, "serializable");
};

export const job: WriteMaker = (run, random) =>
  random.pick([insertingJob, changingJob, changingJob, changingJob, changingJob, compactingJob])(run, random);
