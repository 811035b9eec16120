import type { LiveFile } from "../checker/history.ts";
import { COLUMNS, EVERY_ROW, NO_CHANGE, type Row } from "../checker/rows.ts";
import type { Run } from "../run.ts";
import type { Random } from "../world/random.ts";
import { among, someEdit, someIsolation, somePredicate, someRows } from "./choices.ts";
import { having, type Write, type WriteMaker } from "./statements.ts";

// Writer jobs: they read a version, write their own files, and commit fragments.

const fragment = (kind: string, value: object) => ({ kind: { case: kind, value } });

/** Writes rows into the table's folder, and describes the files. For some, the job vouches. */
function newFiles(run: Run, random: Random, rows: readonly Row[]): { path: string }[] {
  return run.table.writeFiles(rows).map(({ path, sizeBytes, rows: held, partitionValues }) => {
    if (random.chance(0.5)) return { path };
    const statistics = random.some(COLUMNS, 0.7).flatMap((column) => {
      const values = held.flatMap((row) => row[column] ?? []);
      const bounds = { min: String(Math.min(...values)), max: String(Math.max(...values)) };
      return values.length > 0
        ? [[column, { ...bounds, nullCount: BigInt(held.length - values.length) }]]
        : [];
    });
    const sizes = { sizeBytes: BigInt(sizeBytes), rowCount: BigInt(held.length) };
    return { path, ...sizes, partitionValues, statistics: Object.fromEntries(statistics) };
  });
}

export function addFragments(run: Run, random: Random, rows: readonly Row[]) {
  return newFiles(run, random, rows).map((file) => fragment("addFile", file));
}

export const blindJob: WriteMaker = (run, random) => {
  const added = someRows(random, 6);
  const intent = { reads: [], isBlind: true, effect: () => ({ removed: [], added }) };
  return { method: "commit", fields: { fragments: addFragments(run, random, added) }, intent };
};

/** Inserts the keys that it did not find. */
const insertingJob: WriteMaker = (run, random) => {
  const { number, rows } = run.table.recentVersion(random);
  const wanted = someRows(random);
  const added = wanted.filter(({ id }) => !rows.some((row) => row.id === id));
  const readSet = { keySets: [{ columns: ["id"], rows: run.table.input(wanted) }] };
  const intent = {
    reads: [
      among(
        "id",
        wanted.map(({ id }) => id),
      ),
    ],
    effect: () => ({ removed: [], added }),
  };
  const fields = { readSet, fragments: addFragments(run, random, added) };
  return having({ method: "commit", fields, intent }, number, someIsolation(random));
};

/** Deletes or updates rows, in each file by a rewrite or by positions. */
const changingJob: WriteMaker = (run, random) => {
  const { number, files } = run.table.recentVersion(random);
  const where = somePredicate(random);
  const edit = random.chance(0.6) ? someEdit(random) : undefined;
  const removed = files.flatMap(({ rows }) => rows.filter(where.matches));
  const changed = (rows: readonly Row[]) => (edit ? rows.map(edit.apply) : []);
  const fragmentsFor = ({ path, rows }: LiveFile) => {
    const hit = rows.filter(where.matches);
    if (hit.length === 0) return [];
    if (random.chance(0.5)) {
      const positions = hit.map(({ position }) => BigInt(position));
      return [fragment("deleteRows", { path, positions }), ...addFragments(run, random, changed(hit))];
    }
    const replacements = newFiles(run, random, [
      ...rows.filter((row) => !hit.includes(row)),
      ...changed(hit),
    ]);
    return [
      replacements.length > 0
        ? fragment("rewriteFile", { path, replacements })
        : fragment("removeFile", { path }),
    ];
  };
  const { readSet, reads } = random.pick([
    { readSet: { predicates: [where.sql] }, reads: [where] },
    { readSet: { predicates: [where.sql] }, reads: [where] },
    { readSet: {}, reads: [] },
    { readSet: { wholeTable: true }, reads: [EVERY_ROW] },
  ]);
  const intent = { reads, effect: () => ({ removed, added: changed(removed) }) };
  const write: Write = {
    method: "commit",
    fields: { readSet, fragments: files.flatMap(fragmentsFor) },
    intent,
  };
  return having(write, number, someIsolation(random));
};

const compactingJob: WriteMaker = (run, random) => {
  const { number, files } = run.table.recentVersion(random);
  const chosen = random.some(files, 0.6);
  const [path, ...additionalPaths] = chosen.map((file) => file.path);
  const replacements = newFiles(
    run,
    random,
    chosen.flatMap(({ rows }) => rows),
  );
  const fragments = path
    ? [fragment("rewriteFile", { path, additionalPaths, replacements, dataChange: false })]
    : [];
  const intent = { reads: [], effect: () => NO_CHANGE };
  return having({ method: "commit", fields: { fragments }, intent }, number, "serializable");
};

export const job: WriteMaker = (run, random) =>
  random.pick([insertingJob, changingJob, changingJob, changingJob, changingJob, compactingJob])(run, random);
