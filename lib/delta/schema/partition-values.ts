import { isUtf8 } from "node:buffer";
import { invariant, unsupported } from "../../errors.ts";
import type { Partition, PartitionField, PartitionSpec } from "../../table/partition.ts";
import { formatType } from "../../table/schema.ts";
import type { Value } from "../../table/value.ts";
import { formatScalar, parseScalar } from "../../table/value-text.ts";
import { corrupt, type StringMap } from "../log/actions.ts";

const NO_VALUES: readonly Value[] = [];

export function parsePartition(spec: PartitionSpec, texts: StringMap): Partition {
  if (spec.fields.length === 0) return { spec, values: NO_VALUES };
  const values = spec.fields.map((field) => parseValue(textOf(texts, field.name), field));
  const unusual = spec.fields.map((field, index) => {
    const text = textOf(texts, field.name) ?? null;
    return text === formatValue(values[index] ?? null, field) ? null : text;
  });
  return unusual.some((text) => text !== null) ? { spec, values, texts: unusual } : { spec, values };
}

export function formatPartition(spec: PartitionSpec, { values, texts }: Partition): StringMap {
  invariant(values.length === spec.fields.length, "a new file has a value for each partition column");
  return Object.fromEntries(
    spec.fields.map((field, index) => [
      field.name,
      texts?.[index] ?? (formatValue(values[index] ?? null, field) || null),
    ]),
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

/** As Spark spells it, which finds the files of a partition that it overwrites by their text. */
function formatValue(value: Value, { name, type }: PartitionField): string | null {
  if (value === null) return null;
  if (value instanceof Uint8Array) {
    if (isUtf8(value)) return Buffer.from(value).toString();
    throw unsupported("binary partition values", `that are not UTF-8 cannot be stored in Delta (${name})`);
  }
  if (typeof value === "number") return formatFloating(value, type.kind === "float");
  const text = formatScalar(value, type);
  if (type.kind === "timestamp_ntz") return text.includes(".") ? text.replace(/0+$/, "") : text;
  // Without a zone, Spark would read the time in its session's.
  return type.kind === "timestamp"
    ? `${text.replace(" ", "T")}${text.includes(".") ? "" : ".000000"}Z`
    : text;
}

/** Java's form: the fewest digits, always a point, and an exponent outside 0.001 to 10,000,000. */
function formatFloating(value: number, isSingle: boolean): string {
  if (!Number.isFinite(value)) return String(value);
  if (value === 0) return Object.is(value, -0) ? "-0.0" : "0.0";
  let digits = 1;
  while (isSingle && Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  const shortest = isSingle ? Number(value.toPrecision(digits)) : value;
  const isPlain = Math.abs(shortest) >= 1e-3 && Math.abs(shortest) < 1e7;
  if (isPlain) return Number.isInteger(shortest) ? shortest.toFixed(1) : String(shortest);
  const scientific = shortest.toExponential().includes(".")
    ? shortest.toExponential()
    : value.toExponential(1);
  return scientific.replace(/e\+?/, "E");
}
