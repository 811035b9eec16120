import type { MessageInitShape } from "@bufbuild/protobuf";
import { assertWithin } from "../../../../lib/config/limits.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import { whereOf } from "../../../../lib/expression/selection.ts";
import type {
  SampleRowsRequest,
  SampleRowsResponseSchema,
} from "../../../../lib/gen/lakegate/v1/insight_pb.ts";
import { referenceTo } from "../../../../lib/table/file.ts";
import { taskRunsOf } from "../../../../lib/table/file-runs.ts";
import { formatType } from "../../../../lib/table/schema.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { TaskInput, TaskOutput } from "../../../../lib/tasks/tasks.ts";
import type { Call } from "../../engine/context.ts";
import { changeTasks } from "../../tables/changes.ts";
import type { OpenTable } from "../../tables/open-table.ts";

const DEFAULT_ROWS = 20;
const MAX_ROWS = 200;
const MAX_COLUMNS = 200;
const BYTES_PER_TASK = 8 * 2 ** 20;

/** Reads files only until it has enough rows. */
export async function sampleRows(
  table: OpenTable,
  request: SampleRowsRequest,
  { signal }: Call,
): Promise<MessageInitShape<typeof SampleRowsResponseSchema>> {
  assertWithin(request.limit, MAX_ROWS, "rows in a sample");
  if (request.changes && request.where !== undefined)
    throw new LakegateError("BAD_REQUEST", "a sample of changes takes no `where`");
  const wanted = request.limit > 0 ? request.limit : DEFAULT_ROWS;
  const snapshot = await table.snapshotFor(request);
  const {
    version,
    layout: { fields: all },
  } = snapshot;
  const fields = all.slice(0, MAX_COLUMNS);
  const fieldIds = fields.map(({ id }) => id);
  const readings = request.changes
    ? changeTasks(table, { startVersion: version, endVersion: version })
    : liveReadings(table, snapshot, request.where, signal);
  const rows: TaskOutput<"sample"> = [];
  for await (const { layout, source } of readings) {
    const input = { layout, source, fieldIds, limit: wanted - rows.length };
    if (rows.push(...(await table.context.tasks.run("sample", input, signal))) >= wanted) break;
  }
  return {
    version,
    columns: fields.map(({ name, type }) => ({ name, type: formatType(type) })),
    rows: rows.map(({ changeType, cells }) => ({
      changeType,
      cells: cells.map((text) => ({ text: text ?? undefined })),
    })),
    columnsLeftOut: all.length - fields.length,
  };
}

async function* liveReadings(
  table: OpenTable,
  snapshot: Snapshot,
  text: string | undefined,
  signal: AbortSignal,
): AsyncGenerator<Pick<TaskInput<"sample">, "layout" | "source">> {
  const where = whereOf(snapshot, text);
  const selected = await snapshot.files.selectInTurns(where, table.context.environment, signal);
  for (const run of taskRunsOf(selected, BYTES_PER_TASK))
    yield { layout: snapshot.layout, source: { kind: "live", files: run.map(referenceTo), where } };
}
