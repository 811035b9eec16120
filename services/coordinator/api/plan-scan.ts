import type { MessageInitShape } from "@bufbuild/protobuf";
import { atLeastOne, runsOf } from "../../../lib/collections.ts";
import { LakegateError, unsupported } from "../../../lib/errors.ts";
import { TRUE } from "../../../lib/expression/build.ts";
import { mustMatch } from "../../../lib/expression/prune.ts";
import { whereOf } from "../../../lib/expression/selection.ts";
import {
  DeletesKind,
  type PlannedFileSchema,
  type PlanScanRequest,
  type PlanScanResponseSchema,
} from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { isAbsolute } from "../../../lib/storage/location.ts";
import type { FileReference } from "../../../lib/table/file.ts";
import { type DataFile, deletedRowCount, referenceTo } from "../../../lib/table/file.ts";
import { isQuickToTest } from "../../../lib/table/file-search.ts";
import { isLocalTime } from "../../../lib/table/partition.ts";
import type { Positions } from "../../../lib/table/positions.ts";
import { countOf } from "../../../lib/table/positions.ts";
import { formatScalar } from "../../../lib/table/value-text.ts";
import type { Call } from "../engine/context.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { livenessOf } from "../tables/task-results.ts";

/** Few enough that a message's objects die young, which makes them cheap to collect. */
const FILES_PER_PLAN_MESSAGE = 250;

export async function* planScan(
  table: OpenTable,
  request: PlanScanRequest,
  { signal }: Call,
): AsyncIterable<MessageInitShape<typeof PlanScanResponseSchema>> {
  const { engine } = request;
  // A job plans against the definition that its commit will be checked against.
  let snapshot = await table.snapshotFor(request, (version) => table.snapshotAt(version));
  if (engine && engine.layoutKey !== snapshot.metadataKey)
    snapshot = await table.log.past.asCommitted(snapshot);
  const { version, layout } = snapshot;
  // Iceberg's columns can change without a version, after which the engine's names may mean others.
  const isUnderstood = !engine || engine.layoutKey === snapshot.metadataKey;
  const where = isUnderstood ? whereOf(snapshot, request.where) : TRUE;
  const { environment } = table.context;
  if (engine?.hasLocalTime && layout.spec.fields.some(({ type }) => type.kind === "timestamp"))
    for (const file of await snapshot.files.selectInTurns(TRUE, environment, signal)) assertHasZones(file);
  const weightOf = (file: DataFile): number => 1 + (deletedRowCount(file) ?? 0) / 1_000;
  const selected = await snapshot.files.selectInTurns(where, environment, signal);
  for (const files of atLeastOne(runsOf(selected, FILES_PER_PLAN_MESSAGE, weightOf))) {
    const masked = files.flatMap((file) => {
      const deletes = file.deletes.filter(({ kind }) => engine || kind === "vector" || kind === "inline");
      return deletes.length > 0 ? [{ ...referenceTo(file), deletes }] : [];
    });
    const states = await livenessOf({ table, signal }, layout, masked);
    const describe = (file: DataFile): MessageInitShape<typeof PlannedFileSchema> => {
      const deleted = states.get(file.path)?.deleted;
      if (!engine) return toPlannedFile(file, deleted);
      const matchesWholly = isUnderstood && isQuickToTest(where, files.length) && mustMatch(where, file);
      return toResolvedFile(file, deleted, matchesWholly);
    };
    yield { version, location: layout.location, files: files.map(describe) };
  }
}

function assertHasZones({ partition }: DataFile): void {
  if (!partition.values.some((_, index) => isLocalTime(partition, index))) return;
  throw unsupported(
    "timestamp partition values without a zone",
    "are read as UTC, so set the engine's time zone to UTC",
  );
}

function toResolvedFile(
  file: DataFile,
  deleted: Positions | undefined,
  matchesWholly: boolean,
): MessageInitShape<typeof PlannedFileSchema> {
  const { path, encoding = "parquet", partition, firstRowId } = file;
  if (encoding !== "parquet")
    throw unsupported(encoding === "orc" ? "ORC" : "Avro", `files cannot be opened, and ${path} is one`);
  if (isAbsolute(path) || path.split("/").includes(".."))
    throw new LakegateError("PATH_OUTSIDE_TABLE", `${path} is not inside the table`);
  const constants = partition.spec.fields.flatMap(({ sourceId, transform, type }, index) => {
    const value = partition.values[index] ?? null;
    return transform.kind === "identity"
      ? { id: sourceId, value: value === null ? undefined : formatScalar(value, type) }
      : [];
  });
  return {
    ...toPlannedFile({ ...referenceTo(file), deletes: [] }, undefined),
    deletedRowCount: BigInt(deleted ? countOf(deleted) : 0),
    resolved: { deletedPositions: deleted, constants, matchesWholly, firstRowId },
  };
}

function toPlannedFile(file: FileReference, vector: Positions | undefined) {
  const { spec, values } = file.partition;
  const deleted = deletedRowCount(file);
  return {
    path: file.path,
    sizeBytes: BigInt(file.sizeBytes),
    rowCount: file.rowCount === undefined ? undefined : BigInt(file.rowCount),
    deletedRowCount: deleted === undefined ? undefined : BigInt(deleted),
    partitionValues: Object.fromEntries(
      spec.fields.flatMap(({ name, type }, index) => {
        const value = values[index] ?? null;
        return value === null ? [] : [[name, formatScalar(value, type)]];
      }),
    ),
    deletes: file.deletes.map((deletes) => {
      if (deletes.kind === "positions") return { kind: DeletesKind.POSITION_FILE, path: deletes.path };
      if (deletes.kind === "equality") {
        return {
          kind: DeletesKind.EQUALITY_FILE,
          path: deletes.path,
          equalityFieldIds: [...deletes.fieldIds],
        };
      }
      return {
        kind: DeletesKind.VECTOR,
        path: deletes.kind === "vector" ? deletes.path : "",
        bitmap: vector,
      };
    }),
  };
}
