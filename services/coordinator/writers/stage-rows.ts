import { sumBy } from "../../../lib/collections.ts";
import { LakegateError } from "../../../lib/errors.ts";
import type { NewFile } from "../../../lib/table/file.ts";
import { type Field, findField, formatType } from "../../../lib/table/schema.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { InputRows } from "../../../lib/tasks/rows.ts";
import { NO_COUNTS } from "../../../lib/tasks/statement.ts";
import { checksOf } from "../commit/checks.ts";
import { assertAllowed } from "../commit/commit.ts";
import { describeRows, type RawRows } from "../commit/input.ts";
import type { Job } from "../commit/transaction.ts";
import { assertNoExtraColumns, assignByName } from "../statements/assignments.ts";
import { completeAssignments } from "../statements/derived.ts";
import { writeRows } from "../statements/planners.ts";
import { definitionOf, type EpochContent } from "./content.ts";
import { keyFieldsOf, keyLayoutOf, takesEqualityDeletes } from "./keys.ts";
import { storeFile } from "./stored-file.ts";

export interface Changes {
  readonly raw: RawRows;
  readonly keyColumns: readonly string[];
  readonly operationColumn: string | undefined;
  readonly dedupInserts: boolean;
  /** The epoch's own folder, relative to the table. */
  readonly folder: string;
}

/** An epoch that adds files which Lakegate wrote. */
export function adding(base: Snapshot, added: readonly NewFile[]): EpochContent {
  return {
    formatVersion: 1,
    definition: definitionOf(base),
    operation: added.length > 0 ? "append" : "empty",
    added: added.map(storeFile),
    ownPaths: added.map(({ path }) => path),
    counts: { ...NO_COUNTS, rowsInserted: sumBy(added, (file) => file.rowCount) },
    deletesSkipped: 0,
  };
}

/** Writes an epoch's rows as data files, and the keys that it deletes as files of keys. It opens no stored row. */
export async function stageRows(job: Job, base: Snapshot, changes: Changes): Promise<EpochContent> {
  const { raw, keyColumns, operationColumn, dedupInserts } = changes;
  if (keyColumns.length === 0) {
    if (operationColumn === undefined) return adding(base, await writeRows(job, base, raw));
    throw new LakegateError("BAD_REQUEST", "operationColumn needs a writer that was opened with keyColumns");
  }
  const { layout } = base;
  const keyFields = keyFieldsOf(layout, keyColumns);
  const rows = await describeRows(job, raw, layout.fields);
  const operation = operationColumn === undefined ? undefined : operationField(rows, operationColumn);
  // A table may keep the operation in a column of that name.
  const stored = rows.fields.filter((field) => field !== operation || findField(layout.fields, field.name));
  assertNoExtraColumns(stored, layout.fields);
  const missing = keyFields.find(({ name }) => !findField(stored, name));
  if (missing) throw new LakegateError("SCHEMA_MISMATCH", `the rows lack the key column ${missing.name}`);
  if (rows.rowCount === 0) return adding(base, []);

  const areEqualityDeletes = takesEqualityDeletes(base);
  const input = {
    layout,
    checks: checksOf(base),
    rows,
    set: completeAssignments(assignByName(stored, layout.fields), layout.fields, "insert"),
    keyLayout: keyLayoutOf(layout, keyFields, areEqualityDeletes ? layout.dataFolder : changes.folder),
    operation,
    dedupInserts,
  };
  const { added, keys, counts } = await job.table.context.tasks.run("foldChanges", input, job.signal);
  job.litter.addFiles([...added, ...keys]);
  assertAllowed(base, keys.length > 0);
  const content = { ...adding(base, added), counts, deletesSkipped: dedupInserts ? 0 : counts.rowsInserted };
  if (keys.length === 0) return content;
  return {
    ...content,
    operation: "merge",
    ownPaths: [...added, ...keys].map(({ path }) => path),
    keys: {
      columns: keyFields.map(({ id, name }) => ({ id, name })),
      files: keys.map(storeFile),
      areEqualityDeletes,
    },
  };
}

function operationField(rows: InputRows, name: string): Field {
  const field = findField(rows.fields, name);
  if (field?.type.kind === "string") return field;
  const problem = field
    ? `is ${formatType(field.type)}, but must be string`
    : "is not among the rows' columns";
  throw new LakegateError("SCHEMA_MISMATCH", `the operation column ${name} ${problem}`);
}
