import { invariant, present } from "../../errors.ts";
import type { MaskedFile, NewEqualityDeletes, TableChange } from "../../table/change.ts";
import type { NewFile } from "../../table/file.ts";
import { FRAME_BYTES } from "../../table/vector.ts";
import { contentOf, type Entry, entryKey } from "../manifest/entry.ts";
import { writeMetrics } from "../manifest/metrics.ts";
import type { EntryEdits } from "../manifest/plan.ts";
import {
  DATA,
  EQUALITY_DELETES,
  FILE_PATH_FIELD_ID,
  type FileRecord,
  POSITION_DELETES,
} from "../manifest/records.ts";
import type { SnapshotIdentity } from "../manifest/writer.ts";
import { type ResolvedSpec, resolveSpec } from "../metadata/partition-spec.ts";
import { fieldTypes } from "../metadata/schema.ts";
import type { TableMetadata } from "../metadata/shapes.ts";
import { filesInReach } from "../snapshot/delete-reach.ts";
import type { IcebergSnapshot } from "../snapshot/snapshot.ts";

/** The spec of equality deletes that apply to every partition. */
export function globalSpecId(metadata: TableMetadata): number | undefined {
  return metadata["partition-specs"].find((spec) => spec.fields.length === 0)?.["spec-id"];
}

/** The entries that a change adds to the manifests, and those that it marks deleted. */
export function entryEditsOf(
  base: IcebergSnapshot,
  metadata: TableMetadata,
  change: TableChange,
  { snapshotId, sequenceNumber }: SnapshotIdentity,
): EntryEdits {
  const { paths, measuredColumns } = base.definition;
  const entry = (
    path: string,
    place: Pick<Entry, "spec" | "partition">,
    file: Omit<FileRecord, "file_path">,
  ) => ({
    path,
    file: { ...file, file_path: paths.uriOf(path) },
    spec: place.spec,
    partition: place.partition,
    snapshotId,
    sequenceNumber,
    fileSequenceNumber: sequenceNumber,
    firstRowId: undefined,
  });
  const measure = (file: NewFile | NewEqualityDeletes) => ({
    file_format: (("encoding" in file && file.encoding) || "parquet").toUpperCase(),
    record_count: BigInt(file.rowCount),
    file_size_in_bytes: BigInt(file.sizeBytes),
    ...writeMetrics(file.rowCount, file.columns, measuredColumns),
  });
  const data = change.added.map((file) => {
    const spec = resolveSpec(metadata, file.partition.spec.id);
    const order = file.ordered && { sort_order_id: Number(file.ordered.by) };
    return entry(
      file.path,
      { spec, partition: tupleOf(file, spec) },
      { ...measure(file), ...order, content: DATA },
    );
  });
  const positions = change.masked.map((masked) => {
    const target = liveFile(base, masked.file.path).entry;
    return entry(masked.deletes.path, target, positionRecord(masked, target, metadata["format-version"]));
  });
  const keys = (change.equalityDeletes ?? []).map((file) => {
    invariant(file.fieldIds.length > 0, "equality deletes name a column");
    const spec = resolveSpec(metadata, present(globalSpecId(metadata), "a spec without fields"));
    const record = { ...measure(file), content: EQUALITY_DELETES, equality_ids: file.fieldIds };
    return entry(file.path, { spec, partition: [] }, record);
  });
  const removed = change.removed.map((file) => liveFile(base, file.path).entry);
  return {
    added: [...data, ...positions, ...keys],
    deleted: [...removed, ...obsoleteDeletes(base, change)],
    scrubs: change.scrubs,
  };
}

function liveFile(base: IcebergSnapshot, path: string) {
  return present(base.files.get(path), `a live file ${path}`);
}

function tupleOf({ path, partition }: NewFile, spec: ResolvedSpec): Entry["partition"] {
  invariant(
    partition.values.length === spec.model.fields.length,
    `${path} has a value for each partition field`,
  );
  return spec.columns.map(({ field }) =>
    field ? (partition.values[spec.model.fields.indexOf(field)] ?? null) : null,
  );
}

function positionRecord({ deletes }: MaskedFile, target: Entry, formatVersion: number) {
  const { vector } = deletes;
  invariant(
    Boolean(vector) === formatVersion >= 3,
    "deletes are vectors from format version 3 on, and not before",
  );
  const record = {
    content: POSITION_DELETES,
    record_count: BigInt(deletes.rowCount),
    file_size_in_bytes: BigInt(deletes.fileSizeBytes),
    referenced_data_file: target.file.file_path,
  };
  if (vector) {
    const size = BigInt(vector.sizeBytes + FRAME_BYTES);
    return {
      ...record,
      file_format: "PUFFIN",
      content_offset: BigInt(vector.offset),
      content_size_in_bytes: size,
    };
  }
  // Equal bounds say the same as `referenced_data_file`, to readers that are older than it.
  const bounds = [{ key: FILE_PATH_FIELD_ID, value: Buffer.from(target.file.file_path) }];
  return { ...record, file_format: "PARQUET", lower_bounds: bounds, upper_bounds: bounds };
}

/** The deletes that the change replaces, and those that apply to no data file after it. */
function obsoleteDeletes(base: IcebergSnapshot, { removed, masked, scrubs }: TableChange): Entry[] {
  if (removed.length + masked.length === 0 && !scrubs) return [];
  const { files, deletes } = base.contents;
  const removedPaths = new Set(removed.map((file) => file.path));
  const maskedPaths = new Set(masked.map(({ file }) => file.path));
  const targets = [...removedPaths, ...maskedPaths];
  // Lakegate's own removals leave none dangling, so after one there is no need to look.
  const { "engine-name": engine, operation } = base.json?.summary ?? {};
  if (engine !== "Lakegate" || operation === "append" || scrubs) {
    for (const path of deletes.scoped.keys()) if (!files.get(path)) targets.push(path);
  }
  const unused = new Map([...deletes.shared.values()].flat().map((entry) => [entryKey(entry), entry]));
  const types = fieldTypes(base.state.metadata);
  for (const file of filesInReach(files, [...unused.values()], types)) {
    if (removedPaths.has(file.path)) continue;
    const getsVector = maskedPaths.has(file.path) && base.layout.deleteEncoding === "puffin";
    for (const entry of file.deleteEntries) {
      if (!getsVector || contentOf(entry) === EQUALITY_DELETES) unused.delete(entryKey(entry));
    }
    if (unused.size === 0) break;
  }
  return [...targets.flatMap((path) => deletes.scoped.get(path) ?? []), ...unused.values()];
}
