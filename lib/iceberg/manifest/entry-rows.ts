import { present } from "../../errors.ts";
import { type Value, valueKey } from "../../table/value.ts";
import type { ResolvedSpec } from "../metadata/partition-spec.ts";
import type { RowCodec } from "./avro-schemas.ts";
import type { Entry } from "./entry.ts";
import { DATA, type EntryRecord, EXISTING, type FileRecord, partitionKeyOf } from "./records.ts";
import { partitionValueFromAvro, partitionValueToAvro } from "./values.ts";

/** How the entries of one manifest are written. */
export interface RowFormat {
  readonly codec: RowCodec;
  readonly spec: ResolvedSpec;
}

/** With `inherits`, the entry leaves its sequence numbers to the manifest list. */
export function encodeEntry(
  { codec, spec }: RowFormat,
  entry: Entry,
  status: number,
  snapshotId: bigint,
  inherits = false,
): Buffer {
  const { file } = entry;
  const partition: Record<string, unknown> = {};
  for (const [index, { id, type }] of spec.columns.entries())
    partition[partitionKeyOf(id)] = partitionValueToAvro(
      entry.partition[index] ?? null,
      present(type, "a partition type"),
    );
  return codec.type.toBuffer({
    status,
    snapshot_id: snapshotId,
    sequence_number: inherits ? null : entry.sequenceNumber,
    file_sequence_number: inherits ? null : entry.fileSequenceNumber,
    // Spelled out, since spreading a decoded record costs as much as encoding it.
    data_file: {
      content: file.content ?? DATA,
      partition,
      equality_ids: file.equality_ids?.map(Number),
      first_row_id: entry.firstRowId,
      file_path: file.file_path,
      file_format: file.file_format,
      record_count: file.record_count,
      file_size_in_bytes: file.file_size_in_bytes,
      column_sizes: file.column_sizes,
      value_counts: file.value_counts,
      null_value_counts: file.null_value_counts,
      nan_value_counts: file.nan_value_counts,
      lower_bounds: file.lower_bounds,
      upper_bounds: file.upper_bounds,
      key_metadata: file.key_metadata,
      split_offsets: file.split_offsets,
      sort_order_id: file.sort_order_id,
      referenced_data_file: file.referenced_data_file,
      content_offset: file.content_offset,
      content_size_in_bytes: file.content_size_in_bytes,
    } satisfies Record<keyof FileRecord, unknown>,
  });
}

/** As a manifest lists an entry that an earlier snapshot added: it inherits nothing. */
export function encodeExisting(format: RowFormat, entry: Entry): Buffer {
  return encodeEntry(format, entry, EXISTING, entry.snapshotId);
}

/** False if a partition value does not fit its type, and would be read back as another. */
export function keepsPartition({ spec }: RowFormat, { partition }: Entry): boolean {
  return spec.columns.every(({ type }, index) => {
    const value = partition[index] ?? null;
    const back = type && partitionValueFromAvro(partitionValueToAvro(value, type), type);
    return back === value || (back !== undefined && valueKey(back) === valueKey(value));
  });
}

export function decodeExisting(
  { codec, spec }: RowFormat,
  bytes: Buffer,
  start: number,
  path: string,
): Entry {
  const record: EntryRecord = codec.type.decode(bytes, start).value;
  const file = record.data_file;
  return {
    path,
    file,
    spec,
    partition: spec.columns.map(
      ({ id, type }): Value => partitionValueFromAvro(file.partition?.[partitionKeyOf(id)], type),
    ),
    snapshotId: record.snapshot_id as bigint,
    sequenceNumber: record.sequence_number as bigint,
    fileSequenceNumber: record.file_sequence_number ?? undefined,
    firstRowId: file.first_row_id ?? undefined,
  };
}
