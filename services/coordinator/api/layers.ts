import { CommitService } from "../../../lib/gen/lakegate/v1/commit_pb.ts";
import { type CommitHandlers, commitStream } from "./commit-stream.ts";
import type { Entrance } from "./entrance.ts";
import type { ServiceBinding } from "./handlers.ts";
import type { AnyHandler, Layer, Rpc } from "./rpc.ts";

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
