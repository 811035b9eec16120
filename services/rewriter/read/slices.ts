import { groupBy } from "../../../lib/collections.ts";
import { sqlLiteral } from "../../../lib/duckdb/types.ts";
import { present, type Reason, unsupported } from "../../../lib/errors.ts";
import { byId, byName, lookupFor } from "../../../lib/parquet/lookup.ts";
import type { FileReference } from "../../../lib/table/file.ts";
import { identityValue } from "../../../lib/table/partition.ts";
import { countOf, type Positions } from "../../../lib/table/positions.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { columnName } from "../columns.ts";
import type { Workspace } from "../workspace.ts";
import { fromFiles, readFooter } from "./footer.ts";
import { placeSql, readPlaces } from "./places.ts";
import { defaultOf, project } from "./projection.ts";
import type { Footer } from "./stored-field.ts";

/** Physical rows of a file: those at `positions`, or all but those. The file's own deletes play no part. */
export interface Slice {
  readonly file: FileReference;
  readonly keep: "only" | "except";
  readonly positions: Positions;
}

interface OpenSlice extends Slice {
  readonly index: number;
  readonly path: string;
  readonly footer: Footer;
}

const LONG = { kind: "long" } as const;
/** From this size on, it pays to plan a scan for one file, which skips the row groups that hold no wanted row. */
const LARGE_FILE_BYTES = 16 * 2 ** 20;
const MAX_LONE_SCANS = 256;

/**
 * A query for the rows of all slices. Its columns are `_slice` (an index into `slices`), `_position`,
 * `_row_id`, `_row_version` and `fields`.
 */
export async function readSlices(
  workspace: Workspace,
  layout: Layout,
  slices: readonly Slice[],
  fields: readonly Field[] = layout.fields,
): Promise<string> {
  const open = await openSlices(workspace, layout, slices);
  const large = open.filter(({ keep, file }) => keep === "only" && file.sizeBytes >= LARGE_FILE_BYTES);
  const lone = new Set(large.slice(0, MAX_LONE_SCANS));
  const scanOf = (slice: OpenSlice) =>
    lone.has(slice) ? slice : `${slice.keep} ${slice.file.partition.spec.id}`;
  const queries: string[] = [];
  for (const sameFooter of groupBy(open, (slice) => slice.footer).values()) {
    for (const group of groupBy(sameFooter, scanOf).values()) {
      const { footer } = present(group[0], "a slice");
      const from = fromFiles(
        group.map((slice) => slice.path),
        footer,
      );
      const filter = await positionFilter(workspace, group);
      queries.push(`SELECT ${selectList(layout, group, footer, fields)} FROM ${from} WHERE ${filter}`);
    }
  }
  return queries.length > 0 ? `(${queries.join(" UNION ALL ")})` : noRows(fields);
}

function noRows(fields: readonly Field[]): string {
  const hidden = ["_position", "_row_id", "_row_version"].map((name) => `NULL::BIGINT AS ${name}`);
  const columns = fields.map((field) => `${sqlLiteral(null, field.type)} AS ${columnName(field)}`);
  return `(SELECT ${["0 AS _slice", ...hidden, ...columns].join(", ")} WHERE false)`;
}

/** A data or delete file as a local path, unless it is in an encoding that Lakegate cannot read. */
export function openParquet(
  workspace: Workspace,
  layout: Layout,
  file: Pick<FileReference, "path" | "encoding">,
  ifMissing?: Reason,
): Promise<string> {
  assertParquet(file);
  return workspace.open(layout.location, file.path, ifMissing);
}

export function assertParquet({
  path,
  encoding = "parquet",
}: Pick<FileReference, "path" | "encoding">): void {
  if (encoding !== "parquet")
    throw unsupported(encoding === "orc" ? "ORC" : "Avro", `files cannot be opened, and ${path} is one`);
}

async function openSlices(
  workspace: Workspace,
  layout: Layout,
  slices: readonly Slice[],
): Promise<OpenSlice[]> {
  const { footerByFile } = workspace.facilities.caches;
  const open = [];
  for (const [index, slice] of slices.entries()) {
    if (slice.keep === "only" && countOf(slice.positions) === 0) continue;
    const key = footerKey(layout, slice.file);
    const path = await openParquet(workspace, layout, slice.file);
    const footer = footerByFile.get(key) ?? (await readFooter(workspace, path, layout.fileRules));
    footerByFile.set(key, footer);
    open.push({ ...slice, index, path, footer });
  }
  return open;
}

export function footerKey(layout: Layout, file: Pick<FileReference, "path" | "sizeBytes">): string {
  return `${layout.location}/${file.path} ${file.sizeBytes}`;
}

function selectList(
  layout: Layout,
  group: readonly OpenSlice[],
  footer: Footer,
  fields: readonly Field[],
): string {
  const perFile = (sqlFor: (slice: OpenSlice) => string): string => {
    const values = group.map(sqlFor);
    const isConstant = values.every((value) => value === values[0]);
    return isConstant ? (values[0] as string) : `[${values.join(", ")}][file_index::BIGINT + 1]`;
  };
  const lookup = lookupFor(layout, footer);
  const column = (field: Field): string => {
    const stored = lookup(footer.columns, field);
    const isAuthoritative = stored && lookup === byId && layout.storesPartitionColumns;
    if (
      !isAuthoritative &&
      group.every(({ file }) => identityValue(file.partition, field.id) !== undefined)
    ) {
      return perFile(({ file }) => sqlLiteral(identityValue(file.partition, field.id) ?? null, field.type));
    }
    return stored ? project(`p${footer.columns.indexOf(stored)}`, stored, field, lookup) : defaultOf(field);
  };
  const lineage = (field: Field | undefined, inherited: string): string => {
    if (!field) return "NULL::BIGINT";
    const stored = byName(footer.columns, field);
    return stored ? `coalesce(p${footer.columns.indexOf(stored)}::BIGINT, ${inherited})` : inherited;
  };
  const firstRowId = perFile(({ file }) => sqlLiteral(file.firstRowId ?? null, LONG));
  const rowVersion = perFile(({ file }) => sqlLiteral(file.rowVersion ?? null, LONG));
  return [
    `${perFile((slice) => String(slice.index))} AS _slice`,
    "file_row_number AS _position",
    `${lineage(layout.lineage?.rowId, `${firstRowId} + file_row_number`)} AS _row_id`,
    `${lineage(layout.lineage?.rowVersion, rowVersion)} AS _row_version`,
    ...fields.map((field) => `${column(field)} AS ${columnName(field)}`),
  ].join(", ");
}

async function positionFilter(workspace: Workspace, group: readonly OpenSlice[]): Promise<string> {
  const sets = group.map(({ positions }) => positions);
  if (sets.every((positions) => countOf(positions) === 0)) return "true";
  const operator = group[0]?.keep === "only" ? "IN" : "NOT IN";
  // With one file the place is the position itself, which lets DuckDB skip row groups.
  const place = group.length === 1 ? "file_row_number" : placeSql("file_index", "file_row_number");
  // A correlated subquery would hold all of the file's rows in memory.
  return `${place} ${operator} ${await readPlaces(workspace, sets)}`;
}
