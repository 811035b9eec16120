import { unsupported } from "../../../../lib/errors.ts";
import { findField } from "../../../../lib/table/schema.ts";
import { CHANGE_COLUMNS } from "../../../../lib/tasks/lifecycle-tasks.ts";
import type { TaskInput } from "../../../../lib/tasks/tasks.ts";
import type { Call } from "../../engine/context.ts";
import type { OpenTable } from "../open-table.ts";
import { bytesOf } from "../parts.ts";
import { type ChangeRange, changeRange, type Span } from "./range.ts";
import { bringsColumnsBack, readingsOf, replacementReadings } from "./sources.ts";

export async function* readChanges(
  table: OpenTable,
  request: Span,
  { signal }: Call,
): AsyncIterable<{ version: bigint; parquet: Uint8Array }> {
  for await (const input of tasksOf(table, await changeRange(table, request))) {
    const taken = CHANGE_COLUMNS.find((name) => findField(input.layout.fields, name));
    if (taken)
      throw unsupported("ReadChanges", `cannot add the column ${taken}, since the table has its own`);
    const parts = await table.context.tasks.run("changes", input, signal);
    for await (const parquet of bytesOf(table, parts)) yield { version: input.version, parquet };
  }
}

async function* tasksOf(
  { log }: OpenTable,
  { base, steps, end }: ChangeRange,
): AsyncGenerator<TaskInput<"changes">> {
  let earlier = base;
  let reached: bigint | undefined;
  for await (const { commit, snapshot } of steps) {
    const layout = log.past.layoutBefore(earlier, snapshot);
    const readings = bringsColumnsBack(commit, layout, snapshot.layout)
      ? replacementReadings(earlier, snapshot)
      : readingsOf(commit, layout, snapshot.layout);
    for (const reading of readings) {
      yield { ...reading, version: commit.version, timestampMs: commit.timestampMs };
      reached = commit.version;
    }
    earlier = snapshot;
  }
  // A file without rows tells the reader where to resume, and what the columns are by then.
  if (reached !== end.version) {
    yield { layout: end.layout, source: { kind: "images", pairs: [] }, version: end.version, timestampMs: 0 };
  }
}
