import { CommitService } from "../../../lib/gen/lakegate/v1/commit_pb.ts";
import { StatementService } from "../../../lib/gen/lakegate/v1/statement_pb.ts";
import { TableService } from "../../../lib/gen/lakegate/v1/table_pb.ts";
import type { Logger } from "../../../lib/telemetry/logger.ts";
import type { Catalog } from "../operations/catalog.ts";
import { commitService } from "./commit-service.ts";
import { type ServiceBinding, serving } from "./handlers.ts";
import { lifecycleServices } from "./maintenance-service.ts";
import { redirectServices } from "./redirect-service.ts";
import { statementService } from "./statement-service.ts";
import { tableService } from "./table-service.ts";
import { writerServices } from "./writer-service.ts";

/** The public gRPC API. */
export function publicServices(catalog: Catalog, logger: Logger): ServiceBinding[] {
  return [
    serving(TableService, tableService(catalog)),
    serving(CommitService, commitService(catalog.tables, logger)),
    serving(StatementService, statementService(catalog.tables, catalog.context)),
    ...redirectServices(catalog),
    ...writerServices(catalog),
    ...lifecycleServices(catalog),
  ];
}
