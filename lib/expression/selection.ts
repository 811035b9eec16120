import { assertWithin, LIMITS } from "../config/limits.ts";
import { LakegateError } from "../errors.ts";
import { type Field, pathName } from "../table/schema.ts";
import type { Snapshot } from "../table/snapshot.ts";
import { mapParts, typedMember, typedSubscript } from "./access.ts";
import { column, TRUE } from "./build.ts";
import { shorten } from "./inspect.ts";
import { assertExpressionsWithin, checkSize } from "./limits.ts";
import { resolvePath } from "./names.ts";
import { isColumnName, parsePredicate } from "./parse.ts";
import { Parser } from "./parser.ts";
import { Tokens } from "./tokens.ts";
import type { Expression } from "./tree.ts";
import { readType } from "./type-syntax.ts";
import { castWithVariant, readExtraction } from "./variants.ts";

/** A column of a scan's result. */
export interface Selected {
  readonly name: string;
  readonly value: Expression;
}

/** Reads the columns, or parts of columns, that a scan asks for. None means all. */
export function parseSelection(texts: readonly string[], fields: readonly Field[]): Selected[] {
  if (texts.length === 0) return fields.map((field) => ({ name: field.name, value: column([field]) }));
  assertExpressionsWithin(texts);
  assertWithin(texts.length, LIMITS.fields, "columns");
  const names = new Set<string>();
  return texts.map((text) => {
    const value = isColumnName(text, fields) ? column(resolvePath([text], fields)) : parsePart(text, fields);
    const name = value.kind === "column" ? pathName(value.path) : text.trim();
    if (names.has(name))
      throw new LakegateError("BAD_REQUEST", `the request names a column twice: ${shorten(name)}`);
    names.add(name);
    return { name, value };
  });
}

/** As in an expression, except that `key` and `value` lead into a map, as they do in a schema. */
function parsePart(text: string, fields: readonly Field[]): Expression {
  const tokens = new Tokens(text, "BAD_EXPRESSION");
  const from = (whole: Expression): Expression => {
    if (tokens.accept("[")) {
      const part = typedSubscript(whole, new Parser(tokens, {}).expression());
      tokens.expect("]");
      return tokens.nested(() => from(part));
    }
    if (tokens.accept(":")) {
      const part = readExtraction(whole, tokens);
      return tokens.accept("::") ? castWithVariant(part, readType(tokens)) : part;
    }
    if (!tokens.accept(".")) return whole;
    const name = tokens.name();
    const part =
      whole.type.kind === "map" && /^(key|value)$/i.test(name)
        ? mapParts([whole], `map_${name.toLowerCase()}s`)
        : typedMember(whole, name);
    return tokens.nested(() => from(part));
  };
  const value = from(column(resolvePath([tokens.name()], fields)));
  tokens.finish();
  return checkSize(value);
}

/** A request's condition on rows. Without one, it means them all. */
export function whereOf({ layout }: Snapshot, where: string | undefined): Expression {
  return where === undefined ? TRUE : parsePredicate(where, { target: layout.fields });
}
