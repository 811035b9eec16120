import { allFinished, groupBy, runsOf, sumBy } from "../../../lib/collections.ts";
import { present } from "../../../lib/errors.ts";
import type { FileEdits, Label, MaskedFile } from "../../../lib/table/change.ts";
import { type DataFile, liveRowCount, type NewFile, referenceTo } from "../../../lib/table/file.ts";
import { mixingKey } from "../../../lib/table/partition.ts";
import { countOf } from "../../../lib/table/positions.ts";
import type { Layout, WriteMode } from "../../../lib/table/snapshot.ts";
import { NO_ROWS, narrowerOf } from "../../../lib/tasks/rows.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { type Fragments, ownFiles } from "../rules/transaction.ts";
import type { Outcome } from "./operation.ts";
import { rowChange } from "./row-tier.ts";
import type { Job } from "./table.ts";

export interface Materialized {
  readonly edits: FileEdits;
  readonly rewritten: Outcome["rewritten"];
}

type Rewrite = Omit<TaskInput<"rewrite">, "layout">;

const SMALL_FILE_BYTES = 128 * 1024;
const MAX_LONE_SMALL_FILES = 16;
const SMALL_FILES_PER_TASK = 100;

/** Writes the files that turn fragments into edits. `sources` are the files that its new rows may have lain in. */
export async function materialize(
  job: Job,
  layout: Layout,
  fragments: Fragments,
  mode: WriteMode,
  label?: Label,
  sources: readonly DataFile[] = ownFiles(fragments),
): Promise<Materialized> {
  const { rows } = fragments;
  // Rows that lack their unchanged columns are written where those lie.
  const updated = new Set(
    mode === "copy-on-write" && rows.parts.some(({ formerRows }) => formerRows) ? rows.origins : [],
  );
  const isEmptied = ({ file, positions }: Fragments["thinned"][number]): boolean =>
    countOf(positions) === liveRowCount(file) && !updated.has(file.path);
  const emptied = fragments.thinned.filter(isEmptied);
  const thinned = fragments.thinned.filter((each) => !isEmptied(each));
  const copied = mode === "copy-on-write" ? thinned : [];

  // An updated row stays with its neighbours, so that updates do not breed small files.
  const paths = new Set(copied.map(({ file }) => file.path));
  const first = copied[0]?.file.path ?? null;
  const originsFor = groupBy(rows.origins, (origin) =>
    origin === null || paths.has(origin) ? origin : first,
  );
  const [sourcesOf, rowsOf] = [sourceFinder(sources), narrowerOf(rows)];
  const rewriteOf = (some: Fragments["thinned"]): Rewrite => {
    const files = some.map(({ file, positions }) => ({ file: referenceTo(file), without: positions }));
    const origins = (some.length > 0 ? some.map(({ file }) => file.path) : [null]).flatMap(
      (path) => originsFor.get(path) ?? [],
    );
    return {
      files,
      rows: origins.length > 0 ? rowsOf(origins) : NO_ROWS,
      origins,
      sourceFiles: sourcesOf(origins),
    };
  };
  const rewrites = rewrittenTogether(copied).map(rewriteOf);

  const masking = mask(job, layout, mode === "merge-on-read" ? thinned : []);
  const rewriting = runRewrites(job, layout, rewrites);
  const inserting = runRewrites(job, layout, originsFor.has(null) ? [rewriteOf([])] : []);
  const feeding = changeFiles(job, layout, fragments, label);
  await allFinished<unknown>([masking, rewriting, inserting, feeding]);
  const [{ masked, removed }, replacements] = [await masking, await rewriting];
  return {
    edits: {
      added: [...fragments.added, ...replacements, ...(await inserting)],
      removed: [...fragments.removed, ...[...emptied, ...copied].map(({ file }) => file), ...removed],
      masked,
      changeFiles: await feeding,
    },
    rewritten: summarize(copied.length, replacements),
  };
}

