import { sqlUnnest } from "../../lib/duckdb/types.ts";
import { LakegateError, present } from "../../lib/errors.ts";
import { INT } from "../../lib/expression/types.ts";
import { type Field, leafOf, pathName } from "../../lib/table/schema.ts";
import type { Layout } from "../../lib/table/snapshot.ts";
import { valueKey } from "../../lib/table/value.ts";
import type { KeySet, RowCheck } from "../../lib/tasks/rows.ts";
import { type Clause, NO_COUNTS, type RowCounts } from "../../lib/tasks/statement.ts";
import { keysEqual, readInput } from "./carried.ts";
import { columnList, columnName, pathSql, sqlOf } from "./columns.ts";
import type { Numbered } from "./waves.ts";
import type { Workspace } from "./workspace.ts";
import { assigned, guard, insertDefault } from "./write/checks.ts";

const ACTIONS = { load: 0, insert: 1, update: 2, delete: 3 } as const;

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

/**
 * The rows that a batch of statements can meet, as a log. A statement appends the new form of each row that
 * it changes, pointing to the old one, in a single INSERT: so one that fails has changed nothing.
 */
export class WorkingSet {
  readonly #workspace: Workspace;
  readonly #layout: Layout;
  readonly #checks: readonly RowCheck[];
  readonly #table: string;

  private constructor(workspace: Workspace, layout: Layout, checks: readonly RowCheck[], table: string) {
    this.#workspace = workspace;
    this.#layout = layout;
    this.#checks = checks;
    this.#table = table;
  }

  /** `rows` is a query over slices. */
  static async load(
    workspace: Workspace,
    layout: Layout,
    checks: readonly RowCheck[],
    rows: string,
  ): Promise<WorkingSet> {
    const table = await workspace.table(`
      SELECT -1 AS _statement, ${ACTIONS.load} AS _action, NULL::BIGINT AS _replaces,
        _slice, _position, _row_id, ${columnList(layout.fields)}
      FROM (${rows})`);
    return new WorkingSet(workspace, layout, checks, table);
  }

  get #live(): string {
    return `
      SELECT rowid AS _id, * FROM ${this.#table} WHERE _action <> ${ACTIONS.delete}
      AND rowid NOT IN (SELECT _replaces FROM ${this.#table} WHERE _replaces IS NOT NULL)`;
  }

  /** A query for the places of the stored rows that were updated or deleted. */
  get replacedRows(): string {
    return `FROM ${this.#table} WHERE _statement >= 0 AND _slice IS NOT NULL`;
  }

  /** A query for the last form of each row that was inserted or updated, and is still there. */
  get newRows(): string {
    return `${this.#live} AND _statement >= 0`;
  }

  /** Applies a wave: one statement, or several that no row concerns more than one of. */
  async apply(wave: readonly Numbered[]): Promise<void> {
    const { fields } = this.#layout;
    const first = present(wave[0], "a statement");
    const { pairs, clauses, tests } = first.source
      ? await this.#withSources(wave, first.source, first.clauses)
      : this.#alone(wave);
    const choices = tests.map((test, at) => `WHEN ${test} THEN ${at}`);
    const actions = `[${clauses.map(({ action }) => ACTIONS[action]).join(", ")}][_clause + 1]`;
    // The new values get names of their own first, so that every assignment reads the old row.
    const values = fields.map((field) => `${this.#valueOf(field, clauses)} AS new_${columnName(field)}`);
    const renamed = fields.map((field) => `new_${columnName(field)} AS ${columnName(field)}`);
    const checked = guard(this.#layout, this.#checks, "_done");
    await this.#workspace.connection.run(`
      INSERT INTO ${this.#table}
      SELECT _owner, CASE WHEN _done = ${ACTIONS.delete} THEN _done ELSE ${checked} END,
        _id, _slice, _position, _row_id, ${columnList(fields)}
      FROM (
        SELECT _owner, _done, _id, _slice, _position, _row_id, ${renamed.join(", ")} FROM (
          SELECT _owner, ${actions} AS _done, _id, _slice, _position, _row_id, ${values.join(", ")}
          FROM (SELECT CASE ${choices.join(" ")} END AS _clause, * FROM ${pairs})
          WHERE _clause IS NOT NULL))`);
  }

  /** By statement. One that changed nothing has no entry. */
  async counts(): Promise<Map<number, RowCounts>> {
    const rows = await this.#workspace.rows(`
      SELECT _statement, count_if(_action = ${ACTIONS.insert}), count_if(_action = ${ACTIONS.update}),
        count_if(_action = ${ACTIONS.delete})
      FROM ${this.#table} WHERE _statement >= 0 GROUP BY ALL`);
    return new Map(
      rows.map((row) => {
        const [statement = 0, rowsInserted = 0, rowsUpdated = 0, rowsDeleted = 0] = row.map(Number);
        return [statement, { ...NO_COUNTS, rowsInserted, rowsUpdated, rowsDeleted }];
      }),
    );
  }

  #valueOf(field: Field, clauses: readonly Clause[]): string {
    const before = columnName(field);
    const branches = clauses.flatMap(({ action, set }, index) => {
      const value = assigned(this.#layout, field, set, action === "insert" ? insertDefault(field) : before);
      return value === before ? [] : [`WHEN _clause = ${index} THEN ${value}`];
    });
    return branches.length > 0 ? `CASE ${branches.join(" ")} ELSE ${before} END` : before;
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

  /** Merges: live rows and source rows, side by side where their keys are equal. */
  async #withSources(
    wave: readonly Numbered[],
    source: KeySet,
    clauses: readonly Clause[],
  ): Promise<Meeting> {
    const has = (when: Clause["when"]): boolean => clauses.some((clause) => clause.when === when);
    const branches = [];
    for (const { index, source: own = source } of wave) {
      const rows = await readInput(this.#workspace, own.rows);
      if (has("matched") && !own.isDistinct && own.rows.rowCount > 1)
        await this.#assertOneSourceEach(own, rows);
      branches.push(`SELECT ${index} AS _in_source, * FROM ${rows}`);
    }
    const join = has("source-only")
      ? has("target-only")
        ? "FULL"
        : "RIGHT"
      : has("target-only")
        ? "LEFT"
        : "INNER";
    const pairs = `(
      SELECT coalesce(_in_source, ${wave[0]?.index}) AS _owner, *
      FROM (${this.#live}) ${join} JOIN (${branches.join(" UNION ALL ")}) ON ${keysEqual(source)})`;
    const tests = clauses.map(
      ({ when, condition }) => `CASE WHEN ${APPLIES[when]} THEN ${sqlOf(condition)} END`,
    );
    return { pairs, clauses, tests };
  }

  async #assertOneSourceEach(source: KeySet, rows: string): Promise<void> {
    const values = source.keys.map(({ value }, index) => `${sqlOf(value)} AS k${index}`).join(", ");
    const on = source.keys.map(({ column }, index) => `${pathSql(column)} = k${index}`).join(" AND ");
    const [repeated] = await this.#workspace.rows(`
      SELECT left(COLUMNS(*)::VARCHAR, 200) FROM (SELECT ${values} FROM ${rows} GROUP BY ALL HAVING count(*) > 1)
      SEMI JOIN (${this.#live}) ON ${on} LIMIT 1`);
    if (!repeated) return;
    const key = source.keys.map(({ column }, index) => `${pathName(column)} = ${repeated[index]}`).join(", ");
    throw new LakegateError("DUPLICATE_SOURCE_KEY", `several source rows meet the table's row with ${key}`, {
      metadata: { key },
    });
  }
}
