import type { PrepareRequest } from "../../../../lib/gen/lakegate/v1/writer_pb.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Call } from "../../engine/context.ts";
import { materialize } from "../../engine/materialize.ts";
import type { Job } from "../../engine/table.ts";
import { footprintOf, isBlind } from "../../rules/tiers.ts";
import { countsOf, NO_FRAGMENTS, ownFiles, type Transaction } from "../../rules/transaction.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { planFragments } from "../fragments/commit.ts";
import { type RawRows, rawRows, type Upload } from "../input.ts";
import type { SourceTables } from "../source-tables.ts";
import { Statement, type Work, workOf } from "../statements/statement.ts";
import type { EpochContent } from "./content.ts";
import { growthIn } from "./growth.ts";
import { fragmentsOf, partsNamed } from "./parts.ts";
import { assertSparesNewColumns } from "./protection.ts";
import type { WriterRecord } from "./record.ts";
import { EPOCH_OPERATION } from "./recovery.ts";
import { rowsOf } from "./requests.ts";
import { outOfOrder } from "./rules.ts";
import { stageEvents } from "./stage-events.ts";
import { adding, stageKeysOf, stageRows } from "./stage-rows.ts";
import { storeReads } from "./stored-reads.ts";
import type { Writer } from "./writer.ts";

export interface PrepareCall {
  readonly table: OpenTable;
  readonly writer: Writer;
  readonly request: PrepareRequest;
  readonly upload: Upload | undefined;
  readonly sources: SourceTables;
  readonly call: Call;
  /** Throws if the table has lost its name. */
  assertNamed(): Promise<void>;
}

/** One try to prepare an epoch. */
export interface Staging extends PrepareCall {
  readonly id: string;
  readonly record: WriterRecord;
  readonly dedupInserts: boolean;
}

export interface Staged {
  readonly content: EpochContent;
  /** Absent if the epoch read no row. */
  readonly transaction?: Transaction;
}

type EpochStatement = Exclude<PrepareRequest["statement"], { case: undefined }>;

/** Does an epoch's row work, up to the data files. */
export async function stage(job: Job, base: Snapshot, staging: Staging): Promise<Staged> {
  const { table, writer, request, id, record, dedupInserts, sources } = staging;
  const { statement, operationColumn, unchangedColumn, evolveSchema } = request;
  const epoch = Number(request.epoch);
  const raw = (): RawRows => staging.upload?.raw ?? rawRows(table.location, rowsOf(request), sources);
  const changes = {
    keyColumns: record.keyColumns,
    operationColumn,
    unchangedColumn,
    evolvesAs: evolveSchema ? table.entry.format : undefined,
    dedupInserts,
    folder: writer.store.folderOf(id),
  };
  if (request.rows) return { content: await stageRows(job, base, { ...changes, raw: raw() }) };
  if (request.debeziumEvents.length > 0) return { content: await stageEvents(job, base, request, changes) };

  const fragments = [
    ...request.fragments,
    ...(await fragmentsOf(writer, partsNamed(record, epoch, request.parts))),
  ];
  const member = { operation: EPOCH_OPERATION };
  // An epoch commits later than it is planned, so a statement is tied to `base` as if that were its read version.
  const planned = statement.case
    ? await new Statement(
        job,
        table,
        statement.value,
        workOfEpoch(statement, raw, evolveSchema),
        member,
        base,
        sources,
      ).plan(job, base)
    : await planFragments(job, base, { ...request, fragments }, member, sources);
  const alterations = planned.updates.flatMap((each) => (each.kind === "alter" ? each.alterations : []));
  const isAppend = isBlind(footprintOf(planned)) && planned.label === "append";
  if (alterations.length > 0 && isAppend) {
    const appended = { ...changes, raw: raw(), evolvesAs: table.entry.format, isAppend };
    return { content: await stageRows(job, base, appended) };
  }
  if (alterations.length > 0)
    await assertSparesNewColumns(table, alterations, "schema evolution", { hasFiles: true });
  const transaction = await withDataFiles(job, planned);
  const { added, removed, thinned } = transaction.fragments;
  const adds = adding(base, added);
  const content = { ...adds, ownPaths: adds.ownPaths.filter((path) => job.temporaryFiles.has({ path })) };
  if (isBlind(footprintOf(transaction)) && transaction.label === "append") {
    const guardsKeys = dedupInserts && record.keyColumns.length > 0;
    return { content: guardsKeys ? await stageKeysOf(job, base, content, added, changes) : content };
  }
  if (epoch !== record.position.epoch + 1) {
    throw outOfOrder(record, `epoch ${epoch} reads the table, so the epochs before it must commit first`);
  }
  const stored = {
    readVersion: String(base.version),
    isolation: transaction.isolation,
    mode: transaction.mode,
    reads: await storeReads(writer.store, id, transaction.reads, planned.fragments.added.length),
    removed: removed.map(({ path }) => path),
    thinned: thinned.map(({ file, positions }) => ({
      path: file.path,
      positions: Buffer.from(positions).toString("base64"),
    })),
  };
  const operation = transaction.label as EpochContent["operation"];
  return {
    transaction,
    content: {
      ...content,
      operation,
      counts: countsOf(transaction),
      transaction: stored,
      alterations: growthIn(alterations),
    },
  };
}

/** Has the rewriters make the data files. Deletes and change files depend on the version, and wait for it. */
async function withDataFiles(job: Job, transaction: Transaction): Promise<Transaction> {
  const { base, definition, fragments, mode, label } = transaction;
  const [copied, thinned] = mode === "copy-on-write" ? [fragments.thinned, []] : [[], fragments.thinned];
  const layout = { ...definition.layout, changeFolder: undefined };
  const { edits } = await materialize(
    job,
    layout,
    { ...fragments, thinned: copied },
    mode,
    undefined,
    ownFiles(fragments),
  );
  // A change feed takes every row of an overwrite's files for changed, which rows that were carried over are not.
  const carriesRows = label === "overwrite" && copied.length > 0 && base.layout.changeFolder !== undefined;
  return {
    ...transaction,
    label: carriesRows ? "merge" : label,
    fragments: { ...NO_FRAGMENTS, added: edits.added, removed: edits.removed, thinned },
  };
}

function workOfEpoch(statement: EpochStatement, raw: () => RawRows, evolveSchema: boolean): Work {
  const evolving = { ...statement, value: { ...statement.value, evolveSchema } } as EpochStatement;
  const work = workOf(evolveSchema ? evolving : statement, raw);
  return { ...work, evolution: work.evolution && { ...work.evolution, isDeferred: true } };
}
