import type { Intent } from "../checker/history.ts";
import { between, type Row } from "../checker/rows.ts";
import type { Run } from "../run.ts";
import type { Random } from "../world/random.ts";
import { someRows } from "./choices.ts";
import { addFragments, job } from "./jobs.ts";
import { appendOf, byName, statement, transaction } from "./statements.ts";

/** What an epoch holds, and what that means. */
export interface EpochContent {
  readonly fields: object;
  readonly intent: Intent;
  /** The files of the caller's own that it adds, whatever happens to the table meanwhile. */
  readonly paths?: readonly string[];
  /** It read the table, so it can be refused, and cannot be prepared ahead. */
  readonly isReading?: boolean;
  readonly reservesMs?: number;
}

type Key = "id" | "s";
type Maker = (run: Run, random: Random, name: string) => EpochContent;

function keyed(
  run: Run,
  changes: readonly (Row & { op: string })[],
  dedupsInserts: boolean,
  keys: readonly Key[] = ["id"],
): EpochContent {
  const deletesKey = ({ op }: { op: string }) => dedupsInserts || op !== "c";
  const effect = (before: readonly Row[]) => {
    let rows = before;
    for (const change of changes) {
      if (deletesKey(change)) rows = rows.filter((row) => keys.some((key) => row[key] !== change[key]));
      if (change.op !== "d") rows = [...rows, change];
    }
    return between(before, rows);
  };
  const fields = { rows: run.table.input(changes), operationColumn: "op" };
  return { fields, intent: { reads: [], isBlind: !changes.some(deletesKey), effect: byName(effect) } };
}

const stream =
  (dedupsInserts: boolean, keys?: readonly Key[]): Maker =>
  (run, random) => {
    const rows = [...someRows(random), ...someRows(random)];
    return keyed(
      run,
      rows.map((row) => ({ ...row, s: row.s ?? "a", op: random.pick(["c", row.id % 2 ? "u" : "r", "d"]) })),
      dedupsInserts,
      keys,
    );
  };

const chunk: Maker = (run, random, name) => {
  const content = keyed(
    run,
    someRows(random).map((row) => ({ ...row, op: "c" })),
    true,
  );
  return { ...content, fields: { ...content.fields, backfillChunk: name } };
};

const rows: Maker = (run, random) => {
  const { fields, intent } = appendOf(run, someRows(random));
  return { fields, intent: { ...intent, isFree: false } };
};

export const files: Maker = (run, random) => {
  const added = someRows(random);
  const fragments = addFragments(run, random, added, run.table.observer.versions[0].definition);
  const paths = fragments.map(({ kind }) => (kind.value as { path: string }).path);
  return {
    fields: { fragments },
    paths,
    intent: { reads: [], isBlind: true, effect: () => ({ removed: [], added }) },
  };
};

const reading: Maker = (run, random) => {
  const { method, fields, intent } = random.pick([statement, transaction, job])(run, random);
  const seconds = random.pick([0, 1, 30]);
  const content = method === "commit" ? fields : { statement: { case: method, value: fields } };
  return {
    fields: { ...content, reserveFor: { seconds: BigInt(seconds) } },
    intent: { ...intent, isFree: false },
    isReading: true,
    reservesMs: seconds * 1_000,
  };
};

/** The writers' names, with how they are opened and the epochs that they send. */
export const WRITERS: Record<string, { opening: object; makers: Maker[] }> = {
  stream: { opening: { keyColumns: ["id"] }, makers: [stream(true)] },
  textual: { opening: { keyColumns: ["s", "id"] }, makers: [stream(true, ["s", "id"])] },
  promising: { opening: { keyColumns: ["id"], insertsAreNew: true }, makers: [stream(false)] },
  backfill: { opening: { keyColumns: ["id"] }, makers: [chunk] },
  reader: { opening: {}, makers: [reading] },
  loader: { opening: {}, makers: [rows, files, files, reading, reading] },
};
