import {
  DuckDBListType,
  DuckDBMapType,
  DuckDBStructType,
  type DuckDBType,
  DuckDBTypeId,
} from "@duckdb/node-api";
import { readParquet } from "../../../lib/duckdb/sql.ts";
import { present } from "../../../lib/errors.ts";
import { isInLegacyCalendar, type LegacyCalendar, legacyCalendarOf } from "../../../lib/parquet/calendar.ts";
import {
  type FileMetadata,
  parseFooter,
  readFooterBytes,
  readLocalFooterBytes,
} from "../../../lib/parquet/footer.ts";
import {
  REPETITION,
  repetitionOf,
  type StoredColumn,
  schemaTree,
  storedColumns,
  storedTypeOf,
} from "../../../lib/parquet/schema.ts";
import { encodeStruct } from "../../../lib/parquet/thrift.ts";
import {
  copyUnmarked,
  copyUnmarkedSchema,
  isMarkedVariant,
  needsUnmarking,
} from "../../../lib/parquet/variant.ts";
import { rangesOf } from "../../../lib/storage/pieces.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { Workspace } from "../workspace.ts";
import { resolveZone } from "./calendar.ts";
import type { Footer, StoredField } from "./stored-field.ts";

export async function readMetadata(path: string): Promise<FileMetadata> {
  const metadata = parseFooter(await readLocalFooterBytes(path));
  // Whose fault that is depends on the task, as it does for DuckDB's errors.
  if (!metadata) throw new Error(`${path} does not end in a whole Parquet footer`);
  return metadata;
}

/** The same through storage, which reads a little of its own files at less cost. */
export async function readOpenMetadata(
  workspace: Workspace,
  path: string,
  sizeBytes: number,
): Promise<FileMetadata> {
  const read = workspace.isInPlace(path) && rangesOf(workspace.facilities.storage, path);
  return (read && parseFooter(await readFooterBytes(read, sizeBytes))) || readMetadata(path);
}

/** The schema of a local Parquet file. Only by Spark's rules does its calendar count. */
export async function readFooter(
  workspace: Workspace,
  path: string,
  rules: Layout["fileRules"] = "spark",
): Promise<Footer> {
  return footerOf(workspace, path, await readMetadata(path), rules);
}

/** As `readFooter`, for a file whose metadata is already read. */
export async function footerOf(
  workspace: Workspace,
  path: string,
  metadata: FileMetadata,
  rules: Layout["fileRules"] = "spark",
): Promise<Footer> {
  const calendar = rules === "spark" ? legacyCalendarOf(metadata.properties) : undefined;
  const schema = Buffer.concat(metadata.elements.map(encodeStruct)).toString("latin1");
  const signature = `${JSON.stringify(calendar)} ${schema}`;
  const { footerBySignature } = workspace.facilities.caches;
  const footer = footerBySignature.get(signature) ?? (await describe(workspace, path, metadata, calendar));
  footerBySignature.set(signature, footer);
  return footer;
}

/** Reads files of one schema, with columns named by position, so that none can hide a virtual column. */
export function fromFiles(paths: readonly string[], footer: Footer): string {
  return `${readParquet(paths)} stored(${footer.columns.map((_, index) => `p${index}`).join(", ")})`;
}

/** A path from which DuckDB reads these columns of a local file as its footer describes them. */
export async function readablePath(
  workspace: Workspace,
  path: string,
  columns: readonly (StoredField | undefined)[],
): Promise<string> {
  if (!columns.some((column) => column?.needsUnmarking)) return path;
  return workspace.once(`unmarked ${path}`, async () => {
    const copy = workspace.borrowedPath(workspace.withNames(path));
    await copyUnmarked(path, copy);
    return copy;
  });
}

/** Whether it holds, at any depth, something that cannot be taken as DuckDB reads it. */
export function isMisread({ legacyZone, isInt96, isFlattened, children }: StoredField): boolean {
  return legacyZone !== undefined || isInt96 || isFlattened || children.some(isMisread);
}

async function describe(
  workspace: Workspace,
  path: string,
  { elements }: FileMetadata,
  calendar: LegacyCalendar | undefined,
): Promise<Footer> {
  const root = schemaTree(elements);
  const described = needsUnmarking(root) ? workspace.scratchPath(".parquet") : path;
  if (described !== path) await copyUnmarkedSchema(path, described);
  const result = await workspace.connection.columns(`FROM ${readParquet([described])} LIMIT 0`);
  const zone = calendar && (await resolveZone(workspace, calendar.zone));
  const toField = (column: StoredColumn, sqlName: string, type: DuckDBType): StoredField => {
    const member = flattenedMember(column, type);
    const parts: Part[] = member === undefined ? partsOf(type) : [[member, type]];
    const children = parts.map(([name, part], index) =>
      toField(column.children[index] ?? column, name, part),
    );
    return {
      name: column.name,
      sqlName,
      id: column.id,
      type: withChildren(
        member === undefined ? type : new DuckDBStructType([member], [type]),
        children.map((child) => child.type),
      ),
      isInt96: storedTypeOf(column.node).form === "INT96",
      isMarkedVariant: isMarkedVariant(column.node.element),
      needsUnmarking: needsUnmarking(column.node),
      isFlattened: member !== undefined,
      legacyZone: isInLegacyCalendar(column.node, calendar) ? zone : undefined,
      children,
    };
  };
  const columns = storedColumns(root);
  return {
    columns: columns.map((column, at) => {
      const { name, type } = present(result[at], "a type for each column");
      return toField(column, name, type);
    }),
  };
}

function flattenedMember({ shape, node, children }: StoredColumn, type: DuckDBType): string | undefined {
  if (shape !== "struct" || children.length !== 1 || repetitionOf(node) !== REPETITION.repeated)
    return undefined;
  const name = children[0]?.name;
  return type.typeId === DuckDBTypeId.STRUCT && type.entryNames.join() === name ? undefined : name;
}

export function withChildren(type: DuckDBType, types: readonly DuckDBType[]): DuckDBType {
  const [first, second] = types;
  if (type.typeId === DuckDBTypeId.STRUCT) return new DuckDBStructType(type.entryNames, types);
  if (type.typeId === DuckDBTypeId.MAP && first && second) return new DuckDBMapType(first, second);
  return type.typeId === DuckDBTypeId.LIST && first ? new DuckDBListType(first) : type;
}

type Part = [sqlName: string, type: DuckDBType];

export function partsOf(type: DuckDBType): Part[] {
  switch (type.typeId) {
    case DuckDBTypeId.STRUCT:
      return type.entryTypes.map((inner, at) => [type.entryNames[at] ?? "", inner]);
    case DuckDBTypeId.MAP:
      return [
        ["", type.keyType],
        ["", type.valueType],
      ];
    case DuckDBTypeId.LIST:
      return [["", type.valueType]];
    default:
      return [];
  }
}
