import { isUtf8 } from "node:buffer";
import { invariant, unsupported } from "../errors.ts";
import type { Partition, PartitionField, PartitionSpec } from "../table/partition.ts";
import { formatType } from "../table/schema.ts";
import type { Value } from "../table/value.ts";
import { formatScalar, parseScalar } from "../table/value-text.ts";
import { corrupt, type StringMap } from "./actions.ts";

export function parsePartition(spec: PartitionSpec, texts: StringMap): Partition {
  return { spec, values: spec.fields.map((field) => parseValue(textOf(texts, field.name), field)) };
}

export function formatPartition(spec: PartitionSpec, { values }: Partition): StringMap {
  invariant(values.length === spec.fields.length, "a new file has a value for each partition column");
  return Object.fromEntries(
    spec.fields.map((field, index) => [field.name, formatValue(values[index] ?? null, field) || null]),
  );
}

function textOf(texts: StringMap, name: string): string | null | undefined {
  if (Object.hasOwn(texts, name)) return texts[name];
  return Object.entries(texts).find(([key]) => key.toLowerCase() === name.toLowerCase())?.[1];
}

function parseValue(text: string | null | undefined, { name, type }: PartitionField): Value {
  if (text === undefined || text === null || text === "") return null;
  const value = type.kind === "binary" ? new TextEncoder().encode(text) : parseScalar(String(text), type);
  if (value !== undefined) return value;
  throw corrupt(`the partition value ${JSON.stringify(text)} of ${name} is not of type ${formatType(type)}`);
}

function formatValue(value: Value, { name, type }: PartitionField): string | null {
  if (value === null) return null;
  if (value instanceof Uint8Array) {
    if (isUtf8(value)) return Buffer.from(value).toString();
    throw unsupported("binary partition values", `that are not UTF-8 cannot be stored in Delta (${name})`);
  }
  const text = formatScalar(value, type);
  // Without a zone, Spark would read the time in its session's.
  return type.kind === "timestamp" ? `${text.replace(" ", "T")}Z` : text;
}
