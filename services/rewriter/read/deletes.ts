import { readParquet, sqlString } from "../../../lib/duckdb/sql.ts";
import { LakegateError, present } from "../../../lib/errors.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import { sha256 } from "../../../lib/sha256.ts";
import { confine } from "../../../lib/storage/location.ts";
import type { Deletes, FileReference } from "../../../lib/table/file.ts";
import { NO_POSITIONS, type Positions, union } from "../../../lib/table/positions.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { decodeVector, decodeVectorData, FRAME_BYTES } from "../../../lib/table/vector.ts";
import type { FileRows } from "../../../lib/tasks/rows.ts";
import type { Workspace } from "../workspace.ts";
import { matchKeys } from "./equality-deletes.ts";
import { collectPositions } from "./positions.ts";
import type { Slice } from "./slice.ts";
import { readSlices } from "./slices.ts";
import { openAsParquet } from "./transcoded.ts";

type DeletesOf<Kind> = Extract<Deletes, { kind: Kind }>;

/** With the ids that Iceberg reserves for them. */
const POSITION_FIELDS: Field[] = [
  { id: 2147483546, name: "file_path", type: { kind: "string" }, nullable: false },
  { id: 2147483545, name: "pos", type: { kind: "long" }, nullable: false },
];

/** The positions that all of a file's deletes hide, of whatever kind they are. */
export async function deletedPositions(
  workspace: Workspace,
  layout: Layout,
  file: FileReference,
): Promise<Positions> {
  return (await deletedPositionsOf(workspace, layout, [file]))(file);
}

/** The same for each of `files`. Where they share equality deletes, this costs far less than a call for each. */
export async function deletedPositionsOf(
  workspace: Workspace,
  layout: Layout,
  files: readonly FileReference[],
): Promise<(file: FileReference) => Positions> {
  const cache = workspace.facilities.caches.deleted;
  const found = new Map<FileReference, Positions>();
  const unknown = new Map<FileReference, string>();
  for (const file of files) {
    const key = file.deletes.length > 0 ? cacheKeyOf(layout, file) : undefined;
    const known = key === undefined ? NO_POSITIONS : cache.get(key);
    if (known) found.set(file, known);
    else if (key) unknown.set(file, key);
  }
  const byKeys = await matchKeys(workspace, layout, [...unknown.keys()]);
  for (const [file, key] of unknown) {
    const deleted = await withPositionDeletes(workspace, layout, file, byKeys.get(file) ?? NO_POSITIONS);
    found.set(file, deleted);
    cache.set(key, deleted);
  }
  return (file) => present(found.get(file), "a result for each file");
}

/** A hash, since a file may have thousands of deletes. */
function cacheKeyOf({ location }: Layout, { path, deletes }: FileReference): string {
  return sha256([location, path, ...deletes.map(({ id }) => id)].join("\0"), "base64url");
}

async function withPositionDeletes(
  workspace: Workspace,
  layout: Layout,
  file: FileReference,
  others: Positions,
): Promise<Positions> {
  let deleted = others;
  for (const deletes of file.deletes) {
    if (deletes.kind === "inline")
      deleted = union(deleted, decodeVectorData(deletes.data, `of ${file.path}`));
    if (deletes.kind === "vector") deleted = union(deleted, await readVector(workspace, layout, deletes));
  }
  const lists = file.deletes.filter((deletes) => deletes.kind === "positions");
  return lists.length > 0 ? union(deleted, await readListed(workspace, layout, file, lists)) : deleted;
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
  const whole = rows.flatMap(({ file, positions }) => (positions ? [] : [file]));
  const deletedIn = await deletedPositionsOf(workspace, layout, whole);
  return rows.map(({ file, positions }) =>
    positions ? { file, keep: "only", positions } : { file, keep: "except", positions: deletedIn(file) },
  );
}

/** The same for all their live rows. */
export async function readLive(
  workspace: Workspace,
  layout: Layout,
  files: readonly FileReference[],
  fields?: readonly Field[],
  where?: Expression,
): Promise<string> {
  const slices = await slicesOf(
    workspace,
    layout,
    files.map((file) => ({ file })),
  );
  return readSlices(workspace, layout, slices, fields, where);
}

export async function physicalRowCount(
  workspace: Workspace,
  layout: Layout,
  file: FileReference,
): Promise<number> {
  if (file.rowCount !== undefined) return file.rowCount;
  const path = await openAsParquet(workspace, layout, file, []);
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
    const from = readParquet([await openAsParquet(workspace, layout, list, POSITION_FIELDS)]);
    queries.push(
      `SELECT 0 AS _slice, pos AS _position FROM ${from} WHERE file_path = ${sqlString(file.uri ?? "")}`,
    );
  }
  const found = await collectPositions(workspace, queries.join(" UNION ALL "), [file]);
  return found.get(file.path) ?? NO_POSITIONS;
}
