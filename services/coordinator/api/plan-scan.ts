import { atLeastOne, runsOf } from "../../../lib/collections.ts";
import { LakegateError, unsupported } from "../../../lib/errors.ts";
import { TRUE } from "../../../lib/expression/build.ts";
import { mustMatch } from "../../../lib/expression/prune.ts";
import { whereOf } from "../../../lib/expression/selection.ts";
import { DeletesKind, type PlanScanRequest } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { isAbsolute } from "../../../lib/storage/location.ts";
import { type DataFile, deletedRowCount, isParquet, referenceTo } from "../../../lib/table/file.ts";
import { isQuickToTest } from "../../../lib/table/file-search.ts";
import { isLocalTime } from "../../../lib/table/partition.ts";
import type { Positions } from "../../../lib/table/positions.ts";
import { countOf } from "../../../lib/table/positions.ts";
import { formatScalar } from "../../../lib/table/value-text.ts";
import type { Call } from "../engine/context.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { livenessOf } from "../tables/task-results.ts";
import { encodePlan, formatOf, type Plan } from "./plan-encoding.ts";

/** Few enough that a message's objects die young, which makes them cheap to collect. */
const FILES_PER_PLAN_MESSAGE = 250;

export async function* planScan(
  table: OpenTable,
  request: PlanScanRequest,
  { signal }: Call,
): AsyncIterable<Uint8Array> {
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
    await snapshot.files.listInTurns(TRUE, environment, signal, refuseLocalTime);
  const weightOf = (file: DataFile): number => 1 + (deletedRowCount(file) ?? 0) / 1_000;
  const selected = await snapshot.files.selectInTurns(where, environment, signal);
  for (const files of atLeastOne(runsOf(selected, FILES_PER_PLAN_MESSAGE, weightOf))) {
    const masked = files
      .filter(({ deletes }) => deletes.length > 0)
      .flatMap((file) => {
        const deletes = file.deletes.filter(({ kind }) => engine || kind === "vector" || kind === "inline");
        return deletes.length > 0 ? [{ ...referenceTo(file), deletes }] : [];
      });
    const states = await livenessOf({ table, signal }, layout, masked);
    const planOf = (file: DataFile): Plan | undefined => {
      if (!engine && file.deletes.length === 0) return undefined;
      const deleted = states.get(file.path)?.deleted;
      if (!engine) return describeDeletes(file, deleted);
      if (!engine.readsOrcAndAvro && !isParquet(file))
        throw unsupported(
          file.encoding === "orc" ? "ORC" : "Avro",
          `files cannot be opened by this engine, and ${file.path} is one`,
        );
      const matchesWholly = isUnderstood && isQuickToTest(where, files.length) && mustMatch(where, file);
      return resolve(file, deleted, matchesWholly);
    };
    yield encodePlan({ version, location: layout.location }, files, planOf);
  }
}

function refuseLocalTime({ partition }: DataFile): false {
  if (!partition.values.some((_, index) => isLocalTime(partition, index))) return false;
  throw unsupported(
    "timestamp partition values without a zone",
    "are read as UTC, so set the engine's time zone to UTC",
  );
}

function resolve(file: DataFile, deleted: Positions | undefined, matchesWholly: boolean): Plan {
  const { path, partition, firstRowId } = file;
  if (isAbsolute(path) || path.split("/").includes(".."))
    throw new LakegateError("PATH_OUTSIDE_TABLE", `${path} is not inside the table`);
  const constants = partition.spec.fields.flatMap(({ sourceId, transform, type }, index) => {
    const value = partition.values[index] ?? null;
    return transform.kind === "identity"
      ? { id: sourceId, value: value === null ? undefined : formatScalar(value, type) }
      : [];
  });
  return {
    deletedRowCount: BigInt(deleted ? countOf(deleted) : 0),
    resolved: { deletedPositions: deleted, constants, matchesWholly, firstRowId },
  };
}

function describeDeletes(file: DataFile, vector: Positions | undefined): Plan {
  const deleted = deletedRowCount(file);
  return {
    deletedRowCount: deleted === undefined ? undefined : BigInt(deleted),
    deletes: file.deletes.map((deletes) => {
      if (deletes.kind === "positions")
        return { kind: DeletesKind.POSITION_FILE, path: deletes.path, format: formatOf(deletes) };
      if (deletes.kind === "equality") {
        return {
          kind: DeletesKind.EQUALITY_FILE,
          path: deletes.path,
          format: formatOf(deletes),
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
