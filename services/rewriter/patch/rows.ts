import { sqlString } from "../../../lib/duckdb/sql.ts";
import { countOf, NO_POSITIONS, type Positions } from "../../../lib/table/positions.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { readCarriedFrom } from "../carried.ts";
import { columnName } from "../columns.ts";
import { collectPositions } from "../read/positions.ts";
import type { Slice, Span } from "../read/slice.ts";
import { readSlices } from "../read/slices.ts";
import type { Workspace } from "../workspace.ts";

/** The rows of a file after a rewrite. Its queries have `_position`, `_row_id`, `_row_version` and the fields asked for. */
export class RowsAfter {
  readonly #workspace: Workspace;
  readonly #input: TaskInput<"rewrite">;
  /** The old rows that stay as they are. */
  readonly #slice: Slice;

  constructor(workspace: Workspace, input: TaskInput<"rewrite">, slice: Slice) {
    this.#workspace = workspace;
    this.#input = input;
    this.#slice = slice;
  }

  get hasNewRows(): boolean {
    return this.#input.origins.length > 0;
  }

  /** The only columns in which a new row differs from the old one at its position, if that is known. */
  get changedIds(): Set<number> | undefined {
    const { parts } = this.#input.rows;
    return parts.every(({ changedIds }) => changedIds)
      ? new Set(parts.flatMap(({ changedIds = [] }) => changedIds))
      : undefined;
  }

  /** The positions that new rows take over. */
  async updated(): Promise<Positions> {
    if (!this.hasNewRows || !this.changedIds) return NO_POSITIONS;
    const { file } = this.#slice;
    const query = `SELECT 0 AS _slice, _position FROM ${await this.newRows([])} WHERE _position IS NOT NULL`;
    return (await collectPositions(this.#workspace, query, [file])).get(file.path) ?? NO_POSITIONS;
  }

  /** How many new rows there are, given the positions that they take over. */
  async countNew(updated: Positions): Promise<number> {
    const areUpdates =
      this.changedIds && this.#input.origins.every((origin) => origin === this.#slice.file.path);
    if (!this.hasNewRows || areUpdates) return countOf(updated);
    const [[count] = []] = await this.#workspace.rows(`SELECT count(*) FROM ${await this.newRows([])}`);
    return Number(count);
  }

  /** One that takes the place of no row of this file has no position. There must be some. */
  async newRows(fields: readonly Field[]): Promise<string> {
    const { layout, rows, origins } = this.#input;
    const position = `CASE WHEN _origin = ${sqlString(this.#slice.file.path)} THEN _origin_position END AS _position`;
    const list = [position, "_row_id", "NULL::BIGINT AS _row_version", ...fields.map(columnName)];
    return `(SELECT ${list.join(", ")} FROM ${await readCarriedFrom(this.#workspace, layout, rows, origins, fields)})`;
  }

  /** The rows in these spans, and if `more` then the new ones without a position too. */
  async within(spans: readonly Span[], fields: readonly Field[], more: boolean): Promise<string> {
    const slices = spans.map((span) => ({ ...this.#slice, span }));
    const list = ["_position", "_row_id", "_row_version", ...fields.map(columnName)].join(", ");
    const old = `SELECT ${list} FROM ${await readSlices(this.#workspace, this.#input.layout, slices, fields)}`;
    const tests = [
      ...spans.map(({ from, to }) => `_position BETWEEN ${from} AND ${to - 1}`),
      ...(more ? ["_position IS NULL"] : []),
    ];
    if (!this.hasNewRows || tests.length === 0) return `(${old})`;
    return `(${old} UNION ALL FROM ${await this.newRows(fields)} WHERE ${tests.join(" OR ")})`;
  }
}
