import { LakegateError, type Reason } from "../errors.ts";
import { type ColumnPath, type Field, findField, formatName, leafOf, pathName } from "../table/schema.ts";
import { column } from "./build.ts";
import { shorten } from "./inspect.ts";
import { badExpression } from "./limits.ts";
import type { Dialect } from "./tokens.ts";
import type { Expression, Side } from "./tree.ts";

/** The columns that an expression may name. */
export interface Scope {
  readonly target?: readonly Field[] | undefined;
  readonly source?: readonly Field[] | undefined;
  /** Default: `api`. Constraints stored in a table are `spark`. */
  readonly dialect?: Dialect | undefined;
}

const SIDES: readonly Side[] = ["target", "source"];
const MAX_SUGGESTED_LENGTH = 64;

export function resolveColumn(parts: readonly string[], scope: Scope): Expression {
  const [first = "", second] = parts;
  const holders = SIDES.filter((side) => findField(scope[side] ?? [], first));
  const qualifier = second === undefined ? undefined : SIDES.find((side) => side === first.toLowerCase());
  // Outside a merge, a struct column may itself be called `source` or `target`.
  if (qualifier && (holders.length === 0 || (scope.source && scope[qualifier]))) {
    const fields = scope[qualifier];
    if (!fields)
      throw badExpression(`there is no ${qualifier} row here, so ${shorten(parts.join("."))} has no value`);
    return column(resolvePath(parts.slice(1), fields), qualifier);
  }
  if (holders.length > 1) {
    const name = formatName(first);
    throw badExpression(`column ${name} is ambiguous: write source.${name} or target.${name}`);
  }
  const [side] = holders;
  if (side) return column(resolvePath(parts, scope[side] ?? []), side);
  if (/^(current_\w+|localtimestamp|session_user)$/i.test(first)) throw notDeterministic(first);
  throw unknownName("column", first, [...(scope.target ?? []), ...(scope.source ?? [])], "BAD_EXPRESSION");
}

export function resolvePath(
  parts: readonly string[],
  fields: readonly Field[],
  reason: Reason = "BAD_EXPRESSION",
): ColumnPath {
  const path: Field[] = [];
  for (const part of parts) {
    const parent = path.length > 0 ? leafOf(path).type : ({ kind: "struct", fields } as const);
    if (parent.kind !== "struct") {
      throw new LakegateError(
        reason,
        `${pathName(path)} is not a struct, so it has no member ${shorten(part)}`,
      );
    }
    const field = findField(parent.fields, part);
    const what = path.length > 0 ? `member of ${pathName(path)}:` : "column";
    if (!field) throw unknownName(what, part, parent.fields, reason);
    path.push(field);
  }
  return path;
}

export function notDeterministic(name: string): LakegateError {
  return badExpression(`${shorten(name)} is not deterministic; write its value as a literal`);
}

/** Says that a name is unknown, and which known one is nearest. */
export function unknownName(
  what: string,
  name: string,
  known: readonly { readonly name: string }[],
  reason: Reason,
): LakegateError {
  const wanted = name.slice(0, MAX_SUGGESTED_LENGTH).toLowerCase();
  let nearest: string | undefined;
  let least = Math.max(2, wanted.length / 2) + 1;
  for (const candidate of known) {
    const distance = editDistance(wanted, candidate.name.slice(0, MAX_SUGGESTED_LENGTH).toLowerCase());
    if (distance < least) [nearest, least] = [candidate.name, distance];
  }
  const hint = nearest === undefined ? "" : `; did you mean ${formatName(nearest)}?`;
  return new LakegateError(reason, `unknown ${what} ${formatName(shorten(name))}${hint}`);
}

export function editDistance(left: string, right: string): number {
  let previous = Array.from({ length: right.length + 1 }, (_, index) => index);
  for (let row = 1; row <= left.length; row++) {
    const current = [row];
    for (let index = 0; index < right.length; index++) {
      const replaced = (previous[index] as number) + Number(left[row - 1] !== right[index]);
      current.push(Math.min(replaced, (previous[index + 1] as number) + 1, (current[index] as number) + 1));
    }
    previous = current;
  }
  return previous[right.length] as number;
}
