import { isDeepStrictEqual } from "node:util";
import { type Listed, listedBy } from "../../lib/expression/listed.ts";
import { leafOf } from "../../lib/table/schema.ts";
import { valueKey } from "../../lib/table/value.ts";
import type { Clause, RowStatement } from "../../lib/tasks/statement.ts";

/** A statement and its place in the batch. */
export interface Numbered extends RowStatement {
  readonly index: number;
  /** Every row that it meets or makes has one of these keys, or a NULL one. */
  readonly keys?: Listed | undefined;
}

/** The sources of one wave are branches of one query. */
const MAX_SOURCES = 64;

/**
 * Splits a batch into waves, each of which one query can apply. Applying the waves in order gives what applying the
 * statements in order would: a statement passes another only if no row can be met or made by both.
 */
export function wavesOf(statements: readonly RowStatement[]): Numbered[][] {
  const waves: Numbered[][] = [];
  let open: Numbered[][] = [];
  const taken = new Set<string>();
  let areAllApart = true;
  for (const [index, statement] of statements.entries()) {
    const keys = statements.length > 1 ? keysOf(statement) : undefined;
    const values = keys?.values.map(valueKey) ?? [];
    const earlier = open[0]?.[0]?.keys;
    const isApart =
      keys &&
      earlier &&
      leafOf(keys.path).id === leafOf(earlier.path).id &&
      !values.some((value) => taken.has(value));
    if (!isApart) {
      open = [];
      taken.clear();
    }
    for (const value of values) taken.add(value);
    // While all statements so far are apart, none can have changed a row of another.
    areAllApart &&= index === 0 || isApart === true;
    const numbered = { ...statement, index, keys, ...(areAllApart && { unlessChanged: undefined }) };
    const wave = open.find((each) => mayJoin(each, statement));
    if (wave) wave.push(numbered);
    else open.push(waves[waves.push([numbered]) - 1] as Numbered[]);
  }
  return waves;
}

function keysOf({ source, join, clauses, unlessChanged = [] }: RowStatement): Listed | undefined {
  // A list in its cover may be the condition's, which the rows that it inserts need not meet.
  if (join) return undefined;
  const [only] = clauses;
  const keys = source ? listedBy(source.cover) : only && clauses.length === 1 && listedBy(only.condition);
  if (!keys || (source && !source.isDistinct)) return undefined;
  const sourceKey = source?.keys.find(({ column }) => leafOf(column).id === leafOf(keys.path).id);
  const keepsKey = ({ when, action, set }: Clause): boolean => {
    if (source && when === "target-only") return false;
    const assignments = set.filter(({ column }) => column[0]?.id === keys.path[0]?.id);
    if (assignments.length === 0) return action !== "insert";
    return assignments.every((each) => isDeepStrictEqual(each, sourceKey));
  };
  return clauses.every(keepsKey) && unlessChanged.every(({ cover }) => isWithin(listedBy(cover), keys))
    ? keys
    : undefined;
}

function isWithin(some: Listed | undefined, all: Listed): boolean {
  if (!some || leafOf(some.path).id !== leafOf(all.path).id) return false;
  const values = new Set(all.values.map(valueKey));
  return some.values.every((value) => values.has(valueKey(value)));
}

/** Merges share a query only if they differ in nothing but their rows. */
function mayJoin(wave: readonly Numbered[], { source, clauses }: RowStatement): boolean {
  const first = wave[0] as Numbered;
  if (!source || !first.source) return source === first.source;
  return (
    wave.length < MAX_SOURCES &&
    isDeepStrictEqual(
      [clauses, source.keys, source.rows.fields, source.nullsMatch],
      [first.clauses, first.source.keys, first.source.rows.fields, first.source.nullsMatch],
    )
  );
}
