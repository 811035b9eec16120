import type { MessageInitShape } from "@bufbuild/protobuf";
import { runsOf } from "../../../lib/collections.ts";
import { parseSelection, whereOf } from "../../../lib/expression/selection.ts";
import {
  DeletesKind,
  type PlannedFileSchema,
  type PlanScanRequest,
  type PlanScanResponseSchema,
  type ScanRequest,
} from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { type DataFile, deletedRowCount, referenceTo } from "../../../lib/table/file.ts";
import { taskRunsOf } from "../../../lib/table/file-runs.ts";
import type { Positions } from "../../../lib/table/positions.ts";
import { formatScalar } from "../../../lib/table/value-text.ts";
import type { Call } from "../engine/context.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { bytesOf, livenessOf } from "../tables/task-results.ts";

/** Few enough that a message's objects die young, which makes them cheap to collect. */
const FILES_PER_PLAN_MESSAGE = 250;
const BYTES_PER_SCAN = 32 * 2 ** 20;

export async function* planScan(
  table: OpenTable,
  request: PlanScanRequest,
  { signal }: Call,
): AsyncIterable<MessageInitShape<typeof PlanScanResponseSchema>> {
  // A job plans against the definition that its commit will be checked against.
  const snapshot = await table.snapshotFor(request, (version) => table.snapshotAt(version));
  const { version, layout } = snapshot;
  const weightOf = (file: DataFile): number => 1 + (deletedRowCount(file) ?? 0) / 1_000;
  const where = whereOf(snapshot, request.where);
  const selected = await snapshot.files.selectInTurns(where, table.context.environment, signal);
  for (const files of atLeastOne(runsOf(selected, FILES_PER_PLAN_MESSAGE, weightOf))) {
    const masked = files.flatMap((file) => {
      const vectors = file.deletes.filter(({ kind }) => kind === "vector" || kind === "inline");
      return vectors.length > 0 ? [{ ...referenceTo(file), deletes: vectors }] : [];
    });
    const states = await livenessOf({ table, signal }, layout, masked);
    yield {
      version,
      location: layout.location,
      files: files.map((file) => toPlannedFile(file, states.get(file.path)?.deleted)),
    };
  }
}

function toPlannedFile(
  file: DataFile,
  vector: Positions | undefined,
): MessageInitShape<typeof PlannedFileSchema> {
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

export async function* scan(
  table: OpenTable,
  request: ScanRequest,
  { signal }: Call,
): AsyncIterable<{ version: bigint; parquet: Uint8Array }> {
  const snapshot = await table.snapshotFor(request);
  const { version, layout } = snapshot;
  const where = whereOf(snapshot, request.where);
  const columns = parseSelection(request.columns, layout.fields);
  const selected = await snapshot.files.selectInTurns(where, table.context.environment, signal);
  for (const files of atLeastOne(taskRunsOf(selected, BYTES_PER_SCAN))) {
    const parts = await table.context.tasks.run(
      "scan",
      { layout, files: files.map(referenceTo), where, columns },
      signal,
    );
    for await (const parquet of bytesOf(table, parts)) yield { version, parquet };
  }
}

function* atLeastOne<Item>(runs: Iterable<Item[]>): Generator<Item[]> {
  let isEmpty = true;
  for (const run of runs) {
    isEmpty = false;
    yield run;
  }
  if (isEmpty) yield [];
}
