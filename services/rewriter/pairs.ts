import type { KeySet } from "../../lib/tasks/rows.ts";
import type { Clause, Join } from "../../lib/tasks/statement.ts";
import { keysEqual } from "./carried.ts";
import { sqlOf } from "./columns.ts";

/** A select item that tells a source's rows apart, for `readInput`. */
export const SOURCE_ID = "(file_index::BIGINT << 40) + file_row_number AS _source_id";

/**
 * A query for table rows and source rows, side by side where they match, and alone where a clause asks for that.
 * Table rows have an `_id`. With a `join`, source rows have a `_source_id`, unless only matches are asked for.
 */
export function pairsOf(
  source: KeySet,
  join: Join | undefined,
  targets: string,
  rows: string,
  clauses: readonly Clause[],
): string {
  const has = (when: Clause["when"]): boolean => clauses.some((clause) => clause.when === when);
  const on = `ON ${[keysEqual(source), ...(join?.equalities.map(sqlOf) ?? [])].join(" AND ")}`;
  if (has("matched") && !join) {
    const [outer, inner] = has("source-only") ? ["FULL", "RIGHT"] : ["LEFT", "INNER"];
    return `FROM (${targets}) ${has("target-only") ? outer : inner} JOIN ${rows} ${on}`;
  }
  // An outer join takes no long list in its condition. The cover keeps the condition from other statements' rows.
  const matches =
    join &&
    `FROM (FROM (${targets}) WHERE ${sqlOf(source.cover)}) JOIN ${rows} ${on} WHERE ${sqlOf(join.condition)}`;
  const unmatched = (these: string, those: string, id: string): string =>
    `FROM ${these} ANTI JOIN ${matches ? `(SELECT ${id} ${matches}) USING (${id})` : `${those} ${on}`}`;
  // Where no pair is wanted, a key that both sides repeat would make very many. The empty branch has every column.
  const branches = [(has("matched") && matches) || `FROM (${targets}), ${rows} WHERE false`];
  if (has("source-only")) branches.push(unmatched(rows, `(${targets})`, "_source_id"));
  if (has("target-only")) branches.push(unmatched(`(${targets})`, rows, "_id"));
  return branches.join(" UNION ALL BY NAME ");
}
