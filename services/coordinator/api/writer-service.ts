import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { hasReason, LakegateError } from "../../../lib/errors.ts";
import {
  type PrepareRequest,
  type UploadEpochRequest,
  WriterPhase,
  type WriterService,
  type WriterStatusSchema,
} from "../../../lib/gen/lakegate/v1/writer_pb.ts";
import type { Call } from "../engine/context.ts";
import type { Catalog } from "../operations/catalog.ts";
import { rawRows, type Upload } from "../operations/input.ts";
import { sourceTablesOf } from "../operations/source-tables.ts";
import { abortPrepared, commitPrepared } from "../operations/writers/decide.ts";

import { describeWriter, dropWriter, openWriter } from "../operations/writers/names.ts";
import { contribute } from "../operations/writers/parts.ts";
import { prepare } from "../operations/writers/prepare.ts";
import type { WriterRecord } from "../operations/writers/record.ts";
import { checkedName, checkedPrepare, rowsOf } from "../operations/writers/requests.ts";
import { existing } from "../operations/writers/rules.ts";
import { writersOf } from "../operations/writers/table-writers.ts";
import type { Writer } from "../operations/writers/writer.ts";
import { entriesOf } from "../rules/writer-property.ts";
import type { OpenTable } from "../tables/open-table.ts";
import type { TableName } from "../tables/open-tables.ts";
import type { Handlers } from "./handlers.ts";
import { chunksOf, withUpload } from "./upload.ts";

const PHASES = { backfill: WriterPhase.BACKFILL, stream: WriterPhase.STREAM };

export function writerService({ tables, context }: Catalog): Handlers<typeof WriterService> {
  const use = <Result>(
    request: TableName & { writer: string },
    work: (writer: Writer, table: OpenTable) => Promise<Result>,
  ) =>
    tables.use(request, (table) =>
      work(writersOf(table).named(checkedName(request.writer, "the writer")), table),
    );

  const runPrepare = (request: PrepareRequest, call: Call, upload?: Upload) =>
    use(request, async (writer, table) => {
      const { name, head } = table;
      const assertNamed = (): Promise<void> =>
        tables.use({ table: name, tableId: head.tableId }, async () => {});
      const sources = sourceTablesOf(tables);
      const { replayed, epoch } = await prepare({
        table,
        writer,
        request,
        upload,
        sources,
        call,
        assertNamed,
      });
      if (epoch === "committed") return { replayed, committed: true };
      return { replayed, reservedUntil: toTimestamp(epoch.reservedUntilMs) };
    });

  return {
    openWriter: (request, call) =>
      use(request, async (writer) => {
        const { fence, record } = await openWriter(writer, request, call);
        return { fence, status: toStatus(record) };
      }),
    contribute: (request) => use(request, (writer) => contribute(writer, request)),
    prepare: (request, call) => runPrepare(request, call),
    async uploadEpoch(requests, call) {
      const messages = requests[Symbol.asyncIterator]();
      const first: UploadEpochRequest["part"] | undefined = (await messages.next()).value?.part;
      if (first?.case !== "prepare")
        throw new LakegateError("BAD_REQUEST", "an upload starts with its request");
      const request = first.value;
      // What can be refused without the bytes is refused before they are sent.
      const start = await use(request, async (writer) => {
        checkedPrepare(request, undefined);
        writer.heldBy(await writer.read(), request.fence);
        return rawRows(writer.table.location, rowsOf(request), sourceTablesOf(tables));
      });
      return withUpload(context, start, chunksOf(messages), (upload) => runPrepare(request, call, upload));
    },
    commitPrepared: (request, call) => use(request, (writer) => commitPrepared(writer, request, call)),
    abortPrepared: (request, call) => use(request, (writer) => abortPrepared(writer, request, call)),
    getWriter: (request, call) =>
      use(request, async (writer) => ({
        status: toStatus(existing(await describeWriter(writer, call), writer.name)),
      })),
    listWriters: (request, call) =>
      tables.use(request, async (table) => {
        const all = new Map((await writersOf(table).all()).map(({ record }) => [record.name, record]));
        const names = new Set([...all.keys(), ...entriesOf(table.head).map(({ name }) => name)]);
        const writers = [];
        for (const name of [...names].sort()) {
          const found = all.get(name);
          const record =
            found && !found.decision
              ? found
              : await describeWriter(writersOf(table).named(name), call).catch((error: unknown) => {
                  // A writer whose position is beyond recovery must not hide the others.
                  if (!hasReason(error, "TABLE_CORRUPT")) throw error;
                });
          if (record && !record.isDropped) writers.push(toStatus(record));
        }
        return { writers };
      }),
    dropWriter: (request, call) =>
      use(request, (writer) => dropWriter(writer, request.force, call).then(() => ({}))),
  };
}

function toTimestamp(timeMs: number | undefined) {
  return timeMs === undefined ? undefined : timestampFromMs(timeMs);
}

function toStatus(record: WriterRecord): MessageInitShape<typeof WriterStatusSchema> {
  const { position, prepared } = record;
  const last = record.receipts.at(-1);
  const sinceMs =
    prepared.length > 0 ? Math.min(...prepared.map(({ preparedMs }) => preparedMs)) : last?.committedMs;
  return {
    writer: record.name,
    committedEpoch: BigInt(position.epoch),
    committedVersion: last && BigInt(last.version),
    committedAt: toTimestamp(last?.committedMs),
    lagsSince: toTimestamp(sinceMs),
    state: position.state,
    phase: position.phase && PHASES[position.phase],
    dedupInserts: position.dedupInserts,
    backfillChunks: position.chunks,
    keyColumns: record.keyColumns,
    preparedEpochs: prepared.map(({ epoch }) => BigInt(epoch)),
    prepared: prepared.map(({ epoch, state, chunk, preparedMs, reservedUntilMs }) => ({
      epoch: BigInt(epoch),
      state,
      backfillChunk: chunk,
      preparedAt: toTimestamp(preparedMs),
      reservedUntil: toTimestamp(reservedUntilMs),
    })),
  };
}
