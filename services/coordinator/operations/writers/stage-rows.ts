import { sumBy } from "../../../../lib/collections.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import { assertNoExtraColumns, assignByName } from "../../../../lib/expression/assignments.ts";
import { column, TRUE } from "../../../../lib/expression/build.ts";
import { asDataFile, type NewFile, referenceTo } from "../../../../lib/table/file.ts";
import type { FormatName } from "../../../../lib/table/format.ts";
import { type Field, findField, formatType, leafOf, withTypes } from "../../../../lib/table/schema.ts";
import type { Layout, Snapshot } from "../../../../lib/table/snapshot.ts";
import { storeFile } from "../../../../lib/table/stored-file.ts";
import type { InputRows } from "../../../../lib/tasks/rows.ts";
import { NO_COUNTS, type RowCounts } from "../../../../lib/tasks/statement.ts";
import type { Job } from "../../engine/table.ts";
import { checksOf } from "../../rules/constraints.ts";
import { assertAllowed } from "../../rules/definition.ts";
import { describeRows, type RawRows } from "../input.ts";
import { TableSource } from "../source-tables.ts";
import { completeAssignments } from "../statements/derived.ts";
import { alterationsFor, type Evolution } from "../statements/evolution.ts";
import { numberRows } from "../statements/identity.ts";
import { writeRows } from "../statements/planners.ts";
import { definitionOf, type EpochContent, type Growth } from "./content.ts";
import { growthIn } from "./growth.ts";
import { keyFieldsOf, takesEqualityDeletes } from "./keys.ts";
import { assertSparesNewColumns } from "./protection.ts";

export interface Changes {
  readonly raw: RawRows;
  readonly keyColumns: readonly string[];
  readonly operationColumn: string | undefined;
  readonly unchangedColumn: string | undefined;
  readonly donorsColumn?: string;
  /** The table's format, if it may gain columns. */
  readonly evolvesAs: FormatName | undefined;
  /** The rows are an append's, which have no order. */
  readonly isAppend?: boolean;
  /** Of the changes as they were sent, if the rows have been folded since. */
  readonly counts?: RowCounts;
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
  const { raw, keyColumns, evolvesAs, folder } = changes;
  const isKeyed = keyColumns.length > 0;
  if (raw instanceof TableSource) assertStageable(job, raw, changes.operationColumn);
  for (const option of ["operationColumn", "unchangedColumn"] as const) {
    if (!isKeyed && changes[option] !== undefined) throw needsKeys(option);
  }
  const alterations = evolvesAs && (await growthFor(job, base, evolvesAs, changes));
  if (!isKeyed && !alterations)
    return adding(base, await writeRows(job, base, raw, { evolvesSchema: evolvesAs !== undefined }));
  const definition = alterations ? job.table.log.altered(base, alterations) : base;
  const { layout } = definition;
  const keyFields = keyFieldsOf(layout, keyColumns);
  const rows = await describeRows(job, base, raw, layout.fields);
  if (rows.rowCount === 0) return adding(base, []);
  const stored = storedFields(evolvesAs ? withTypes(rows.fields) : rows.fields, layout.fields, changes);
  assertNoExtraColumns(stored, layout.fields);
  const missing = keyFields.find(({ name }) => !findField(rows.fields, name));
  if (missing) throw new LakegateError("SCHEMA_MISMATCH", `the rows lack the key column ${missing.name}`);

  const named = assignByName(rows.fields, layout.fields);
  const { generated, ...numbered } = await numberRows(job, layout.fields, rows, [named]);
  const given = numbered.complete(named);
  // A row that replaces another keeps that one's identity.
  const inherited = isKeyed ? generated.map(({ name }) => name) : [];
  const input = {
    layout,
    checks: checksOf(definition),
    rows: numbered.rows,
    set: completeAssignments(given, layout.fields, "insert"),
    keyLayout: keyLayoutFor(definition, keyFields, folder),
    operation: controlField(rows, "operation", changes.operationColumn, ["string"]),
    // A data frame gives no type to lists that are all empty.
    unchanged: controlField(rows, "unchanged", changes.unchangedColumn, [
      "array<string>",
      "array<void>",
      "void",
    ]),
    donors: changes.donorsColumn === undefined ? undefined : findField(rows.fields, changes.donorsColumn),
    dedupInserts: isKeyed && changes.dedupInserts,
    // A new column has its id only once it is committed.
    pending: {
      folder,
      takesAll: alterations !== undefined || inherited.length > 0,
      inherits: inherited.length > 0,
      columns: given.map(({ column }) => leafOf(column)),
    },
  };
  const { added, keys, pending, counts, deletesSkipped } = await job.table.context.tasks.run(
    "foldChanges",
    input,
    job.signal,
  );
  job.temporaryFiles.addFiles([...added, ...keys]);
  const survivors = sumBy(added, (file) => file.rowCount) + (pending?.rowCount ?? 0);
  if ((raw instanceof TableSource || changes.isAppend) && survivors < rows.rowCount)
    throw new LakegateError(
      "DUPLICATE_SOURCE_KEY",
      `the rows of ${changes.isAppend ? "the append" : "fromTable"} hold a key twice, and have no order to decide by`,
    );
  const content: EpochContent = {
    ...adding(base, added),
    ...(pending && {
      operation: "append",
      pending: inherited.length > 0 ? { ...pending, inherited } : pending,
    }),
    alterations,
    counts: changes.counts ?? counts,
    deletesSkipped: isKeyed ? deletesSkipped : 0,
  };
  return deletingKeys(base, content, keyFields, keys);
}

export function needsKeys(option: string): LakegateError {
  return new LakegateError("BAD_REQUEST", `${option} needs a writer that was opened with keyColumns`);
}

/** The columns of the rows that are meant for the table. It may keep the operation in a column of that name. */
function storedFields(source: readonly Field[], fields: readonly Field[], changes: Changes): Field[] {
  const { operationColumn, unchangedColumn, donorsColumn } = changes;
  const control = [operationColumn, unchangedColumn, donorsColumn].map(
    (name) => name && findField(source, name),
  );
  return source.filter((field) => !control.includes(field) || findField(fields, field.name));
}

async function growthFor(
  job: Job,
  base: Snapshot,
  format: FormatName,
  changes: Changes,
): Promise<Growth[] | undefined> {
  const evolution: Evolution = {
    raw: changes.raw,
    storedPaths: (source, fields) => storedFields(source, fields, changes).map(({ name }) => [name]),
    assignments: assignByName,
  };
  const alterations = growthIn(await alterationsFor(job, format, evolution, base));
  if (alterations) await assertSparesNewColumns(job.table, alterations, "schema evolution");
  return alterations;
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

function controlField(
  rows: InputRows,
  role: string,
  name: string | undefined,
  types: readonly string[],
): Field | undefined {
  const field = name === undefined ? undefined : findField(rows.fields, name);
  if (name === undefined || (field && types.includes(formatType(field.type)))) return field;
  const problem = field
    ? `is ${formatType(field.type)}, but must be ${types[0]}`
    : "is not among the rows' columns";
  throw new LakegateError("SCHEMA_MISMATCH", `the ${role} column ${name} ${problem}`);
}
