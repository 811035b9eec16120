import { z } from "zod";
import type { NewFile } from "./file.ts";
import type { PartitionSpec } from "./partition.ts";
import type { Scalar } from "./value.ts";
import { formatScalar } from "./value-text.ts";

/** A boolean, or text after a letter for its kind: `i` integer, `f` floating, `s` string, `x` bytes. */
const scalar = z.union([z.boolean(), z.string().regex(/^(i-?\d+$|[fsx])/)]);
const count = z.number().int().nonnegative();

export const storedFileSchema = z.object({
  path: z.string(),
  sizeBytes: count,
  rowCount: count,
  encoding: z.enum(["parquet", "orc", "avro"]).optional(),
  partition: z.array(z.object({ name: z.string(), value: scalar.nullable(), text: z.string().optional() })),
  columns: z.array(
    z.object({
      id: z.number().int(),
      min: scalar.optional(),
      max: scalar.optional(),
      nullCount: count.optional(),
      nanCount: count.optional(),
    }),
  ),
});

/** A `NewFile` as JSON, with every value exact. */
export type StoredFile = z.infer<typeof storedFileSchema>;
type StoredScalar = z.infer<typeof scalar>;

export function storeFile({ path, sizeBytes, rowCount, encoding, partition, columns }: NewFile): StoredFile {
  return {
    path,
    sizeBytes,
    rowCount,
    encoding,
    partition: partition.spec.fields.map(({ name }, index) => ({
      name,
      value: encode(partition.values[index] ?? undefined) ?? null,
      text: partition.texts?.[index] ?? undefined,
    })),
    columns: [...columns].map(([id, { min, max, nullCount, nanCount }]) => ({
      id,
      min: encode(min),
      max: encode(max),
      nullCount,
      nanCount,
    })),
  };
}

/** `spec` is the one that the file was written for. */
export function loadFile({ partition, columns, ...file }: StoredFile, spec: PartitionSpec): NewFile {
  const texts = partition.some(({ text }) => text !== undefined) && partition.map(({ text }) => text ?? null);
  return {
    ...file,
    partition: {
      spec,
      values: partition.map(({ value }) => decode(value ?? undefined) ?? null),
      ...(texts && { texts }),
    },
    columns: new Map(
      columns.map(({ id, min, max, ...counts }) => [id, { ...counts, min: decode(min), max: decode(max) }]),
    ),
  };
}

/** The file's values in those fields of `spec` that it was written for, as a request would give them. */
export function partitionText({ partition }: StoredFile, spec: PartitionSpec): Record<string, string> {
  const entries = spec.fields.flatMap(({ name, type }) => {
    const stored = partition.find((each) => each.name === name);
    const value = decode(stored?.value ?? undefined);
    return stored
      ? [[name, value === undefined ? "__HIVE_DEFAULT_PARTITION__" : formatScalar(value, type)]]
      : [];
  });
  return Object.fromEntries(entries);
}

function encode(value: Scalar | undefined): StoredScalar | undefined {
  if (value === undefined || typeof value === "boolean") return value;
  if (value instanceof Uint8Array) return `x${Buffer.from(value).toString("hex")}`;
  if (typeof value === "number") return `f${Object.is(value, -0) ? "-0" : value}`;
  return `${typeof value === "bigint" ? "i" : "s"}${value}`;
}

function decode(stored: StoredScalar | undefined): Scalar | undefined {
  if (typeof stored !== "string") return stored;
  const text = stored.slice(1);
  if (stored[0] === "x") return new Uint8Array(Buffer.from(text, "hex"));
  if (stored[0] === "f") return Number(text);
  return stored[0] === "i" ? BigInt(text) : text;
}
