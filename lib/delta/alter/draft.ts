import { parse as parseLossless, stringify as stringifyLossless } from "lossless-json";
import type { Environment } from "../../environment.ts";
import { LakegateError, present } from "../../errors.ts";
import { notAField, notAStruct } from "../../table/alteration.ts";
import type { Metadata } from "../log/actions.ts";
import { MAPPING_MODE } from "../protocol/properties.ts";
import type { FieldJson, TypeJson } from "../schema/json.ts";

/** Where a path leads: to a column or struct member, or to a part of the arrays and maps that it is. */
export interface Place {
  /** The list that holds `field`. */
  readonly siblings: FieldJson[];
  /** The last column or struct member on the path. */
  readonly field: FieldJson;
  /** The `element`, `key` and `value` steps that follow it. */
  readonly steps: readonly string[];
  readonly type: TypeJson;
  readonly names: readonly string[];
  /** The names as far as the first array or map. */
  readonly outerNames: readonly string[];
}

/** A table's metadata while it is being altered. It edits the stored JSON, so what Lakegate ignores survives. */
export class Draft {
  readonly location: string;
  readonly environment: Environment;
  readonly properties: Map<string, string>;
  readonly partitionColumns: string[];
  readonly columns: FieldJson[];
  /** Features that the protocol must have afterwards, and ones that it must not. */
  readonly needed = new Set<string>();
  readonly ended = new Set<string>();
  /** The physical paths of the columns that the table is clustered by. */
  readonly clustering: readonly (readonly string[])[];
  description: string | undefined;
  readonly #original: Metadata;
  readonly #untouchedSchema: string;

  constructor(
    location: string,
    metadata: Metadata,
    clustering: readonly (readonly string[])[],
    environment: Environment,
  ) {
    this.location = location;
    this.environment = environment;
    this.clustering = clustering;
    this.properties = propertiesOf(metadata);
    this.partitionColumns = [...metadata.partitionColumns];
    this.columns = (parseLossless(metadata.schemaString ?? "") as { fields: FieldJson[] }).fields;
    this.description = metadata.description ?? undefined;
    this.#original = metadata;
    this.#untouchedSchema = this.#schemaString();
  }

  get mappingMode(): string {
    return this.properties.get(MAPPING_MODE)?.toLowerCase() ?? "none";
  }

  /** Throws `SCHEMA_MISMATCH` if there is no such column. */
  find(path: readonly string[]): Place {
    const parent = path.length > 1 ? this.find(path.slice(0, -1)) : undefined;
    const name = path.at(-1) ?? "";
    const step = name.toLowerCase();
    const part = parent && partsOf(parent.type).get(step);
    if (part)
      return { ...parent, steps: [...parent.steps, step], type: part, names: [...parent.names, step] };
    const siblings = parent ? membersOf(parent) : this.columns;
    const field = findMember(siblings, name);
    if (!field) throw new LakegateError("SCHEMA_MISMATCH", `the table has no column ${path.join(".")}`);
    const names = [...(parent?.names ?? []), field.name];
    const outerNames = parent && parent.outerNames.length < parent.names.length ? parent.outerNames : names;
    return { siblings, field, steps: [], type: field.type, names, outerNames };
  }

  /** Like `find`, for what only a column or a struct member can have done to it. */
  findField(path: readonly string[], verb: string): Place {
    const place = this.find(path);
    if (place.steps.length === 0) return place;
    throw notAField(place.names, verb);
  }

  toMetadata(): Metadata {
    const schemaString = this.#schemaString();
    return {
      ...this.#original,
      description: this.description,
      schemaString: schemaString === this.#untouchedSchema ? this.#original.schemaString : schemaString,
      partitionColumns: this.partitionColumns,
      configuration: Object.fromEntries(this.properties),
    };
  }

  #schemaString(): string {
    return present(stringifyLossless({ type: "struct", fields: this.columns }), "a schema");
  }
}

export function propertiesOf({ configuration }: Metadata): Map<string, string> {
  const entries = Object.entries(configuration ?? {});
  return new Map(entries.filter((entry): entry is [string, string] => entry[1] !== null));
}

export function findMember(fields: readonly FieldJson[], name: string): FieldJson | undefined {
  return (
    fields.find((field) => field.name === name) ??
    fields.find((field) => field.name.toLowerCase() === name.toLowerCase())
  );
}

export function membersOf({ type, names }: Place): FieldJson[] {
  if (typeof type !== "string" && type.type === "struct") return type.fields;
  throw notAStruct(names, [...partsOf(type).keys()]);
}

/** An array's element, or a map's key and value, by the names that a path gives them. */
function partsOf(type: TypeJson): Map<string, TypeJson> {
  const parts = new Map<string, TypeJson>();
  if (typeof type === "string") return parts;
  if (type.type === "array") parts.set("element", type.elementType);
  if (type.type === "map") parts.set("key", type.keyType).set("value", type.valueType);
  return parts;
}

/** `type` with another type at the end of `steps`. */
export function withPart(type: TypeJson, [step, ...rest]: readonly string[], part: TypeJson): TypeJson {
  if (step === undefined) return part;
  const inner = present(partsOf(type).get(step), `the part ${step}`);
  return { ...(type as object), [`${step}Type`]: withPart(inner, rest, part) } as TypeJson;
}

/** Every column and struct member, parents first, those inside arrays and maps too. */
export function everyMember(fields: readonly FieldJson[]): FieldJson[] {
  return fields.flatMap((field) => [field, ...everyMember(nearestMembers(field.type))]);
}

export function nearestMembers(type: TypeJson): FieldJson[] {
  if (typeof type === "string" || type.type === "udt") return [];
  if (type.type === "struct") return type.fields;
  if (type.type === "array") return nearestMembers(type.elementType);
  return [...nearestMembers(type.keyType), ...nearestMembers(type.valueType)];
}

/** Sets one key of a column's metadata. Undefined removes it. */
export function annotate(field: FieldJson, key: string, value: unknown): void {
  if (field.metadata?.[key] !== value) field.metadata = { ...field.metadata, [key]: value };
}
