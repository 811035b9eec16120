import { assertWithin, LIMITS } from "../../../lib/config/limits.ts";
import { parsePartitionField, parseSchema } from "../../../lib/expression/ddl.ts";
import type { GetTableRequest, TableService } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { alterTable } from "../operations/alter/alter.ts";
import type { Catalog } from "../operations/catalog.ts";
import { setRedirect } from "../operations/redirect/set-redirect.ts";
import { renameTable } from "../operations/rename.ts";
import { readChanges } from "../tables/changes.ts";
import type { TableName } from "../tables/open-tables.ts";
import { assertSameTable } from "../tables/open-tables.ts";
import { validName } from "../tables/registry.ts";
import type { Handlers, Rpc } from "./handlers.ts";
import { describeLayout } from "./layout-messages.ts";
import { planScan } from "./plan-scan.ts";
import { readTransition } from "./redirect-service.ts";
import { scan } from "./scans.ts";
import { describeTable, listHistory, listTables, readFormat } from "./table-messages.ts";

export function tableService(catalog: Catalog): Handlers<typeof TableService> {
  const { tables } = catalog;
  const describe = (
    name: TableName,
    { versionName, timestamp, withLayout, ...given }: Partial<GetTableRequest> = {},
  ) =>
    tables.use(name, async (table) => {
      const version =
        given.version ?? (versionName === undefined ? undefined : await table.versionNamed(versionName));
      const snapshot = await (timestamp
        ? table.snapshotFor({ version, timestamp })
        : table.snapshotToRead(version));
      return {
        table: describeTable(table, snapshot),
        layout: withLayout ? describeLayout(snapshot) : undefined,
      };
    });

  return {
    async createTable(request) {
      const format = readFormat(request.format);
      const fields = parseSchema(request.schema);
      assertWithin(request.partitionBy.length, LIMITS.partitionFields, "partition fields");
      const partitionBy = request.partitionBy.map((text) => parsePartitionField(text, fields));
      const { table: name, location, properties } = request;
      await catalog.create(format, { name, location, fields, partitionBy, properties }, request.catalog);
      return describe(request);
    },
    async registerTable(request) {
      await catalog.register(request.table, request.location);
      return describe(request);
    },
    getTable: (request) => describe(request, request),
    listTables: (request, call) => listTables(catalog.registry, request, (call as Rpc).caller),
    async dropTable(request) {
      await catalog.drop(request, request.purge, request.fromCatalog);
      return {};
    },
    async renameTable(request) {
      const newName = validName(request.newName.split("."), "table");
      await renameTable(catalog, request.table, newName, ({ tableId }) => {
        assertSameTable(request, tableId);
        return true;
      });
      return {};
    },
    alterTable: (request, call) =>
      tables.use(request, async (table) => ({
        table: describeTable(table, await alterTable(table, request, call)),
      })),
    setRedirect: (request, call) =>
      tables.use(request, async (table) => {
        const transition = await readTransition(catalog, table, request);
        const version = await setRedirect(catalog, table, transition, call);
        return { table: describeTable(table, await table.snapshotAt(version)) };
      }),
    readChanges: (request, call) => tables.stream(request, (table) => readChanges(table, request, call)),
    listHistory: (request) => tables.use(request, (table) => listHistory(table, request)),
    planScan: (request, call) =>
      tables.stream(request, (table) => planScan(table, request, call), request.version === undefined),
    scan: (request, call) =>
      tables.stream(request, (table) => scan(table, request, call), request.version === undefined),
  };
}
