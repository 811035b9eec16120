import type { MessageInitShape } from "@bufbuild/protobuf";
import { assertWithin } from "../../../../lib/config/limits.ts";
import { whereOf } from "../../../../lib/expression/selection.ts";
import type {
  SampleRowsRequest,
  SampleRowsResponseSchema,
} from "../../../../lib/gen/lakegate/v1/insight_pb.ts";
import { referenceTo } from "../../../../lib/table/file.ts";
import { taskRunsOf } from "../../../../lib/table/file-runs.ts";
import { formatType } from "../../../../lib/table/schema.ts";
import type { Call } from "../../engine/context.ts";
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
  const wanted = request.limit > 0 ? request.limit : DEFAULT_ROWS;
  const snapshot = await table.snapshotFor(request);
  const { layout, version } = snapshot;
  const where = whereOf(snapshot, request.where);
  const fields = layout.fields.slice(0, MAX_COLUMNS);
  const selected = await snapshot.files.selectInTurns(where, table.context.environment, signal);
  const rows: (string | null)[][] = [];
  for (const run of taskRunsOf(selected, BYTES_PER_TASK)) {
    const input = { layout, files: run.map(referenceTo), fields, where, limit: wanted - rows.length };
    if (rows.push(...(await table.context.tasks.run("sample", input, signal))) >= wanted) break;
  }
  return {
    version,
    columns: fields.map(({ name, type }) => ({ name, type: formatType(type) })),
    rows: rows.map((row) => ({ cells: row.map((text) => ({ text: text ?? undefined })) })),
    columnsLeftOut: layout.fields.length - fields.length,
  };
}
