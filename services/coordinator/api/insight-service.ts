import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { OneAtATime } from "../../../lib/deferred.ts";
import type { GetTableHealthResponse, InsightService } from "../../../lib/gen/lakegate/v1/insight_pb.ts";
import type { RunningWork } from "../engine/work.ts";
import type { Catalog } from "../operations/catalog.ts";
import { getConflict } from "../operations/insight/conflicts.ts";
import { tableHealth } from "../operations/insight/health.ts";
import { getActivity } from "../operations/insight/periods.ts";
import { sampleRows } from "../operations/insight/sample.ts";
import { RIGHTS } from "./auth/caller.ts";
import type { Handlers, Rpc } from "./handlers.ts";
import { MAX_WORK_LISTED } from "./work-layer.ts";

export function insightService(catalog: Catalog): Handlers<typeof InsightService> {
  const { tables, work } = catalog;
  // A listing cannot be stopped, so those of callers who keep asking and leaving would pile up.
  const examining = new OneAtATime<string>();
  return {
    getTableHealth(request, call) {
      const examine = (): Promise<GetTableHealthResponse> => {
        call.signal.throwIfAborted();
        // A look at every table of a warehouse must not push those that are in use out of memory.
        return tables.glance(request, (table) => tableHealth(catalog, table, request.quick, call));
      };
      return request.quick ? examine() : examining.run(request.table, examine);
    },
    getActivity: (request) => tables.glance(request, (table) => getActivity(table, request.span)),
    getConflict: (request, call) => tables.use(request, (table) => getConflict(table, request.id, call)),
    sampleRows: (request, call) =>
      tables.follow(request, request.version === undefined, (table) => sampleRows(table, request, call)),
    async listWork({ ofTable }, call) {
      const { caller } = call as Rpc;
      if (ofTable !== undefined) caller.require("read", ofTable);
      const visible = work.running.filter(
        ({ table }) => table === (ofTable ?? table) && caller.may("read", table),
      );
      return { work: visible.slice(0, MAX_WORK_LISTED).map(describeWork) };
    },
    async getCaller({ ofTable = "*" }, call) {
      const { caller } = call as Rpc;
      return { principal: caller.principal, rights: RIGHTS.filter((right) => caller.may(right, ofTable)) };
    },
  };
}

function describeWork({ startedMs, progress, ...work }: RunningWork) {
  return {
    ...work,
    startedAt: timestampFromMs(startedMs),
    progress: progress && { done: BigInt(progress.done), total: BigInt(progress.total), unit: progress.unit },
  };
}
