import { sumBy } from "../collections.ts";
import { CHUNK, CHUNK_METADATA, decodeFooter, FILE, MAGIC, ROW_GROUP } from "./footer.ts";
import { leavesOf, type SchemaNode, type StoredColumn, schemaTree, storedColumns } from "./schema.ts";
import type { Struct } from "./thrift.ts";

/** In a column chunk: that it lies in another file, or is encrypted. */
const ELSEWHERE = [1, 8, 9];

export interface RowGroup {
  /** The position of its first row. */
  readonly start: number;
  readonly rowCount: number;
  /** One for each primitive. */
  readonly chunks: readonly Struct[];
  readonly struct: Struct;
}

export interface Column extends StoredColumn {
  /** Its primitives are those from `from` up to `to`. */
  readonly from: number;
  readonly to: number;
}

/** Where each column's part of each row group lies in a file. It is shared, so its structs are never edited. */
export interface Contents {
  readonly footer: Struct;
  readonly footerBytes: number;
  readonly columns: readonly Column[];
  /** Those that have rows. */
  readonly groups: readonly RowGroup[];
}

/** Undefined unless the bytes are a footer whose chunks can all be taken out of the file. */
export function parseContents(bytes: Uint8Array | undefined, sizeBytes: number): Contents | undefined {
  const footer = decodeFooter(bytes);
  if (!bytes || !footer || footer.structs(FILE.schema).length === 0) return undefined;
  let [leafCount, rowCount] = [0, 0];
  const columns = storedColumns(schemaTree(footer.structs(FILE.schema))).map((column) => {
    const from = leafCount;
    leafCount += leavesOf(column.node).length;
    return { ...column, from, to: leafCount };
  });
  const groups = footer.structs(FILE.rowGroups).flatMap((struct) => {
    const group = {
      start: rowCount,
      rowCount: struct.number(ROW_GROUP.rowCount) ?? Number.NaN,
      chunks: struct.structs(ROW_GROUP.chunks),
      struct,
    };
    rowCount += group.rowCount;
    return group.rowCount === 0 ? [] : group;
  });
  const isInFile = (chunk: Struct): boolean => {
    const { offset, length } = rangeOf(chunk);
    const isElsewhere = ELSEWHERE.some((id) => chunk.fields.has(id));
    return (
      !isElsewhere && offset >= MAGIC.length && length > 0 && offset + length <= sizeBytes - bytes.length
    );
  };
  const isSound =
    rowCount === footer.number(FILE.rowCount) &&
    groups.every(
      (group) => group.rowCount > 0 && group.chunks.length === leafCount && group.chunks.every(isInFile),
    );
  return isSound ? { footer, footerBytes: bytes.length, columns, groups } : undefined;
}

/** A chunk's pages. Some writers give an offset of 0 for no dictionary. */
export function rangeOf(chunk: Struct): { offset: number; length: number } {
  const metadata = chunk.struct(CHUNK_METADATA);
  const data = metadata?.number(CHUNK.dataOffset) ?? 0;
  return {
    offset: Math.min(data, metadata?.number(CHUNK.dictionaryOffset) || data),
    length: metadata?.number(CHUNK.storedBytes) ?? 0,
  };
}

export function chunksOf({ chunks }: RowGroup, { from, to }: Column): Struct[] {
  return chunks.slice(from, to);
}

/** As stored, or by another of a chunk's sizes. */
export function bytesIn(
  groups: readonly RowGroup[],
  column: Column,
  size: number = CHUNK.storedBytes,
): number {
  return sumBy(groups, (group) =>
    sumBy(chunksOf(group, column), (chunk) => chunk.struct(CHUNK_METADATA)?.number(size) ?? 0),
  );
}

/** How many of the positions, which ascend, lie in each of a file's row groups. */
export function countsIn(groups: readonly RowGroup[], positions: Uint32Array): number[] {
  let next = 0;
  return groups.map(({ start, rowCount }) => {
    const first = next;
    while ((positions[next] ?? Infinity) < start + rowCount) next++;
    return next - first;
  });
}

/** For each primitive at or below the node, the nodes that lead to it. */
export function pathsBelow(node: SchemaNode): SchemaNode[][] {
  if (node.children.length === 0) return [[node]];
  return node.children.flatMap(pathsBelow).map((path) => [node, ...path]);
}
