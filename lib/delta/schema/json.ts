// A schema as the log spells it.

export type ColumnMetadata = Readonly<Record<string, unknown>>;

export interface FieldJson {
  name: string;
  type: TypeJson;
  readonly nullable: boolean;
  metadata?: ColumnMetadata | null | undefined;
}

export type TypeJson =
  | string
  | { readonly type: "struct"; readonly fields: FieldJson[] }
  | { readonly type: "array"; readonly elementType: TypeJson; readonly containsNull: boolean }
  | {
      readonly type: "map";
      readonly keyType: TypeJson;
      readonly valueType: TypeJson;
      readonly valueContainsNull: boolean;
    }
  /** Spark's user-defined types are stored as an ordinary one. */
  | { readonly type: "udt"; readonly sqlType: TypeJson };
