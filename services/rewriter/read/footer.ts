import { type DuckDBType, DuckDBTypeId, type DuckDBValue } from "@duckdb/node-api";
import { groupBy } from "../../../lib/collections.ts";
import { readParquet, sqlFileList } from "../../../lib/duckdb/sql.ts";
import { present } from "../../../lib/errors.ts";
import type { Workspace } from "../workspace.ts";

/** A column, or a part of one, as a Parquet file stores it. */
export interface StoredField {
  /** As the file spells it. */
  readonly name: string;
  /** As DuckDB spells it, which renames names that differ only in case. */
  readonly sqlName: string;
  readonly id: number | undefined;
  readonly type: DuckDBType;
  /** Parquet's physical type, for a primitive. */
  readonly physicalType: string | undefined;
  /** A struct's members, a list's element, or a map's key and value. */
  readonly children: readonly StoredField[];
}

/** A file's schema. Files that have the same one share this object. */
export interface Footer {
  readonly columns: readonly StoredField[];
  readonly hasIds: boolean;
}

interface SchemaNode {
  readonly name: string;
  readonly id: number | undefined;
  readonly physicalType: string | undefined;
  readonly isRepeated: boolean;
  readonly children: readonly SchemaNode[];
}

/** The schemas of local Parquet files, by path. */
export async function readFooters(
  workspace: Workspace,
  paths: readonly string[],
): Promise<Map<string, Footer>> {
  const footers = new Map<string, Footer>();
  if (paths.length === 0) return footers;
  const rows = await workspace.rows(`
    SELECT file_name, name, field_id, type, repetition_type, num_children, duckdb_type, converted_type, column_id
    FROM parquet_schema(${sqlFileList([...new Set(paths)])})`);
  // Quicker than planning an ORDER BY.
  rows.sort((left, right) => Number(left.at(-1)) - Number(right.at(-1)));
  const { footerBySignature } = workspace.facilities.caches;
  for (const [path, elements] of groupBy(rows, ([file]) => String(file))) {
    const signature = JSON.stringify(elements.slice(1).map((element) => element.slice(1).map(String)));
    const footer = footerBySignature.get(signature) ?? (await describe(workspace, path, elements));
    footerBySignature.set(signature, footer);
    footers.set(path, footer);
  }
  return footers;
}

export async function readFooter(workspace: Workspace, path: string): Promise<Footer> {
  return present((await readFooters(workspace, [path])).get(path), "a footer");
}

/** Reads files of one schema, with columns named by position, so that none can hide a virtual column. */
export function fromFiles(paths: readonly string[], footer: Footer): string {
  return `${readParquet(paths)} stored(${footer.columns.map((_, index) => `p${index}`).join(", ")})`;
}

async function describe(workspace: Workspace, path: string, elements: DuckDBValue[][]): Promise<Footer> {
  const result = await workspace.connection.run(`FROM ${readParquet([path])} LIMIT 0`);
  const columns = toTree(elements.values()).children.map((node, index) =>
    toField(node, result.columnName(index), result.columnType(index)),
  );
  return { columns, hasIds: columns.some((column) => column.id !== undefined) };
}

/** The footer lists its tree depth first. */
function toTree(elements: Iterator<DuckDBValue[], undefined>): SchemaNode {
  const [, name, id, physicalType, repetition, childCount] = present(
    elements.next().value,
    "a schema element",
  );
  return {
    name: String(name),
    id: id === null ? undefined : Number(id),
    physicalType: physicalType === null ? undefined : String(physicalType),
    isRepeated: repetition === "REPEATED",
    children: Array.from({ length: Number(childCount ?? 0) }, () => toTree(elements)),
  };
}

function toField(node: SchemaNode, sqlName: string, type: DuckDBType): StoredField {
  const { name, id, physicalType } = node;
  return { name, sqlName, id, type, physicalType, children: childFields(node, type) };
}

function childFields(node: SchemaNode, type: DuckDBType): StoredField[] {
  const child = (parent: SchemaNode, index: number): SchemaNode => parent.children[index] ?? parent;
  switch (type.typeId) {
    case DuckDBTypeId.STRUCT:
      return type.entryNames.map((name, index) => toField(child(node, index), name, type.typeForEntry(name)));
    case DuckDBTypeId.MAP:
      return [type.keyType, type.valueType].map((each, index) =>
        toField(child(child(node, 0), index), "", each),
      );
    case DuckDBTypeId.LIST:
      return [toField(elementOf(node, type.valueType), "", type.valueType)];
    default:
      return [];
  }
}

/** Old writers leave out one or both of the two groups that wrap a list's element. */
function elementOf(list: SchemaNode, type: DuckDBType): SchemaNode {
  const [first] = list.children;
  const repeated = list.children.length === 1 && first?.isRepeated ? first : list;
  const [only] = repeated.children;
  const isElementItself =
    only === undefined ||
    repeated.children.length > 1 ||
    (type.typeId === DuckDBTypeId.STRUCT &&
      only.physicalType !== undefined &&
      type.entryNames[0] === only.name);
  return isElementItself ? repeated : only;
}
