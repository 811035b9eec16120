import { sumBy } from "../../../../lib/collections.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import { assertNoExtraColumns, assignByName } from "../../../../lib/expression/assignments.ts";
import { column, TRUE } from "../../../../lib/expression/build.ts";
import { asDataFile, type NewFile, referenceTo } from "../../../../lib/table/file.ts";
import { type Field, findField, formatType } from "../../../../lib/table/schema.ts";
import type { Layout, Snapshot } from "../../../../lib/table/snapshot.ts";
import { storeFile } from "../../../../lib/table/stored-file.ts";
import type { InputRows } from "../../../../lib/tasks/rows.ts";
import { NO_COUNTS } from "../../../../lib/tasks/statement.ts";
import type { Job } from "../../engine/table.ts";
import { checksOf } from "../../rules/constraints.ts";
import { assertAllowed } from "../../rules/definition.ts";
import { describeRows, type RawRows } from "../input.ts";
import { TableSource } from "../source-tables.ts";
import { completeAssignments } from "../statements/derived.ts";
import { writeRows } from "../statements/planners.ts";
import { definitionOf, type EpochContent } from "./content.ts";
import { keyFieldsOf, takesEqualityDeletes } from "./keys.ts";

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
  if (raw instanceof TableSource) assertStageable(job, raw, operationColumn);
  if (keyColumns.length === 0) {
    if (operationColumn === undefined) return adding(base, await writeRows(job, base, raw));
    throw new LakegateError("BAD_REQUEST", "operationColumn needs a writer that was opened with keyColumns");
  }
  const { layout } = base;
  const keyFields = keyFieldsOf(layout, keyColumns);
  const rows = await describeRows(job, base, raw, layout.fields);
  const operation = operationColumn === undefined ? undefined : operationField(rows, operationColumn);
  // A table may keep the operation in a column of that name.
  const stored = rows.fields.filter((field) => field !== operation || findField(layout.fields, field.name));
  assertNoExtraColumns(stored, layout.fields);
  const missing = keyFields.find(({ name }) => !findField(stored, name));
  if (missing) throw new LakegateError("SCHEMA_MISMATCH", `the rows lack the key column ${missing.name}`);
  if (rows.rowCount === 0) return adding(base, []);

  const input = {
    layout,
    checks: checksOf(base),
    rows,
    set: completeAssignments(assignByName(stored, layout.fields), layout.fields, "insert"),
    keyLayout: keyLayoutFor(base, keyFields, changes.folder),
    operation,
    dedupInserts,
  };
  const { added, keys, counts } = await job.table.context.tasks.run("foldChanges", input, job.signal);
  job.temporaryFiles.addFiles([...added, ...keys]);
  if (raw instanceof TableSource && sumBy(added, (file) => file.rowCount) < rows.rowCount)
    throw new LakegateError(
      "DUPLICATE_SOURCE_KEY",
      "the rows of fromTable hold a key twice, and have no order to decide by",
    );
  const content = { ...adding(base, added), counts, deletesSkipped: dedupInserts ? 0 : counts.rowsInserted };
  return deletingKeys(base, content, keyFields, keys);
}

function assertStageable({ table }: Job, source: TableSource, operationColumn: string | undefined): void {
  if (operationColumn !== undefined)
    throw new LakegateError(
      "BAD_REQUEST",
      "operationColumn needs rows in order, and those of fromTable have none; prepare a merge instead",
    );
  if (source.isOwn(table))
    throw new LakegateError(
      "BAD_REQUEST",
      "an epoch of rows reads nothing of its table, so fromTable needs a version here; or prepare a statement",
    );
}

/** Makes an epoch of a job's own files replace the rows that have their keys. */
export async function stageKeysOf(
  job: Job,
  base: Snapshot,
  content: EpochContent,
  files: readonly NewFile[],
  { keyColumns, folder }: Pick<Changes, "keyColumns" | "folder">,
): Promise<EpochContent> {
  const { table, signal, temporaryFiles } = job;
  const { layout } = base;
  const fields = keyFieldsOf(layout, keyColumns);
  const rowCount = sumBy(files, (file) => file.rowCount);
  if (rowCount === 0) return content;
  const scan = {
    layout,
    files: files.map((file) => referenceTo(asDataFile(file))),
    where: TRUE,
    columns: fields.map((field) => ({ name: field.name, value: column([field]) })),
  };
  const parts = await table.context.tasks.run("scan", scan, signal);
  temporaryFiles.addParts(parts);
  const keyLayout = keyLayoutFor(base, fields, folder);
  const input = {
    layout: keyLayout,
    keyLayout,
    checks: [],
    rows: { parts, fields, rowCount },
    set: assignByName(fields, fields),
    operation: undefined,
    dedupInserts: true,
  };
  const { added, keys } = await table.context.tasks.run("foldChanges", input, signal);
  temporaryFiles.addFiles([...added, ...keys]);
  if (sumBy(keys, (file) => file.rowCount) === rowCount) return deletingKeys(base, content, fields, keys);
  throw new LakegateError(
    "DUPLICATE_SOURCE_KEY",
    "the epoch's files hold a key twice, and have no order to decide by",
  );
}

/** Files of keys belong to no partition, since a key's row may lie in any. */
function keyLayoutFor(base: Snapshot, keys: readonly Field[], epochFolder: string): Layout {
  const { layout } = base;
  return {
    ...layout,
    fields: keys,
    spec: { id: layout.spec.id, fields: [] },
    dataFolder: takesEqualityDeletes(base) ? layout.dataFolder : epochFolder,
    statisticsFieldIds: keys.map(({ id }) => id),
  };
}

function deletingKeys(
  base: Snapshot,
  content: EpochContent,
  fields: readonly Field[],
  keys: readonly NewFile[],
): EpochContent {
  if (keys.length === 0) return content;
  // Whether an insert replaces a row shows only when it commits.
  assertAllowed(base, content.counts.rowsUpdated + content.counts.rowsDeleted > 0);
  return {
    ...content,
    operation: "merge",
    ownPaths: [...content.ownPaths, ...keys.map(({ path }) => path)],
    keys: {
      columns: fields.map(({ id, name }) => ({ id, name })),
      files: keys.map(storeFile),
      areEqualityDeletes: takesEqualityDeletes(base),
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
