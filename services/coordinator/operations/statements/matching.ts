import { assertWithin, LIMITS } from "../../../../lib/config/limits.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import { and } from "../../../../lib/expression/build.ts";
import { formatExpression } from "../../../../lib/expression/inspect.ts";
import { type SplitJoin, splitJoin } from "../../../../lib/expression/join.ts";
import { parseColumnPath, parsePredicate } from "../../../../lib/expression/parse.ts";
import { keysOf } from "../../../../lib/expression/source-columns.ts";
import { type ColumnPath, type Field, pathName } from "../../../../lib/table/schema.ts";
import type { InputRows, Matching, Read } from "../../../../lib/tasks/rows.ts";
import type { Join } from "../../../../lib/tasks/statement.ts";
import type { Job } from "../../engine/table.ts";
import { keysRead } from "../input.ts";

// Which rows of the table a merge's source rows match.

export function keyColumns(
  { on, nullSafeKeys, onCondition }: Matching,
  fields: readonly Field[],
): ColumnPath[] {
  assertWithin(on.length, LIMITS.keyColumns, "key columns");
  if (on.length === 0 && onCondition === undefined)
    throw new LakegateError("BAD_REQUEST", "there must be at least one key column, or an onCondition");
  if (on.length === 0 && nullSafeKeys)
    throw new LakegateError(
      "BAD_REQUEST",
      "nullSafeKeys is for the columns of on; in onCondition, write <=>",
    );
  return on.map((name) => parseColumnPath(name, fields));
}

/** The keys of `on`, and what `onCondition` adds. */
export function parseMatching(
  matching: Matching,
  source: readonly Field[],
  target: readonly Field[],
): Partial<SplitJoin> & Pick<SplitJoin, "keys"> {
  const columns = keyColumns(matching, target);
  const named = columns.length > 0 ? keysOf(columns, source) : [];
  if (matching.onCondition === undefined) return { keys: named };
  const split = splitJoin(parsePredicate(matching.onCondition, { source, target }));
  return {
    ...split,
    keys: [...named.map((key) => ({ ...key, isNullSafe: matching.nullSafeKeys })), ...split.keys],
  };
}

/** The rows of the table that may match one of `rows`, and what else a pair must meet. */
export async function matchingRead(
  job: Job,
  { on, nullSafeKeys, onCondition }: Matching,
  rows: InputRows,
  target: readonly Field[],
): Promise<{ read: Extract<Read, { kind: "keys" }>; join?: Join }> {
  const matching = { on, nullSafeKeys, onCondition };
  const { keys, join, within } = parseMatching(matching, rows.fields, target);
  if (!join) return { read: await keysRead(job, keyColumns(matching, target), rows, nullSafeKeys) };
  const keySet = await job.table.context.tasks.run("cover", { rows, keys, nullsMatch: false }, job.signal);
  const names = keys.map(({ column }) => pathName(column)).join(", ");
  const label = keys.length > 0 ? `the keys (${names})` : "all rows";
  const read = { kind: "keys", label, ...keySet, matching } as const;
  if (!within) return { read, join };
  const text = formatExpression(within);
  const narrowing = {
    label: `${label} where ${text}`,
    cover: and([read.cover, within]),
    within: { text, condition: within },
  };
  return { read: { ...read, ...narrowing }, join };
}
