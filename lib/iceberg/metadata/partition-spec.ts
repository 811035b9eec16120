import {
  type PartitionField,
  type PartitionSpec,
  type Transform,
  transformType,
} from "../../table/partition.ts";
import type { PrimitiveType } from "../../table/schema.ts";
import { specById } from "./lookup.ts";
import { memoize } from "./memo.ts";
import { fieldTypes } from "./schema.ts";
import type { SchemaJson, SpecJson, TableMetadata } from "./shapes.ts";

/** One member of the partition tuple in a manifest. */
export interface PartitionColumn {
  readonly id: number;
  readonly name: string;
  /** Undefined if the transform or its source is unknown. Such values are only compared with each other. */
  readonly type: PrimitiveType | undefined;
  /** Undefined if the column says nothing about rows. */
  readonly field: PartitionField | undefined;
}

export interface ResolvedSpec {
  readonly json: SpecJson;
  readonly columns: readonly PartitionColumn[];
  /** The columns that say something about rows. */
  readonly model: PartitionSpec;
  /** A transform that keeps Lakegate from writing manifests of this spec. */
  readonly unknownTransform: string | undefined;
}

export function parseTransform(text: string): Transform | undefined {
  const [, name, argument] = /^(bucket|truncate)\[\s*([1-9]\d*)\s*\]$/i.exec(text) ?? [];
  if (name?.toLowerCase() === "bucket") return { kind: "bucket", count: Number(argument) };
  if (name) return { kind: "truncate", width: Number(argument) };
  const kinds = ["identity", "year", "month", "day", "hour", "void"] as const;
  const kind = kinds.find((each) => each === text.toLowerCase());
  return kind && { kind };
}

export function transformToJson(transform: Transform): string {
  if (transform.kind === "bucket") return `bucket[${transform.count}]`;
  return transform.kind === "truncate" ? `truncate[${transform.width}]` : transform.kind;
}

export function canTransform({ kind }: Transform, source: PrimitiveType): boolean {
  const isTimestamp = source.kind.startsWith("timestamp");
  if (kind === "identity" || kind === "void") return true;
  if (kind === "bucket") return !["boolean", "float", "double", "void"].includes(source.kind);
  if (kind === "truncate") return ["int", "long", "decimal", "string", "binary"].includes(source.kind);
  return isTimestamp || (kind !== "hour" && source.kind === "date");
}

/** A spec of only `void` fields puts every file in one partition. */
export function isUnpartitioned(spec: SpecJson): boolean {
  return spec.fields.every((field) => field.transform === "void");
}

const resolver = memoize((types: ReadonlyMap<number, PrimitiveType>) =>
  memoize((json: SpecJson): ResolvedSpec => {
    const columns = json.fields.map((field) => resolveColumn(field, types));
    return {
      json,
      columns,
      model: { id: json["spec-id"], fields: columns.flatMap((column) => column.field ?? []) },
      unknownTransform: json.fields[columns.findIndex((column) => !column.type)]?.transform,
    };
  }),
);

/** `writtenUnder` is the schema of the snapshot whose files are read. Default: the current one. */
export function resolveSpec(metadata: TableMetadata, id: number, writtenUnder?: SchemaJson): ResolvedSpec {
  return resolver(fieldTypes(metadata, writtenUnder))(specById(metadata, id));
}

function resolveColumn(
  { "field-id": id, "source-id": sourceId = -1, name, transform: text }: SpecJson["fields"][number],
  types: ReadonlyMap<number, PrimitiveType>,
): PartitionColumn {
  const transform = parseTransform(text);
  const source = types.get(sourceId);
  if (transform?.kind === "void") return { id, name, type: source ?? { kind: "int" }, field: undefined };
  if (!transform || !source) return { id, name, type: undefined, field: undefined };
  const type = transformType(transform, source);
  return { id, name, type, field: { name, sourceId, transform, type } };
}
