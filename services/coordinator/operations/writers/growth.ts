import { isSameType } from "../../../../lib/expression/types.ts";
import type { Alteration } from "../../../../lib/table/alteration.ts";
import {
  childrenOf,
  type DataType,
  type Field,
  findField,
  formatType,
} from "../../../../lib/table/schema.ts";
import type { Growth } from "./content.ts";

// The new and wider columns that an epoch brings. They reach the table only with its commit.

export function growthIn(alterations: readonly Alteration[]): Growth[] | undefined {
  const growth = alterations.filter((each) => each.kind === "add-column" || each.kind === "widen-column");
  return growth.length > 0 ? growth : undefined;
}

function targetOf(growth: Growth): { path: readonly string[]; type: DataType } {
  if (growth.kind === "widen-column") return growth;
  return { path: [...growth.parent, growth.field.name], type: growth.field.type };
}

function fieldAt(fields: readonly Field[], [name = "", ...rest]: readonly string[]): Field | undefined {
  const field = findField(fields, name);
  return field && rest.length > 0 ? fieldAt(childrenOf(field.type), rest) : field;
}

/** An earlier epoch, or anyone else, may have made the same change meanwhile. */
export function stillNeeded(alterations: readonly Growth[], fields: readonly Field[]): Growth[] {
  return alterations.filter((each) => {
    const { path, type } = targetOf(each);
    const found = fieldAt(fields, path);
    return !found || (each.kind === "widen-column" && !isSameType(found.type, type));
  });
}

/** Whether the two give one column different types. */
export function clash(prepared: readonly Growth[], others: readonly Alteration[]): boolean {
  const spelled = (growth: Growth): [string, string] => {
    const { path, type } = targetOf(growth);
    return [JSON.stringify(path).toLowerCase(), formatType(type)];
  };
  const types = new Map(prepared.map(spelled));
  return (growthIn(others) ?? []).map(spelled).some(([path, type]) => (types.get(path) ?? type) !== type);
}
