import { stat } from "node:fs/promises";
import { sqlIdentifier, sqlString } from "../../../lib/duckdb/sql.ts";
import { present } from "../../../lib/errors.ts";
import type { Donor } from "../../../lib/parquet/assemble.ts";
import { type Contents, parseContents } from "../../../lib/parquet/contents.ts";
import { readLocalFooterBytes } from "../../../lib/parquet/footer.ts";
import { localRangesOf } from "../../../lib/storage/pieces.ts";
import { type Field, physicalName } from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { columnName } from "../columns.ts";
import { readSlices } from "../read/slices.ts";
import type { Workspace } from "../workspace.ts";
import { formatOptions, inExactShape, lineageOf } from "../write/format.ts";
import { storedColumns, storedFields } from "../write/stored-form.ts";

/** A scratch file of new chunks. */
export interface Encoded {
  readonly donor: Donor;
  readonly contents: Contents;
}

export interface Encoding {
  readonly fields: readonly Field[];
  /** The fields to declare required. A row in which one is NULL is left out, so count the rows. */
  readonly required: readonly Field[];
  /** Further options of COPY. */
  readonly options: readonly string[];
  readonly orderBy?: string;
}

/** Writes some columns of a query's rows, each declared just as is asked. */
export async function encode(
  workspace: Workspace,
  layout: Layout,
  query: string,
  encoding: Encoding,
): Promise<Encoded> {
  const path = workspace.scratchPath(".parquet");
  await workspace.connection.run(copySql(layout, query, encoding, path));
  const localPath = await inExactShape(workspace, layout, ordinary(layout, encoding.fields), path);
  const { size: sizeBytes } = await stat(localPath);
  return {
    donor: { localPath, sizeBytes, read: localRangesOf(localPath) },
    contents: present(parseContents(await readLocalFooterBytes(localPath), sizeBytes), "a sound footer"),
  };
}

/** All that a rewritten file stores. */
export function fieldsOf(layout: Layout): Field[] {
  return [...storedFields(layout), ...lineageOf(layout)];
}

/** A file of the table without rows, in which every column is optional. */
export async function formOf(workspace: Workspace, layout: Layout): Promise<Contents> {
  const query = await readSlices(workspace, layout, []);
  const encoding = { fields: fieldsOf(layout), required: [], options: [] };
  const cache = workspace.facilities.caches.forms;
  const key = JSON.stringify([layout.fileRules, layout.writtenFieldIds, encoding.fields], (_, value) =>
    typeof value === "bigint" ? String(value) : value,
  );
  const form = cache.get(key) ?? (await encode(workspace, layout, query, encoding)).contents;
  cache.set(key, form);
  return form;
}

/** Those that are columns of the table. */
export function ordinary(layout: Layout, fields: readonly Field[]): Field[] {
  const lineage = lineageOf(layout);
  return fields.filter((field) => !lineage.includes(field));
}

/** DuckDB declares a column required exactly if it can prove that it has no NULL. */
function copySql(
  layout: Layout,
  query: string,
  { fields, required, options, orderBy }: Encoding,
  path: string,
): string {
  const own = ordinary(layout, fields);
  const lineage = fields.filter((field) => !own.includes(field));
  const nameOf = (field: Field): string => sqlIdentifier(physicalName(field));
  const named = [
    ...storedColumns(layout, own),
    ...lineage.map(
      (field) => `${field === layout.lineage?.rowId ? "_row_id" : "_row_version"} AS ${nameOf(field)}`,
    ),
  ];
  const renamed = fields.map((field) => columnName(field));
  // A variant comes out optional by itself.
  const declared = fields.map(
    (field) =>
      `${required.includes(field) || field.type.kind === "variant" ? columnName(field) : `CASE WHEN _always THEN ${columnName(field)} END`} AS ${nameOf(field)}`,
  );
  const proofs = required.map((field) => `${columnName(field)} IS NOT NULL`);
  return `
    COPY (
      SELECT ${declared.join(", ")} FROM (
        SELECT random() < 2, _position, ${named.join(", ")} FROM ${query}
      ) stored(_always, _position, ${renamed.join(", ")})
      WHERE ${proofs.join(" AND ") || "true"} ${orderBy ? `ORDER BY stored.${orderBy}` : ""}
    ) TO ${sqlString(path)} (${[...formatOptions(layout, own, lineage), ...options].join(", ")})`;
}
