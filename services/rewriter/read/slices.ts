import { groupBy } from "../../../lib/collections.ts";
import { sqlLiteral } from "../../../lib/duckdb/types.ts";
import { present } from "../../../lib/errors.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import { byId, byName, lookupFor } from "../../../lib/parquet/lookup.ts";
import { callForEach } from "../../../lib/storage/parallel.ts";
import { isParquet } from "../../../lib/table/file.ts";
import { identityValue } from "../../../lib/table/partition.ts";
import { countOf, runOf, within } from "../../../lib/table/positions.ts";
import { type Field, holdsVariant } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { columnName } from "../columns.ts";
import type { Workspace } from "../workspace.ts";
import { footerKey } from "./contents.ts";
import { type Excerpt, excerptOf, positionSql } from "./excerpts.ts";
import { footerOf, fromFiles, readablePath, readOpenMetadata } from "./footer.ts";
import { placeSql, readPlaces } from "./places.ts";
import { defaultOf, project } from "./projection.ts";
import type { Slice } from "./slice.ts";
import type { Footer } from "./stored-field.ts";
import { transcodedExcerpt } from "./transcoded.ts";

interface OpenSlice extends Slice {
  readonly index: number;
  readonly path: string;
  readonly footer: Footer;
  /** Set if `path` has only these row groups of the file. */
  readonly groups: Excerpt["groups"];
}

const LONG = { kind: "long" } as const;
/** From this size on, it pays to plan a scan for one file, which skips the row groups that hold no wanted row. */
const LARGE_FILE_BYTES = 16 * 2 ** 20;
const MAX_LONE_SCANS = 256;

/**
 * A query for the rows of all slices. Its columns are `_slice` (an index into `slices`), `_position`,
 * `_row_id`, `_row_version` and `fields`. It may lack rows that fail `where`.
 */
export async function readSlices(
  workspace: Workspace,
  layout: Layout,
  slices: readonly Slice[],
  fields: readonly Field[] = layout.fields,
  where?: Expression,
): Promise<string> {
  const open = await openSlices(workspace, layout, slices, fields, where);
  const large = open.filter(({ keep, file }) => keep === "only" && file.sizeBytes >= LARGE_FILE_BYTES);
  const lone = new Set(large.slice(0, MAX_LONE_SCANS));
  const scanOf = (slice: OpenSlice) =>
    lone.has(slice) || slice.span || slice.groups ? slice : `${slice.keep} ${slice.file.partition.spec.id}`;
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

async function openSlices(
  workspace: Workspace,
  layout: Layout,
  slices: readonly Slice[],
  fields: readonly Field[],
  where: Expression | undefined,
): Promise<OpenSlice[]> {
  const { footerByFile } = workspace.facilities.caches;
  const filled = slices
    .map((slice, index) => ({ ...slice, index }))
    .filter(({ keep, positions }) => keep === "except" || countOf(positions) > 0);
  const fetched = await callForEach(filled.entries(), workspace.signal, async ([at, slice]) => {
    const excerpt = await (isParquet(slice.file) ? excerptOf : transcodedExcerpt)(workspace, layout, slice, {
      fields,
      where,
      mayLackGroups: at < MAX_LONE_SCANS,
    });
    const path = excerpt ? excerpt.path : await workspace.open(layout.location, slice.file.path);
    if (path === undefined) return [];
    const key = excerpt ? undefined : footerKey(layout, slice.file);
    const known = key && footerByFile.get(key);
    return [
      {
        slice: { ...slice, path, groups: excerpt?.groups },
        key,
        found: known || (await readOpenMetadata(workspace, path, slice.file.sizeBytes)),
      },
    ];
  });
  const variants = fields.filter(({ type }) => holdsVariant(type));
  const open = [];
  for (const { slice, key, found } of fetched.flat()) {
    const footer =
      "columns" in found ? found : await footerOf(workspace, slice.path, found, layout.fileRules);
    if (key) footerByFile.set(key, footer);
    const lookup = lookupFor(layout, footer);
    const wanted = variants.map((field) => lookup(footer.columns, field));
    open.push({ ...slice, path: await readablePath(workspace, slice.path, wanted), footer });
  }
  return open;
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
  const position = positionSql(group[0]?.groups);
  return [
    `${perFile((slice) => String(slice.index))} AS _slice`,
    `${position} AS _position`,
    `${lineage(layout.lineage?.rowId, `${firstRowId} + ${position}`)} AS _row_id`,
    `${lineage(layout.lineage?.rowVersion, rowVersion)} AS _row_version`,
    ...fields.map((field) => `${column(field)} AS ${columnName(field)}`),
  ].join(", ");
}

async function positionFilter(workspace: Workspace, group: readonly OpenSlice[]): Promise<string> {
  const { keep, span, groups } = present(group[0], "a slice");
  const position = positionSql(groups);
  const inSpan = span ? `${position} BETWEEN ${span.from} AND ${span.to - 1}` : "true";
  const sets = group.map(({ positions }) => (span ? within(positions, span.from, span.to) : positions));
  if (sets.every((positions) => countOf(positions) === 0)) return keep === "only" ? "false" : inSpan;
  // With one file the place is the position itself, which lets DuckDB skip row groups.
  const place = group.length === 1 ? position : placeSql("file_index", position);
  const run = group.length === 1 && sets[0] && runOf(sets[0]);
  if (run)
    return `${inSpan} AND ${place} ${keep === "only" ? "" : "NOT"} BETWEEN ${run.first} AND ${run.last}`;
  // A correlated subquery would hold all of the file's rows in memory.
  return `${inSpan} AND ${place} ${keep === "only" ? "IN" : "NOT IN"} ${await readPlaces(workspace, sets)}`;
}
