import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { assertWithin, LIMITS } from "../../../lib/config/limits.ts";
import { LakegateError } from "../../../lib/errors.ts";
import {
  type ListHistoryRequest,
  type ListHistoryResponseSchema,
  type ListTablesRequest,
  type ListTablesResponseSchema,
  TableFormat,
  type TableSchema,
} from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { matches } from "../../../lib/pattern.ts";
import type { CommitSummary } from "../../../lib/table/change.ts";
import type { FormatName } from "../../../lib/table/format.ts";
import { formatTransform } from "../../../lib/table/partition.ts";
import { findPathById, formatName, formatSchema } from "../../../lib/table/schema.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { OpenTable } from "../tables/open-table.ts";
import type { Registry } from "../tables/registry.ts";
import type { Caller } from "./auth/caller.ts";
import { describeRedirect } from "./redirect-service.ts";

const MAX_PAGE_SIZE = 1_000;
const FORMATS: Record<FormatName, TableFormat> = { delta: TableFormat.DELTA, iceberg: TableFormat.ICEBERG };

export function readFormat(given: TableFormat): FormatName {
  if (given === TableFormat.UNSPECIFIED) return "delta";
  const format = (Object.keys(FORMATS) as FormatName[]).find((name) => FORMATS[name] === given);
  if (!format) throw new LakegateError("BAD_REQUEST", `${given} is not a table format`);
  return format;
}

export function describeTable(
  { name, entry }: OpenTable,
  snapshot: Snapshot,
): MessageInitShape<typeof TableSchema> {
  const { tableId, version, layout, properties, metadataLocation = "", features, files } = snapshot;
  const partitionBy = layout.spec.fields.map((field) => {
    const source = findPathById(layout.fields, field.sourceId)?.map((each) => formatName(each.name));
    return formatTransform(field.transform, source?.join(".") ?? field.name);
  });
  return {
    name,
    tableId,
    format: FORMATS[entry.format],
    location: layout.location,
    version,
    properties: { ...properties },
    metadataLocation,
    schema: formatSchema(layout.fields),
    partitionBy,
    features: [...features],
    fileCount: BigInt(files.size),
    redirect: snapshot.redirect && describeRedirect(snapshot.redirect),
  };
}

function pageSizeOf({ pageSize }: { pageSize: number }): number {
  return pageSize > 0 ? Math.min(pageSize, MAX_PAGE_SIZE) : MAX_PAGE_SIZE;
}

export async function listTables(
  registry: Registry,
  request: ListTablesRequest,
  caller: Caller,
): Promise<MessageInitShape<typeof ListTablesResponseSchema>> {
  const size = pageSizeOf(request);
  assertWithin(request.search.length, LIMITS.nameCharacters, "characters to search for");
  const pattern = `*${request.search.toLowerCase()}*`;
  const found = await registry.list({
    namespace: request.namespace,
    after: request.pageToken,
    limit: size + 1,
    // A page token is a table's name, so it too must be one that the caller may see.
    where: (name) => matches(pattern, name.toLowerCase()) && caller.may("read", name),
  });
  const tables = found
    .slice(0, size)
    .map(([name, { tableId, format, location }]) => ({ name, tableId, format: FORMATS[format], location }));
  return { tables, nextPageToken: found.length > size ? (tables.at(-1)?.name ?? "") : "" };
}

export async function listHistory(
  table: OpenTable,
  request: ListHistoryRequest,
): Promise<MessageInitShape<typeof ListHistoryResponseSchema>> {
  const { pageToken } = request;
  if (!/^\d{0,19}$/.test(pageToken))
    throw new LakegateError("BAD_REQUEST", "the page token is not one of Lakegate's");
  const commits = [];
  // The token is the version that starts the page. Its snapshot may be gone while its commit is still listed.
  const latest = pageToken === "" ? request.fromVersion : BigInt(pageToken);
  for await (const commit of table.log.history(await table.sequencer.newest(), latest)) {
    if (commits.length === pageSizeOf(request)) return { commits, nextPageToken: String(commit.version) };
    commits.push(toHistoryEntry(commit));
  }
  return { commits };
}

function toHistoryEntry(commit: CommitSummary) {
  return {
    version: commit.version,
    timestamp: timestampFromMs(commit.timestampMs),
    operation: commit.operation,
    engine: commit.engine ?? "",
    blindAppend: commit.blindAppend,
    filesAdded: BigInt(commit.filesAdded),
    filesRemoved: BigInt(commit.filesRemoved),
    transactions: (commit.record?.members ?? []).map((member) => ({
      requestId: member.requestId ?? "",
      writer: member.writer ?? "",
      principal: member.principal ?? "",
      operation: member.operation,
      rowsInserted: BigInt(member.rowsInserted ?? 0),
      rowsUpdated: BigInt(member.rowsUpdated ?? 0),
      rowsDeleted: BigInt(member.rowsDeleted ?? 0),
    })),
  };
}
