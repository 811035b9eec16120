// The rows of manifests and manifest lists, under the names that the specification gives their field ids.

export const EXISTING = 0;
export const ADDED = 1;
export const DELETED = 2;

export const DATA = 0;
export const POSITION_DELETES = 1;
export const EQUALITY_DELETES = 2;

/** The `content` of a manifest that lists delete files of any kind. */
export const DELETE_MANIFEST = 1;

/** The reserved id of `file_path` in a position-delete file. */
export const FILE_PATH_FIELD_ID = 2147483546;

type Optional<Value> = Value | null | undefined;
export type ByFieldId<Value> = Optional<readonly { readonly key: number; readonly value: Value }[]>;

export interface FileRecord {
  readonly content?: number | undefined;
  readonly file_path: string;
  readonly file_format: string;
  /** Keyed by `partitionKeyOf`. */
  readonly partition?: Readonly<Record<string, unknown>> | undefined;
  readonly record_count: bigint;
  readonly file_size_in_bytes: bigint;
  readonly column_sizes?: ByFieldId<bigint>;
  readonly value_counts?: ByFieldId<bigint>;
  readonly null_value_counts?: ByFieldId<bigint>;
  readonly nan_value_counts?: ByFieldId<bigint>;
  readonly lower_bounds?: ByFieldId<Buffer>;
  readonly upper_bounds?: ByFieldId<Buffer>;
  readonly key_metadata?: Optional<Buffer>;
  readonly split_offsets?: Optional<readonly bigint[]>;
  readonly sort_order_id?: Optional<number>;
  readonly equality_ids?: Optional<readonly (number | bigint)[]>;
  readonly first_row_id?: Optional<bigint>;
  readonly referenced_data_file?: Optional<string>;
  readonly content_offset?: Optional<bigint>;
  readonly content_size_in_bytes?: Optional<bigint>;
}

export interface EntryRecord {
  readonly status: number;
  readonly snapshot_id?: Optional<bigint>;
  readonly sequence_number?: Optional<bigint>;
  readonly file_sequence_number?: Optional<bigint>;
  readonly data_file: FileRecord;
}

export interface PartitionSummary {
  readonly contains_null: boolean;
  readonly contains_nan?: Optional<boolean>;
  readonly lower_bound?: Optional<Buffer>;
  readonly upper_bound?: Optional<Buffer>;
}

export interface ManifestRecord {
  readonly manifest_path: string;
  readonly manifest_length: bigint;
  readonly partition_spec_id: number;
  readonly content: number;
  readonly sequence_number: bigint;
  readonly min_sequence_number: bigint;
  readonly added_snapshot_id: bigint;
  readonly added_files_count: number;
  readonly existing_files_count: number;
  readonly deleted_files_count: number;
  readonly added_rows_count: bigint;
  readonly existing_rows_count: bigint;
  readonly deleted_rows_count: bigint;
  readonly partitions?: Optional<readonly PartitionSummary[]>;
  readonly key_metadata?: Optional<Buffer>;
  readonly first_row_id?: Optional<bigint>;
}

/** A manifest as a list names it. Format version 1 may leave out all but the path. */
export type ListedManifest = Partial<ManifestRecord> & Pick<ManifestRecord, "manifest_path">;

export function partitionKeyOf(fieldId: number): string {
  return `p${fieldId}`;
}

export function valueFor<Value>(pairs: ByFieldId<Value>, fieldId: number): Value | undefined {
  return pairs?.find((pair) => pair.key === fieldId)?.value;
}
