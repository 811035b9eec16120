import type { DescMethod } from "@bufbuild/protobuf";
import { fieldsOf, type Layer, type Rpc, streamsReplies, streamsRequests } from "../handlers.ts";
import type { Caller } from "./caller.ts";
import { withoutValues } from "./redaction.ts";
import { rightFor } from "./rights.ts";

const EVERY_TABLE = "*";

/** Refuses a caller without the RPC's right on the request's table, before the table is even looked up. */
export const guard: Layer = (method, next) => {
  // They name no table, and their handlers go by what the caller may read.
  if (["ListTables", "ListNamespaces", "GetNamespace"].includes(method.name)) return next;
  const start = (request: unknown, rpc: Rpc, check: Check) =>
    next(
      streamsRequests(method) ? check.each(request as AsyncIterable<object>) : check.one(request as object),
      rpc,
    );
  if (streamsReplies(method)) {
    return async function* (request, rpc) {
      const check = new Check(method, rpc.caller);
      try {
        yield* start(request, rpc, check) as AsyncIterable<object>;
      } catch (error) {
        throw check.censored(error);
      }
    };
  }
  return async (request, rpc) => {
    const check = new Check(method, rpc.caller);
    try {
      return await (start(request, rpc, check) as Promise<object>);
    } catch (error) {
      throw check.censored(error);
    }
  };
};

/** Checks the messages of one call. */
class Check {
  readonly #method: DescMethod;
  readonly #caller: Caller;
  #isFirst = true;
  #mayRead = true;

  constructor(method: DescMethod, caller: Caller) {
    this.#method = method;
    this.#caller = caller;
  }

  one(request: object): object {
    const { namespace, table = namespace?.concat(".*"), newName, location, destination } = fieldsOf(request);
    // An upload's chunks name no table, and belong to its first message.
    if (table === undefined && !this.#isFirst) return request;
    this.#isFirst = false;
    this.#caller.require(rightFor(this.#method.name), table ?? EVERY_TABLE);
    if (newName) this.#caller.require("admin", newName);
    // Whoever chooses a table's folder could choose another table's.
    if (location || destination) this.#caller.require("admin", EVERY_TABLE);
    this.#mayRead &&= this.#caller.may("read", table ?? EVERY_TABLE);
    return request;
  }

  async *each(requests: AsyncIterable<object>): AsyncIterable<object> {
    for await (const request of requests) yield this.one(request);
  }

  censored(error: unknown): unknown {
    return this.#mayRead ? error : withoutValues(error);
  }
}
