import { present } from "../../../lib/errors.ts";
import type { FileReference } from "../../../lib/table/file.ts";
import { NO_POSITIONS, type Positions, positionsOf, union } from "../../../lib/table/positions.ts";
import type { Workspace } from "../workspace.ts";

/** How many positions wait as numbers before they are packed into bitmaps. */
const MAX_LOOSE_POSITIONS = 1_000_000;

/** The `_position`s of a query's rows, by the path of the file that `_slice` points to. */
export async function collectPositions(
  workspace: Workspace,
  query: string,
  files: readonly FileReference[],
): Promise<Map<string, Positions>> {
  const packed = new Map<string, Positions>();
  const loose = new Map<number, number[]>();
  let looseCount = 0;
  const pack = (): void => {
    for (const [slice, positions] of loose) {
      const { path } = present(files[slice], "a file for each slice");
      packed.set(path, union(packed.get(path) ?? NO_POSITIONS, positionsOf(positions)));
    }
    loose.clear();
    looseCount = 0;
  };
  const { connection } = workspace;
  await connection.startIntegers(`SELECT _slice::UINTEGER, _position::UINTEGER FROM (${query})`);
  for (
    let pairs = await connection.nextIntegers();
    pairs.length > 0;
    pairs = await connection.nextIntegers()
  ) {
    for (let at = 0; at < pairs.length; at += 2) {
      const slice = pairs[at] as number;
      if (!loose.has(slice)) loose.set(slice, []);
      loose.get(slice)?.push(pairs[at + 1] as number);
    }
    looseCount += pairs.length / 2;
    if (looseCount >= MAX_LOOSE_POSITIONS) pack();
  }
  pack();
  return packed;
}
