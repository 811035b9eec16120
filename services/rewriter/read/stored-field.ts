import type { DuckDBType } from "@duckdb/node-api";

/** A writer's time zone. */
export type Zone =
  | { readonly name: string; readonly standardOffsetSeconds: number }
  /** Why old timestamps cannot be converted. */
  | { readonly problem: string };

/** A column, or a part of one, as DuckDB reads it from a Parquet file. */
export interface StoredField {
  /** As the file spells it. */
  readonly name: string;
  /** As DuckDB spells it, which renames names that differ only in case. */
  readonly sqlName: string;
  readonly id: number | undefined;
  readonly type: DuckDBType;
  /** Set for a date or timestamp in Spark's legacy calendar. */
  readonly legacyZone: Zone | undefined;
  readonly isInt96: boolean;
  /** In a list of the legacy layout, DuckDB gives a struct's only member in the struct's place. `type` has the struct. */
  readonly isFlattened: boolean;
  /** A group with the logical type of a variant. `type` has it as a struct. */
  readonly isMarkedVariant: boolean;
  /** DuckDB reads it as `type` only from a copy of the file: see `readablePath`. */
  readonly needsUnmarking: boolean;
  /** A struct's members, a list's element, or a map's key and value. */
  readonly children: readonly StoredField[];
}

/** A file's schema. Files that have the same one share this object. */
export interface Footer {
  readonly columns: readonly StoredField[];
}
