import { isDeepStrictEqual } from "node:util";
import { sumBy } from "../../../../lib/collections.ts";
import { hasReason, LakegateError, messageOf, present } from "../../../../lib/errors.ts";
import { column } from "../../../../lib/expression/build.ts";
import type { Alteration } from "../../../../lib/table/alteration.ts";
import { type IdentityField, identityFields, markAfter } from "../../../../lib/table/identity.ts";
import { type Field, physicalName } from "../../../../lib/table/schema.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { InputRows } from "../../../../lib/tasks/rows.ts";
import type { Assignment } from "../../../../lib/tasks/statement.ts";
import type { Combinable, Combination, Need, Operation } from "../../engine/operation.ts";
import { run } from "../../engine/run.ts";
import type { Job } from "../../engine/table.ts";
import { type Transaction, transactionOn } from "../../rules/transaction.ts";

/** No file has this name. Those who take values queue for it, and so share a version. */
const MARKS = "\0identity";
/** Above the id of any column of a caller's rows. */
const FIRST_SERIES_ID = 2 ** 30;

/** A caller's rows with a value for each identity column that an insert leaves out. */
export interface NumberedRows {
  readonly rows: InputRows;
  readonly generated: readonly Field[];
  /** An insert's assignments, with those of the values. */
  complete(set: readonly Assignment[]): Assignment[];
}

/**
 * Takes the values that `inserts` need, one for each row, in a version of their own. From then on no writer of any
 * engine can get them, so the rows may commit at any later time.
 */
export async function numberRows(
  job: Job,
  fields: readonly Field[],
  rows: InputRows,
  inserts: readonly (readonly Assignment[])[],
): Promise<NumberedRows> {
  const identities = identityFields(fields);
  const given = identities.find(
    (field) => field.identity.isAlways && inserts.some((set) => assigns(set, field)),
  );
  if (given) {
    const detail = `${given.name} is GENERATED ALWAYS AS IDENTITY, so new rows must leave it out`;
    throw new LakegateError("SCHEMA_MISMATCH", detail);
  }
  const generated = identities.filter((field) => inserts.some((set) => !assigns(set, field)));
  if (generated.length === 0 || rows.rowCount === 0)
    return { rows, generated: [], complete: (set) => [...set] };
  const firsts = await takeValues(job, generated, rows.rowCount);
  const series = generated.map((target, index) => ({
    target,
    field: { id: FIRST_SERIES_ID + index, name: target.name, type: target.type, nullable: false },
    first: present(firsts[index], "a first value"),
    step: BigInt(target.identity.step),
  }));
  return {
    rows: {
      ...rows,
      fields: [...rows.fields, ...series.map(({ field }) => field)],
      series: series.map(({ first, step }) => ({ first, step })),
    },
    generated,
    complete: (set) => [
      ...set,
      ...series.flatMap(({ target, field }) =>
        assigns(set, target) ? [] : { column: [target], value: column([field], "source") },
      ),
    ],
  };
}

/** A row keeps its identity for life. */
export function assertKeepsIdentity(set: readonly Assignment[]): void {
  const name = set.find(({ column }) => column[0]?.identity)?.column[0]?.name;
  if (name !== undefined)
    throw new LakegateError("BAD_REQUEST", `${name} is an identity column, which cannot be updated`);
}

function assigns(set: readonly Assignment[], { id }: Field): boolean {
  return set.some(({ column }) => column[0]?.id === id);
}

/** Gives each column's first value. */
async function takeValues(job: Job, fields: readonly IdentityField[], count: number): Promise<bigint[]> {
  const { table, deferred } = job;
  if (deferred) return fields.map((field) => takeDeferred(table.head, deferred, field, count));
  const taking = new Taking(fields.map(physicalName), count);
  const { step } = await run(job, taking).catch((error: unknown) => {
    if (!hasReason(error, "OUTCOME_UNKNOWN")) throw error;
    // Whatever became of the values, the request has not committed.
    const detail = `identity values could not be taken: ${messageOf(error.cause)}`;
    throw new LakegateError("STORAGE_UNAVAILABLE", detail, { cause: error });
  });
  return fields.map((field) => {
    const mark = present(step?.snapshot.identityMarks?.get(physicalName(field)), "a high-water mark");
    return mark - BigInt(taking.countToMark - 1) * BigInt(field.identity.step);
  });
}

/** Nobody else can move a locked table's marks, so the version that ends the lock may. */
function takeDeferred(
  { identityMarks = new Map() }: Snapshot,
  taken: Alteration[],
  field: IdentityField,
  count: number,
): bigint {
  const name = physicalName(field);
  taken.push({ kind: "take-identity", column: name, count });
  const total = sumBy(taken, (each) =>
    each.kind === "take-identity" && each.column === name ? each.count : 0,
  );
  return markAfter(field, identityMarks.get(name), total) - BigInt(count - 1) * BigInt(field.identity.step);
}

/** Raises the marks from wherever they stand, so it conflicts with nothing. */
class Taking implements Operation, Combinable {
  readonly kind = "identity";
  readonly maxSize = 1_000;
  readonly isBlind = true;
  /** Its own values, and those of the others in its version that come after them. */
  countToMark = 0;
  readonly #columns: readonly string[];
  readonly #count: number;

  constructor(columns: readonly string[], count: number) {
    this.#columns = columns;
    this.#count = count;
  }

  async scope(): Promise<Need> {
    return { paths: new Set([MARKS]), reads: [], work: this };
  }

  plan(_job: Job, base: Snapshot): Transaction {
    return this.#transactionOf(base, [this]);
  }

  accepts(other: Combinable): boolean {
    return other instanceof Taking && isDeepStrictEqual(other.#columns, this.#columns);
  }

  async combine({ table }: Job, party: readonly Combinable[]): Promise<Combination> {
    return { transaction: this.#transactionOf(table.head, party as Taking[]), shares: party.map(() => ({})) };
  }

  #transactionOf(base: Snapshot, party: readonly Taking[]): Transaction {
    const count = sumBy(party, (each) => each.#count);
    let left = count;
    for (const each of party) {
      each.countToMark = left;
      left -= each.#count;
    }
    const alterations = this.#columns.map(
      (name) => ({ kind: "take-identity", column: name, count }) as const,
    );
    const members = [{ operation: "identity" }];
    return transactionOn(base, { label: "alter", updates: [{ kind: "alter", alterations }], members });
  }
}
