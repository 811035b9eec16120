import { CatalogService } from "../../../lib/gen/lakegate/v1/catalog_pb.ts";
import { CommitService } from "../../../lib/gen/lakegate/v1/commit_pb.ts";
import { InsightService } from "../../../lib/gen/lakegate/v1/insight_pb.ts";
import { MaintenanceService } from "../../../lib/gen/lakegate/v1/maintenance_pb.ts";
import { NamespaceService } from "../../../lib/gen/lakegate/v1/namespace_pb.ts";
import { RedirectService } from "../../../lib/gen/lakegate/v1/redirect_pb.ts";
import { StatementService } from "../../../lib/gen/lakegate/v1/statement_pb.ts";
import { TableService } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import { TransactionService } from "../../../lib/gen/lakegate/v1/transaction_pb.ts";
import { WriterService } from "../../../lib/gen/lakegate/v1/writer_pb.ts";
import type { Logger } from "../../../lib/telemetry/logger.ts";
import type { Catalog } from "../operations/catalog.ts";
import type { Erasures } from "../operations/erase/erasures.ts";
import { catalogService } from "./catalog-service.ts";
import { type CommitHandlers, commitService, commitStream } from "./commit-service.ts";
import type { Entrance } from "./entrance.ts";
import { type AnyHandler, type Layer, type Rpc, type ServiceBinding, serving } from "./handlers.ts";
import { insightService } from "./insight-service.ts";
import { maintenanceService } from "./maintenance-service.ts";
import { namespaceService } from "./namespace-service.ts";
import { Namespaces } from "./namespaces.ts";
import { redirectService } from "./redirect-service.ts";
import { statementService } from "./statement-service.ts";
import { tableService } from "./table-service.ts";
import { transactionService } from "./transaction-service.ts";
import { writerService } from "./writer-service.ts";

/** The public gRPC API. */
export function publicServices(catalog: Catalog, logger: Logger, erasures: Erasures): ServiceBinding[] {
  return [
    serving(TableService, tableService(catalog)),
    serving(NamespaceService, namespaceService(new Namespaces(catalog))),
    serving(CatalogService, catalogService(catalog)),
    serving(CommitService, commitService(catalog.tables, logger)),
    serving(StatementService, statementService(catalog.tables, catalog.context)),
    serving(TransactionService, transactionService(catalog)),
    serving(RedirectService, redirectService(catalog)),
    serving(WriterService, writerService(catalog)),
    serving(MaintenanceService, maintenanceService(catalog, erasures)),
    serving(InsightService, insightService(catalog)),
  ];
}

/** Puts `layers`, outermost first, in front of every handler of a service. */
export function layered(
  { service, handlers }: ServiceBinding,
  layers: readonly Layer[],
  entrance: Entrance,
): ServiceBinding {
  const wrapped: Record<string, unknown> = {};
  for (const method of service.methods) {
    const handler = handlers[method.localName] as AnyHandler;
    wrapped[method.localName] = layers.reduceRight((next, layer) => layer(method, next), handler);
  }
  if (service.typeName === CommitService.typeName) {
    // One stream may name many tables, each with its own rights and owner.
    wrapped.commitStream = commitStream(
      asMessage(wrapped.commit as CommitHandlers["commit"], entrance),
      entrance.logger,
    );
  }
  return { service, handlers: wrapped };
}

/** A stream can outlive its token, so the credentials are checked for each message. */
function asMessage(commit: CommitHandlers["commit"], entrance: Entrance): CommitHandlers["commit"] {
  return (request, call) =>
    entrance.observe(CommitService.method.commit, undefined, async (visit) => {
      visit.request = request;
      const caller = await entrance.identify((call as Rpc).credentials);
      visit.principal = caller.principal;
      const rpc: Rpc = { ...(call as Rpc), caller, principal: caller.principal };
      return commit(request, rpc);
    });
}
