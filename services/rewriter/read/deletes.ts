import { groupBy } from "../../../lib/collections.ts";
import { readParquet, sqlString } from "../../../lib/duckdb/sql.ts";
import { LakegateError } from "../../../lib/errors.ts";
import { confine } from "../../../lib/storage/location.ts";
import type { Deletes, FileReference } from "../../../lib/table/file.ts";
import { NO_POSITIONS, type Positions, union } from "../../../lib/table/positions.ts";
import { type ColumnPath, type Field, findPathById } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { decodeVector, decodeVectorData, FRAME_BYTES } from "../../../lib/table/vector.ts";
import type { FileRows } from "../../../lib/tasks/rows.ts";
import { pathSql } from "../columns.ts";
import type { Workspace } from "../workspace.ts";
import { collectPositions } from "./positions.ts";
import { openParquet, readSlices, type Slice } from "./slices.ts";

type DeletesOf<Kind> = Extract<Deletes, { kind: Kind }>;

const UNPARTITIONED = { spec: { id: -1, fields: [] }, values: [] };

/** The positions that all of a file's deletes hide, of whatever kind they are. */
export async function deletedPositions(
  workspace: Workspace,
  layout: Layout,
  file: FileReference,
): Promise<Positions> {
  if (file.deletes.length === 0) return NO_POSITIONS;
  const cache = workspace.facilities.caches.deleted;
  const key = JSON.stringify([layout.location, file.path, ...file.deletes.map(({ id }) => id)]);
  const known = cache.get(key);
  if (known) return known;

  let deleted = NO_POSITIONS;
  for (const deletes of file.deletes) {
    if (deletes.kind === "inline")
      deleted = union(deleted, decodeVectorData(deletes.data, `of ${file.path}`));
    if (deletes.kind === "vector") deleted = union(deleted, await readVector(workspace, layout, deletes));
  }
  const positionFiles = file.deletes.filter((deletes) => deletes.kind === "positions");
  if (positionFiles.length > 0)
    deleted = union(deleted, await readListed(workspace, layout, file, positionFiles));
  const keyFiles = file.deletes.filter((deletes) => deletes.kind === "equality");
  for (const sameKeys of groupBy(keyFiles, (deletes) => deletes.fieldIds.join()).values()) {
    deleted = union(deleted, await matchKeys(workspace, layout, file, sameKeys));
  }
  cache.set(key, deleted);
  return deleted;
}

/** A file's live rows, less those at `without`. */
export async function liveSlice(
  workspace: Workspace,
  layout: Layout,
  file: FileReference,
  without?: Positions,
): Promise<Slice> {
  const deleted = await deletedPositions(workspace, layout, file);
  return { file, keep: "except", positions: without ? union(deleted, without) : deleted };
}

/** A query for rows of files, as `readSlices` gives it. */
export async function readRows(
  workspace: Workspace,
  layout: Layout,
  rows: readonly FileRows[],
  fields?: readonly Field[],
): Promise<string> {
  return readSlices(workspace, layout, await slicesOf(workspace, layout, rows), fields);
}

export async function slicesOf(
  workspace: Workspace,
  layout: Layout,
  rows: readonly FileRows[],
): Promise<Slice[]> {
  const slices: Slice[] = [];
  for (const { file, positions } of rows) {
    slices.push(positions ? { file, keep: "only", positions } : await liveSlice(workspace, layout, file));
  }
  return slices;
}

/** The same for all their live rows. */
export function readLive(
  workspace: Workspace,
  layout: Layout,
  files: readonly FileReference[],
  fields?: readonly Field[],
): Promise<string> {
  return readRows(
    workspace,
    layout,
    files.map((file) => ({ file })),
    fields,
  );
}

export async function physicalRowCount(
  workspace: Workspace,
  layout: Layout,
  file: FileReference,
): Promise<number> {
  if (file.rowCount !== undefined) return file.rowCount;
  const path = await openParquet(workspace, layout, file);
  return Number((await workspace.rows(`SELECT count(*) FROM ${readParquet([path])}`))[0]?.[0]);
}

async function readVector(
  workspace: Workspace,
  layout: Layout,
  vector: DeletesOf<"vector">,
): Promise<Positions> {
  const { storage } = workspace.facilities;
  const { location } = await confine(storage, layout.location, vector.path);
  const bytes = await storage.read(location, {
    offset: vector.offset,
    length: vector.sizeBytes + FRAME_BYTES,
  });
  if (!bytes) {
    throw new LakegateError("SNAPSHOT_TOO_OLD", `the deletion vector ${vector.path} does not exist`, {
      metadata: { missing: vector.path },
    });
  }
  return decodeVector(bytes, vector.path);
}

async function readListed(
  workspace: Workspace,
  layout: Layout,
  file: FileReference,
  lists: readonly DeletesOf<"positions">[],
): Promise<Positions> {
  const queries = [];
  for (const list of lists) {
    const from = readParquet([await openParquet(workspace, layout, list)]);
    queries.push(
      `SELECT 0 AS _slice, pos AS _position FROM ${from} WHERE file_path = ${sqlString(file.uri ?? "")}`,
    );
  }
  return positionsIn(workspace, queries.join(" UNION ALL "), file);
}

async function matchKeys(
  workspace: Workspace,
  layout: Layout,
  file: FileReference,
  keyFiles: readonly DeletesOf<"equality">[],
): Promise<Positions> {
  const keys = (keyFiles[0]?.fieldIds ?? []).map((id): ColumnPath => {
    const path = findPathById(layout.fields, id) ?? findPathById(layout.retiredFields ?? [], id);
    if (!path) throw new LakegateError("TABLE_CORRUPT", `equality deletes name the unknown field ${id}`);
    return path;
  });
  const fields = [...new Set(keys.map((path) => path[0] as Field))];
  const select = async (files: readonly FileReference[]): Promise<string> => {
    const slices = files.map((each): Slice => ({ file: each, keep: "except", positions: NO_POSITIONS }));
    const columns = keys.map((path, index) => `${pathSql(path)} AS k${index}`).join(", ");
    return `(SELECT _slice, _position, ${columns} FROM ${await readSlices(workspace, layout, slices, fields)})`;
  };
  const data = await select([file]);
  const deletes = await select(
    keyFiles.map((each) => ({
      ...each,
      sizeBytes: 0,
      rowCount: undefined,
      partition: UNPARTITIONED,
      deletes: [],
    })),
  );
  const on = keys.map((_, index) => `d.k${index} IS NOT DISTINCT FROM e.k${index}`).join(" AND ");
  return positionsIn(workspace, `SELECT d.* FROM ${data} d SEMI JOIN ${deletes} e ON ${on}`, file);
}

async function positionsIn(workspace: Workspace, query: string, file: FileReference): Promise<Positions> {
  return (await collectPositions(workspace, query, [file])).get(file.path) ?? NO_POSITIONS;
}
