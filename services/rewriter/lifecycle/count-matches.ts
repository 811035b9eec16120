import { referencedFields } from "../../../lib/expression/inspect.ts";
import { byName, lookupFor } from "../../../lib/parquet/lookup.ts";
import { type FileReference, isParquet } from "../../../lib/table/file.ts";
import { identityValue } from "../../../lib/table/partition.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import { namedColumns } from "../../../lib/transcode/bind.ts";
import { sqlOf } from "../columns.ts";
import { contentsOf } from "../read/contents.ts";
import { readLive } from "../read/deletes.ts";
import { withOpen } from "../read/transcoded.ts";
import type { Workspace } from "../workspace.ts";
import { lineageOf } from "../write/format.ts";

type Stored = Parameters<typeof lookupFor>[1];

/** What change files and files of positions have in place of the table's columns, or beside them. */
const OWN_COLUMNS = new Set(["_change_type", "__is_cdc", "file_path", "pos"]);

export async function countMatches(
  workspace: Workspace,
  { layout, files, where }: TaskInput<"countMatches">,
): Promise<TaskOutput<"countMatches">> {
  const ids = new Set(referencedFields(where, "target").map(({ id }) => id));
  const fields = layout.fields.filter(({ id }) => ids.has(id));
  const rows = await workspace.rows(`
    SELECT _slice, count(*) FROM ${await readLive(workspace, layout, files, fields, where)}
    WHERE ${sqlOf(where)} GROUP BY ALL`);
  const bySlice = new Map(rows.map(([slice, count]) => [Number(slice), Number(count)]));
  const counts = [];
  for (const [index, file] of files.entries())
    counts.push(
      bySlice.get(index) ?? ((await mayHaveEarlierForm(workspace, layout, file, fields)) ? undefined : 0),
    );
  return counts;
}

/** A column that was dropped and added again, or a table that was replaced, reads as NULL in the earlier files. */
async function mayHaveEarlierForm(
  workspace: Workspace,
  layout: Layout,
  file: FileReference,
  wanted: readonly Field[],
): Promise<boolean> {
  const contents: Stored | undefined = isParquet(file)
    ? await contentsOf(workspace, layout, file)
    : await withOpen(workspace, layout, file, (source) => ({ columns: namedColumns(source, layout) }));
  if (!contents) return false;
  const { columns } = contents;
  const lookup = lookupFor(layout, contents);
  const isLacking = (field: Field): boolean =>
    !lookup(columns, field) && identityValue(file.partition, field.id) === undefined;
  if (!wanted.some(isLacking)) return false;
  const known = new Set([
    ...layout.fields.map((field) => lookup(columns, field)),
    ...lineageOf(layout).map((field) => byName(columns, field)),
  ]);
  return columns.some((column) => !known.has(column) && !OWN_COLUMNS.has(column.name));
}
