import { groupBy, runsOf } from "../../../lib/collections.ts";
import { LakegateError, present } from "../../../lib/errors.ts";
import type { Deletes, FileReference } from "../../../lib/table/file.ts";
import { NO_POSITIONS, type Positions, union } from "../../../lib/table/positions.ts";
import { type ColumnPath, type Field, findPathById } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { pathSql } from "../columns.ts";
import type { Workspace } from "../workspace.ts";
import { collectPositions } from "./positions.ts";
import type { Slice } from "./slice.ts";
import { readSlices } from "./slices.ts";

type KeyFile = Extract<Deletes, { kind: "equality" }>;

/** A data file, and those of its key files that have one set of key columns. */
interface Target {
  readonly file: FileReference;
  readonly keyFiles: readonly KeyFile[];
}

const UNPARTITIONED = { spec: { id: -1, fields: [] }, values: [] };
const MAX_FILES_PER_QUERY = 256;
/** A set of key files is a list of words, with one bit for each. */
const WORD_BITS = 32;

/** The positions that equality deletes hide in each of the files. A key file is read once for many data files. */
export async function matchKeys(
  workspace: Workspace,
  layout: Layout,
  files: readonly FileReference[],
): Promise<Map<FileReference, Positions>> {
  const targets = files.flatMap((file) => {
    const all = file.deletes.filter((deletes) => deletes.kind === "equality");
    return [...groupBy(all, columnsOf).values()].map((keyFiles): Target => ({ file, keyFiles }));
  });
  const hidden = new Map<FileReference, Positions>();
  for (const sameColumns of groupBy(targets, (target) => columnsOf(firstOf(target))).values()) {
    for (const run of runsOf(sameColumns, MAX_FILES_PER_QUERY)) {
      // One path may be here twice, with other deletes, so the results are told apart by number.
      const numbered = run.map(({ file }, index) => ({ ...file, path: String(index) }));
      const found = await collectPositions(workspace, await hiddenRows(workspace, layout, run), numbered);
      for (const [index, { file }] of run.entries()) {
        const [earlier, positions = NO_POSITIONS] = [hidden.get(file), found.get(String(index))];
        hidden.set(file, earlier ? union(earlier, positions) : positions);
      }
    }
  }
  return hidden;
}

function columnsOf({ fieldIds }: KeyFile): string {
  return fieldIds.join();
}

function firstOf({ keyFiles }: Target): KeyFile {
  return present(keyFiles[0], "a key file");
}

/**
 * A row is hidden if the key files that hold its key and those that apply to its file have one in common. Comparing
 * the two as bits keeps the join small where every key file holds the same keys.
 */
async function hiddenRows(workspace: Workspace, layout: Layout, targets: readonly Target[]): Promise<string> {
  const keys = firstOf(present(targets[0], "a file")).fieldIds.map((id): ColumnPath => {
    const path = findPathById(layout.fields, id) ?? findPathById(layout.retiredFields ?? [], id);
    if (!path) throw new LakegateError("TABLE_CORRUPT", `equality deletes name the unknown field ${id}`);
    return path;
  });
  const fields = [...new Set(keys.map((path) => path[0] as Field))];
  const select = async (files: readonly FileReference[]): Promise<string> => {
    const slices = files.map((file): Slice => ({ file, keep: "except", positions: NO_POSITIONS }));
    const columns = keys.map((path, index) => `${pathSql(path)} AS k${index}`).join(", ");
    return `(SELECT _slice, _position, ${columns} FROM ${await readSlices(workspace, layout, slices, fields)})`;
  };
  const { keyFiles, wordsPerFile, words } = applicability(targets);
  const data = await select(targets.map(({ file }) => file));
  const deletes = await select(
    keyFiles.map((each) => ({
      ...each,
      sizeBytes: 0,
      rowCount: undefined,
      partition: UNPARTITIONED,
      deletes: [],
    })),
  );
  const names = keys.map((_, index) => `k${index}`);
  const on = names.map((name) => `d.${name} IS NOT DISTINCT FROM e.${name}`).join(" AND ");
  if (targets.length === 1) return `SELECT d.* FROM ${data} d SEMI JOIN ${deletes} e ON ${on}`;
  const holders = `
    SELECT ${names.join(", ")}, _slice // ${WORD_BITS} AS _word, bit_or(1::BIGINT << (_slice % ${WORD_BITS})) AS _bits
    FROM ${deletes} GROUP BY ALL`;
  return `
    SELECT DISTINCT d._slice, d._position FROM ${data} d JOIN (${holders}) e ON ${on}
    WHERE (e._bits & ('[${words.join()}]'::BIGINT[])[d._slice * ${wordsPerFile} + e._word + 1]) <> 0`;
}

/** The distinct key files, and for one target after another the set of those that apply to it. */
function applicability(targets: readonly Target[]): {
  keyFiles: KeyFile[];
  wordsPerFile: number;
  words: Uint32Array;
} {
  const keyFiles: KeyFile[] = [];
  const numbers = new Map<string, number>();
  const applying = targets.map((target) =>
    target.keyFiles.map((keyFile) => {
      const number = numbers.get(keyFile.id) ?? keyFiles.push(keyFile) - 1;
      numbers.set(keyFile.id, number);
      return number;
    }),
  );
  const wordsPerFile = Math.ceil(keyFiles.length / WORD_BITS);
  const words = new Uint32Array(targets.length * wordsPerFile);
  for (const [index, own] of applying.entries()) {
    for (const number of own) {
      const at = index * wordsPerFile + Math.floor(number / WORD_BITS);
      words[at] = (words[at] ?? 0) | (1 << (number % WORD_BITS));
    }
  }
  return { keyFiles, wordsPerFile, words };
}
