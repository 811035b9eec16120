import { sumBy } from "../collections.ts";
import type { FileReference } from "../table/file.ts";
import type { ImagePair, Part } from "./rows.ts";
import type { TaskInput, TaskKind } from "./tasks.ts";

/** To open a file takes about as long as to read this much of it. */
const OPENING_BYTES = 64 * 1024;

const ofFiles = (files: readonly FileReference[]): number =>
  sumBy(files, ({ sizeBytes }) => sizeBytes + OPENING_BYTES);

const ofPairs = (pairs: readonly ImagePair[]): number =>
  ofFiles(pairs.flatMap(({ before, after }) => after ?? before ?? []));

const ofSource = ({ source }: Pick<TaskInput<"sample">, "source">): number =>
  source.kind === "images" ? ofPairs(source.pairs) : ofFiles(source.files);

/** Only bytes that were too many for a message lie elsewhere. */
const ofRows = ({ parts }: { readonly parts: readonly Part[] }): number =>
  sumBy(parts, (part) => (part.kind === "inline" ? part.bytes.length : Number.POSITIVE_INFINITY));

const SIZES: { readonly [Kind in TaskKind]?: (input: TaskInput<Kind>) => number } = {
  evaluate: ({ files, statements }) =>
    ofFiles(files) + sumBy(statements, ({ source }) => (source ? ofRows(source.rows) : 0)),
  locate: ({ files, rows }) => ofFiles(files) + ofRows(rows),
  rewrite: ({ files, rows, origins }) =>
    ofFiles(files.map(({ file }) => file)) + (origins.length > 0 ? ofRows(rows) : 0),
  // It reads a data file only to find the rows that equality deletes hide.
  mask: ({ files }) =>
    sumBy(files, ({ file }) =>
      file.deletes.some(({ kind }) => kind === "equality") ? ofFiles([file]) : OPENING_BYTES,
    ),
  changeFeed: ({ removed, added, rows }) =>
    ofFiles([...removed.map(({ file }) => file), ...added]) + ofRows(rows),
  sample: ofSource,
  changedRow: ({ pairs }) => ofPairs(pairs),
  scan: ({ files }) => ofFiles(files),
  changes: ofSource,
  reverse: ({ pairs }) => ofPairs(pairs),
  write: ({ rows }) => ofRows(rows),
  foldChanges: ({ rows }) => ofRows(rows),
  completeChanges: ({ rows, files }) => ofRows(rows) + ofFiles(files),
  decodeEvents: ({ events }) => sumBy(events, ({ length }) => length),
};

/** About how many bytes a task reads at most. Infinite where its input does not say. */
export function bytesToRead<Kind extends TaskKind>(kind: Kind, input: TaskInput<Kind>): number {
  return SIZES[kind]?.(input) ?? Number.POSITIVE_INFINITY;
}
