import { groupBy } from "../collections.ts";
import { LakegateError } from "../errors.ts";
import { commonType, isExact, isSameType } from "../expression/types.ts";
import type { Alteration } from "./alteration.ts";
import type { FormatName } from "./format.ts";
import { type DataType, type Field, findField, withTypes } from "./schema.ts";
import type { Snapshot } from "./snapshot.ts";
import { widensOnWrite } from "./widening.ts";

/** A table's schema united with that of some rows. */
export interface Union {
  /** For checks only: the format has yet to give the new ones their ids. */
  readonly fields: readonly Field[];
  readonly alterations: readonly Alteration[];
  /** The paths of the numbers that the rows have in a wider type, which the table could take but does not. */
  readonly widenable: ReadonlySet<string>;
}

/** `tooNarrow` are those of the `widenable` paths that are to be widened. */
export function unite(
  format: FormatName,
  snapshot: Snapshot,
  source: readonly Field[],
  tooNarrow: ReadonlySet<string>,
): Union {
  const alterations: Alteration[] = [];
  const widenable = new Set<string>();
  let lastId = 0;
  const newId = (): number => --lastId;

  function uniteFields(given: readonly Field[], known: readonly Field[], parent: readonly string[]): Field[] {
    const united = new Map(known.map((field) => [field.name, field]));
    for (const field of given) {
      const twin = findField(known, field.name);
      if (twin) united.set(twin.name, uniteField(field, twin, parent));
      else if (field.type.kind !== "void") {
        const added = storable(field, parent);
        alterations.push({ kind: "add-column", parent, field: added });
        united.set(added.name, added);
      }
    }
    return [...united.values()];
  }

  function uniteField(given: Field, known: Field, parent: readonly string[]): Field {
    const [from, to, path] = [given.type, known.type, [...parent, known.name]];
    const as = (type: DataType): Field => ({ ...known, type });
    const widened = (type: DataType): Field => {
      alterations.push({ kind: "widen-column", path, type });
      return as(type);
    };
    if (from.kind === "struct" && to.kind === "struct")
      return as({ ...to, fields: uniteFields(from.fields, to.fields, path) });
    if (from.kind === "array" && to.kind === "array")
      return as({ ...to, element: uniteField(from.element, to.element, path) });
    if (from.kind === "map" && to.kind === "map") {
      return as({
        ...to,
        key: uniteField(from.key, to.key, path),
        value: uniteField(from.value, to.value, path),
      });
    }
    if (to.kind === "void" && from.kind !== "void") return widened(storable(given, parent).type);
    const wider = isExact(from) && isExact(to) ? commonType(from, to) : undefined;
    if (!wider || isSameType(wider, to) || !widensOnWrite(format, snapshot, to, wider)) return known;
    if (tooNarrow.has(path.join("."))) return widened(wider);
    widenable.add(path.join("."));
    return known;
  }

  function storable(field: Field, parent: readonly string[]): Field {
    const { type } = field;
    const path = [...parent, field.name];
    const as = (stored: DataType): Field => ({ ...field, id: newId(), type: stored });
    switch (type.kind) {
      // Data frames hold timestamps in nanoseconds, which few tables can.
      case "timestamp_ns":
        return as({ kind: "timestamp" });
      case "timestamp_ntz_ns":
        return as({ kind: "timestamp_ntz" });
      case "uuid":
        return as(format === "delta" ? { kind: "string" } : type);
      case "struct": {
        const typed = withTypes(type.fields);
        return as({
          ...type,
          fields: (typed.length > 0 ? typed : type.fields).map((each) => storable(each, path)),
        });
      }
      case "array":
        return as({ ...type, element: storable(type.element, path) });
      case "map":
        return as({ ...type, key: storable(type.key, path), value: storable(type.value, path) });
      case "void": {
        const detail = `the new column ${path.join(".")} has no type, since it holds no value; give it one in the rows`;
        throw new LakegateError("SCHEMA_MISMATCH", detail);
      }
      default:
        return as(type);
    }
  }

  return { fields: uniteFields(source, snapshot.layout.fields, []), alterations, widenable };
}

/** The fields that these paths name, inside the structs that lead to them. */
export function onlyPaths(fields: readonly Field[], paths: readonly (readonly string[])[]): Field[] {
  const byField = groupBy(paths, ([name = ""]) => findField(fields, name));
  return fields.flatMap((field) => {
    const rests = byField.get(field)?.map((path) => path.slice(1)) ?? [];
    if (rests.some((rest) => rest.length === 0)) return field;
    const members = field.type.kind === "struct" ? onlyPaths(field.type.fields, rests) : [];
    return members.length > 0 ? { ...field, type: { kind: "struct", fields: members } } : [];
  });
}
