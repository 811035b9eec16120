import { z } from "zod";

// The JSON objects of table metadata. Unknown keys are kept, so a commit loses nothing of another writer's.

export const long = z.union([z.int(), z.bigint()]).transform((value) => BigInt(value));

/** A long that is only ever compared with clocks and counts. */
const amount = z.union([z.int(), z.bigint()]);

export const stringMap = z.record(z.string(), z.string());

export type TypeJson =
  | string
  | { type: "struct"; fields: FieldJson[] }
  | { type: "list"; "element-id": number; element: TypeJson; "element-required": boolean }
  | {
      type: "map";
      "key-id": number;
      key: TypeJson;
      "value-id": number;
      value: TypeJson;
      "value-required": boolean;
    };

export interface FieldJson {
  id: number;
  name: string;
  required: boolean;
  type: TypeJson;
  doc?: string | null | undefined;
  "initial-default"?: unknown;
  "write-default"?: unknown;
}

const typeShape: z.ZodType<TypeJson> = z.lazy(() =>
  z.union([
    z.string(),
    z.looseObject({ type: z.literal("struct"), fields: z.array(fieldShape) }),
    z.looseObject({
      type: z.literal("list"),
      "element-id": z.int(),
      element: typeShape,
      "element-required": z.boolean(),
    }),
    z.looseObject({
      type: z.literal("map"),
      "key-id": z.int(),
      key: typeShape,
      "value-id": z.int(),
      value: typeShape,
      "value-required": z.boolean(),
    }),
  ]),
);

const fieldShape: z.ZodType<FieldJson> = z.looseObject({
  id: z.int(),
  name: z.string(),
  required: z.boolean(),
  type: typeShape,
  doc: z.string().nullish(),
});

export const schemaShape = z.looseObject({
  type: z.literal("struct").default("struct"),
  "schema-id": z.int().default(0),
  "identifier-field-ids": z.array(z.int()).optional(),
  fields: z.array(fieldShape),
});

export const FIRST_PARTITION_FIELD_ID = 1000;

const partitionFieldsShape = z
  .array(
    z.looseObject({
      "source-id": z.int().optional(),
      "source-ids": z.array(z.int()).optional(),
      "field-id": z.int().optional(),
      name: z.string(),
      transform: z.string(),
    }),
  )
  .transform((fields) =>
    fields.map((field, index) => ({
      ...field,
      "field-id": field["field-id"] ?? FIRST_PARTITION_FIELD_ID + index,
    })),
  );

export const specShape = z.looseObject({ "spec-id": z.int().default(0), fields: partitionFieldsShape });

export const sortOrderShape = z.looseObject({
  "order-id": z.int().default(0),
  fields: z.array(
    z.looseObject({
      "source-id": z.int().optional(),
      transform: z.string(),
      direction: z.enum(["asc", "desc"]),
      "null-order": z.enum(["nulls-first", "nulls-last"]),
    }),
  ),
});

/** −1 and null both mean none. */
const optionalId = long.nullish().transform((id) => (id === -1n || id === null ? undefined : id));

export const snapshotShape = z.looseObject({
  "snapshot-id": long,
  "parent-snapshot-id": optionalId,
  "sequence-number": long.optional(),
  "timestamp-ms": z.int(),
  "manifest-list": z.string().optional(),
  manifests: z.array(z.string()).optional(),
  summary: stringMap.optional(),
  "schema-id": z.int().nullish(),
  "first-row-id": long.nullish(),
  "added-rows": long.nullish(),
  "key-id": z.string().nullish(),
});

export const referenceShape = z.object({
  "snapshot-id": long,
  type: z.enum(["branch", "tag"]),
  "min-snapshots-to-keep": z.int().positive().nullish(),
  "max-snapshot-age-ms": amount.nullish(),
  "max-ref-age-ms": amount.nullish(),
});

export const statisticsShape = z.looseObject({ "snapshot-id": long, "statistics-path": z.string() });
export const encryptionKeyShape = z.looseObject({ "key-id": z.string() });

const list = <Item extends z.ZodType>(item: Item) =>
  z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);

/** What any of the three versions may hold. */
export const storedMetadataShape = z.looseObject({
  "format-version": z.int().min(1),
  "table-uuid": z.string().optional(),
  location: z.string(),
  "last-sequence-number": long.default(0n),
  "last-updated-ms": z.int(),
  "last-column-id": z.int(),
  schema: schemaShape.optional(),
  schemas: list(schemaShape),
  "current-schema-id": z.int().optional(),
  "partition-spec": partitionFieldsShape.optional(),
  "partition-specs": list(specShape),
  "default-spec-id": z.int().default(0),
  "last-partition-id": z.int().nullish(),
  "sort-orders": list(sortOrderShape),
  "default-sort-order-id": z.int().default(0),
  properties: stringMap.nullish(),
  "current-snapshot-id": optionalId,
  "next-row-id": long.nullish(),
  refs: z.record(z.string(), referenceShape).nullish(),
  snapshots: list(snapshotShape),
  statistics: list(statisticsShape),
  "partition-statistics": list(statisticsShape),
  "encryption-keys": z.array(encryptionKeyShape).nullish(),
  "snapshot-log": list(z.object({ "snapshot-id": long, "timestamp-ms": z.int() })),
  "metadata-log": list(z.object({ "metadata-file": z.string(), "timestamp-ms": z.int() })),
});

export type SchemaJson = z.output<typeof schemaShape>;
export type SpecJson = z.output<typeof specShape>;
export type SortOrderJson = z.output<typeof sortOrderShape>;
export type SnapshotJson = z.output<typeof snapshotShape>;
export type ReferenceJson = z.output<typeof referenceShape>;
export type StatisticsJson = z.output<typeof statisticsShape>;

/** Table metadata with the gaps of version 1 filled. Never changed in place: its parts are cache keys. */
export interface TableMetadata {
  readonly "format-version": number;
  readonly "table-uuid"?: string | undefined;
  readonly location: string;
  readonly "last-sequence-number": bigint;
  readonly "last-updated-ms": number;
  readonly "last-column-id": number;
  readonly schemas: readonly SchemaJson[];
  readonly "current-schema-id": number;
  readonly "partition-specs": readonly SpecJson[];
  readonly "default-spec-id": number;
  readonly "last-partition-id": number;
  readonly "sort-orders": readonly SortOrderJson[];
  readonly "default-sort-order-id": number;
  readonly properties: Readonly<Record<string, string>>;
  readonly "current-snapshot-id": bigint | undefined;
  readonly "next-row-id"?: bigint | undefined;
  readonly refs: Readonly<Record<string, ReferenceJson>>;
  readonly snapshots: readonly SnapshotJson[];
  readonly statistics: readonly StatisticsJson[];
  readonly "partition-statistics": readonly StatisticsJson[];
  readonly "encryption-keys"?: readonly z.output<typeof encryptionKeyShape>[] | undefined;
  readonly "snapshot-log": readonly { "snapshot-id": bigint; "timestamp-ms": number }[];
  readonly "metadata-log": readonly { "metadata-file": string; "timestamp-ms": number }[];
}
