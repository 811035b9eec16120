import { parse, stringify } from "lossless-json";
import type { AvroRecord } from "../checker/avro.ts";
import { DeltaReader } from "../checker/delta-reader.ts";
import type { IcebergReader } from "../checker/iceberg-reader.ts";
import type { Run } from "../run.ts";
import type { Random } from "../world/random.ts";
import { writeSnapshot } from "./iceberg-snapshots.ts";
import { type OutsideCommit, planOutsideCommit } from "./outside-commits.ts";

/** Another engine commits straight in storage, and all in one moment. */
export function commitFromOutside(run: Run, random: Random): void {
  const { reader } = run.table;
  const commit = planOutsideCommit(run, random, "outsider");
  if (commit && reader instanceof DeltaReader) commitToDelta(run, reader, commit);
  else if (commit) commitToIceberg(run, reader as IcebergReader, commit);
}

function commitToDelta({ world }: Run, reader: DeltaReader, commit: OutsideCommit): void {
  const timestamp = world.scheduler.nowMs;
  const addsOf = (paths: readonly string[]) => paths.flatMap((path) => reader.live.get(path)?.add ?? []);
  const revived = addsOf(commit.revived).filter(({ deletionVector }) => deletionVector);
  const actions = [
    {
      commitInfo: {
        timestamp,
        operation: "WRITE",
        isBlindAppend: commit.request.intent.isBlind,
        userMetadata: commit.name,
      },
    },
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
  const metadata: AvroRecord = parse(run.table.read(reader.metadataLocation(0)).toString());
  const snapshot = writeSnapshot(run, reader, metadata, commit);
  const { "snapshot-id": id, "timestamp-ms": time, "first-row-id": firstRowId } = snapshot;
  metadata.snapshots.push(snapshot);
  metadata["snapshot-log"].push({ "snapshot-id": id, "timestamp-ms": time });
  metadata.refs.main["snapshot-id"] = id;
  Object.assign(metadata, {
    "current-snapshot-id": id,
    "last-sequence-number": snapshot["sequence-number"],
    "last-updated-ms": time,
  });
  if (firstRowId !== undefined) metadata["next-row-id"] = firstRowId + snapshot["added-rows"];
  run.world.disk.create(reader.metadataLocation(1), Buffer.from(stringify(metadata) ?? ""));
}
