import { sqlIdentifier } from "../../../lib/duckdb/sql.ts";
import type { FileReference } from "../../../lib/table/file.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { CHANGE_COLUMNS, type ChangeSource } from "../../../lib/tasks/lifecycle-tasks.ts";
import type { ImagePair, Part } from "../../../lib/tasks/rows.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { columnList, columnName, withJson } from "../columns.ts";
import { groupedColumns, identityOf } from "../exact.ts";
import { readLive } from "../read/deletes.ts";
import { type Image, imagesOf } from "../read/images.ts";
import { numbersAcross } from "../read/numbers.ts";
import { readSlices } from "../read/slices.ts";
import { CHANGE_TYPE } from "../tasks/change-feed.ts";
import { toSmallParts } from "../tasks/scan.ts";
import type { Workspace } from "../workspace.ts";

export async function changes(workspace: Workspace, input: TaskInput<"changes">): Promise<Part[]> {
  const { layout, source, version, timestampMs } = input;
  const rows = await changedRows(workspace, layout, source);
  const [type, commitVersion, commitTimestamp] = CHANGE_COLUMNS;
  const columns = [
    ...layout.fields.map(
      (field) => `${withJson(columnName(field), field.type)} AS ${sqlIdentifier(field.name)}`,
    ),
    `_type AS ${type}`,
    `${version}::BIGINT AS ${commitVersion}`,
    `make_timestamptz(${BigInt(Math.floor(timestampMs)) * 1000n}::BIGINT) AS ${commitTimestamp}`,
  ];
  return toSmallParts(workspace, `SELECT ${columns.join(", ")} FROM (${rows})`);
}

/** A query of the net change, with each row's `_type`. */
export function changedRows(workspace: Workspace, layout: Layout, source: ChangeSource): Promise<string> {
  return source.kind === "images"
    ? fromImages(workspace, layout, source.pairs)
    : fromChangeFiles(workspace, layout, source.files);
}

async function fromImages(
  workspace: Workspace,
  layout: Layout,
  pairs: readonly ImagePair[],
): Promise<string> {
  const images: Image[] = [];
  for (const pair of pairs) images.push(...(await imagesOf(workspace, layout, pair)));
  const columns = columnList(layout.fields);
  const side = async (weight: number): Promise<string> => {
    const slices = images.filter((image) => image.weight === weight);
    return `SELECT ${weight} AS _weight, ${columns} FROM ${await readSlices(workspace, layout, slices)}`;
  };
  const weighted = `${await side(-1)} UNION ALL ${await side(1)}`;
  const mayCancel = new Set(images.map(({ weight }) => weight)).size > 1;
  const numbers = await numbersAcross(workspace, layout, mayCancel ? images : []);
  const net = `
    SELECT unnest(range(abs(_weight))), * FROM (
      SELECT sum(_weight)::BIGINT AS _weight, ${groupedColumns(layout.fields).join(", ")} FROM (${weighted})
      GROUP BY ${identityOf(layout.fields, { numbers }).join(", ")})`;
  return `
    SELECT CASE WHEN _weight < 0 THEN 'delete' ELSE 'insert' END AS _type, ${columns}
    FROM (${mayCancel ? net : weighted})`;
}

async function fromChangeFiles(
  workspace: Workspace,
  layout: Layout,
  files: readonly FileReference[],
): Promise<string> {
  // The change type has no field id, even where the columns do.
  const feed: Layout = { ...layout, fields: [...layout.fields, CHANGE_TYPE], columnLookup: "name" };
  return `SELECT ${columnName(CHANGE_TYPE)} AS _type, ${columnList(layout.fields)} FROM ${await readLive(workspace, feed, files)}`;
}
