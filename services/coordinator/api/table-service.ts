import { assertWithin, LIMITS } from "../../../lib/config/limits.ts";
import { LakegateError } from "../../../lib/errors.ts";
import { parsePartitionField, parseSchema } from "../../../lib/expression/ddl.ts";
import { TableFormat, type TableService } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import type { FormatName } from "../../../lib/table/format.ts";
import type { Catalog } from "../operations/catalog.ts";
import type { TableName } from "../tables/open-tables.ts";
import type { Handlers } from "./handlers.ts";
import { lifecycleTableHandlers } from "./maintenance-service.ts";
import { redirectHandlers } from "./redirect-service.ts";
import { planScan, scan } from "./scans.ts";
import { describeTable, listHistory, listTables } from "./table-messages.ts";

const FORMATS = new Map<number, FormatName>([
  [TableFormat.UNSPECIFIED, "delta"],
  [TableFormat.DELTA, "delta"],
  [TableFormat.ICEBERG, "iceberg"],
]);

export function tableService(catalog: Catalog): Handlers<typeof TableService> {
  const { tables } = catalog;
  const describe = (
    name: TableName,
    version?: bigint,
  ): Promise<{ table: ReturnType<typeof describeTable> }> =>
    tables.use(name, async (table) => ({ table: describeTable(table, await table.snapshotToRead(version)) }));

  return {
    ...lifecycleTableHandlers(catalog),
    ...redirectHandlers(catalog),
    async createTable(request) {
      const format = FORMATS.get(request.format);
      if (!format) throw new LakegateError("BAD_REQUEST", `${request.format} is not a table format`);
      const fields = parseSchema(request.schema);
      assertWithin(request.partitionBy.length, LIMITS.partitionFields, "partition fields");
      const partitionBy = request.partitionBy.map((text) => parsePartitionField(text, fields));
      const { table: name, location, properties } = request;
      await catalog.create(format, { name, location, fields, partitionBy, properties });
      return describe(request);
    },
    async registerTable(request) {
      await catalog.register(request.table, request.location);
      return describe(request);
    },
    getTable: (request) => describe(request, request.version),
    listTables: (request) => listTables(catalog.registry, request),
    async dropTable(request) {
      await catalog.drop(request, request.purge);
      return {};
    },
    listHistory: (request) => tables.use(request, (table) => listHistory(table, request)),
    planScan: (request, call) =>
      tables.stream(request, (table) => planScan(table, request, call), request.version === undefined),
    scan: (request, call) =>
      tables.stream(request, (table) => scan(table, request, call), request.version === undefined),
  };
}
