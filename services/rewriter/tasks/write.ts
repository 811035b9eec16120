import type { NewFile } from "../../../lib/table/file.ts";
import { sharedPartition } from "../../../lib/table/partition.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { readCarriedFrom, readInput } from "../carried.ts";
import { columnList, columnName, pathSql } from "../columns.ts";
import { patch } from "../patch/patch.ts";
import { liveSlice } from "../read/deletes.ts";
import { readSlices } from "../read/slices.ts";
import type { Workspace } from "../workspace.ts";
import { assigned, guard, insertDefault } from "../write/checks.ts";
import { writeDataFiles } from "../write/data-files.ts";
import { dictionaryOptions } from "../write/dictionaries.ts";
import { keepsPartitions } from "../write/partitions.ts";
import { originSql, withSources } from "../write/sources.ts";

export async function write(
  workspace: Workspace,
  { layout, checks, rows, set }: TaskInput<"write">,
): Promise<NewFile[]> {
  const columns = layout.fields.map(
    (field) => `${assigned(layout, field, set, insertDefault(field))} AS ${columnName(field)}`,
  );
  const query = `(
    FROM (SELECT ${columns.join(", ")} FROM ${await readInput(workspace, rows)})
    WHERE ${guard(layout, checks, "true")})`;
  return writeDataFiles(workspace, layout, query, { keepsLineage: false });
}

export async function rewrite(workspace: Workspace, input: TaskInput<"rewrite">): Promise<NewFile[]> {
  const { layout, files, origins } = input;
  const columns = columnList(layout.fields);
  const slices = [];
  for (const { file, without } of files) slices.push(await liveSlice(workspace, layout, file, without));
  const [only] = files.length === 1 ? slices : [];
  // A compaction takes no rows out, and is there to write them in the table's present form and size.
  const patched = only && files[0]?.without && (await patch(workspace, input, only));
  if (patched) return [patched];
  const sources = files.map(({ file }) => file);
  const queries = [];
  if (slices.length > 0 || origins.length === 0)
    queries.push(
      `SELECT ${originSql(sources)} AS _origin, _row_id, _row_version, ${columns} FROM ${await readSlices(workspace, layout, slices)}`,
    );
  if (origins.length > 0) {
    queries.push(`
      SELECT _origin, _row_id, NULL::BIGINT AS _row_version, ${columns}
      FROM ${await readCarriedFrom(workspace, layout, input.rows, origins)}`);
  }
  // Changed rows may have left their partition, and a file of an older spec may span several of today's.
  const stay = keepsPartitions(input);
  const partition = stay ? sharedPartition(sources, layout.spec) : undefined;
  const partitionByOrigin = stay ? new Map(sources.map((file) => [file.path, file.partition])) : undefined;
  const union = `(${queries.join(" UNION ALL ")})`;
  const { query, sourceFiles } = withSources(union, stay ? [] : [...sources, ...(input.sourceFiles ?? [])]);
  return writeDataFiles(workspace, layout, query, {
    partition,
    partitionByOrigin,
    sourceFiles,
    keepsLineage: true,
    copyOptions: only ? await dictionaryOptions(workspace, layout, only.file) : [],
    orderBy: input.orderBy?.map((path) => pathSql(path)).join(", "),
  });
}
