import { sumBy } from "../../lib/collections.ts";
import type { Field } from "../../lib/table/schema.ts";
import { MAX_INLINE_BYTES, type Part, type SignedRows } from "../../lib/tasks/rows.ts";
import { tableByKey } from "./by-key.ts";
import { carriedColumns, carry, shareOf } from "./carried.ts";
import { rowKey } from "./exact.ts";
import type { Workspace } from "./workspace.ts";

/** The origin of rows whose earlier file is not known. No file has this path. */
const SOME_FILE = "";
/** The most rows of changes that share a file. */
export const MAX_SMALL_ROWS = 10_000;
/** Leaves room in a message for as many bytes again, and for the file's own. */
const MAX_SMALL_BYTES = MAX_INLINE_BYTES / 4;

/** Share 0 is left for other rows in the same file. */
const removedShare = (change: number): number => 2 * change + 1;
const addedShare = (change: number): number => 2 * change + 2;

/** What is left of some changes when equal rows cancel. */
export class Netting {
  readonly #workspace: Workspace;
  readonly #fields: readonly Field[];
  readonly #table: string;
  readonly #sums: string;
  readonly #sizes = new Map<number, { rowCount: number; bytes: number }>();

  private constructor(workspace: Workspace, fields: readonly Field[], table: string, sums: string) {
    this.#workspace = workspace;
    this.#fields = fields;
    this.#table = table;
    this.#sums = sums;
  }

  /** `weighted` is a query for rows of `table`, with their `rowid` as `_id`, a `_weight` and the number of their `_change`. */
  static async of(
    workspace: Workspace,
    fields: readonly Field[],
    table: string,
    weighted: string,
  ): Promise<Netting> {
    const keyed = `SELECT _change, _id, _weight, _row_id, ${rowKey(fields)} AS _key FROM (${weighted})`;
    const sums = await tableByKey(
      workspace,
      keyed,
      (rows) => `
      SELECT 2 * _change + CASE WHEN sum(_weight) < 0 THEN 1 ELSE 2 END AS _share, abs(sum(_weight))::BIGINT AS _copies,
        min(_id) AS _sample, min(_row_id) FILTER (_weight > 0) AS _kept_id, octet_length(_key) AS _bytes
      FROM ${rows} GROUP BY _change, _key HAVING sum(_weight) <> 0`,
    );
    const netting = new Netting(workspace, fields, table, sums);
    const sizes = await workspace.rows(
      `SELECT _share, sum(_copies), sum(_copies * _bytes) FROM ${sums} GROUP BY 1`,
    );
    for (const [share, rowCount, bytes] of sizes)
      netting.#sizes.set(Number(share), { rowCount: Number(rowCount), bytes: Number(bytes) });
    return netting;
  }

  get isSmall(): boolean {
    return (
      sumBy(this.#sizes.values(), ({ rowCount }) => rowCount) <= MAX_SMALL_ROWS &&
      sumBy(this.#sizes.values(), ({ bytes }) => bytes) <= MAX_SMALL_BYTES
    );
  }

  /** A query for `carryShared`, with the rows of all changes. */
  get rows(): string {
    return this.#copies("_share", "true");
  }

  /** One change, in the file that holds `rows`. */
  within(part: Part, change: number): SignedRows {
    const side = (share: number) => shareOf(part, share, this.#sizes.get(share)?.rowCount ?? 0, [SOME_FILE]);
    return { removed: side(removedShare(change)), added: side(addedShare(change)) };
  }

  /** One change, in files of its own. */
  async apart(change: number): Promise<SignedRows> {
    const side = (share: number) =>
      carry(this.#workspace, this.#copies("0", `_share = ${share}`), [SOME_FILE]);
    return { removed: await side(removedShare(change)), added: await side(addedShare(change)) };
  }

  #copies(share: string, condition: string): string {
    const rowId = "(CASE WHEN _copy = 0 THEN _kept_id END)";
    return `
      SELECT ${carriedColumns(this.#fields, { share, origin: `'${SOME_FILE}'`, rowId })} FROM ${this.#table} stored
      JOIN (SELECT unnest(range(_copies)) AS _copy, * FROM ${this.#sums} WHERE ${condition}) ON stored.rowid = _sample`;
  }
}
