import { LosslessNumber, parse, stringify } from "lossless-json";
import { type AvroRecord, writeAvroLike } from "../checker/avro.ts";
import { DeltaReader } from "../checker/delta-reader.ts";
import { CONTENT, type IcebergReader, locationOf, STATUS } from "../checker/iceberg-reader.ts";
import { physicalRows } from "../checker/log-reader.ts";
import type { Row } from "../checker/rows.ts";
import type { Run } from "../run.ts";
import type { WrittenFile } from "../table.ts";
import type { Random } from "../world/random.ts";
import { someEdit, someRows } from "./choices.ts";

interface OutsideCommit {
  readonly name: string;
  readonly added: readonly WrittenFile[];
  readonly removed: readonly string[];
  /** Files that lose their position deletes, as in a restore. */
  readonly revived: readonly string[];
}

/** Another engine appends, updates, compacts or undeletes, straight in storage and all in one moment. */
export function commitFromOutside(run: Run, random: Random): void {
  const { table } = run;
  const { reader } = table;
  const { files } = table.observer.newest;
  if (files.length === 0) return;
  const name = run.newName("outsider");
  const kind = random.pick(["append", "update", "compact", "revive", "revive"]);
  const chosen = kind === "append" ? [] : random.some(files, 0.4);
  const paths = chosen.map(({ path }) => path);
  const removed = chosen.flatMap(({ rows }) => rows);
  let added: readonly Row[] = kind === "append" ? someRows(random) : removed;
  if (kind === "update")
    added = removed.map((row) => (random.chance(0.3) ? someEdit(random).apply(row) : row));
  const revives = kind === "revive" && (reader instanceof DeltaReader || !hasEqualityDeletes(reader));
  if (revives)
    added = paths.flatMap((path) =>
      physicalRows(table, `${table.location}/${path}`, partitionOf(reader, path)),
    );

  const commit = revives
    ? { name, added: [], removed: [], revived: paths }
    : { name, added: table.writeFiles(added), removed: paths, revived: [] };
  const intent = {
    reads: [],
    isBlind: kind === "append" && reader instanceof DeltaReader,
    effect: () => ({ removed, added }),
  };
  run.requests.set(name, { name, intent, outcome: { kind: "unknown" } });
  run.world.scheduler.note(`${name} ${kind} ${paths}`);
  if (reader instanceof DeltaReader) commitToDelta(run, reader, commit, intent.isBlind);
  else commitToIceberg(run, reader, commit);
}

function hasEqualityDeletes({ entries }: IcebergReader): boolean {
  return entries.some(({ data_file }) => data_file.content === CONTENT.equality);
}

function partitionOf(reader: DeltaReader | IcebergReader, path: string): Partial<Row> {
  const p = reader instanceof DeltaReader ? reader.live.get(path)?.add.partitionValues.p : undefined;
  return p === undefined ? {} : { p: Number(p) };
}

function commitToDelta(
  { world }: Run,
  reader: DeltaReader,
  commit: OutsideCommit,
  isBlindAppend: boolean,
): void {
  const timestamp = world.scheduler.nowMs;
  const addsOf = (paths: readonly string[]) => paths.flatMap((path) => reader.live.get(path)?.add ?? []);
  const revived = addsOf(commit.revived).filter(({ deletionVector }) => deletionVector);
  const actions = [
    { commitInfo: { timestamp, operation: "WRITE", isBlindAppend, userMetadata: commit.name } },
    ...[...addsOf(commit.removed), ...revived].map(({ path, deletionVector }) => ({
      remove: { path, deletionVector, deletionTimestamp: timestamp, dataChange: true },
    })),
    ...revived.map((add) => ({ add: { ...add, deletionVector: undefined, dataChange: true } })),
    ...commit.added.map(({ path, sizeBytes: size, partitionValues, rows }) => {
      const stats = JSON.stringify({ numRecords: rows.length });
      return { add: { path, size, partitionValues, modificationTime: timestamp, dataChange: true, stats } };
    }),
  ];
  world.disk.create(
    reader.nextLocation,
    Buffer.from(actions.map((action) => `${JSON.stringify(action)}\n`).join("")),
  );
}

function commitToIceberg(run: Run, reader: IcebergReader, commit: OutsideCommit): void {
  const { table, world } = run;
  const metadata: AvroRecord = parse(table.read(reader.metadataLocation(0)).toString());
  const sequence = BigInt(table.observer.newest.number + 1);
  const id = 1_000_000n + sequence;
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

  const entries = icebergEntries(run, reader, commit, id);
  // An equality delete for the whole table has a partition spec of its own, which has no fields.
  const isForAll = ({ data_file }: AvroRecord) => run.scenario.isPartitioned && !("p" in data_file.partition);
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
      min_sequence_number: 0n,
      added_snapshot_id: id,
      partitions: null,
      first_row_id: content === 0 ? nextRowId : null,
    };
  });

  const time = new LosslessNumber(
    String(Math.max(world.scheduler.nowMs, Number(metadata["last-updated-ms"]))),
  );
  metadata.snapshots.push({
    "snapshot-id": id,
    "parent-snapshot-id": metadata["current-snapshot-id"],
    "sequence-number": sequence,
    "timestamp-ms": time,
    "manifest-list": store("list", reader.listLocation, manifests).location,
    "schema-id": metadata["current-schema-id"],
    summary: { operation: "overwrite", outsider: commit.name },
    ...(nextRowId !== undefined && { "first-row-id": nextRowId, "added-rows": addedRows }),
  });
  metadata["snapshot-log"].push({ "snapshot-id": id, "timestamp-ms": time });
  metadata.refs.main["snapshot-id"] = id;
  Object.assign(metadata, {
    "current-snapshot-id": id,
    "last-sequence-number": sequence,
    "last-updated-ms": time,
  });
  if (nextRowId !== undefined) metadata["next-row-id"] = nextRowId + addedRows;
  world.disk.create(reader.metadataLocation(1), Buffer.from(stringify(metadata) ?? ""));
}

function icebergEntries(
  { table }: Run,
  reader: IcebergReader,
  commit: OutsideCommit,
  id: bigint,
): AvroRecord[] {
  const isAmong = (paths: readonly string[], uri: string | null) =>
    paths.some((path) => uri !== null && locationOf(uri) === `${table.location}/${path}`);
  const old = reader.entries.map((entry) => {
    const { file_path, referenced_data_file } = entry.data_file;
    const goes =
      isAmong(commit.removed, file_path) ||
      isAmong([...commit.removed, ...commit.revived], referenced_data_file);
    return goes
      ? { ...entry, status: STATUS.deleted, snapshot_id: id }
      : { ...entry, status: STATUS.existing };
  });
  const fresh = commit.added.map(({ path, sizeBytes, rows, partitionValues: { p } }) => ({
    status: STATUS.added,
    data_file: {
      content: CONTENT.data,
      file_path: `${table.location}/${path}`,
      file_format: "PARQUET",
      partition: p === undefined ? {} : { p: BigInt(p) },
      record_count: BigInt(rows.length),
      file_size_in_bytes: BigInt(sizeBytes),
    },
  }));
  return [...old, ...fresh];
}
