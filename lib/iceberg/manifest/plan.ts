import { groupBy, sumBy } from "../../collections.ts";
import { invariant, present } from "../../errors.ts";
import { hashOf } from "../../table/slot-table.ts";
import { resolveSpec } from "../metadata/partition-spec.ts";
import { isSwitchedOff } from "../metadata/properties.ts";
import type { TableMetadata } from "../metadata/shapes.ts";
import { entriesOf } from "./chunk.ts";
import { contentOf, type Entry, entryKey } from "./entry.ts";
import type { Manifest } from "./manifest.ts";
import { MAX_PLAIN_ENTRIES } from "./packed-chunk.ts";
import { DATA, DELETE_MANIFEST } from "./records.ts";
import { canCopy, type ManifestDraft } from "./writer.ts";

/** This many manifests of a like size become one, so an entry is copied a logarithmic number of times. */
const MERGE_FACTOR = 8;
/** A manifest with this many entries is left alone. Removing a file rewrites its manifest, so they stay small. */
const MIN_FULL_ENTRIES = 512;
/** In a large table manifests grow instead, so that the list stays about this long. */
const FULL_MANIFESTS = 128;

export interface EntryEdits {
  readonly added: readonly Entry[];
  /** Live in the parent snapshot. */
  readonly deleted: readonly Entry[];
  /** No manifest of the next snapshot has an entry for a deleted file, not even for these. */
  readonly scrubs?: boolean | undefined;
}

/** The manifests of one content and spec, and what changes in them. */
interface Group {
  readonly content: number;
  readonly specId: number;
  readonly added: Entry[];
  readonly deleted: Entry[];
}

/** Decides which of a parent's manifests the next snapshot keeps, and what its new ones hold. */
export function planManifests(
  metadata: TableMetadata,
  parent: readonly Manifest[],
  edits: EntryEdits,
): { kept: Manifest[]; drafts: ManifestDraft[] } {
  const kept = new Set(parent.filter((manifest) => manifest.entries.size > 0));
  const totalEntries = entriesIn(parent);
  const fullEntries = fullEntriesOf(parent);
  const merges = !isSwitchedOff(metadata.properties, "commit.manifest-merge.enabled");
  const scrubbed = new Set(
    edits.scrubs ? [...kept].filter(({ record }) => record.deleted_files_count > 0) : [],
  );
  const edited = groupEdits(edits, scrubbed);
  const groups = edited.length > 0 ? edited : crowdedGroups(metadata, parent);
  const drafts = groups.flatMap(({ content, specId, added, deleted }) => {
    const peers = [...kept].filter(
      ({ record }) => record.content === content && record.partition_spec_id === specId,
    );
    const gone = new Map(deleted.map(entryKey).map((key) => [key, hashOf(key)]));
    const leaving = new Map(peers.map((manifest) => [manifest, manifest.entries.slotsOf(gone)]));
    const isRewritten = (manifest: Manifest) => scrubbed.has(manifest) || leaving.get(manifest)?.length;
    const rewritten = peers.filter(isRewritten);
    const size = added.length + entriesIn(rewritten) - gone.size;
    const small = peers.filter((each) => each.entries.size < fullEntries && !isRewritten(each));
    const replaced = [...rewritten, ...(merges ? chooseMerges(small, size) : [])];
    const staying = replaced.flatMap((manifest) => {
      kept.delete(manifest);
      return manifest.entries.chunksWithout(leaving.get(manifest) ?? []);
    });
    const removedCount = entriesIn(replaced) - sumBy(staying, (chunk) => chunk.size);
    invariant(removedCount === deleted.length, "each removed file is listed once");
    const spec = resolveSpec(metadata, specId);
    const copied = staying.filter((chunk) => canCopy(chunk, metadata, spec));
    const existing = staying.flatMap((chunk) => (canCopy(chunk, metadata, spec) ? [] : entriesOf(chunk)));
    const isLarge = totalEntries + edits.added.length > MAX_PLAIN_ENTRIES;
    const draft = { spec, content, added, existing, copied, deleted: edits.scrubs ? [] : deleted, isLarge };
    return split(draft, fullEntries * MERGE_FACTOR);
  });
  return { kept: [...kept], drafts };
}

