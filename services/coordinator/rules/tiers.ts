import { TRUE } from "../../../lib/expression/build.ts";
import { mayMatch } from "../../../lib/expression/prune.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import type { Commit } from "../../../lib/table/change.ts";
import type { DataFile, FileChange } from "../../../lib/table/file.ts";
import type { Isolation, Snapshot } from "../../../lib/table/snapshot.ts";
import type { Read } from "../../../lib/tasks/rows.ts";
import type { Conflict, Tier } from "./conflicts.ts";
import { isCompatible } from "./definition.ts";
import { type Depth, Overlap } from "./overlap.ts";
import { SETTINGS, settingOf } from "./settings.ts";
import { ownFiles, type Transaction } from "./transaction.ts";

const MAX_LABEL_CHARACTERS = 300;

/** A commit as far as the tiers need it, which a transaction ahead in a group is too. */
export type Winner = Pick<Commit, "changes" | "blindAppend"> & {
  readonly record?: { readonly rowsUnchanged?: boolean | undefined } | undefined;
};

export interface Suspicion {
  /** The changes that the row tier must read. */
  readonly changes: readonly FileChange[];
  readonly checksReads: boolean;
  /** What stands if the row tier gives no answer. None, if only an equal row in another file is in doubt. */
  readonly verdict: Conflict | undefined;
}

export type Screening =
  { readonly kind: "harmless"; readonly tier: Depth } | ({ readonly kind: "suspect" } & Suspicion);

/** The rows that a transaction depends on: its read set, and its own rows, which it deletes or changes. */
export interface Footprint {
  readonly reads: readonly Read[];
  /** The files that may hold its own rows by now. */
  readonly paths: ReadonlySet<string>;
  readonly overlap: Overlap;
  readonly isolation: Isolation;
  /** False if it only moves its own rows. */
  readonly removesRows: boolean;
  readonly deepestTier: Tier;
}

export function predicateRead(text: string, cover: Expression): Read {
  const label = text.length > MAX_LABEL_CHARACTERS ? `${text.slice(0, MAX_LABEL_CHARACTERS)}...` : text;
  return { kind: "predicate", label, cover, text };
}

export const WHOLE_TABLE = predicateRead("true", TRUE);

export function footprintOf({
  base,
  definition,
  reads,
  isolation,
  fragments,
  label,
}: Transaction): Footprint {
  const own = ownFiles(fragments);
  const isUnlike = reads.length + own.length > 0 && !isCompatible(base, definition);
  return {
    // Where it changes ids or types, its bounds cannot be held against those of a winner's files.
    reads: isUnlike ? [WHOLE_TABLE] : isolation === "snapshot" ? [] : reads,
    paths: new Set(own.map(({ path }) => path)),
    overlap: isUnlike
      ? new Overlap(
          base.layout,
          own.map((file) => base.files.get(file.path) ?? file),
        )
      : new Overlap(definition.layout, own),
    isolation: isUnlike ? "serializable" : isolation,
    removesRows: label !== "compact",
    deepestTier: settingOf(base, SETTINGS.tier),
  };
}

/** No winner can matter to it. */
export function isBlind({ reads, paths }: Footprint): boolean {
  return reads.length === 0 && paths.size === 0;
}

/** Takes a winner down the partition and statistics tiers. The footprint has followed the winners before it. */
export function screen(footprint: Footprint, winner: Winner): Screening {
  if (winner.record?.rowsUnchanged) return { kind: "harmless", tier: "partition" };
  const { reads, paths, overlap, deepestTier, isolation, removesRows } = footprint;
  const checksReads = reads.length > 0 && !(isolation === "write-serializable" && winner.blindAppend);
  const isOwn = ({ before }: FileChange): boolean => removesRows && !!before && paths.has(before.path);

  let changes = winner.changes;
  let depth: Depth = "partition";
  const readOf = (change: FileChange): Read | undefined =>
    checksReads
      ? reads.find(({ cover }) => sidesOf(change).some((file) => mayMatch(cover, file, depth)))
      : undefined;
  const mayHoldOwn = (change: FileChange): boolean =>
    isOwn(change) ||
    (removesRows &&
      deepestTier === "row" &&
      sidesOf(change).some((file) => overlap.mayShareRows(file, depth)));

  for (depth of deepestTier === "partition"
    ? (["partition"] as const)
    : (["partition", "statistics"] as const)) {
    // An added copy of an own row matters only where it may cancel a removed one.
    const checksOwn = changes.some((change) => change.before && mayHoldOwn(change));
    changes = changes.filter((change) => readOf(change) || (checksOwn && mayHoldOwn(change)));
    if (changes.length === 0) return { kind: "harmless", tier: depth };
  }

  const conflict = (change: Conflict["change"], found: FileChange | undefined): Conflict | undefined =>
    found && { change, path: (found.before ?? found.after)?.path ?? "", read: readOf(found), tier: depth };
  const removal = changes.find((change) => change.before && readOf(change));
  const verdict =
    conflict("own-row-removed", changes.find(isOwn)) ??
    conflict("removed", removal) ??
    conflict("added", changes.find(readOf));
  return { kind: "suspect", changes, checksReads, verdict };
}

/** A winner that took rows from an own file may have put them into any file that it added or gave rows back to. */
export function follow(footprint: Footprint, { changes }: Winner): Footprint {
  const { paths, overlap } = footprint;
  if (!changes.some(({ before }) => before && paths.has(before.path))) return footprint;
  const successors = changes.flatMap(({ after }) =>
    after && !paths.has(after.path) && overlap.mayShareRows(after, "statistics") ? after.path : [],
  );
  return successors.length > 0 ? { ...footprint, paths: new Set([...paths, ...successors]) } : footprint;
}

/** The live files that may hold the own rows. */
export function liveFiles({ paths }: Footprint, { files }: Snapshot): DataFile[] {
  return [...paths].flatMap((path) => files.get(path) ?? []);
}

/** Both sides of one path have the same partition and bounds that hold for its physical rows, or looser. */
export function sidesOf({ before, after }: FileChange): DataFile[] {
  return before && after ? [before, after] : [(before ?? after) as DataFile];
}
