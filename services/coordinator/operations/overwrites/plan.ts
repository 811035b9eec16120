import { connected } from "../../../../lib/collections.ts";
import { type CommitMember, markAmong } from "../../../../lib/table/commit-record.ts";
import type { DataFile } from "../../../../lib/table/file.ts";
import type { Step } from "../../../../lib/table/format.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { holds } from "../../rules/transaction.ts";
import type { CopiedTransaction, Copy } from "./copies.ts";

// What to do about overwritten versions, as pure functions. A table should hold what its log gives without the
// retracted versions and the marks. A mark only makes up the difference, so a later one mends whatever befalls it.

export interface CopiedVersion extends Copy {
  readonly version: bigint;
}

/** One transaction of an acknowledged version. */
export interface Redo extends CopiedTransaction {
  /** The same on every coordinator. */
  readonly name: string;
  readonly version: bigint;
  readonly timeMs: number;
}

type Edits = Pick<CopiedTransaction, "added" | "removed" | "masked">;

export interface Situation {
  /** The log as it now is, from the first version that any repair in it concerns. */
  readonly steps: readonly Step[];
  readonly overwritten: readonly CopiedVersion[];
  /** Lakegate's versions among the steps. */
  readonly sound: readonly CopiedVersion[];
  /** Whether the transaction has been committed again already, or given up. */
  isSettled(redo: Redo): boolean;
}

export interface Plan {
  /** Versions that built on what was overwritten. The log has them, but they no longer mean what they did. */
  readonly retracted: ReadonlySet<bigint>;
  /** The overwritten versions that no mark in the log knows. */
  readonly unmarked: readonly bigint[];
  readonly needsMark: boolean;
  /** The versions that count, if the others have changed files. */
  readonly kept: readonly bigint[] | undefined;
  /** In their order. The transactions of one group share files, and commit as one or not at all. */
  readonly groups: readonly (readonly Redo[])[];
  /** Transactions that cannot come back, since another engine has built on a version that should be retracted. */
  readonly hopeless: readonly Redo[];
}

export function membersOf({ transactions }: Copy): CommitMember[] {
  return transactions.flatMap(({ members }) => members);
}

export function planRepair({ steps, overwritten, sound, isSettled }: Situation): Plan {
  const marks = steps.filter(({ commit }) => markAmong(commit.record?.members));
  const repairs = marks.flatMap(({ commit }) => markAmong(commit.record?.members)?.repair ?? []);
  const lostRepairs = overwritten.flatMap((copy) => markAmong(membersOf(copy))?.repair ?? []);
  const own = new Set(steps.flatMap(({ commit }) => (commit.record ? commit.version : [])));
  const earlier = new Set(
    [...repairs, ...lostRepairs]
      .flatMap(({ retracted }) => retracted.map(BigInt))
      .filter((each) => own.has(each)),
  );
  const known = new Set(repairs.flatMap((each) => each.overwritten.map(BigInt)));
  const unmarked = overwritten.map(({ version }) => version).filter((version) => !known.has(version));

  const openIn = (copy: CopiedVersion): Redo[] =>
    redosOf(copy).filter((each) => !markAmong(each.members) && !isSettled(each));
  const absent = new Set([...overwritten, ...sound.filter(({ version }) => earlier.has(version))]);
  const usurped = steps.filter(({ commit }) => unmarked.includes(commit.version)).flatMap(pathsIn);
  const later = sound.filter((copy) => !absent.has(copy) && copy.version > (overwritten[0]?.version ?? 0n));
  const tangled = connected([...absent, ...later], (copy) => [
    ...openIn(copy).flatMap(pathsOf),
    ...(unmarked.includes(copy.version) ? usurped : []),
  ])
    .filter((copies) => copies.some((copy) => absent.has(copy)))
    .flat()
    .sort((left, right) => Number(left.version - right.version));
  const fresh = new Set(tangled.filter((copy) => !absent.has(copy)).map(({ version }) => version));
  const groups = connected(tangled.flatMap(openIn), pathsOf);

  const retracted = new Set([...earlier, ...fresh]);
  if (isBuiltOn(steps, retracted, fresh)) {
    const onlyAdds = ({ version, removed, masked }: Redo): boolean =>
      !fresh.has(version) && removed.length + masked.length === 0;
    const hopeless = groups
      .filter((group) => !group.every(onlyAdds))
      .flat()
      .filter(({ version }) => !fresh.has(version));
    const harmless = groups.filter((group) => group.every(onlyAdds));
    return {
      retracted: new Set(),
      unmarked,
      needsMark: unmarked.length > 0,
      kept: undefined,
      groups: harmless,
      hopeless,
    };
  }
  const isLeftOut = (step: Step): boolean => retracted.has(step.commit.version) || marks.includes(step);
  const kept = steps.some((step) => isLeftOut(step) && step.commit.changes.length > 0)
    ? steps.filter((step) => !isLeftOut(step)).map(({ commit }) => commit.version)
    : undefined;
  return { retracted, unmarked, needsMark: unmarked.length + fresh.size > 0, kept, groups, hopeless: [] };
}

