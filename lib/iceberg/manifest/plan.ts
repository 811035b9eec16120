import { invariant } from "../../errors.ts";
import { resolveSpec } from "../metadata/partition-spec.ts";
import { isSwitchedOff } from "../metadata/properties.ts";
import type { TableMetadata } from "../metadata/shapes.ts";
import { contentOf, type Entry, entryKey, type Manifest } from "./manifest.ts";
import { DATA, DELETE_MANIFEST } from "./records.ts";
import type { ManifestDraft } from "./writer.ts";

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
}

/** Decides which of a parent's manifests the next snapshot keeps, and what its new ones hold. */
export function planManifests(
  metadata: TableMetadata,
  parent: readonly Manifest[],
  edits: EntryEdits,
): { kept: Manifest[]; drafts: ManifestDraft[] } {
  const kept = new Set(parent.filter((manifest) => manifest.entries.size > 0));
  const totalEntries = parent.reduce((sum, manifest) => sum + manifest.entries.size, 0);
  const fullEntries = Math.max(MIN_FULL_ENTRIES, Math.ceil(totalEntries / FULL_MANIFESTS));
  const merges = !isSwitchedOff(metadata.properties, "commit.manifest-merge.enabled");
  const drafts = groupEdits(edits).flatMap(({ content, specId, added, deleted }) => {
    const peers = [...kept].filter(
      ({ record }) => record.content === content && record.partition_spec_id === specId,
    );
    const gone = new Set(deleted.map(entryKey));
    const rewritten = peers.filter((manifest) => holdsAny(manifest, gone));
    const size = added.length + entriesIn(rewritten) - gone.size;
    const small = peers.filter((each) => each.entries.size < fullEntries && !rewritten.includes(each));
    const replaced = [...rewritten, ...(merges ? chooseMerges(small, size) : [])];
    const existing = replaced.flatMap((manifest) => {
      kept.delete(manifest);
      return [...manifest.entries].filter(([key]) => !gone.has(key)).map(([, entry]) => entry);
    });
    invariant(entriesIn(replaced) - existing.length === deleted.length, "each removed file is listed once");
    const spec = resolveSpec(metadata, specId);
    return split({ spec, content, added, existing, deleted }, fullEntries * MERGE_FACTOR);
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

function groupEdits(edits: EntryEdits) {
  const groups = new Map<string, { content: number; specId: number; added: Entry[]; deleted: Entry[] }>();
  for (const side of ["added", "deleted"] as const) {
    for (const entry of edits[side]) {
      const content = contentOf(entry) === DATA ? DATA : DELETE_MANIFEST;
      const specId = entry.spec.model.id;
      const group = groups.get(`${content} ${specId}`) ?? { content, specId, added: [], deleted: [] };
      groups.set(`${content} ${specId}`, group);
      group[side].push(entry);
    }
  }
  return [...groups.values()];
}

function holdsAny({ entries }: Manifest, keys: ReadonlySet<string>): boolean {
  const [fewer, more] = keys.size < entries.size ? [keys, entries] : [entries, keys];
  for (const key of fewer.keys()) if (more.has(key)) return true;
  return false;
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

function split(draft: ManifestDraft, maxEntries: number): ManifestDraft[] {
  const { added, existing, deleted } = draft;
  const total = added.length + existing.length + deleted.length;
  return Array.from({ length: Math.ceil(total / maxEntries) }, (_, index) => {
    const part = (entries: readonly Entry[], before: number) =>
      entries.slice(Math.max(0, index * maxEntries - before), Math.max(0, (index + 1) * maxEntries - before));
    return {
      ...draft,
      added: part(added, 0),
      existing: part(existing, added.length),
      deleted: part(deleted, added.length + existing.length),
    };
  });
}
