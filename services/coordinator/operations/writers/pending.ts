import { present } from "../../../../lib/errors.ts";
import { assertNoExtraColumns, assignByName } from "../../../../lib/expression/assignments.ts";
import { call, column } from "../../../../lib/expression/build.ts";
import { keysOf } from "../../../../lib/expression/source-columns.ts";
import { type NewFile, referenceTo } from "../../../../lib/table/file.ts";
import { type Field, findField, leafOf } from "../../../../lib/table/schema.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Assignment } from "../../../../lib/tasks/statement.ts";
import { CHANGE_COLUMNS, type PendingRows } from "../../../../lib/tasks/writer-tasks.ts";
import type { Job } from "../../engine/table.ts";
import { checksOf } from "../../rules/constraints.ts";
import { Candidates } from "../../tables/candidates.ts";
import { describeRows } from "../input.ts";
import { completeAssignments } from "../statements/derived.ts";
import { type EpochKeys, type KeysRead, readOfKeys } from "./keys.ts";

/** Writes an epoch's pending rows as data files. `read` covers the stored rows that they took values from. */
export async function completePending(
  job: Job,
  definition: Snapshot,
  pending: PendingRows | undefined,
  keys: EpochKeys | undefined,
): Promise<{ added: NewFile[]; read?: KeysRead }> {
  if (!pending) return { added: [] };
  const { tasks } = job.table.context;
  const { layout } = definition;
  const part = { kind: "table", table: layout.location, path: pending.path } as const;
  const rows = await describeRows(job, definition, { part, encoding: "parquet" }, layout.fields);
  const flags = new Map(
    pending.unchanged.map((name, index) => [
      findField(layout.fields, name),
      present(findField(rows.fields, CHANGE_COLUMNS.keeps(index)), "a flag for each unchanged column"),
    ]),
  );
  const control = new Set([
    ...flags.values(),
    ...[CHANGE_COLUMNS.donors, CHANGE_COLUMNS.replaces].map((name) => findField(rows.fields, name)),
  ]);
  const stored = rows.fields.filter((field) => !control.has(field));
  assertNoExtraColumns(stored, layout.fields);
  const inherited = new Set(
    keys && pending.inherited?.flatMap((name) => findField(layout.fields, name) ?? []),
  );
  const given = assignByName(stored, layout.fields).map((each) =>
    inherited.has(leafOf(each.column))
      ? unlessStored(each)
      : unlessKept(each, flags.get(leafOf(each.column))),
  );
  const input = {
    layout,
    checks: checksOf(definition),
    rows,
    set: completeAssignments(given, layout.fields, "insert"),
  };
  const written = (added: NewFile[]): NewFile[] => {
    job.temporaryFiles.addFiles(added);
    return added;
  };
  if (flags.size + inherited.size === 0)
    return { added: written(await tasks.run("write", input, job.signal)) };

  // Every row that may give a value is one that the epoch deletes.
  const deleted = present(keys, "the keys of rows with unchanged columns");
  const read = await readOfKeys(job, deleted);
  const files = (await new Candidates(job, read.cover).at(definition)).map(referenceTo);
  const matching = keysOf(
    deleted.fields.map((field) => [field]),
    rows.fields,
  );
  return {
    added: written(
      await tasks.run(
        "completeChanges",
        { ...input, keys: matching, inherited: [...inherited], files },
        job.signal,
      ),
    ),
    read,
  };
}

function unlessStored({ column: path, value }: Assignment): Assignment {
  return { column: path, value: call("coalesce", [column(path), value], value.type) };
}

function unlessKept(assignment: Assignment, flag: Field | undefined): Assignment {
  if (!flag) return assignment;
  const kept = column(assignment.column);
  const branches = [{ when: column([flag], "source"), result: kept }];
  return { ...assignment, value: { kind: "case", branches, otherwise: assignment.value, type: kept.type } };
}
