import { mayMatch } from "../../../lib/expression/prune.ts";
import type { FileChange } from "../../../lib/table/file.ts";
import { partitionKey } from "../../../lib/table/partition.ts";
import type { Read } from "../../../lib/tasks/rows.ts";
import { sidesOf } from "./tiers.ts";

/** What a reservation is about. */
export interface Scope {
  /** The files that its holder takes rows from. */
  readonly paths: ReadonlySet<string>;
  readonly reads: readonly Read[];
}

export function shareFiles(left: Pick<Scope, "paths">, right: Pick<Scope, "paths">): boolean {
  const [few, many] =
    left.paths.size < right.paths.size ? [left.paths, right.paths] : [right.paths, left.paths];
  for (const path of few) if (many.has(path)) return true;
  return false;
}

/** Whether metadata leaves it open that the changes touch the scope's rows. */
export function mayDisturb(changes: readonly FileChange[], { paths, reads }: Scope): boolean {
  return changes.some(
    (change) =>
      (change.before !== undefined && paths.has(change.before.path)) ||
      reads.some(({ cover }) => sidesOf(change).some((file) => mayMatch(cover, file, "statistics"))),
  );
}

/** The files that take the place of any of these. Those of other partitions only came in the same version. */
export function successorsOf(paths: ReadonlySet<string>, changes: readonly FileChange[]): string[] {
  const gone = changes.flatMap(({ before, after }) =>
    before && !after && paths.has(before.path) ? before.partition : [],
  );
  if (gone.length === 0) return [];
  const [partitions, specs] = [new Set(gone.map(partitionKey)), new Set(gone.map(({ spec }) => spec.id))];
  return changes.flatMap(({ before, after }) =>
    after && !before && (partitions.has(partitionKey(after.partition)) || !specs.has(after.partition.spec.id))
      ? after.path
      : [],
  );
}
