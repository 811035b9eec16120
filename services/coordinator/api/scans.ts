import type { MessageInitShape } from "@bufbuild/protobuf";
import { runsOf } from "../../../lib/collections.ts";
import { parseSelection } from "../../../lib/expression/selection.ts";
import {
  DeletesKind,
  type PlannedFileSchema,
  type PlanScanRequest,
  type PlanScanResponseSchema,
  type ScanRequest,
} from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { type DataFile, deletedRowCount, referenceTo } from "../../../lib/table/file.ts";
import type { Positions } from "../../../lib/table/positions.ts";
import { formatScalar } from "../../../lib/table/value-text.ts";
import type { Call } from "../engine/context.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { bytesOf } from "../tables/parts.ts";
import { candidates, whereOf } from "../tables/pruning.ts";

/** Few enough that a message's objects die young, which makes them cheap to collect. */
const FILES_PER_PLAN_MESSAGE = 250;
/** One scan task reads files up to this size. A file counts for at least its share of `FILES_PER_SCAN`. */
const BYTES_PER_SCAN = 32 * 2 ** 20;
const FILES_PER_SCAN = 256;

export async function* planScan(
  table: OpenTable,
  request: PlanScanRequest,
  { signal }: Call,
): AsyncIterable<MessageInitShape<typeof PlanScanResponseSchema>> {
  // A job plans against the definition that its commit will be checked against.
  const snapshot = await table.snapshotFor(request, (version) => table.snapshotAt(version));
  const { version, layout } = snapshot;
  const weightOf = (file: DataFile): number => 1 + (deletedRowCount(file) ?? 0) / 1_000;
  for (const files of atLeastOne(
    runsOf(
      await candidates(table, snapshot, whereOf(snapshot, request.where), signal),
      FILES_PER_PLAN_MESSAGE,
      weightOf,
    ),
  )) {
    const masked = files.flatMap((file) => {
      const vectors = file.deletes.filter(({ kind }) => kind === "vector" || kind === "inline");
      return vectors.length > 0 ? [{ ...referenceTo(file), deletes: vectors }] : [];
    });
    const states =
      masked.length > 0 ? await table.context.tasks.run("liveness", { layout, files: masked }, signal) : [];
    const vectorOf = new Map(masked.map(({ path }, index) => [path, states[index]?.deleted]));
    yield {
      version,
      location: layout.location,
      files: files.map((file) => toPlannedFile(file, vectorOf.get(file.path))),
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
  const weightOf = (file: DataFile): number => Math.max(file.sizeBytes, BYTES_PER_SCAN / FILES_PER_SCAN);
  for (const files of atLeastOne(
    runsOf(await candidates(table, snapshot, where, signal), BYTES_PER_SCAN, weightOf),
  )) {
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
