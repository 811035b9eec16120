import { hasReason, unsupported } from "../../errors.ts";
import { confine, normalizeLocation } from "../../storage/location.ts";
import type { Storage } from "../../storage/storage.ts";
import type { DataFile, FileChange } from "../../table/file.ts";
import type { SizedFile } from "../../table/file-presence.ts";
import { type Entry, entryKey } from "../manifest/entry.ts";
import { snapshotsById, versionOf } from "../metadata/lookup.ts";
import { TablePaths } from "../metadata/paths.ts";
import type { TableMetadata } from "../metadata/shapes.ts";
import { IcebergFile } from "../snapshot/data-file.ts";
import { SnapshotLoader } from "../snapshot/loader.ts";
import type { IcebergSnapshot } from "../snapshot/snapshot.ts";
import { RECORD_KEY } from "../snapshot/summary.ts";
import { addedSnapshots, type CommitRequest, invalid } from "./request.ts";

/** What the protocol allows but a table of Lakegate's, at `root`, does not. */
export function checkClientRequest(request: CommitRequest, root: string): void {
  // Validation believes what a commit record says, so only Lakegate writes one.
  if (addedSnapshots(request).some((snapshot) => snapshot.summary?.[RECORD_KEY] !== undefined)) {
    throw invalid(`the summary key ${RECORD_KEY} is reserved`);
  }
  for (const update of request.updates) {
    if (update.action === "set-location" && normalizeLocation(update.location) !== root) {
      throw unsupported("set-location", `cannot move the table from ${root}`);
    }
  }
}

/**
 * A snapshot that replaces the table has no parent, so the protocol lets it keep a sequence number that others took
 * meanwhile. Here that number is the version, which must name one snapshot only, so it gets the next.
 */
export function renumberReplacement(request: CommitRequest, metadata: TableMetadata): CommitRequest {
  const [snapshot, ...others] = addedSnapshots(request);
  const last = metadata["last-sequence-number"];
  const isReplacement = snapshot && snapshot["parent-snapshot-id"] === undefined && others.length === 0;
  if (!isReplacement || last === 0n || versionOf(snapshot) > last) return request;
  const updates = request.updates.map((update) =>
    update.action === "add-snapshot"
      ? { ...update, snapshot: { ...snapshot, "sequence-number": last + 1n } }
      : update,
  );
  return { ...request, updates };
}

export interface Inspection {
  readonly after: IcebergSnapshot;
  readonly changes: readonly FileChange[];
  /** The data and delete files that `main` would gain. */
  readonly files: readonly SizedFile[];
}

/**
 * Reads the table that a client's commit would make, so that none lands which Lakegate could not open afterwards.
 * `before` is absent for a new table.
 */
export async function inspectClientCommit(
  storage: Storage,
  root: string,
  metadata: TableMetadata,
  before?: IcebergSnapshot,
): Promise<Inspection> {
  try {
    const paths = new TablePaths(root, metadata);
    const known = before && snapshotsById(before.state.metadata);
    for (const { "snapshot-id": id, "manifest-list": list, manifests = [] } of metadata.snapshots) {
      if (known?.has(id)) continue;
      for (const uri of list === undefined ? manifests : [list])
        await confine(storage, root, paths.pathOf(uri));
    }
    const loaded = await new SnapshotLoader(storage, root).change(
      { metadata, metadataLocation: undefined },
      before,
    );
    const [after, changes] = [loaded.snapshot, loaded.changes()];
    const files = changes.flatMap((change) => {
      const held = new Set(entriesOf(change.before).map(entryKey));
      const gained = entriesOf(change.after).filter((entry) => !held.has(entryKey(entry)));
      return gained.map(({ path, file }) => ({ path, sizeBytes: Number(file.file_size_in_bytes) }));
    });
    return { after, changes, files };
  } catch (error) {
    throw hasReason(error, "TABLE_CORRUPT")
      ? invalid(`the commit would break the table: ${error.detail}`)
      : error;
  }
}

function entriesOf(file: DataFile | undefined): Entry[] {
  return file instanceof IcebergFile ? [file.entry, ...file.deleteEntries] : [];
}
