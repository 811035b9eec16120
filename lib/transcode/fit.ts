import { LakegateError, unsupported } from "../errors.ts";
import type { Hazard } from "../parquet/fit.ts";
import { byExactName, byId, lookupFor } from "../parquet/lookup.ts";
import { childrenOf, type Field, formatType, isPrimitive, type PrimitiveType } from "../table/schema.ts";
import type { Layout } from "../table/snapshot.ts";
import { describe, isMeantAs, isVariant } from "./bind.ts";
import type { Source } from "./source.ts";
import type { SourceColumn, SourceType } from "./source-column.ts";

/** As a stored type and the table's, what Iceberg's readers widen. */
const WIDENED = ["byte int", "short int", "int long", "float double"];

/**
 * Refuses a writer's ORC or Avro file that Iceberg's readers would misread, or fail on, as a part of this table. Gives
 * the fields for which only the rows can tell, by id.
 */
export function assertSourceFits(layout: Layout, source: Source, path: string): [number, Hazard][] {
  const refuse = (problem: string): never => {
    throw new LakegateError("SCHEMA_MISMATCH", `${path} ${problem}`);
  };
  const lookup = lookupFor(layout, source) === byId ? byId : byExactName;
  const hazards: [number, Hazard][] = [];

  const checkMembers = (stored: readonly SourceColumn[], fields: readonly Field[], prefix: string): void => {
    const unknown = new Set(stored);
    for (const field of fields) {
      const found = lookup(stored, field);
      if (!found) continue;
      unknown.delete(found);
      checkField(found, field, `${prefix}${field.name}`);
    }
    const [extra] = unknown;
    if (!extra) return;
    if (lookup !== byId && fields.some(({ name }) => name === extra.name))
      refuse(`needs field ids, since an earlier column had the name ${prefix}${extra.name}`);
    const expected = fields.map(({ name, id }) => (lookup === byId ? `${name} (id ${id})` : name));
    refuse(`has the column ${prefix}${extra.name}, which the table lacks; it has ${expected.join(", ")}`);
  };

  const checkField = (column: SourceColumn, { id, type }: Field, name: string): void => {
    const { type: stored, children } = column;
    if (type.kind === "variant" && isVariant(column)) return;
    if (stored.kind === "unreadable")
      throw unsupported(stored.feature, `cannot be read, and ${path} has that`);
    if (isPrimitive(type) ? !isReadableAs(source, stored, type) : stored.kind !== type.kind)
      refuse(`stores ${name} as ${describe(stored)}, but the table has ${formatType(type)}`);
    if (source.calendarHazard && /^(date|timestamp)/.test(type.kind))
      hazards.push([id, source.calendarHazard]);
    if (type.kind === "struct") checkMembers(children, type.fields, `${name}.`);
    else {
      for (const [at, child] of childrenOf(type).entries()) {
        const part = children[at] as SourceColumn;
        if (lookup === byId && part.id !== child.id)
          refuse(`gives ${name}.${child.name} the id ${part.id ?? "none"}, but the table has ${child.id}`);
        checkField(part, child, `${name}.${child.name}`);
      }
    }
  };

  const hidden = Object.values(layout.lineage ?? {}).map(({ name }) => name);
  checkMembers(
    source.columns.filter(({ name }) => !hidden.includes(name)),
    layout.fields,
    "",
  );
  return hazards;
}

function isReadableAs(source: Source, stored: SourceType, wanted: PrimitiveType): boolean {
  if (stored.kind === "decimal" && wanted.kind === "decimal")
    return stored.scale === wanted.scale && stored.precision <= wanted.precision;
  if (stored.kind === "fixed" && wanted.kind === "fixed") return stored.length === wanted.length;
  if (stored.kind === wanted.kind || WIDENED.includes(`${stored.kind} ${wanted.kind}`)) return true;
  // They mind the zone of an ORC timestamp, and the unit of an Avro one.
  if (source.encoding === "avro") return stored.kind.replace("_ntz", "") === wanted.kind.replace("_ntz", "");
  return isMeantAs(source, stored, wanted) && stored.kind.includes("_ntz") === wanted.kind.includes("_ntz");
}
