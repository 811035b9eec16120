import { type FileChange, haveSameDeletes } from "../../table/file.ts";
import { FileIndex } from "../../table/file-index.ts";
import { DeleteIndex, type FieldTypes } from "../deletes/delete-index.ts";
import { EntryList } from "../manifest/entry-list.ts";
import type { Manifest } from "../manifest/manifest.ts";
import { PackedChunk } from "../manifest/packed-chunk.ts";
import { DATA, DELETE_MANIFEST } from "../manifest/records.ts";
import type { TablePaths } from "../metadata/paths.ts";
import { IcebergFile } from "./data-file.ts";
import { filesInReach } from "./delete-reach.ts";
import { chunksOnlyIn, diffEntries, listedTwice } from "./entry-diff.ts";
import { ListedFiles } from "./listed-files.ts";
import { addChunk, addTotals, NO_TOTALS, type Totals } from "./totals.ts";

/** What one snapshot's manifests hold. */
export interface Contents {
  readonly manifests: readonly Manifest[];
  readonly files: FileIndex<IcebergFile>;
  readonly deletes: DeleteIndex;
  readonly totals: Totals;
}

export const NO_CONTENTS: Contents = {
  manifests: [],
  files: FileIndex.of(),
  deletes: DeleteIndex.EMPTY,
  totals: NO_TOTALS,
};

export interface ChangedContents {
  readonly contents: Contents;
  /** Called only by those who need them: a large table's first snapshot has one for every file. */
  changes(): FileChange[];
}

/**
 * The contents that a list of manifests gives, and how they differ from `before`. It compares live entries,
 * trusts no label or status, and costs as much as the chunks of entries that the two do not share.
 */
export function changeContents(
  before: Contents,
  manifests: readonly Manifest[],
  { paths, types }: { paths: TablePaths; types: FieldTypes },
): ChangedContents {
  const deletes = diffEntries(before.manifests, manifests, DELETE_MANIFEST);
  const { index, targets, unscoped } = before.deletes.with(deletes.removed, deletes.added, paths);
  const withDeletes = addTotals(addTotals(before.totals, deletes.added), deletes.removed, -1n);

  const first = before.files.size === 0 ? chunksOnlyIn(manifests, [], DATA) : [];
  if (first.some((chunk) => chunk instanceof PackedChunk)) {
    const files = FileIndex.of(new ListedFiles(new EntryList(first, listedTwice), index, types));
    return {
      contents: { manifests, files, deletes: index, totals: first.reduce(addChunk, withDeletes) },
      changes: () => Array.from(files.values(), (after) => ({ after })),
    };
  }

  const data = diffEntries(before.manifests, manifests, DATA);
  const removedPaths = new Set(data.removed.map((entry) => entry.path));
  const rebuilt = new Map<string, IcebergFile>();
  for (const entry of data.added) {
    if (before.files.get(entry.path) && !removedPaths.has(entry.path)) throw listedTwice(entry);
    rebuilt.set(entry.path, new IcebergFile(entry, index.applyingTo(entry, types)));
  }
  const revisit = (file: IcebergFile | undefined): void => {
    if (!file || removedPaths.has(file.path) || rebuilt.has(file.path)) return;
    const [held, applying] = [file.deleteEntries, index.applyingTo(file.entry, types)];
    if (held.length !== applying.length || held.some((entry, at) => entry !== applying[at]))
      rebuilt.set(file.path, new IcebergFile(file.entry, applying));
  };
  for (const path of targets) revisit(before.files.get(path));
  for (const file of filesInReach(before.files, unscoped, types)) revisit(file);

  const changes: FileChange[] = [];
  for (const path of removedPaths) if (!rebuilt.has(path)) changes.push({ before: before.files.get(path) });
  for (const after of rebuilt.values()) {
    const earlier = before.files.get(after.path);
    if (!earlier) changes.push({ after });
    else if (!haveSameDeletes(earlier, after)) changes.push({ before: earlier, after });
  }
  const files =
    before.files.size === 0 ? FileIndex.of(rebuilt) : before.files.with(removedPaths, rebuilt.values());
  const totals = addTotals(addTotals(withDeletes, data.added), data.removed, -1n);
  return { contents: { manifests, files, deletes: index, totals }, changes: () => changes };
}
