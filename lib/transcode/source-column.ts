import type { PrimitiveType } from "../table/schema.ts";

export type SourceType =
  | PrimitiveType
  | { readonly kind: "struct" | "array" | "map" }
  /** The file can be read without it. */
  | { readonly kind: "unreadable"; readonly feature: string };

/** A column of an ORC or Avro file, or a part of one. */
export interface SourceColumn {
  readonly name: string;
  readonly id: number | undefined;
  /** What its reader knows it by. */
  readonly index: number;
  readonly type: SourceType;
  /** A struct's members, a list's element, or a map's key and value. */
  readonly children: readonly SourceColumn[];
}

/** Deeper than any table's schema, and shallow enough for a level to fit a byte. */
export const MAX_DEPTH = 120;

/** Stands where no column is wanted, since Parquet counts rows and marks NULL structs only through a primitive. */
export const PLACEHOLDER: SourceColumn = {
  name: "\u0001",
  id: undefined,
  index: -1,
  type: { kind: "void" },
  children: [],
};

/** A primitive, and how Parquet's levels count for it. Every column is optional there. */
export interface Leaf {
  /** From a top-level column down to it. */
  readonly path: readonly SourceColumn[];
  readonly column: SourceColumn;
  readonly type: PrimitiveType;
  /** The definition level of a value. */
  readonly defined: number;
  /** The highest repetition level. */
  readonly repeated: number;
}

export function isCollection({ type }: SourceColumn): boolean {
  return type.kind === "array" || type.kind === "map";
}

export function leavesOf(columns: readonly SourceColumn[], above: readonly SourceColumn[] = []): Leaf[] {
  return columns.flatMap((column) => {
    const path = [...above, column];
    if (column.children.length > 0) return leavesOf(column.children, path);
    const repeated = above.filter(isCollection).length;
    return { path, column, type: column.type as PrimitiveType, defined: path.length + repeated, repeated };
  });
}
