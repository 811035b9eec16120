import { countOf, intersection, type Positions } from "../../../lib/table/positions.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { NetChange } from "../../../lib/tasks/tasks.ts";
import { type Fragments, holds, NO_FRAGMENTS } from "./transaction.ts";

/** The fragments on the files as `head` holds them. Undefined unless only the deletes of thinned files have changed. */
export function onSameFiles(fragments: Fragments, head: Snapshot): Fragments | undefined {
  const thinned = fragments.thinned.flatMap(({ file, positions }) => {
    const current = head.files.get(file.path);
    return current ? [{ file: current, positions }] : [];
  });
  const areThere =
    thinned.length === fragments.thinned.length && fragments.removed.every((file) => holds(head, file));
  return areThere ? { ...fragments, thinned } : undefined;
}

/** `deleted` are the positions that each thinned file has lost already. */
export function areLive({ thinned }: Fragments, deleted: readonly Positions[]): boolean {
  return thinned.every(
    ({ positions }, index) => countOf(intersection(positions, deleted[index] as Positions)) === 0,
  );
}

/**
 * What a transaction adds once it is rebased by value. Its own files stay only if they carry over no row: beside a
 * winner's rewrite, such rows would be doubled.
 */
export function addedByValue({ added, rows }: Fragments, change: NetChange): Fragments {
  return change.cancelledRows === 0
    ? { ...NO_FRAGMENTS, added, rows }
    : { ...NO_FRAGMENTS, rows: change.added };
}
