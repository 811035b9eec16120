import { groupBy, runsOf, sumBy } from "../collections.ts";
import { present } from "../errors.ts";
import type { ChangeSource } from "../tasks/lifecycle-tasks.ts";
import type { ImagePair } from "../tasks/rows.ts";
import type { Commit } from "./change.ts";
import { type FileReference, referenceTo } from "./file.ts";
import { taskRunsOf, taskWeightOf } from "./file-runs.ts";
import { partitionKey } from "./partition.ts";
import { childrenOf, type Field, formatType, isPrimitive, physicalName } from "./schema.ts";
import type { Layout, Snapshot } from "./snapshot.ts";

const BYTES_PER_TASK = 32 * 2 ** 20;

export interface Reading {
  readonly layout: Layout;
  readonly source: ChangeSource;
}

/** What to read, task by task, for the rows that a commit changed. `earlier` is the layout of the version before. */
export function readingsOf(
  commit: Pick<Commit, "changes" | "changeFiles" | "record">,
  earlier: Layout,
  layout: Layout,
): Reading[] {
  if (commit.record?.rowsUnchanged) return [];
  if (commit.changeFiles?.length) {
    return [...taskRunsOf(commit.changeFiles.map(referenceTo), BYTES_PER_TASK)].map((files) => ({
      layout,
      source: { kind: "change-files", files },
    }));
  }
  const pairs = commit.changes.map(({ before, after }) => ({
    before: before && referenceTo(before),
    after: after && referenceTo(after),
  }));
  if (onlyGrows(earlier.fields, layout.fields)) {
    // The commit may have removed the last equality deletes that name a dropped column.
    const retiredFields = [...(layout.retiredFields ?? []), ...(earlier.retiredFields ?? [])];
    return imageReadings(pairs, { ...layout, retiredFields });
  }
  // The removed rows may not fit the new columns, so they keep their own, and cancel only by position.
  const isRemoval = ({ after }: ImagePair): boolean => after === undefined;
  return [
    ...imageReadings(pairs.filter(isRemoval), earlier),
    ...imageReadings(
      pairs.filter((pair) => !isRemoval(pair)),
      layout,
    ),
  ];
}

/** Whether it is a restore that revives a column. That gives values to rows whose files it does not touch. */
export function bringsColumnsBack({ operation, record }: Commit, earlier: Layout, layout: Layout): boolean {
  const isRestore =
    operation === "RESTORE" || record?.members.some((member) => member.operation === "restore");
  return Boolean(isRestore) && hasMore(layout.fields, earlier.fields, layout.columnLookup);
}

/** Every row of one snapshot as a delete, and every row of the next as an insert. */
export function replacementReadings(earlier: Snapshot, later: Snapshot): Reading[] {
  const filesOf = ({ files }: Snapshot): FileReference[] => Array.from(files.values(), referenceTo);
  return [
    ...imageReadings(
      filesOf(earlier).map((before) => ({ before, after: undefined })),
      earlier.layout,
    ),
    ...imageReadings(
      filesOf(later).map((after) => ({ before: undefined, after })),
      later.layout,
    ),
  ];
}

/** Whether `fields` read anything from a file, at any depth, that `others` do not. */
function hasMore(
  fields: readonly Field[],
  others: readonly Field[],
  lookup: Layout["columnLookup"],
): boolean {
  return fields.some((field) => {
    const twin = others.find((each) =>
      lookup === "id" ? each.id === field.id : physicalName(each) === physicalName(field),
    );
    return !twin || hasMore(childrenOf(field.type), childrenOf(twin.type), lookup);
  });
}

function imageReadings(pairs: readonly ImagePair[], layout: Layout): Reading[] {
  const groupWeight = (group: readonly ImagePair[]): number =>
    sumBy(group, (pair) => taskWeightOf(fileOf(pair), BYTES_PER_TASK));
  return [...runsOf(cancellingGroups(pairs), BYTES_PER_TASK, groupWeight)].map((groups) => ({
    layout,
    source: { kind: "images", pairs: groups.flat() },
  }));
}

/** The smallest groups such that a row can cancel only within its own. */
function cancellingGroups(pairs: readonly ImagePair[]): ImagePair[][] {
  const isOneSpec = new Set(pairs.map((pair) => fileOf(pair).partition.spec.id)).size === 1;
  const groups = groupBy(pairs, (pair) => (isOneSpec ? partitionKey(fileOf(pair).partition) : ""));
  return [...groups.values()].flatMap((group) => {
    const isOneSided = group.every(({ before }) => !before) || group.every(({ after }) => !after);
    return isOneSided ? group.map((pair) => [pair]) : [group];
  });
}

/** Whether every earlier field is still there as it was, so that earlier files read the same. */
function onlyGrows(earlier: readonly Field[], later: readonly Field[]): boolean {
  return (
    earlier === later ||
    earlier.every((field) => {
      const { type } =
        later.find((each) => each.id === field.id && physicalName(each) === physicalName(field)) ?? {};
      if (type?.kind !== field.type.kind) return false;
      return isPrimitive(type)
        ? formatType(type) === formatType(field.type)
        : onlyGrows(childrenOf(field.type), childrenOf(type));
    })
  );
}

function fileOf({ before, after }: ImagePair): FileReference {
  return present(before ?? after, "a side to each change");
}