/** A task costs more than a small file does, so many of those share tasks. In each, a partition's become one file. */
function rewrittenTogether(thinned: Fragments["thinned"]): Fragments["thinned"][] {
  const small = thinned.filter(({ file }) => file.sizeBytes <= SMALL_FILE_BYTES && !file.partition.texts);
  const shared = new Set(small.length > MAX_LONE_SMALL_FILES ? small : []);
  const byPartition = [...groupBy(shared, ({ file }) => mixingKey(file.partition)).values()].flat();
  return [
    ...thinned.filter((each) => !shared.has(each)).map((each) => [each]),
    ...runsOf(byPartition, SMALL_FILES_PER_TASK),
  ];
}

/** Finds the files that rows of these origins lay in. None are needed where no partition has a text of its own. */
function sourceFinder(files: readonly DataFile[]): (origins: Rewrite["origins"]) => Rewrite["sourceFiles"] {
  if (!files.some(({ partition }) => partition.texts)) return () => undefined;
  const sourceFiles = new Map(files.map(({ path, partition }) => [path, { path, partition }]));
  return (origins) =>
    origins.some((origin) => origin !== null && !sourceFiles.has(origin))
      ? [...sourceFiles.values()]
      : origins.flatMap((origin) => (origin === null ? [] : (sourceFiles.get(origin) ?? [])));
}

/** Merges the live rows of files, partition by partition. */
export async function compact(job: Job, layout: Layout, files: readonly DataFile[]): Promise<Materialized> {
  const rewrites = [...groupBy(files, (file) => mixingKey(file.partition)).values()].map((group) => ({
    files: group.map((file) => ({ file: referenceTo(file) })),
    rows: NO_ROWS,
    origins: [],
  }));
  const added = await runRewrites(job, layout, rewrites);
  return { edits: { added, removed: files, masked: [] }, rewritten: summarize(files.length, added) };
}

/** None are needed where every row of the added and removed files is a change. */
async function changeFiles(
  job: Job,
  layout: Layout,
  fragments: Fragments,
  label?: Label,
): Promise<NewFile[]> {
  const mayCarryRows = fragments.removed.length > 0 && fragments.added.length + fragments.rows.rowCount > 0;
  const areFilesExact = fragments.thinned.length === 0 && (!mayCarryRows || label === "overwrite");
  if (layout.changeFolder === undefined || label === "compact" || areFilesExact) return [];
  const files = await job.table.context.tasks.run(
    "changeFeed",
    { layout, ...rowChange(fragments) },
    job.signal,
  );
  job.temporaryFiles.addFiles(files);
  return files;
}

function summarize(files: number, written: readonly NewFile[]): Outcome["rewritten"] {
  return {
    files,
    rows: sumBy(written, (file) => file.rowCount),
    bytes: sumBy(written, (file) => file.sizeBytes),
  };
}

async function runRewrites(
  { table, signal, temporaryFiles }: Job,
  layout: Layout,
  rewrites: readonly Rewrite[],
): Promise<NewFile[]> {
  const written = await allFinished(
    rewrites.map(async (rewrite) => {
      const files = await table.context.tasks.run("rewrite", { layout, ...rewrite }, signal);
      temporaryFiles.addFiles(files);
      return files;
    }),
  );
  return written.flat();
}

async function mask(
  job: Job,
  layout: Layout,
  thinned: Fragments["thinned"],
): Promise<Omit<FileEdits, "added">> {
  const masked: MaskedFile[] = [];
  const removed: DataFile[] = [];
  if (thinned.length === 0) return { masked, removed };
  const files = thinned.map(({ file, positions }) => ({ file: referenceTo(file), positions }));
  const results = await job.table.context.tasks.run("mask", { layout, files }, job.signal);
  for (const [index, { file }] of thinned.entries()) {
    const { rowCount, deletes } = present(results[index], "a result for each file");
    if (deletes) masked.push({ file, rowCount, deletes });
    else removed.push(file);
  }
  job.temporaryFiles.addFiles(masked.map(({ deletes }) => deletes));
  return { masked, removed };
}
