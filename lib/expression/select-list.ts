import { assertWithin, LIMITS } from "../config/limits.ts";
import { type DataType, type Field, leafOf, mapChildren } from "../table/schema.ts";
import { column } from "./build.ts";
import { shorten } from "./inspect.ts";
import { assertExpressionsWithin, badExpression, checkSize } from "./limits.ts";
import { resolvePath } from "./names.ts";
import { isColumnName } from "./parse.ts";
import { Parser } from "./parser.ts";
import type { Selected } from "./selection.ts";
import { Tokens } from "./tokens.ts";
import { BINARY } from "./types.ts";

/**
 * Reads items such as `id`, `upper(name) AS label` and `*`, which stands for each column whose name no other item
 * has. None means `*`. `fields` are the result's, as a caller's own rows would have them.
 */
export function parseSelectList(
  texts: readonly string[],
  stored: readonly Field[],
): { columns: Selected[]; fields: Field[] } {
  assertExpressionsWithin(texts);
  assertWithin(texts.length, LIMITS.fields, "columns");
  const items = texts.filter((text) => text.trim() !== "*").map((text) => parseItem(text, stored));
  const named = new Set(items.map(({ name }) => name.toLowerCase()));
  const hasStar = texts.length === 0 || items.length < texts.length;
  const others = hasStar ? stored.filter(({ name }) => !named.has(name.toLowerCase())) : [];
  const columns = [...others.map((field) => ({ name: field.name, value: column([field]) })), ...items];
  const seen = new Set<string>();
  for (const { name } of columns) {
    if (seen.has(name.toLowerCase())) throw badExpression(`two columns are named ${shorten(name)}`);
    seen.add(name.toLowerCase());
  }
  let lastId = 0;
  const bare = (name: string, type: DataType, nullable = true): Field => ({
    id: ++lastId,
    name,
    nullable,
    type:
      type.kind === "fixed"
        ? BINARY
        : mapChildren(type, (child) =>
            bare(child.name, child.type, type.kind !== "map" || child !== type.key),
          ),
  });
  return { columns, fields: columns.map(({ name, value }) => bare(name, value.type)) };
}

function parseItem(text: string, fields: readonly Field[]): Selected {
  if (isColumnName(text, fields)) return { name: text, value: column(resolvePath([text], fields)) };
  const tokens = new Tokens(text, "BAD_EXPRESSION");
  const value = checkSize(new Parser(tokens, { target: fields }).expression());
  const alias = tokens.accept("as") ? tokens.name() : undefined;
  tokens.finish();
  if (alias !== undefined) return { name: alias, value };
  if (value.kind === "column") return { name: leafOf(value.path).name, value };
  throw badExpression(`${shorten(text)} needs a name: add AS and one`);
}
