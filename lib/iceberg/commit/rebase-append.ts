import type { Environment } from "../../environment.ts";
import { PlainChunk } from "../manifest/chunk.ts";
import type { Entry } from "../manifest/entry.ts";
import { type Manifest, manifestOf } from "../manifest/manifest.ts";
import { isMergeDue } from "../manifest/plan.ts";
import type { ManifestReader, StoredManifest } from "../manifest/reader.ts";
import { ADDED, DATA, DELETED } from "../manifest/records.ts";
import type { SnapshotIdentity } from "../manifest/writer.ts";
import { snapshotsAfter, versionOf } from "../metadata/lookup.ts";
import type { SnapshotJson, TableMetadata } from "../metadata/shapes.ts";
import type { IcebergSnapshot } from "../snapshot/snapshot.ts";
import { summaryMetrics } from "../snapshot/summary.ts";
import { addTotals } from "../snapshot/totals.ts";
import { type CommitRequest, stale, type TableRequirement } from "../update/request.ts";
import { advanceMain } from "./next-version.ts";
import { encodeSnapshot, type NewObject } from "./snapshot-files.ts";

/** Streaming writers check for their own earlier commits before each try, which a rebase would get around. */
const STREAMING_MARKER = /^(flink\.|kafka\.connect\.|spark\.sql\.streaming\.)/;

function isAboutMain(requirement: TableRequirement): boolean {
  return requirement.type === "assert-ref-snapshot-id" && requirement.ref === "main";
}

/** The snapshot of a request that only appends to `main`, on a parent that others have since built on. */
export function staleAppendIn(request: CommitRequest, metadata: TableMetadata): SnapshotJson | undefined {
  const [add, move, ...rest] = request.updates;
  if (add?.action !== "add-snapshot" || move?.action !== "set-snapshot-ref" || rest.length > 0)
    return undefined;
  const { snapshot } = add;
  const { "parent-snapshot-id": parent, summary = {} } = snapshot;
  // One that does not care where `main` is replaces the table, whatever its label.
  const isAppend =
    request.requirements.some(isAboutMain) &&
    move["ref-name"] === "main" &&
    move["snapshot-id"] === snapshot["snapshot-id"] &&
    summary.operation === "append" &&
    !Object.keys(summary).some((key) => STREAMING_MARKER.test(key));
  const isStale =
    parent !== metadata["current-snapshot-id"] || versionOf(snapshot) <= metadata["last-sequence-number"];
  const fits =
    metadata["format-version"] > 1 &&
    (snapshot["schema-id"] ?? metadata["current-schema-id"]) === metadata["current-schema-id"];
  return isAppend && isStale && fits && snapshotsAfter(metadata, parent) ? snapshot : undefined;
}

/** The same append on top of `base`: its id and its manifests, under a new manifest list. */
export async function rebaseAppend(
  base: IcebergSnapshot,
  request: CommitRequest,
  append: SnapshotJson,
  { reader, environment }: { reader: ManifestReader; environment: Environment },
): Promise<{ request: CommitRequest; objects: NewObject[] }> {
  const { metadata } = base.state;
  const identity = {
    snapshotId: append["snapshot-id"],
    sequenceNumber: metadata["last-sequence-number"] + 1n,
  };
  const written: Manifest[] = [];
  const copied: Entry[] = [];
  // Merging needs a manifest of Lakegate's own to merge into.
  const isCrowded = isMergeDue(metadata, base.contents.manifests);
  for (const listed of await reader.list(append)) {
    if (listed.added_snapshot_id !== identity.snapshotId) continue;
    const manifest = await reader.manifest({ ...listed, first_row_id: null });
    const added = addedEntries(manifest, identity);
    if (added.length > 0 && canKeep(manifest) && !isCrowded)
      written.push(renumber(manifest, added, identity));
    else for (const entry of added) copied.push(entry);
  }
  const added = [...written.flatMap((manifest) => [...manifest.entries.values()]), ...copied];
  const live = added.find((entry) => base.files.get(entry.path));
  if (live) throw stale(`${live.path} is already in the table`);
  const { snapshot, objects } = encodeSnapshot(
    {
      metadata,
      paths: reader.paths,
      identity,
      edits: { added: copied, deleted: [] },
      parent: base.contents.manifests,
      written,
    },
    environment,
  );
  const metrics = summaryMetrics({ added, deleted: [] }, addTotals(base.contents.totals, added));
  const rebased = { ...snapshot, summary: { ...append.summary, ...metrics } };
  const requirements = request.requirements.filter((requirement) => !isAboutMain(requirement));
  requirements.push({
    type: "assert-ref-snapshot-id",
    ref: "main",
    "snapshot-id": base.json?.["snapshot-id"] ?? null,
  });
  return { request: { requirements, updates: advanceMain(metadata, rebased) }, objects };
}

/** The label `append` is the client's word; the manifest shows whether it is true. */
function addedEntries(
  { record, rows }: StoredManifest,
  { snapshotId, sequenceNumber }: SnapshotIdentity,
): Entry[] {
  const own = rows.filter(({ entry }) => entry.snapshotId === snapshotId);
  if (own.some((row) => row.record.status === DELETED || record.content !== DATA)) {
    throw stale(`snapshot ${snapshotId} is labelled an append but removes rows, so it cannot be rebased`);
  }
  return own.map(({ entry }) => ({
    ...entry,
    sequenceNumber,
    fileSequenceNumber: sequenceNumber,
    firstRowId: undefined,
  }));
}

/** True if it holds only new files, which inherit all that depends on their place in history. */
function canKeep({ record: manifest, rows }: StoredManifest): boolean {
  return rows.every(
    ({ record, entry }) =>
      record.status === ADDED &&
      entry.snapshotId === manifest.added_snapshot_id &&
      (record.sequence_number ?? record.file_sequence_number ?? entry.firstRowId) === undefined,
  );
}

function renumber({ record }: Manifest, entries: Entry[], { sequenceNumber }: SnapshotIdentity): Manifest {
  return manifestOf({ ...record, sequence_number: sequenceNumber, min_sequence_number: sequenceNumber }, [
    new PlainChunk(entries),
  ]);
}
