import type { Environment } from "../../../lib/environment.ts";
import { and, column, isIn, isNull, or } from "../../../lib/expression/build.ts";
import type { Storage } from "../../../lib/storage/storage.ts";
import { type Positions, positionsOf, toArray } from "../../../lib/table/positions.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type {
  Checked,
  Finding,
  RowChange,
  TaskInput,
  TaskKind,
  TaskOutput,
  TaskRunner,
} from "../../../lib/tasks/tasks.ts";
import { JSON_CODEC, kindOf } from "../checker/codecs.ts";
import { between, keyOf, type Row, type Scalar, without } from "../checker/rows.ts";
import { byFile, evaluate } from "./evaluate.ts";
import { assigned, checked, compute, readBy } from "./expressions.ts";
import { ModelFiles, type StoredRow, toValue } from "./files.ts";
import { foldChanges } from "./fold-changes.ts";
import { netChange, unpack } from "./parts.ts";

export type ModelTasks = {
  [Kind in TaskKind]?: (input: TaskInput<Kind>, files: ModelFiles) => Promise<TaskOutput<Kind>>;
};

const isAt = (positions: Positions | undefined, { position }: StoredRow) =>
  positions !== undefined && toArray(positions).includes(position);

async function net(input: RowChange, files: ModelFiles) {
  const taken = input.removed.map(async ({ file, positions }) =>
    positions ? (await files.physical(file)).filter((row) => isAt(positions, row)) : files.live([file]),
  );
  const removed = (await Promise.all(taken)).flat();
  const offered = [...(await files.live(input.added)), ...unpack(input.rows)];
  return netChange(removed, offered);
}

async function check(
  all: TaskInput<"check">["winners"],
  { winners, reads, ownRows }: Checked,
  files: ModelFiles,
) {
  const own = unpack(ownRows).map(keyOf);
  const tests = reads.map(readBy);
  for (const { index: winner, checksReads } of winners) {
    const { changes, known } = all[winner];
    const { removed, added } = known
      ? between(unpack(known.removed), unpack(known.added))
      : between(
          await files.live(changes.flatMap(({ before }) => before ?? [])),
          await files.live(changes.flatMap(({ after }) => after ?? [])),
        );
    const wasRead = (row: Row) => checksReads && tests.some((matches) => matches(row));
    const found = (change: Finding["change"], row: Row | undefined) =>
      row && { winner, change, path: (row as StoredRow).path ?? "", row: keyOf(row) };
    const finding =
      found(
        "own-row-removed",
        removed.find((row) => own.includes(keyOf(row))),
      ) ??
      found("removed", removed.find(wasRead)) ??
      found("added", added.find(wasRead));
    if (finding) return finding;
  }
  return undefined;
}

function fieldOf(name: string, id: number, kind = kindOf(name)): Field {
  const members = () => [fieldOf("a", 100, "long"), fieldOf("b", 101, "string")];
  return { id, name, type: kind === "struct" ? { kind, fields: members() } : { kind }, nullable: true };
}

const TASKS: ModelTasks = {
  evaluate,
  foldChanges,

  async describe({ part }, files) {
    const { parts } = await files.inlined({ parts: [part] });
    const { columns, records } = JSON_CODEC.decode((parts[0] as { bytes: Uint8Array }).bytes);
    return {
      parts,
      fields: columns.map(({ name }, index) => fieldOf(name, index)),
      rowCount: records.length,
    };
  },

  async cover(input, files) {
    const rows = await files.inlined(input.rows);
    const listed = input.keys.map(({ column: path, value }) => {
      const values = unpack(rows).map((row) => toValue(compute(value, undefined, row) as Scalar));
      const known = isIn(
        column(path),
        values.filter((each) => each !== null),
      );
      return input.nullsMatch && values.includes(null) ? or([known, isNull(column(path))]) : known;
    });
    return { ...input, rows, cover: and(listed), isListed: true, isDistinct: false };
  },

  async inspect({ path, checks }, files) {
    const bytes = await files.bytes(path, "BAD_FILE");
    return files.describe(path, bytes.length, checked(checks, files.rowsIn(bytes)));
  },

  async findRow(input, files) {
    const row = (await files.live(input.files)).find((each) => compute(input.where, each) === true);
    return row && keyOf(row);
  },

  liveness: (input, files) =>
    Promise.all(
      input.files.map(async (file) => ({
        rowCount: file.rowCount as number,
        deleted: positionsOf(await files.deleted(file)),
      })),
    ),

  net: ({ transactions }, files) => Promise.all(transactions.map((each) => net(each, files))),

  check: ({ winners, transactions }, files) =>
    Promise.all(transactions.map((each) => check(winners, each, files))),

  async locate(input, files) {
    const live = await files.live(input.files);
    const kept = without(live, unpack(input.rows));
    const found = live.filter((row) => !kept.includes(row));
    return found.length === input.rows.rowCount ? byFile(found) : undefined;
  },

  async rewrite(input, files) {
    const survivors = input.files.map(async (each) =>
      (await files.live([each.file])).filter((row) => !isAt(each.without, row)),
    );
    const carried = unpack(input.rows).filter(({ origin = null }) => input.origins.includes(origin));
    return files.write([...(await Promise.all(survivors)).flat(), ...carried]);
  },

  async mask(input, files) {
    const results = [];
    for (const { file, positions } of input.files) {
      const hidden = [...new Set([...(await files.deleted(file)), ...toArray(positions)])];
      const rowCount = file.rowCount as number;
      results.push({
        rowCount,
        deletes: hidden.length < rowCount ? await files.writeDeletes(file, hidden) : undefined,
      });
    }
    return results;
  },

  write: ({ rows, set, checks }, files) =>
    files.write(
      checked(
        checks,
        unpack(rows).map((row) => assigned(set, undefined, row)),
      ),
    ),
};

/** The tasks of a rewriter on plain arrays of rows, which takes microseconds where DuckDB takes milliseconds. */
export function modelRewriter(storage: Storage, environment: Environment): TaskRunner {
  return {
    async run(kind, input, signal) {
      const task = TASKS[kind];
      if (!task) throw new Error(`the model rewriter has no task ${kind}`);
      signal.throwIfAborted();
      const files = new ModelFiles(storage, environment, (input as { layout: Layout }).layout);
      try {
        const output = await task(input, files);
        signal.throwIfAborted();
        return output;
      } catch (error) {
        await files.removeWritten();
        throw error;
      }
    },
  };
}