/** Whether one more small data manifest would start a merge. */
export function isMergeDue(metadata: TableMetadata, manifests: readonly Manifest[]): boolean {
  const peers = manifests.filter(
    ({ record, entries }) =>
      record.content === DATA &&
      record.partition_spec_id === metadata["default-spec-id"] &&
      entries.size < MIN_FULL_ENTRIES,
  );
  return (
    !isSwitchedOff(metadata.properties, "commit.manifest-merge.enabled") && chooseMerges(peers, 1).length > 0
  );
}

/** Where other engines have left more small manifests than merging does. A snapshot without edits merges these. */
export function crowdedGroups(metadata: TableMetadata, manifests: readonly Manifest[]): Group[] {
  if (isSwitchedOff(metadata.properties, "commit.manifest-merge.enabled")) return [];
  const fullEntries = fullEntriesOf(manifests);
  const small = manifests.filter(({ entries }) => entries.size > 0 && entries.size < fullEntries);
  const isCrowded = (peers: readonly Manifest[]): boolean =>
    [...groupBy(peers, ({ entries }) => levelOf(entries.size)).values()].some(
      ({ length }) => length >= MERGE_FACTOR,
    );
  return [...groupBy(small, ({ record }) => `${record.content} ${record.partition_spec_id}`).values()]
    .filter(isCrowded)
    .map(([first]) => present(first, "a manifest").record)
    .filter((record) => !resolveSpec(metadata, record.partition_spec_id).unknownTransform)
    .map((record) => ({ content: record.content, specId: record.partition_spec_id, added: [], deleted: [] }));
}

function fullEntriesOf(manifests: readonly Manifest[]): number {
  return Math.max(MIN_FULL_ENTRIES, Math.ceil(entriesIn(manifests) / FULL_MANIFESTS));
}

function groupEdits(edits: EntryEdits, scrubbed: Iterable<Manifest>): Group[] {
  const groups = new Map<string, Group>();
  const groupOf = (content: number, specId: number): Group => {
    const group = groups.get(`${content} ${specId}`) ?? { content, specId, added: [], deleted: [] };
    groups.set(`${content} ${specId}`, group);
    return group;
  };
  for (const side of ["added", "deleted"] as const) {
    for (const entry of edits[side])
      groupOf(contentOf(entry) === DATA ? DATA : DELETE_MANIFEST, entry.spec.model.id)[side].push(entry);
  }
  for (const { record } of scrubbed) groupOf(record.content, record.partition_spec_id);
  return [...groups.values()];
}

function entriesIn(manifests: readonly Manifest[]): number {
  return manifests.reduce((sum, manifest) => sum + manifest.entries.size, 0);
}

function levelOf(entries: number): number {
  return Math.floor(Math.log2(Math.max(1, entries)) / Math.log2(MERGE_FACTOR));
}

/** Like a carry in counting: the new manifest takes in every level that it would fill. */
function chooseMerges(candidates: readonly Manifest[], newEntries: number): Manifest[] {
  let chosen: Manifest[] = [];
  const levels = new Set(candidates.map((manifest) => levelOf(manifest.entries.size)));
  for (const level of [...levels].sort((left, right) => left - right)) {
    const peers = candidates.filter((manifest) => levelOf(manifest.entries.size) === level);
    const joins = levelOf(newEntries + entriesIn(chosen)) === level;
    if (peers.length + Number(joins) >= MERGE_FACTOR) chosen = chosen.concat(peers);
  }
  return chosen;
}

/** A copied chunk goes where its first entry would, so a manifest may be a little over the limit. */
function split(draft: ManifestDraft, maxEntries: number): ManifestDraft[] {
  const { added, existing, deleted } = draft;
  let total = added.length + existing.length + deleted.length;
  const copied = groupBy(draft.copied, ({ size }) => {
    total += size;
    return Math.floor((total - size) / maxEntries);
  });
  const drafts = Array.from({ length: Math.ceil(total / maxEntries) }, (_, index) => {
    const part = (entries: readonly Entry[], before: number) =>
      entries.slice(Math.max(0, index * maxEntries - before), Math.max(0, (index + 1) * maxEntries - before));
    return {
      ...draft,
      added: part(added, 0),
      existing: part(existing, added.length),
      deleted: part(deleted, added.length + existing.length),
      copied: copied.get(index) ?? [],
    };
  });
  return drafts.filter((each) =>
    [each.added, each.existing, each.deleted, each.copied].some(({ length }) => length > 0),
  );
}
