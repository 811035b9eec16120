import { Isolation } from "../../clients/typescript/index.ts";

/** An id and a value. Rows may repeat. */
export type ModelRow = [number, number];

export interface ModelTransaction {
  readonly readVersion: bigint;
  readonly isolation: Isolation;
  readonly reads: (row: ModelRow) => boolean;
  readonly removed: readonly ModelRow[];
  readonly added: readonly ModelRow[];
  readonly isBlind: boolean;
}

/** By row, how many copies a change adds; negative for those it removes. No entry is 0. */
function signed(removed: readonly ModelRow[], added: readonly ModelRow[]): Map<string, number> {
  const sums = new Map<string, number>();
  for (const row of removed) sums.set(String(row), (sums.get(String(row)) ?? 0) - 1);
  for (const row of added) sums.set(String(row), (sums.get(String(row)) ?? 0) + 1);
  return new Map([...sums].filter(([, sum]) => sum !== 0));
}

const parse = (key: string) => key.split(",").map(Number) as ModelRow;

/** A table as a list of row lists, with the conflict rules said in the plainest way. It knows no files. */
export class RowModel {
  readonly versions: { version: bigint; rows: ModelRow[]; isBlind: boolean }[];

  constructor(version: bigint, rows: ModelRow[]) {
    this.versions = [{ version, rows, isBlind: true }];
  }

  get rows(): ModelRow[] {
    return this.versions[this.versions.length - 1].rows;
  }

  /** The reason and the winner that refuse the transaction, if any do. */
  conflictOf(transaction: ModelTransaction): { reason: string; winningVersion: string } | undefined {
    const own = signed(transaction.removed, transaction.added);
    for (const [index, winner] of this.versions.entries()) {
      if (winner.version <= transaction.readVersion) continue;
      const changes = [...signed(this.versions[index - 1].rows, winner.rows)];
      const ignoresReads =
        transaction.isolation === Isolation.SNAPSHOT ||
        (transaction.isolation === Isolation.WRITE_SERIALIZABLE && winner.isBlind);
      const read = ignoresReads ? [] : changes.filter(([key]) => transaction.reads(parse(key)));
      const reason =
        (changes.some(([key, sum]) => sum < 0 && (own.get(key) ?? 0) < 0) && "CONCURRENT_DELETE_DELETE") ||
        (read.some(([, sum]) => sum < 0) && "CONCURRENT_DELETE_READ") ||
        (read.length > 0 && "CONCURRENT_APPEND");
      if (reason) return { reason, winningVersion: String(winner.version) };
    }
    return undefined;
  }

  apply(version: bigint, { removed, added, isBlind }: ModelTransaction): void {
    if (version === this.versions[this.versions.length - 1].version) return;
    const counts = signed(removed, [...this.rows, ...added]);
    const rows = [...counts].flatMap(([key, count]) => Array.from({ length: count }, () => parse(key)));
    this.versions.push({ version, rows, isBlind });
  }
}
