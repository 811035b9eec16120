import { unsupported } from "../errors.ts";
import { hasZone } from "./calendar.ts";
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
  /**
   * The text of each value that the table spells otherwise than Lakegate would. Rows that stay keep it: engines
   * compare partitions by it, and read a timestamp without a zone in their own.
   */
  readonly texts?: readonly (string | null)[] | undefined;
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

/** Equal for partitions whose rows may share a file. */
export function mixingKey(partition: Partition): string {
  const localTimes = partition.values.flatMap((_, index) => (isLocalTime(partition, index) ? [index] : []));
  return `${partitionKey(partition)} ${localTimes}`;
}

/** The one partition that all the files are in, if that is so and new files may still have it. */
export function sharedPartition(
  files: readonly { readonly partition: Partition }[],
  spec: PartitionSpec,
): Partition | undefined {
  const first = files[0]?.partition;
  const key = first?.spec.id === spec.id ? mixingKey(first) : undefined;
  return files.every(({ partition }) => mixingKey(partition) === key) ? first : undefined;
}

/** The partition of rows that came from one of `sources`, with the text that each unchanged value had there. */
export function withTextsOf(partition: Partition, sources: readonly Partition[]): Partition {
  const texts = partition.values.map((value, index) => {
    const [first, ...others] = sources.filter(
      ({ values }) => valueKey(values[index] ?? null) === valueKey(value),
    );
    if (first && others.some((other) => isLocalTime(other, index) !== isLocalTime(first, index))) {
      const name = partition.spec.fields[index]?.name;
      throw unsupported(
        "timestamp partition values without a zone",
        `cannot be kept for rows of ${name} that may also come from files with one; change those files apart`,
      );
    }
    return first?.texts?.[index] ?? null;
  });
  return texts.some((text) => text !== null) ? { ...partition, texts } : partition;
}

export function isLocalTime({ spec, texts }: Partition, index: number): boolean {
  const text = texts?.[index];
  return !!text && spec.fields[index]?.type.kind === "timestamp" && !hasZone(text);
}

/** The value that every row of the partition has in this field, or undefined if it does not fix one. */
export function identityValue(partition: Partition, fieldId: number): Value | undefined {
  const index = partition.spec.fields.findIndex(
    (field) => field.sourceId === fieldId && field.transform.kind === "identity",
  );
  return partition.values[index];
}
