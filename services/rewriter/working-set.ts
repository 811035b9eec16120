import { sqlUnnest } from "../../lib/duckdb/types.ts";
import { LakegateError, present } from "../../lib/errors.ts";
import { referencedFields } from "../../lib/expression/inspect.ts";
import { INT } from "../../lib/expression/types.ts";
import { quoting } from "../../lib/quoting.ts";
import { type Field, leafOf, pathName } from "../../lib/table/schema.ts";
import type { Layout } from "../../lib/table/snapshot.ts";
import { valueKey } from "../../lib/table/value.ts";
import type { KeySet, RowCheck } from "../../lib/tasks/rows.ts";
import type { Clause, Join } from "../../lib/tasks/statement.ts";
import { inRead, keyOperator, keySides, readInput } from "./carried.ts";
import { columnList, columnName, distinctFields, pathSql, sourceName, sqlOf } from "./columns.ts";
import { groupedColumn, identityOf, sameRow } from "./exact.ts";
import { pairsOf, SOURCE_ID } from "./pairs.ts";
import type { Numbered } from "./waves.ts";
import type { CountedTable, Workspace } from "./workspace.ts";
import { assigned, formerName, guard, insertDefault } from "./write/checks.ts";

export const ACTIONS = { load: 0, insert: 1, update: 2, delete: 3 } as const;

const APPLIES: Record<Clause["when"], string> = {
  matched: "_id IS NOT NULL AND _in_source IS NOT NULL",
  "source-only": "_id IS NULL",
  "target-only": "_in_source IS NULL",
};

/** The rows that a wave meets, each with its statement as `_owner`, and when each clause applies to one. */
interface Meeting {
  readonly pairs: string;
  readonly clauses: readonly Clause[];
  readonly tests: readonly string[];
}

interface Merge {
  readonly source: KeySet;
  readonly join: Join | undefined;
  /** The statement that a row without a source row belongs to. */
  readonly owner: number;
}

/**
 * The rows that a batch of statements can meet, as a log. A statement appends the new form of each row that
 * it changes, pointing to the old one, in a single INSERT: so one that fails has changed nothing.
 */
export class WorkingSet {
  readonly #workspace: Workspace;
  readonly #layout: Layout;
  readonly #checks: readonly RowCheck[];
  readonly #table: string;
  readonly #loadedCount: number;
  #changeCount = 0;

  private constructor(
    workspace: Workspace,
    layout: Layout,
    checks: readonly RowCheck[],
    loaded: CountedTable,
  ) {
    this.#workspace = workspace;
    this.#layout = layout;
    this.#checks = checks;
    this.#table = loaded.from;
    this.#loadedCount = loaded.rowCount;
  }

  /** `rows` is a query over slices. */
  static async load(
    workspace: Workspace,
    layout: Layout,
    checks: readonly RowCheck[],
    rows: string,
  ): Promise<WorkingSet> {
    const loaded = await workspace.countedTable(`
      SELECT -1 AS _statement, ${ACTIONS.load} AS _action, NULL::BIGINT AS _replaces,
        _slice, _position, _row_id, ${columnList(layout.fields)}
      FROM (${rows})`);
    return new WorkingSet(workspace, layout, checks, loaded);
  }

