import { type FileChange, haveSameDeletes } from "../../table/file.ts";
import { FileIndex } from "../../table/file-index.ts";
import { DeleteIndex, type FieldTypes } from "../deletes/delete-index.ts";
import type { Entry, Manifest } from "../manifest/manifest.ts";
import { DATA, DELETE_MANIFEST } from "../manifest/records.ts";
import { corrupt } from "../metadata/lookup.ts";
import type { TablePaths } from "../metadata/paths.ts";
import { IcebergFile } from "./data-file.ts";
import { addTotals, NO_TOTALS, type Totals } from "./totals.ts";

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

/**
 * The contents that a list of manifests gives, and how they differ from `before`. It compares live entries,
 * trusts no label or status, and costs as much as the manifests that the two do not share.
 */
export function changeContents(
  before: Contents,
  manifests: readonly Manifest[],
  { paths, types }: { paths: TablePaths; types: FieldTypes },
): { contents: Contents; changes: FileChange[] } {
  const data = diffEntries(before.manifests, manifests, DATA);
  const deletes = diffEntries(before.manifests, manifests, DELETE_MANIFEST);
  const { index, targets, inScope } = before.deletes.with(deletes.removed, deletes.added, paths);

  const removedPaths = new Set(data.removed.map((entry) => entry.path));
  const rebuilt = new Map<string, IcebergFile>();
  const rebuild = (entry: Entry) =>
    rebuilt.set(entry.path, new IcebergFile(entry, index.applyingTo(entry, types)));
  for (const entry of data.added) {
    if (before.files.get(entry.path) && !removedPaths.has(entry.path)) throw listedTwice(entry);
    rebuild(entry);
  }
  const revisit = (file: IcebergFile | undefined): void => {
    if (file && !removedPaths.has(file.path) && !rebuilt.has(file.path)) rebuild(file.entry);
  };
  for (const path of targets) revisit(before.files.get(path));
  if (inScope) for (const file of before.files.values()) if (inScope(file.entry)) revisit(file);

  const changes: FileChange[] = [];
  for (const path of removedPaths) if (!rebuilt.has(path)) changes.push({ before: before.files.get(path) });
  for (const after of rebuilt.values()) {
    const earlier = before.files.get(after.path);
    if (!earlier) changes.push({ after });
    else if (!haveSameDeletes(earlier, after)) changes.push({ before: earlier, after });
  }
  const files =
    before.files.size === 0 ? FileIndex.of(rebuilt) : before.files.with(removedPaths, rebuilt.values());
  const grown = addTotals(before.totals, [...data.added, ...deletes.added]);
  const totals = addTotals(grown, [...data.removed, ...deletes.removed], -1n);
  return { contents: { manifests, files, deletes: index, totals }, changes };
}

/** An entry that only moved to another manifest is on neither side. */
function diffEntries(before: readonly Manifest[], after: readonly Manifest[], content: number) {
  const removed = entriesOnlyIn(before, after, content);
  const added: Entry[] = [];
  for (const [key, entry] of entriesOnlyIn(after, before, content)) {
    const earlier = removed.get(key);
    if (earlier && isSameFile(earlier, entry)) removed.delete(key);
    else added.push(entry);
  }
  return { removed: [...removed.values()], added };
}

function entriesOnlyIn(manifests: readonly Manifest[], others: readonly Manifest[], content: number) {
  const shared = new Set(others);
  const entries = new Map<string, Entry>();
  for (const manifest of manifests) {
    if (manifest.record.content !== content || shared.has(manifest)) continue;
    for (const [key, entry] of manifest.entries) {
      if (entries.has(key)) throw listedTwice(entry);
      entries.set(key, entry);
    }
  }
  return entries;
}

function isSameFile(left: Entry, right: Entry): boolean {
  return (
    left.sequenceNumber === right.sequenceNumber &&
    left.firstRowId === right.firstRowId &&
    left.spec.model.id === right.spec.model.id &&
    left.file.file_path === right.file.file_path
  );
}

function listedTwice(entry: Entry): Error {
  return corrupt(`a snapshot lists ${entry.path} twice`);
}
