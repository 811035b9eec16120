import { type AvroRecord, writeAvroLike } from "../checker/avro.ts";
import {
  CONTENT,
  type IcebergReader,
  isUnpartitioned,
  locationOf,
  STATUS,
} from "../checker/iceberg-reader.ts";
import type { Run } from "../run.ts";
import type { OutsideCommit } from "./outside-commits.ts";

/** Writes the manifests of another engine's commit on top of the newest version, and gives its snapshot. */
export function writeSnapshot(
  run: Run,
  reader: IcebergReader,
  metadata: AvroRecord,
  commit: OutsideCommit,
): AvroRecord {
  const { table, world } = run;
  const sequence = BigInt(table.observer.newest.number + 1);
  // Too large for a double, as real ids are.
  const id = 2n ** 60n + BigInt(commit.name.replace(/\D/g, ""));
  const nextRowId = metadata["next-row-id"] && BigInt(String(metadata["next-row-id"]));
  const addedRows = BigInt(commit.added.flatMap(({ rows }) => rows).length);
  const store = (name: string, model: string, records: AvroRecord[]) => {
    const [location, bytes] = [
      `${table.location}/metadata/${commit.name}-${name}.avro`,
      writeAvroLike(table.read(model), records),
    ];
    world.disk.put(location, bytes);
    return { location, length: BigInt(bytes.length) };
  };

  // An append keeps its parent's manifests, and any other commit writes them all anew.
  const kept = commit.isAppend ? reader.manifests : [];
  const entries = icebergEntries(run, commit.isAppend ? [] : reader.entries, commit, id);
  // An equality delete for the whole table has a partition spec of its own, which has no fields.
  const isForAll = ({ data_file }: AvroRecord) =>
    run.scenario.partitionBy !== undefined && isUnpartitioned(data_file.partition);
  const manifests = [
    [0, 0],
    [1, 0],
    [1, 1],
  ].flatMap(([content, spec]) => {
    const own = entries.filter(
      (entry) => Math.min(entry.data_file.content, 1) === content && Number(isForAll(entry)) === spec,
    );
    if (own.length === 0) return [];
    const model = reader.manifests.find(
      (manifest) => manifest.content === content && manifest.partition_spec_id === spec,
    );
    const { location, length } = store(`${content}-${spec}`, locationOf(model.manifest_path), own);
    const tallies = Object.entries(STATUS).flatMap(([word, status]) => {
      const files = own.filter((entry) => entry.status === status);
      const rows = files.reduce((sum, { data_file }) => sum + data_file.record_count, 0n);
      return [
        [`${word}_files_count`, files.length],
        [`${word}_rows_count`, rows],
      ];
    });
    return {
      ...model,
      ...Object.fromEntries(tallies),
      manifest_path: location,
      manifest_length: length,
      sequence_number: sequence,
      min_sequence_number: commit.isAppend ? sequence : 0n,
      added_snapshot_id: id,
      partitions: null,
      first_row_id: content === 0 ? nextRowId : null,
    };
  });

  return {
    "snapshot-id": id,
    "parent-snapshot-id": metadata["current-snapshot-id"],
    "sequence-number": sequence,
    "timestamp-ms": Math.max(world.scheduler.nowMs, Number(metadata["last-updated-ms"])),
    "manifest-list": store("list", reader.listLocation, [...manifests, ...kept]).location,
    "schema-id": metadata["current-schema-id"],
    summary: { operation: commit.isAppend ? "append" : "overwrite", outsider: commit.name },
    ...(nextRowId !== undefined && { "first-row-id": nextRowId, "added-rows": addedRows }),
  };
}

function icebergEntries(
  { table }: Run,
  live: readonly AvroRecord[],
  commit: OutsideCommit,
  id: bigint,
): AvroRecord[] {
  const isAmong = (paths: readonly string[], uri: string | null) =>
    paths.some((path) => uri !== null && locationOf(uri) === `${table.location}/${path}`);
  const old = live.map((entry) => {
    const { file_path, referenced_data_file } = entry.data_file;
    const goes =
      isAmong(commit.removed, file_path) ||
      isAmong([...commit.removed, ...commit.revived], referenced_data_file);
    return goes
      ? { ...entry, status: STATUS.deleted, snapshot_id: id }
      : { ...entry, status: STATUS.existing };
  });
  const fresh = commit.added.map(({ path, sizeBytes, rows, partitionValues: { p, s } }) => ({
    status: STATUS.added,
    data_file: {
      content: CONTENT.data,
      file_path: `${table.location}/${path}`,
      file_format: "PARQUET",
      partition: p === undefined ? { s } : { p: BigInt(p) },
      record_count: BigInt(rows.length),
      file_size_in_bytes: BigInt(sizeBytes),
    },
  }));
  return [...old, ...fresh];
}
