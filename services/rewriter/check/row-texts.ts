import { groupBy } from "../../../lib/collections.ts";
import { present } from "../../../lib/errors.ts";
import { positionsOf } from "../../../lib/table/positions.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import type { Finding, TaskInput } from "../../../lib/tasks/tasks.ts";
import { readCarried } from "../carried.ts";
import { rowJson } from "../columns.ts";
import { readSlices } from "../read/slices.ts";
import type { Checking } from "./candidates.ts";
import type { Match } from "./sums.ts";

const MAX_ROW_CHARACTERS = 1_000;

/** A row as JSON, for people. */
export function rowText({ fields }: Layout): string {
  return `left(${rowJson(fields)}, ${MAX_ROW_CHARACTERS})`;
}

/** The rows with their `_text`, its `_rank` among the distinct texts, from 1, and how many of those there are, `_of`. */
export function rankedTexts(layout: Layout, from: string): string {
  return `(SELECT *, max(_rank) OVER () AS _of FROM (
    SELECT *, dense_rank() OVER (ORDER BY _text) AS _rank FROM (SELECT *, ${rowText(layout)} AS _text FROM ${from})))`;
}

/** The row of each match, and how to find it later. It is read again, which only a conflict need pay for. */
export async function rowTexts(
  { workspace, layout }: Checking,
  winners: TaskInput<"check">["winners"],
  matches: readonly Match[],
): Promise<Map<Match, Pick<Finding, "row" | "at">>> {
  const texts = new Map<Match, Pick<Finding, "row" | "at">>();
  for (const same of groupBy(matches, ({ side }) => ("file" in side ? side.file.path : side)).values()) {
    const { side } = present(same[0], "a match");
    const positions = same.map(({ position }) => position);
    const isAdded = side.weight > 0;
    let query: string;
    if ("file" in side) {
      const slice = { file: side.file, keep: "only", positions: positionsOf(positions) } as const;
      query = `SELECT _position, ${rowText(layout)} FROM ${await readSlices(workspace, layout, [slice])}`;
    } else {
      const known = present(winners[side.winner]?.known, "a known change");
      const rows = isAdded ? known.added : known.removed;
      query = `
        SELECT _position, _text, _rank, _of FROM ${rankedTexts(layout, await readCarried(workspace, layout, rows))}
        WHERE _part = ${rows.parts.indexOf(side.part)} AND _position IN (${positions.join(", ")})`;
    }
    const byPosition = new Map(
      (await workspace.rows(query)).map(([position, ...rest]) => [Number(position), rest]),
    );
    for (const match of same) {
      const { position } = match;
      const [text, rank, of] = present(byPosition.get(position), "a matched row");
      const at = "file" in side ? { position } : { isAdded, rank: Number(rank), of: Number(of) };
      texts.set(match, { row: String(text), at });
    }
  }
  return texts;
}
