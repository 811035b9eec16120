import { sqlString } from "../../../lib/duckdb/sql.ts";
import { present } from "../../../lib/errors.ts";
import { column } from "../../../lib/expression/build.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { joinRows, type KeySet, type TableRows } from "../../../lib/tasks/rows.ts";
import type { TaskInput, TaskOutput } from "../../../lib/tasks/tasks.ts";
import { readCarried } from "../carried.ts";
import { columnList, columnName, perIndex } from "../columns.ts";
import { type Image, imagesOf } from "../read/images.ts";
import { readSlices } from "../read/slices.ts";
import { cover } from "../tasks/cover.ts";
import { netRows } from "../tasks/net.ts";
import type { Workspace } from "../workspace.ts";
import { guard } from "../write/checks.ts";

const MAX_KEY_COLUMNS = 8;
/** The coordinator holds a cover's values, so a column of longer texts is no key. */
const MAX_KEY_BYTES = 256;

export async function reverse(
  workspace: Workspace,
  { layout, checks, pairs, keyColumns }: TaskInput<"reverse">,
): Promise<TaskOutput<"reverse">> {
  const images: Image[] = [];
  for (const pair of pairs) images.push(...(await imagesOf(workspace, layout, pair)));
  // A row that comes back gets a new id, since an equal row may have kept its old one.
  const table = await workspace.countedTable(`
    SELECT 0 AS _change, ${perIndex("_slice", images, ({ weight }) => -weight)} AS _weight, NULL::BIGINT AS _row_id,
      ${columnList(layout.fields)}
    FROM ${await readSlices(workspace, layout, images)}`);
  const { removed, added } = present((await netRows(workspace, layout.fields, table, 1))[0], "a change");
  if (added.rowCount > 0) {
    const from = await readCarried(workspace, layout, added);
    await workspace.rows(`SELECT count(${guard(layout, checks, "1")}) FROM ${from}`);
  }
  return { removed, added, keys: await keysOf(workspace, layout, joinRows([removed, added]), keyColumns) };
}

async function keysOf(
  workspace: Workspace,
  layout: Layout,
  rows: TableRows,
  offered: readonly Field[],
): Promise<KeySet | undefined> {
  if (rows.rowCount === 0) return undefined;
  const from = await readCarried(workspace, layout, rows, offered);
  const fields: Field[] = [];
  for (const field of offered) {
    if (fields.length === MAX_KEY_COLUMNS) break;
    const long = `SELECT 1 FROM ${from} WHERE strlen(${columnName(field)}) > ${MAX_KEY_BYTES} LIMIT 1`;
    if (field.type.kind !== "string" || (await workspace.rows(long)).length === 0) fields.push(field);
  }
  if (fields.length === 0) return undefined;
  const path = workspace.scratchPath(".parquet");
  await workspace.connection.run(
    `COPY (SELECT ${columnList(fields)} FROM ${from}) TO ${sqlString(path)} (FORMAT parquet)`,
  );
  return cover(workspace, {
    rows: { parts: [await workspace.toPart(path)], fields, rowCount: rows.rowCount },
    keys: fields.map((field) => ({ column: [field], value: column([field], "source") })),
    nullsMatch: true,
  });
}
