import { LakegateError } from "../../../../lib/errors.ts";
import { and, column, compare, literal } from "../../../../lib/expression/build.ts";
import type { PrepareRequest } from "../../../../lib/gen/lakegate/v1/writer_pb.ts";
import { referenceTo } from "../../../../lib/table/file.ts";
import type { Field } from "../../../../lib/table/schema.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { CHANGE_COLUMNS, ORPHANED, type Orphan } from "../../../../lib/tasks/writer-tasks.ts";
import type { Job } from "../../engine/table.ts";
import { assertAllowed } from "../../rules/definition.ts";
import { Candidates } from "../../tables/candidates.ts";
import type { EpochContent } from "./content.ts";
import { keyFieldsOf } from "./keys.ts";
import { eventSettingsOf } from "./requests.ts";
import { adding, type Changes, needsKeys, stageRows } from "./stage-rows.ts";

/** Stages Debezium's events as the keyed changes that they come to. */
export async function stageEvents(
  job: Job,
  base: Snapshot,
  request: PrepareRequest,
  changes: Omit<Changes, "raw">,
): Promise<EpochContent> {
  const { keyColumns, evolvesAs: format } = changes;
  if (keyColumns.length === 0) throw needsKeys("debeziumEvents");
  const keys = keyFieldsOf(base.layout, keyColumns);
  const input = {
    events: request.debeziumEvents,
    settings: eventSettingsOf(request),
    fields: base.layout.fields,
    keys,
    evolution: format && { format, properties: base.properties },
  };
  const { part, truncates, counts, orphans } = await job.table.context.tasks.run(
    "decodeEvents",
    input,
    job.signal,
  );
  job.temporaryFiles.addParts(part ? [part] : []);
  assertAllowed(base, truncates);
  for (const orphan of orphans) await assertIsStored(job, base, keys, orphan);
  const content = part
    ? await stageRows(job, base, {
        ...changes,
        raw: { part, encoding: "parquet" },
        operationColumn: CHANGE_COLUMNS.operation,
        unchangedColumn: CHANGE_COLUMNS.unchanged,
        donorsColumn: CHANGE_COLUMNS.donors,
        // The operations say which changes delete their keys.
        dedupInserts: false,
        counts,
      })
    : { ...adding(base, []), counts };
  return truncates ? { ...content, truncates, operation: "overwrite", deletesSkipped: 0 } : content;
}

/** Such an insert is harmless if it comes a second time. Otherwise its value lay in a row that is gone. */
async function assertIsStored(
  job: Job,
  base: Snapshot,
  keys: readonly Field[],
  orphan: Orphan,
): Promise<void> {
  const where = and(
    keys.map((key, at) => compare(column([key]), "=", literal(orphan.key[at] ?? null, key.type))),
  );
  const files = (await new Candidates(job, where).at(base)).map(referenceTo);
  const input = { layout: base.layout, files, where };
  if (files.length > 0 && (await job.table.context.tasks.run("findRow", input, job.signal)) !== undefined)
    return;
  throw new LakegateError("BAD_REQUEST", `event ${orphan.event}, column ${orphan.column}: ${ORPHANED}`, {
    metadata: { event: String(orphan.event), column: orphan.column },
  });
}
