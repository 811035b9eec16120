import { present } from "../../errors.ts";
import { joinRanges, type Range } from "../../expression/range.ts";
import type { Scalar } from "../../table/value.ts";
import { formatJson } from "../metadata/json.ts";
import { currentSchema } from "../metadata/lookup.ts";
import { memoize } from "../metadata/memo.ts";
import type { PartitionColumn, ResolvedSpec } from "../metadata/partition-spec.ts";
import type { SnapshotJson, TableMetadata } from "../metadata/shapes.ts";
import { type AvroBlock, encodeAvroFile } from "./avro.ts";
import { entryCodec, listCodec, type RowCodec } from "./avro-schemas.ts";
import { type Chunk, PlainChunk } from "./chunk.ts";
import type { Entry } from "./entry.ts";
import { encodeEntry, encodeExisting } from "./entry-rows.ts";
import { EntryCounts, type Manifest, manifestOf } from "./manifest.ts";
import { lowerBound, upperBound } from "./metrics.ts";
import { MIN_COPIED_ENTRIES, PackedChunk, packedChunksOf, partitionRangesOf } from "./packed-chunk.ts";
import { ADDED, DATA, DELETED, EXISTING, type ManifestRecord, type PartitionSummary } from "./records.ts";
import { encodeBound } from "./values.ts";

/** The entries of one new manifest. All have the same spec, and all are data or all are deletes. */
export interface ManifestDraft {
  readonly spec: ResolvedSpec;
  readonly content: number;
  readonly added: readonly Entry[];
  readonly existing: readonly Entry[];
  /** More existing entries, which are written as they are. */
  readonly copied: readonly CopiedChunk[];
  readonly deleted: readonly Entry[];
  /** Whether the table is so large that the manifest's entries should be kept packed. */
  readonly isLarge: boolean;
}

export type CopiedChunk = PackedChunk & { readonly block: AvroBlock };

/** Whether a new manifest of this spec can hold the chunk's bytes. */
export function canCopy(chunk: Chunk, metadata: TableMetadata, spec: ResolvedSpec): chunk is CopiedChunk {
  if (!(chunk instanceof PackedChunk && chunk.block)) return false;
  return chunk.format.codec.schemaText === entryCodec(spec)(metadata["format-version"]).schemaText;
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
    const row = rows.get(entry) ?? encodeExisting({ codec, spec }, entry);
    rows.set(entry, row);
    return row;
  };
});
const listRow = memoize((codec: RowCodec) =>
  memoize((record: ManifestRecord) => codec.type.toBuffer(record)),
);

export function encodeManifest(
  metadata: TableMetadata,
  draft: ManifestDraft,
  { snapshotId, sequenceNumber }: SnapshotIdentity,
  { uri, uuid }: { uri: string; uuid: string },
): { manifest: Manifest; bytes: Buffer } {
  const { spec, content, added, existing, copied, deleted } = draft;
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
  const format = { codec, spec };
  const rows = [
    ...added.map((entry) =>
      encodeEntry(format, entry, ADDED, snapshotId, entry.sequenceNumber === sequenceNumber),
    ),
    ...existing.map((entry) => existingRow(codec)(entry, spec)),
    ...copied.map(({ block }) => block),
    ...deleted.map((entry) => encodeEntry(format, entry, DELETED, snapshotId)),
  ];
  const bytes = encodeAvroFile(header, rows, uuid);
  const counts = new EntryCounts(sequenceNumber);
  for (const entry of added) counts.add(ADDED, entry);
  for (const entry of existing) counts.add(EXISTING, entry);
  for (const chunk of copied) counts.addExisting(chunk);
  for (const entry of deleted) counts.add(DELETED, entry);
  const live = [...added, ...existing];
  const ranges = copied.map(({ partitions }) => partitions);
  if (live.length + deleted.length > 0) ranges.push(partitionRangesOf([...live, ...deleted], format));
  const record: ManifestRecord = {
    manifest_path: uri,
    manifest_length: BigInt(bytes.length),
    partition_spec_id: spec.model.id,
    content,
    sequence_number: sequenceNumber,
    added_snapshot_id: snapshotId,
    ...counts.fields,
    // Engines order UUIDs differently, and take a summary without bounds for one of NULLs.
    partitions: spec.columns.some(({ type }) => type?.kind === "uuid")
      ? null
      : spec.columns.map((column, index) =>
          summarizePartition(ranges.map((each) => each[index] as Range).reduce(joinRanges), column),
        ),
  };
  const packs = draft.isLarge && content === DATA && live.length >= MIN_COPIED_ENTRIES;
  const chunks = packs ? packedChunksOf(format, live) : [new PlainChunk(live)];
  return { manifest: manifestOf(record, [...chunks, ...copied]), bytes };
}

function summarizePartition({ hasNull, hasNaN, min, max }: Range, column: PartitionColumn): PartitionSummary {
  const type = present(column.type, "a partition type");
  const bound = (extreme: Scalar | undefined, widen: typeof upperBound) =>
    extreme === undefined ? null : encodeBound(widen(extreme, Infinity) ?? extreme, type);
  return {
    contains_null: hasNull,
    contains_nan: hasNaN,
    lower_bound: bound(min, lowerBound),
    upper_bound: bound(max, upperBound),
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