/**
 * Whether a version that stays has touched a file that a retracted one wrote, before a mark took that back. Lakegate's
 * own commits knew of earlier retractions, even where the mark is gone.
 */
function isBuiltOn(
  steps: readonly Step[],
  retracted: ReadonlySet<bigint>,
  fresh: ReadonlySet<bigint>,
): boolean {
  const writers = new Map<string, bigint>();
  for (const { commit } of steps) {
    const repair = markAmong(commit.record?.members)?.repair;
    if (repair) {
      const undone = new Set(repair.retracted.map(BigInt));
      for (const [path, version] of writers) if (undone.has(version)) writers.delete(path);
      continue;
    }
    for (const { before, after } of commit.changes) {
      const path = (before ?? after)?.path ?? "";
      const writer = writers.get(path);
      if (retracted.has(commit.version)) {
        if (after) writers.set(path, commit.version);
      } else if (writer !== undefined && (!commit.record || fresh.has(writer))) return true;
      else writers.delete(path);
    }
  }
  return false;
}

/**
 * The earliest version that holds the stored files of a group as its transactions found them, which is where their
 * validation starts. `unseen` are the versions whose changes they did not find.
 */
export function baseOf(
  group: readonly Redo[],
  first: Snapshot,
  steps: readonly Step[],
  unseen: ReadonlySet<bigint>,
): Snapshot | undefined {
  const { added, removed, masked } = netEdits(group);
  const own = new Set(added.map(({ path }) => path));
  const paths = [...removed, ...masked.map(({ path }) => path).filter((path) => !own.has(path))];
  if (paths.length === 0) return first;
  const found = new Map<string, DataFile | undefined>(paths.map((path) => [path, first.files.get(path)]));
  const earlier = steps.filter(({ commit }) => commit.version < (group.at(-1)?.version ?? 0n));
  for (const { commit } of earlier) {
    if (unseen.has(commit.version) || markAmong(commit.record?.members)) continue;
    for (const { after } of commit.changes) if (after && found.has(after.path)) found.set(after.path, after);
  }
  return [first, ...earlier.map(({ snapshot }) => snapshot)].find((snapshot) =>
    [...found.values()].every((file) => file && holds(snapshot, file)),
  );
}

/** Whether the log holds the copy's own commit in other bytes, as after a tool has spelled the file anew. */
export function isRespelled(copy: CopiedVersion, step: Step): boolean {
  const paths = new Set(pathsIn(step));
  const edited = pathsOf(netEdits(copy.transactions));
  return step.commit.record?.commitId === copy.commitId && edited.every((path) => paths.has(path));
}

export function redosOf({ version, commitId, timeMs, transactions }: CopiedVersion): Redo[] {
  return transactions.map((transaction, index) => ({
    ...transaction,
    version,
    timeMs,
    name: `${version}-${commitId}-${index}`,
  }));
}

/** What transactions do to files when they run one after another. */
export function netEdits(group: readonly CopiedTransaction[]): Edits {
  const added = new Map<string, CopiedTransaction["added"][number]>();
  const masked = new Map<string, CopiedTransaction["masked"][number]>();
  const removed: string[] = [];
  for (const transaction of group) {
    for (const file of transaction.added) added.set(file.path, file);
    for (const file of transaction.masked) masked.set(file.path, file);
    for (const path of transaction.removed) {
      masked.delete(path);
      if (!added.delete(path)) removed.push(path);
    }
  }
  return { added: [...added.values()], removed, masked: [...masked.values()] };
}

function pathsOf({ added, removed, masked }: Edits): string[] {
  return [...removed, ...[...added, ...masked].map(({ path }) => path)];
}

function pathsIn({ commit }: Step): string[] {
  return commit.changes.flatMap(({ before, after }) => (before ?? after)?.path ?? []);
}
