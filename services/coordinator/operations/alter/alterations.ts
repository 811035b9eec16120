import { assertWithin, LIMITS } from "../../../../lib/config/limits.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import { parseNewColumns, parseType, parseWhole } from "../../../../lib/expression/ddl.ts";
import { assertExpressionsWithin } from "../../../../lib/expression/limits.ts";
import { isColumnName } from "../../../../lib/expression/parse.ts";
import type { Alteration as Requested } from "../../../../lib/gen/lakegate/v1/alter_pb.ts";
import type { Alteration } from "../../../../lib/table/alteration.ts";
import type { Field } from "../../../../lib/table/schema.ts";
import { assertSchemaWithinLimits, FIELDS } from "../../../../lib/table/schema-limits.ts";
import { assertValidSettings, SETTINGS } from "../../rules/settings.ts";

const CONSTRAINT_NAME = /^[A-Za-z_]\w*$/;

/** Reads a request's alterations. Whether the table can take them is for its format to say. */
export function parseAlterations(requested: readonly Requested[], fields: readonly Field[]): Alteration[] {
  if (requested.length === 0) throw badRequest("there is nothing to alter");
  assertWithin(requested.length, LIMITS.alterations, "alterations");
  assertExpressionsWithin(
    requested.flatMap(({ kind }) =>
      kind.case === "setProperty" ? [] : Object.values(kind.value ?? {}).map(String),
    ),
  );
  const alterations = requested.flatMap(({ kind }) => parseOne(kind, fields));
  assertWithin(alterations.length, LIMITS.alterations, "alterations");
  for (const alteration of alterations) {
    if (alteration.kind === "add-column") assertSchemaWithinLimits([alteration.field], FIELDS);
  }
  const addsConstraint = alterations.some((each) => each.kind === "constraint" && each.sql !== null);
  if (addsConstraint && alterations.some(({ kind }) => kind.endsWith("-column"))) {
    throw badRequest(
      "a constraint is checked against the present columns, so add it in a request that changes none",
    );
  }
  return alterations;
}

function parseOne(kind: Requested["kind"], fields: readonly Field[]): Alteration | Alteration[] {
  const pathOf = (text: string): string[] => parsePath(text, fields);
  switch (kind.case) {
    case "addColumn": {
      const parent = kind.value.parent === "" ? [] : pathOf(kind.value.parent);
      return parseNewColumns(kind.value.definition).map(({ within, field }) => ({
        kind: "add-column",
        parent: [...parent, ...within],
        field,
      }));
    }
    case "renameColumn":
      return {
        kind: "rename-column",
        path: pathOf(kind.value.column),
        name: named(kind.value.newName, "the new name"),
      };
    case "dropColumn":
      return { kind: "drop-column", path: pathOf(kind.value.column) };
    case "widenColumn":
      return { kind: "widen-column", path: pathOf(kind.value.column), type: parseType(kind.value.type) };
    case "setComment":
      return {
        kind: "comment",
        path: kind.value.column === "" ? [] : pathOf(kind.value.column),
        comment: kind.value.comment,
      };
    case "setProperty":
      assertValidSettings({ [kind.value.key]: kind.value.value });
      return { kind: "property", key: named(kind.value.key, "a property's key"), value: kind.value.value };
    case "unsetProperty":
      return { kind: "property", key: removableKey(kind.value.key), value: null };
    case "addConstraint":
      return { kind: "constraint", name: constraintName(kind.value.name), sql: kind.value.condition.trim() };
    case "dropConstraint":
      return { kind: "constraint", name: named(kind.value.name, "a constraint's name"), sql: null };
    default:
      throw badRequest("an alteration is empty, or of a kind that this release does not know");
  }
}

/** The names are not looked up, since an earlier alteration of the same request may bring them. */
function parsePath(text: string, fields: readonly Field[]): string[] {
  if (isColumnName(text, fields)) return [text];
  return parseWhole(named(text, "a column's name"), (tokens) => tokens.dottedName());
}

function named(text: string, what: string): string {
  if (text.trim() === "") throw badRequest(`${what} is empty`);
  return text;
}

function constraintName(name: string): string {
  assertWithin(name.length, LIMITS.nameCharacters, "characters in the constraint's name");
  if (CONSTRAINT_NAME.test(name)) return name;
  throw badRequest(`${JSON.stringify(name)} is not a constraint's name: use letters, digits and _`);
}

function removableKey(key: string): string {
  const isOurs = key.toLowerCase().startsWith("lakegate.");
  if (isOurs && !Object.values(SETTINGS).some((setting) => setting.key === key)) {
    throw badRequest(`${key} is not a property that can be removed`);
  }
  return named(key, "a property's key");
}

function badRequest(detail: string): LakegateError {
  return new LakegateError("BAD_REQUEST", detail);
}
