import { present } from "../../errors.ts";
import { compareScalars, type Scalar } from "../../table/value.ts";
import { formatJson } from "../metadata/json.ts";
import { currentSchema } from "../metadata/lookup.ts";
import { memoize } from "../metadata/memo.ts";
import type { PartitionColumn, ResolvedSpec } from "../metadata/partition-spec.ts";
import type { SnapshotJson, TableMetadata } from "../metadata/shapes.ts";
import { encodeAvroFile } from "./avro.ts";
import { entryCodec, listCodec, type RowCodec } from "./avro-schemas.ts";
import { countEntries, type Entry, type Manifest, manifestOf } from "./manifest.ts";
import { lowerBound, upperBound } from "./metrics.ts";
import {
  ADDED,
  DATA,
  DELETED,
  EXISTING,
  type ManifestRecord,
  type PartitionSummary,
  partitionKeyOf,
} from "./records.ts";
import { encodeBound, partitionValueToAvro } from "./values.ts";

/** The entries of one new manifest. All have the same spec, and all are data or all are deletes. */
export interface ManifestDraft {
  readonly spec: ResolvedSpec;
  readonly content: number;
  readonly added: readonly Entry[];
  readonly existing: readonly Entry[];
  readonly deleted: readonly Entry[];
}

export interface SnapshotIdentity {
  readonly snapshotId: bigint;
  readonly sequenceNumber: bigint;
}

const jsonText = memoize<object, string>(formatJson);

// Merging and listing write the same rows again and again, so each is encoded once for each codec.
const existingRow = memoize((codec: RowCodec) => {
  const rows = new WeakMap<Entry, Buffer>();
  return (entry: Entry, spec: ResolvedSpec): Buffer => {
    const row = rows.get(entry) ?? encodeEntry(codec, spec, entry, EXISTING, entry.snapshotId);
    rows.set(entry, row);
    return row;
  };
});
const listRow = memoize((codec: RowCodec) =>
  memoize((record: ManifestRecord) => codec.type.toBuffer(record)),
);

/** With `inherits`, the entry leaves its sequence numbers to the manifest list. */
function encodeEntry(
  codec: RowCodec,
  spec: ResolvedSpec,
  entry: Entry,
  status: number,
  snapshotId: bigint,
  inherits = false,
) {
  const partition = spec.columns.map(({ id, type }, index) => [
    partitionKeyOf(id),
    partitionValueToAvro(entry.partition[index] ?? null, present(type, "a partition type")),
  ]);
  return codec.type.toBuffer({
    status,
    snapshot_id: snapshotId,
    sequence_number: inherits ? null : entry.sequenceNumber,
    file_sequence_number: inherits ? null : entry.fileSequenceNumber,
    data_file: {
      ...entry.file,
      content: entry.file.content ?? DATA,
      partition: Object.fromEntries(partition),
      equality_ids: entry.file.equality_ids?.map(Number),
      first_row_id: entry.firstRowId,
    },
  });
}

export function encodeManifest(
  metadata: TableMetadata,
  draft: ManifestDraft,
  { snapshotId, sequenceNumber }: SnapshotIdentity,
  { uri, uuid }: { uri: string; uuid: string },
): { manifest: Manifest; bytes: Buffer } {
  const { spec, content, added, existing, deleted } = draft;
  const codec = entryCodec(spec)(metadata["format-version"]);
  const header = {
    "avro.schema": codec.schemaText,
    schema: jsonText(currentSchema(metadata)),
    "schema-id": String(metadata["current-schema-id"]),
    "partition-spec": jsonText(spec.json.fields),
    "partition-spec-id": String(spec.model.id),
    "format-version": String(metadata["format-version"]),
    content: content === DATA ? "data" : "deletes",
  };
  // Deleted entries come last, where it does not matter whether a reader counts them for row ids.
  const rows = [
    ...added.map((entry) =>
      encodeEntry(codec, spec, entry, ADDED, snapshotId, entry.sequenceNumber === sequenceNumber),
    ),
    ...existing.map((entry) => existingRow(codec)(entry, spec)),
    ...deleted.map((entry) => encodeEntry(codec, spec, entry, DELETED, snapshotId)),
  ];
  const bytes = encodeAvroFile(header, rows, uuid);
  const all = [...added, ...existing, ...deleted];
  const record: ManifestRecord = {
    manifest_path: uri,
    manifest_length: BigInt(bytes.length),
    partition_spec_id: spec.model.id,
    content,
    sequence_number: sequenceNumber,
    added_snapshot_id: snapshotId,
    ...countEntries(
      (status) => (status === ADDED ? added : status === DELETED ? deleted : existing),
      sequenceNumber,
    ),
    // Engines order UUIDs differently, and take a summary without bounds for one of NULLs.
    partitions: spec.columns.some(({ type }) => type?.kind === "uuid")
      ? null
      : spec.columns.map((column, index) => summarizePartition(all, column, index)),
  };
  return { manifest: manifestOf(record, [...added, ...existing]), bytes };
}

function summarizePartition(
  entries: readonly Entry[],
  column: PartitionColumn,
  index: number,
): PartitionSummary {
  const type = present(column.type, "a partition type");
  const values = entries.map((entry) => entry.partition[index] ?? null);
  const ordered = values.filter((value): value is Scalar => value !== null && !Number.isNaN(value));
  const bound = (sign: number, widen: typeof upperBound) => {
    if (ordered.length === 0) return null;
    const extreme = ordered.reduce((best, value) => (compareScalars(value, best) * sign > 0 ? value : best));
    return encodeBound(widen(extreme, Infinity) ?? extreme, type);
  };
  return {
    contains_null: values.includes(null),
    contains_nan: values.some(Number.isNaN),
    lower_bound: bound(-1, lowerBound),
    upper_bound: bound(1, upperBound),
  };
}

export function encodeManifestList(
  formatVersion: number,
  snapshot: SnapshotJson,
  manifests: readonly Manifest[],
  uuid: string,
): Buffer {
  const codec = listCodec(formatVersion);
  const header = {
    "avro.schema": codec.schemaText,
    "snapshot-id": String(snapshot["snapshot-id"]),
    "parent-snapshot-id": String(snapshot["parent-snapshot-id"] ?? null),
    "sequence-number": String(snapshot["sequence-number"]),
    "format-version": String(formatVersion),
    ...(formatVersion >= 3 && { "first-row-id": String(snapshot["first-row-id"]) }),
  };
  const encode = listRow(codec);
  return encodeAvroFile(
    header,
    manifests.map((manifest) => encode(manifest.record)),
    uuid,
  );
}
