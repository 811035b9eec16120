import { atLeastOne } from "../../../lib/collections.ts";
import { parseSelection, whereOf } from "../../../lib/expression/selection.ts";
import type { ScanRequest } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { referenceTo } from "../../../lib/table/file.ts";
import { taskRunsOf } from "../../../lib/table/file-runs.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { Call } from "../engine/context.ts";
import type { Table } from "../engine/table.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { bytesOf } from "../tables/task-results.ts";

const BYTES_PER_SCAN = 32 * 2 ** 20;

export async function* scan(
  table: OpenTable,
  request: ScanRequest,
  call: Call,
): AsyncIterable<{ version: bigint; parquet: Uint8Array }> {
  const snapshot = await table.snapshotFor(request);
  for await (const parquet of scanSnapshot(table, snapshot, request, call))
    yield { version: snapshot.version, parquet };
}

/** Gives at least one Parquet file. */
export async function* scanSnapshot(
  table: Table,
  snapshot: Snapshot,
  request: Pick<ScanRequest, "where" | "columns">,
  { signal }: Call,
): AsyncIterable<Uint8Array> {
  const { layout } = snapshot;
  const where = whereOf(snapshot, request.where);
  const columns = parseSelection(request.columns, layout.fields);
  const selected = await snapshot.files.selectInTurns(where, table.context.environment, signal);
  for (const files of atLeastOne(taskRunsOf(selected, BYTES_PER_SCAN))) {
    const parts = await table.context.tasks.run(
      "scan",
      { layout, files: files.map(referenceTo), where, columns },
      signal,
    );
    yield* bytesOf(table, parts);
  }
}
