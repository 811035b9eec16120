import { fromDuckDBType } from "../../../lib/duckdb/types.ts";
import { LakegateError } from "../../../lib/errors.ts";
import {
  childrenOf,
  type DataType,
  type Field,
  formatType,
  physicalName,
} from "../../../lib/table/schema.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { Footer, StoredField } from "./footer.ts";
import { byExactName, byId, type Lookup, lookupFor } from "./projection.ts";

/** For each type, the other stored types that every engine reads as it. */
const READABLE_AS: Partial<Record<DataType["kind"], readonly DataType["kind"][]>> = {
  short: ["byte"],
  int: ["byte", "short"],
  long: ["byte", "short", "int"],
  double: ["float"],
  fixed: ["binary"],
  timestamp: ["timestamp_ntz"],
};

/** Refuses a writer's file that some engine would misread, or fail on, as a part of this table. */
export function assertFitsTable(layout: Layout, footer: Footer, path: string): void {
  const refuse = (problem: string): never => {
    throw new LakegateError("SCHEMA_MISMATCH", `${path} ${problem}`);
  };
  if (layout.columnLookup === "id" && layout.writtenFieldIds === "named" && !footer.hasIds) {
    refuse("has no field ids, which this table's column mapping needs");
  }
  // Some engines take a name in another case for a missing column.
  const lookup: Lookup = lookupFor(layout, footer) === byId ? byId : byExactName;

  const checkMembers = (stored: readonly StoredField[], fields: readonly Field[], prefix: string): void => {
    const known = new Set<StoredField>();
    for (const field of fields) {
      const found = lookup(stored, field);
      if (found) checkType(found, field, `${prefix}${field.name}`);
      if (found) known.add(found);
    }
    const extra = stored.find((each) => !known.has(each));
    if (!extra) return;
    if (lookup !== byId && fields.some((field) => physicalName(field) === extra.name)) {
      refuse(`needs field ids, since an earlier column had the name ${prefix}${extra.name}`);
    }
    const expected = fields.map((field) =>
      lookup === byId ? `${field.name} (id ${field.id})` : physicalName(field),
    );
    refuse(`has the column ${prefix}${extra.name}, which the table lacks; it has ${expected.join(", ")}`);
  };

  const checkType = (stored: StoredField, field: Field, name: string): void => {
    const storedType = fromDuckDBType(stored.type, () => 0);
    const isUnsigned = /^U(TINY|SMALL|BIG|INT)/.test(String(stored.type));
    if (isUnsigned || !isReadableAs(storedType, field.type)) {
      const found = isUnsigned ? "an unsigned integer" : formatType(storedType);
      refuse(`stores ${name} as ${found}, but the table has ${formatType(field.type)}`);
    }
    if (field.type.kind === "struct") checkMembers(stored.children, field.type.fields, `${name}.`);
    else {
      for (const [index, child] of childrenOf(field.type).entries()) {
        checkType(stored.children[index] ?? stored, child, `${name}.${child.name}`);
      }
    }
  };

  const hidden = Object.values(layout.lineage ?? {}).map(physicalName);
  const columns = footer.columns.filter(({ name }) => !hidden.includes(name));
  checkMembers(columns, layout.fields, "");
}

function isReadableAs(stored: DataType, wanted: DataType): boolean {
  if (stored.kind === "decimal" && wanted.kind === "decimal") {
    return stored.scale === wanted.scale && stored.precision <= wanted.precision;
  }
  return stored.kind === wanted.kind || (READABLE_AS[wanted.kind]?.includes(stored.kind) ?? false);
}