  get #isReplaced(): string {
    return `rowid IN (SELECT _replaces FROM ${this.#table} WHERE _replaces IS NOT NULL)`;
  }

  get #live(): string {
    // Until something is replaced, every query is spared a join.
    if (this.#changeCount === 0) return `SELECT rowid AS _id, * FROM ${this.#table} WHERE true`;
    return `SELECT rowid AS _id, * FROM ${this.#table} WHERE _action <> ${ACTIONS.delete} AND NOT (${this.#isReplaced})`;
  }

  /** A query for the places of the stored rows that were updated or deleted. */
  get replacedRows(): string {
    return `FROM ${this.#table} WHERE _statement >= 0 AND _slice IS NOT NULL`;
  }

  /** A query for the last form of each row that was inserted or updated, and is still there. */
  get newRows(): string {
    return `${this.#live} AND _statement >= 0`;
  }

  /** How many times a statement has changed a row. */
  get changeCount(): number {
    return this.#changeCount;
  }

  /** The log's table. */
  get table(): string {
    return this.#table;
  }

  /** At least the rows that statements wrote and those that these replace. `rowCount` is an upper bound. */
  get touched(): CountedTable {
    // Where few loaded rows were left alone, to read them too is quicker than a join.
    if (this.#loadedCount <= this.#changeCount)
      return { from: this.#table, rowCount: this.#loadedCount + this.#changeCount };
    return {
      from: `${this.#table} WHERE _statement >= 0 OR ${this.#isReplaced}`,
      rowCount: 2 * this.#changeCount,
    };
  }

  /** A query for how many rows each statement changed in each way and slice, and how many of those no later one did. */
  get tally(): string {
    return `
      SELECT _statement, _action, _slice, count(*), count_if(NOT (${this.#isReplaced}))
      FROM ${this.#table} WHERE _statement >= 0 GROUP BY ALL`;
  }

  /** Those for which an earlier statement has changed a row, old or new, that matches their `unlessChanged`. */
  async overtaken(statements: readonly Numbered[]): Promise<Numbered[]> {
    const guarded = statements.filter(({ unlessChanged }) => unlessChanged?.length);
    if (guarded.length === 0 || this.#changeCount === 0) return [];
    const tests = [];
    for (const { index, unlessChanged = [] } of guarded) {
      const reads = [];
      for (const read of unlessChanged) reads.push(await inRead(this.#workspace, read));
      tests.push(`bool_or(_by < ${index} AND (${reads.join(" OR ")}))`);
    }
    const [answers = []] = await this.#workspace.rows(`
      SELECT ${tests.join(", ")} FROM ${this.#table} forms JOIN (
        SELECT _statement AS _by, unnest([rowid, _replaces]) AS _form FROM ${this.#table} WHERE _statement >= 0
      ) ON forms.rowid = _form`);
    return guarded.filter((_, at) => answers[at] === true);
  }

  /** Applies a wave: one statement, or several that no row concerns more than one of. */
  async apply(wave: readonly Numbered[]): Promise<void> {
    const { fields } = this.#layout;
    const first = present(wave[0], "a statement");
    const changes = first.source
      ? await this.#merged(wave, first.source, first.clauses)
      : this.#changes(this.#alone(wave));
    const checked = guard(this.#layout, this.#checks, "_done", `_done = ${ACTIONS.update}`);
    const { rowsChanged } = await this.#workspace.connection.run(`
      INSERT INTO ${this.#table}
      SELECT _owner, CASE WHEN _done = ${ACTIONS.delete} THEN _done ELSE ${checked} END,
        _id, _slice, _position, _row_id, ${columnList(fields)}
      FROM ${changes}`);
    this.#changeCount += rowsChanged;
  }

  /** A query for what the first clause that applies makes of each pair. It also has the columns `kept`. */
  #changes({ pairs, clauses, tests }: Meeting, kept: readonly string[] = []): string {
    const { fields } = this.#layout;
    const choices = tests.map((test, at) => `WHEN ${test} THEN ${at}`);
    const actions = `[${clauses.map(({ action }) => ACTIONS[action]).join(", ")}][_clause + 1]`;
    // The new values get names of their own first, so that every assignment reads the old row.
    const values = fields.map((field) => `${this.#valueOf(field, clauses)} AS new_${columnName(field)}`);
    const renamed = fields.map((field) => `new_${columnName(field)} AS ${columnName(field)}`);
    const compared = distinctFields(
      this.#checks.flatMap(({ unlessKept = [] }) => unlessKept.flatMap((path) => path.slice(0, 1))),
    );
    const formers = compared.map((field) => `${columnName(field)} AS ${formerName(field)}`);
    const passed = ["_owner", "_id", "_slice", "_position", "_row_id", ...kept].join(", ");
    return `(
      SELECT ${passed}, _done, ${[...renamed, ...compared.map(formerName)].join(", ")} FROM (
        SELECT ${passed}, ${actions} AS _done, ${[...values, ...formers].join(", ")}
        FROM (SELECT CASE ${choices.join(" ")} END AS _clause, * FROM ${pairs})
        WHERE _clause IS NOT NULL))`;
  }

  #valueOf(field: Field, clauses: readonly Clause[]): string {
    const before = columnName(field);
    const values = clauses.map(({ action, set }) =>
      assigned(this.#layout, field, set, action === "insert" ? insertDefault(field) : before),
    );
    // As in an upsert. To plan a choice for each of many columns takes longer than the statement does.
    if (values.every((value) => value === values[0])) return values[0] ?? before;
    const branches = values.flatMap((value, index) =>
      value === before ? [] : `WHEN _clause = ${index} THEN ${value}`,
    );
    return `CASE ${branches.join(" ")} ELSE ${before} END`;
  }

  /** Deletes and updates. In a wave of several, a row's key tells whose it is. */
  #alone(wave: readonly Numbered[]): Meeting {
    const { index, keys } = present(wave[0], "a statement");
    const clauses = wave.flatMap((statement) => statement.clauses);
    if (wave.length === 1 || !keys) {
      const tests = clauses.map(({ condition }) => sqlOf(condition));
      return { pairs: `(SELECT ${index} AS _owner, * FROM (${this.#live}))`, clauses, tests };
    }
    const lists = wave.map((each) => [
      ...new Map(each.keys?.values.map((value) => [valueKey(value), value])).values(),
    ]);
    const owners = wave.flatMap((each, at) => lists[at]?.map(() => BigInt(each.index)) ?? []);
    const pairs = `(${this.#live}) JOIN (
      SELECT ${sqlUnnest(lists.flat(), leafOf(keys.path).type)} AS _key, ${sqlUnnest(owners, INT)} AS _owner
    ) ON ${pathSql(keys.path)} = _key`;
    const tests = wave.flatMap((each) =>
      each.clauses.map(({ condition }) =>
        each.keys?.isExact
          ? `_owner = ${each.index}`
          : `CASE WHEN _owner = ${each.index} THEN ${sqlOf(condition)} END`,
      ),
    );
    return { pairs, clauses, tests };
  }

  /** The changes of a wave of merges. One with a condition, or whose source may repeat a key, is alone in its wave. */
  async #merged(wave: readonly Numbered[], source: KeySet, clauses: readonly Clause[]): Promise<string> {
    const { index: owner, join } = present(wave[0], "a merge");
    const branches = [];
    for (const { index, source: own = source } of wave) {
      branches.push(
        `SELECT ${index} AS _in_source, * FROM ${await readInput(this.#workspace, own.rows, ...(join ? [SOURCE_ID] : []))}`,
      );
    }
    const rows = `(${branches.join(" UNION ALL ")})`;
    const merge = { source, join, owner };
    const all = (some: readonly Clause[]): string => this.#changes(joined(merge, this.#live, rows, some));
    const matched = clauses.filter(({ when }) => when === "matched");
    if (matched.length === 0 || !(await this.#meetsRowTwice(source, rows))) return all(clauses);
    const unmatched = clauses.filter(({ when }) => when !== "matched");
    const settled = await this.#settled(merge, rows, matched);
    return unmatched.length > 0 ? `(FROM ${settled} UNION ALL FROM ${all(unmatched)})` : settled;
  }

  async #meetsRowTwice(source: KeySet, rows: string): Promise<boolean> {
    if (source.isDistinct || source.rows.rowCount <= 1) return false;
    const { keys, nullsMatch } = source;
    if (keys.length === 0) return true;
    const sides = keys.map((key) => keySides(key, nullsMatch).map(sqlOf));
    const values = sides.map(([, value], index) => `${value} AS k${index}`).join(", ");
    const on = keys
      .map((key, index) => `${sides[index]?.[0]}${keyOperator(key, nullsMatch)}k${index}`)
      .join(" AND ");
    const found = await this.#workspace.rows(`
      SELECT true FROM (SELECT ${values} FROM ${rows} GROUP BY ALL HAVING count(*) > 1)
      SEMI JOIN (${this.#live}) ON ${on} LIMIT 1`);
    return found.length > 0;
  }

  /** One change for each row that several source rows meet. Throws if their order, or their number, would matter. */
  async #settled(merge: Merge, rows: string, clauses: readonly Clause[]): Promise<string> {
    const { keys } = merge.source;
    const read = [
      ...keys.map(({ value }) => value),
      ...(merge.join ? [merge.join.condition] : []),
      ...clauses.flatMap(({ condition, set }) => [condition, ...set.map(({ value }) => value)]),
    ].flatMap((expression) => referencedFields(expression, "source"));
    // Source rows that the clauses cannot tell apart count as one, so that copies do not multiply with the table's.
    const fields = distinctFields(read);
    const distinct = await this.#workspace.table(`
      SELECT _in_source, count(*) AS _copies${fields.map((field) => `, ${groupedColumn(field)} AS ${sourceName(field)}`).join("")}
      FROM (SELECT _in_source${fields.map((field) => `, ${sourceName(field)} AS ${columnName(field)}`).join("")} FROM ${rows})
      GROUP BY ${["_in_source", ...identityOf(fields)].join(", ")}`);
    const changesTo = (targets: string): string =>
      this.#changes(joined(merge, targets, distinct, clauses), ["_clause", "_copies"]);
    // One row of each key finds most ambiguities, in time that does not grow with the table's copies of that key.
    const samples = `SELECT DISTINCT ON (${keys.map(({ column }) => pathSql(column)).join(", ")}) * FROM (${this.#live})`;
    for (const targets of keys.length > 0 ? [samples, this.#live] : [this.#live]) {
      await this.#refuseAny(
        merge,
        `SELECT _id FROM (
          SELECT _id FROM ${changesTo(targets)} GROUP BY _id, _done, ${identityOf(this.#layout.fields).join(", ")})
        GROUP BY _id HAVING count(*) > 1`,
      );
    }
    if (clauses.some(({ accumulates }) => accumulates)) {
      // Their number matters if a clause would change its own result again: `n + 1` would, `greatest(n, 1)` not.
      const accumulates = `[${clauses.map((clause) => clause.accumulates === true).join(", ")}][_clause + 1]`;
      const once = await this.#workspace.table(`
        SELECT DISTINCT ON (_id) _id, _slice, _position, _row_id, ${columnList(this.#layout.fields)}
        FROM ${changesTo(this.#live)} WINDOW same AS (PARTITION BY _id)
        QUALIFY sum(_copies) OVER same > 1 AND bool_or(${accumulates}) OVER same`);
      await this.#refuseAny(
        merge,
        `SELECT _id FROM ${changesTo(`FROM ${once}`)} twice JOIN ${once} once USING (_id)
        WHERE ${accumulates} AND NOT (${sameRow(this.#layout.fields, "once", "twice")})`,
      );
    }
    return `(SELECT DISTINCT ON (_id) * EXCLUDE (_clause, _copies) FROM ${changesTo(this.#live)})`;
  }

  /** `ambiguous` is a query for the `_id` of each row that has no single result. */
  async #refuseAny({ source: { keys } }: Merge, ambiguous: string): Promise<void> {
    // Without keys, the row's first column has to name it.
    const columns = keys.length > 0 ? keys.map(({ column }) => column) : [this.#layout.fields.slice(0, 1)];
    const [values] = await this.#workspace.rows(`
      SELECT ${columns.map((column) => `left(${pathSql(column)}::VARCHAR, 200)`).join(", ")}
      FROM (${this.#live}) SEMI JOIN (${ambiguous}) USING (_id) LIMIT 1`);
    if (!values) return;
    const key = columns.map((column, index) => `${pathName(column)} = ${values[index] ?? "NULL"}`).join(", ");
    const problem = "several source rows would change one row of the table, with no single result";
    throw quoting(
      new LakegateError("DUPLICATE_SOURCE_KEY", `${problem}: ${key}`, { metadata: { key } }),
      problem,
    );
  }
}

/** Table rows and source rows, side by side where they match. */
function joined(
  { source, join, owner }: Merge,
  targets: string,
  rows: string,
  clauses: readonly Clause[],
): Meeting {
  const pairs = `(SELECT coalesce(_in_source, ${owner}) AS _owner, * FROM (${pairsOf(source, join, targets, rows, clauses)}))`;
  const tests = clauses.map(
    ({ when, condition }) => `CASE WHEN ${APPLIES[when]} THEN ${sqlOf(condition)} END`,
  );
  return { pairs, clauses, tests };
}
