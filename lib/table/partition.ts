import type { PrimitiveType } from "./schema.ts";
import { type Value, valueKey } from "./value.ts";

export type Transform =
  | { readonly kind: "identity" | "year" | "month" | "day" | "hour" | "void" }
  | { readonly kind: "bucket"; readonly count: number }
  | { readonly kind: "truncate"; readonly width: number };

export interface PartitionField {
  /** Names the partition's folder. */
  readonly name: string;
  /** The id of the field that the transform reads. */
  readonly sourceId: number;
  readonly transform: Transform;
  /** The type of the transform's result. */
  readonly type: PrimitiveType;
}

export interface PartitionSpec {
  readonly id: number;
  readonly fields: readonly PartitionField[];
}

/** One value for each field of the spec. */
export interface Partition {
  readonly spec: PartitionSpec;
  readonly values: readonly Value[];
}

export function transformType(transform: Transform, source: PrimitiveType): PrimitiveType {
  if (transform.kind === "day") return { kind: "date" };
  return ["identity", "truncate", "void"].includes(transform.kind) ? source : { kind: "int" };
}

/** The partition field as `partitionBy` spells it: `region`, `day(at)`, `bucket(16, id)`. */
export function formatTransform(transform: Transform, column: string): string {
  if (transform.kind === "identity") return column;
  if (transform.kind === "bucket") return `bucket(${transform.count}, ${column})`;
  if (transform.kind === "truncate") return `truncate(${transform.width}, ${column})`;
  return `${transform.kind}(${column})`;
}

export function partitionKey(partition: Partition): string {
  return `${partition.spec.id}:${partition.values.map(valueKey).join()}`;
}

/** The value that every row of the partition has in this field, or undefined if it does not fix one. */
export function identityValue(partition: Partition, fieldId: number): Value | undefined {
  const index = partition.spec.fields.findIndex(
    (field) => field.sourceId === fieldId && field.transform.kind === "identity",
  );
  return partition.values[index];
}
