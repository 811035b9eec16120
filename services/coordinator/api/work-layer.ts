import { LIMITS } from "../../../lib/config/limits.ts";
import type { Work, WorkList } from "../engine/work.ts";
import { changesNothing } from "./auth/rights.ts";
import { fieldsOf, type Layer, type Rpc, streamsReplies, streamsRequests } from "./handlers.ts";

export const MAX_WORK_LISTED = 1_000;

/** Lists each call that writes a table, for as long as it is served here. */
export function listingWork(list: WorkList): Layer {
  return (method, next) => {
    // A two-way stream is made of unary calls.
    if (method.methodKind === "bidi_streaming" || changesNothing(method.name)) return next;
    const operation = method.name.replace(/Stream$/, "");
    const workOf = (request: object | undefined, { principal }: Rpc): Work | undefined => {
      const { table, writer, requestId, dryRun } = fieldsOf(request);
      const cut = (text = ""): string => text.slice(0, LIMITS.nameCharacters);
      return table && !dryRun
        ? { table: cut(table), operation, principal, writer: cut(writer), requestId: cut(requestId) }
        : undefined;
    };
    if (streamsRequests(method)) {
      return async (requests, rpc) => {
        let listed: ReturnType<WorkList["begin"]> | undefined;
        // An upload names its table in its first message.
        async function* watched(): AsyncIterable<object> {
          for await (const request of requests as AsyncIterable<object>) {
            const work = listed ? undefined : workOf(request, rpc);
            if (work) listed = list.begin(work);
            yield request;
          }
        }
        return (next(watched(), rpc) as Promise<object>).finally(() => listed?.end());
      };
    }
    if (streamsReplies(method)) {
      return async function* (request, rpc) {
        const work = workOf(request as object, rpc);
        const listed = work && list.begin(work);
        try {
          yield* next(request, { ...rpc, report: listed?.report }) as AsyncIterable<object>;
        } finally {
          listed?.end();
        }
      };
    }
    return (request, rpc) => {
      const work = workOf(request as object, rpc);
      return work
        ? list.during(work, (report) => next(request, { ...rpc, report }) as Promise<object>)
        : next(request, rpc);
    };
  };
}
