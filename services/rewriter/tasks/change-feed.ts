import { present } from "../../../lib/errors.ts";
import type { NewFile } from "../../../lib/table/file.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { readCarried } from "../carried.ts";
import { columnList, columnName } from "../columns.ts";
import { groupedColumns, identityOf } from "../exact.ts";
import { readLive, readRows } from "../read/deletes.ts";
import type { Workspace } from "../workspace.ts";
import { writeDataFiles } from "../write/data-files.ts";
import { originSql, withSources } from "../write/sources.ts";

/** Readers find it by name. Its id is one that no column has. */
export const CHANGE_TYPE: Field = {
  id: 2_147_483_000,
  name: "_change_type",
  type: { kind: "string" },
  nullable: true,
};

export async function changeFeed(workspace: Workspace, input: TaskInput<"changeFeed">): Promise<NewFile[]> {
  const { layout, removed, added, rows } = input;
  const { fields } = layout;
  const columns = columnList(fields);
  const former = removed.map(({ file }) => file);
  const sides = [
    `SELECT -1 AS _weight, ${originSql(former)} AS _origin, _position AS _origin_position, ${columns}
     FROM ${await readRows(workspace, layout, removed)}`,
    `SELECT 1, ${originSql(added)}, NULL, ${columns} FROM ${await readLive(workspace, layout, added)}`,
  ];
  if (rows.rowCount > 0) {
    sides.push(
      `SELECT 1, _origin, _origin_position, ${columns} FROM ${await readCarried(workspace, layout, rows)}`,
    );
  }
  const { query, sourceFiles } = withSources(`(${sides.join(" UNION ALL ")})`, [...former, ...added]);
  // A new row that names the place of a removed one is its update.
  const images = await workspace.table(`
    SELECT *, _origin_position IS NOT NULL AND count(*) OVER (PARTITION BY _origin, _origin_position) = 2 AS _is_update
    FROM ${query}`);
  const typed = (ifRemoved: string, ifAdded: string): string =>
    `SELECT CASE WHEN _weight < 0 THEN '${ifRemoved}' ELSE '${ifAdded}' END AS ${columnName(CHANGE_TYPE)}, _source_file, ${columns}`;
  const net = `(
    ${typed("update_preimage", "update_postimage")} FROM ${images} WHERE _is_update
    UNION ALL ${typed("delete", "insert")} FROM (
      SELECT unnest(range(abs(_weight))), * FROM (
        SELECT sum(_weight)::BIGINT AS _weight, _source_file, ${groupedColumns(fields).join(", ")} FROM ${images} WHERE NOT _is_update
        GROUP BY _source_file, ${identityOf(fields).join(", ")})))`;

  const dataFolder = present(layout.changeFolder, "a folder for change files");
  const feed = { ...layout, fields: [...fields, CHANGE_TYPE], dataFolder, statisticsFieldIds: [] };
  const files = await writeDataFiles(workspace, feed, net, { keepsLineage: false, sourceFiles });
  if (files.length > 0) return files;
  // With no change file at all, readers would take every rewritten row for a change.
  const partition = removed[0]?.file.partition;
  return writeDataFiles(workspace, feed, net, { keepsLineage: false, partition, keepsEmptyFile: true });
}
