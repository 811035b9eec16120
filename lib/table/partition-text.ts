import { LakegateError } from "../errors.ts";
import type { Partition, PartitionField } from "./partition.ts";
import { formatType } from "./schema.ts";
import type { Layout } from "./snapshot.ts";
import type { Value } from "./value.ts";
import { formatScalar, parseScalar } from "./value-text.ts";

const NULL_TEXT = "__HIVE_DEFAULT_PARTITION__";
/** File systems allow 255 bytes a name. Folders are for people, so a long value is cut. */
const MAX_FOLDER_CHARACTERS = 200;

/** The Hive-style folders of a partition: `region=eu/day=2026-03-01`. */
export function partitionFolder({ spec, values }: Partition): string {
  const folders = spec.fields.map((field, index) => {
    const value = values[index] ?? null;
    const text = value === null ? NULL_TEXT : escapeName(formatScalar(value, field.type));
    return `${escapeName(field.name)}=${text}`.slice(0, MAX_FOLDER_CHARACTERS);
  });
  return folders.join("/");
}

function escapeName(text: string): string {
  const hex = (characters: string): string => Buffer.from(characters).toString("hex").toUpperCase();
  return text.replace(/[^A-Za-z0-9._-]+/g, (characters) => hex(characters).replace(/../g, "%$&"));
}

/** For each field of the table's spec, the value that a request gives, if it gives one. */
export function requestedValues(
  layout: Layout,
  given: Readonly<Record<string, string>>,
): (Value | undefined)[] {
  const values: (Value | undefined)[] = layout.spec.fields.map(() => undefined);
  for (const [name, text] of Object.entries(given)) {
    const index = layout.spec.fields.findIndex((field) => field.name.toLowerCase() === name.toLowerCase());
    const field = layout.spec.fields[index];
    if (!field) throw new LakegateError("SCHEMA_MISMATCH", `the table is not partitioned by ${name}`);
    values[index] = parseValue(layout, field, text);
  }
  return values;
}

/** The value that a `name=value` folder of the path gives an identity field, if there is such a folder. */
export function folderValue(layout: Layout, field: PartitionField, path: string): Value | undefined {
  if (field.transform.kind !== "identity") return undefined;
  for (const folder of path.split("/").slice(0, -1).reverse()) {
    const [, name, text] = /^([^=]*)=(.*)$/s.exec(folder)?.map(unescapeName) ?? [];
    if (name?.toLowerCase() === field.name.toLowerCase()) return parseValue(layout, field, text ?? "");
  }
  return undefined;
}

function unescapeName(text: string): string {
  return text.replace(/(%[0-9a-f]{2})+/gi, (run) => Buffer.from(run.replaceAll("%", ""), "hex").toString());
}

function parseValue(layout: Layout, field: PartitionField, text: string): Value {
  if (text === NULL_TEXT || (text === "" && layout.emptyPartitionIsNull)) return null;
  const value = parseScalar(text, field.type);
  if (value !== undefined) return value;
  throw new LakegateError(
    "SCHEMA_MISMATCH",
    `${JSON.stringify(text)} is no ${formatType(field.type)}, which the partition ${field.name} needs`,
  );
}
