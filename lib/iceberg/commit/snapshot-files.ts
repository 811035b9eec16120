import type { Environment } from "../../environment.ts";
import { unsupported } from "../../errors.ts";
import { METADATA_FOLDER } from "../catalog/metadata-files.ts";
import { type Manifest, manifestOf, RowIds } from "../manifest/manifest.ts";
import { type EntryEdits, planManifests } from "../manifest/plan.ts";
import { DATA } from "../manifest/records.ts";
import { encodeManifest, encodeManifestList, type SnapshotIdentity } from "../manifest/writer.ts";
import type { TablePaths } from "../metadata/paths.ts";
import type { SnapshotJson, TableMetadata } from "../metadata/shapes.ts";

/** A file that must be durable before the commit that names it is published. */
export interface NewObject {
  readonly path: string;
  readonly bytes: Uint8Array;
}

export interface SnapshotInputs {
  readonly metadata: TableMetadata;
  readonly paths: TablePaths;
  readonly identity: SnapshotIdentity;
  readonly edits: EntryEdits;
  /** The current snapshot's manifests. */
  readonly parent: readonly Manifest[];
  /** Manifests of the new snapshot that are already written. */
  readonly written?: readonly Manifest[];
}

/** Encodes the manifests and the list of the next snapshot on `main`. The snapshot lacks only its summary. */
export function encodeSnapshot(
  { metadata, paths, identity, edits, parent, written = [] }: SnapshotInputs,
  environment: Environment,
): { snapshot: SnapshotJson; manifests: Manifest[]; objects: NewObject[] } {
  const uuid = environment.uuid();
  const objects: NewObject[] = [];
  const { kept, drafts } = planManifests(metadata, parent, edits);
  const created = drafts.map((draft, index) => {
    const path = `${METADATA_FOLDER}/${uuid}-m${index}.avro`;
    const { manifest, bytes } = encodeManifest(metadata, draft, identity, { uri: paths.uriOf(path), uuid });
    objects.push({ path, bytes });
    return manifest;
  });
  const { manifests, lineage } = assignRowIds([...written, ...created, ...kept], metadata["next-row-id"]);
  const listPath = `${METADATA_FOLDER}/snap-${identity.snapshotId}-1-${uuid}.avro`;
  const snapshot: SnapshotJson = {
    "snapshot-id": identity.snapshotId,
    "parent-snapshot-id": metadata["current-snapshot-id"],
    "sequence-number": identity.sequenceNumber,
    "timestamp-ms": Math.max(environment.now(), metadata["last-updated-ms"]),
    "manifest-list": paths.uriOf(listPath),
    "schema-id": metadata["current-schema-id"],
    ...lineage,
  };
  objects.push({
    path: listPath,
    bytes: encodeManifestList(metadata["format-version"], snapshot, manifests, uuid),
  });
  return { snapshot, manifests, objects };
}

/** Gives row ids to every data file that has none, which after an upgrade is all of them. */
function assignRowIds(unassigned: Manifest[], firstRowId: bigint | undefined) {
  if (firstRowId === undefined) return { manifests: unassigned, lineage: {} };
  let next = firstRowId;
  const manifests = unassigned.map((manifest) => {
    const { record, entries } = manifest;
    if (record.content !== DATA || typeof record.first_row_id === "bigint") return manifest;
    const numbered = { ...record, first_row_id: next };
    const rowIds = new RowIds(numbered);
    const assigned = manifestOf(numbered, entries.chunks, rowIds);
    if (rowIds.uncounted !== undefined)
      throw unsupported(
        "row lineage",
        `cannot number the rows of ${rowIds.uncounted}, which the table has no count of; rewrite that file first`,
      );
    next = rowIds.next ?? next;
    return assigned;
  });
  return { manifests, lineage: { "first-row-id": firstRowId, "added-rows": next - firstRowId } };
}
