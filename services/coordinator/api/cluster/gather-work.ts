import { create } from "@bufbuild/protobuf";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { Environment } from "../../../../lib/environment.ts";
import {
  InsightService,
  type ListWorkResponse,
  ListWorkResponseSchema,
  type Work,
} from "../../../../lib/gen/lakegate/v1/insight_pb.ts";
import type { Layer } from "../handlers.ts";
import { MAX_WORK_LISTED } from "../work-layer.ts";
import type { Ownership } from "./ownership.ts";
import type { Peers } from "./peers.ts";

/** A coordinator that has stalled must not hide the others' work. */
const ANSWER_WITHIN_MS = 3_000;

/** Has `ListWork` ask every other coordinator that owns a table too, with the caller's own credentials. */
export function gatheringWork(ownership: Ownership, peers: Peers, environment: Environment): Layer {
  return (method, next) => {
    if (method !== InsightService.method.listWork) return next;
    return async (request, rpc) => {
      const all = create(ListWorkResponseSchema, await (next(request, rpc) as Promise<object>));
      if (rpc.isForwarded) return all;
      const limited = { ...rpc, deadlineMs: Math.min(rpc.deadlineMs, environment.now() + ANSWER_WITHIN_MS) };
      const ask = async (address: string): Promise<void> => {
        for await (const reply of peers.call(address, method, [request as object], limited))
          all.work.push(...(reply as ListWorkResponse).work);
      };
      const others = await ownership.otherOwners().catch(() => {
        all.unreachable.push("all others, since Redis is away");
        return [];
      });
      await Promise.all(others.map((address) => ask(address).catch(() => all.unreachable.push(address))));
      const startOf = ({ startedAt }: Work): number => (startedAt ? timestampMs(startedAt) : 0);
      all.work = all.work.sort((left, right) => startOf(left) - startOf(right)).slice(0, MAX_WORK_LISTED);
      return all;
    };
  };
}
