import type { DescMethod } from "@bufbuild/protobuf";
import { fieldsOf, type Layer, type Rpc, streamsReplies, streamsRequests } from "../handlers.ts";
import type { Caller } from "./caller.ts";
import { withoutValues } from "./redaction.ts";
import { rightFor } from "./rights.ts";
import { sourceNamesIn } from "./source-names.ts";

const EVERY_TABLE = "*";

/**
 * Refuses a caller without the RPC's right on the request's tables, or the right to read those that it takes rows from,
 * before any of them is even looked up.
 */
export const guard: Layer = (method, next) => {
  // They name no table, and their handlers go by what the caller may read.
  if (["ListTables", "ListNamespaces", "GetNamespace", "ListWork", "GetCaller"].includes(method.name))
    return next;
  const sourceNames = sourceNamesIn(method.input);
  const start = (request: unknown, rpc: Rpc, check: Check) =>
    next(
      streamsRequests(method) ? check.each(request as AsyncIterable<object>) : check.one(request as object),
      rpc,
    );
  if (streamsReplies(method)) {
    return async function* (request, rpc) {
      const check = new Check(method, rpc.caller, sourceNames);
      try {
        yield* start(request, rpc, check) as AsyncIterable<object>;
      } catch (error) {
        throw check.censored(error);
      }
    };
  }
  return async (request, rpc) => {
    const check = new Check(method, rpc.caller, sourceNames);
    try {
      return await (start(request, rpc, check) as Promise<object>);
    } catch (error) {
      throw check.censored(error);
    }
  };
};

/** The names in a request for several tables. */
function tablesOf({ tables }: { tables?: readonly (string | { table: string })[] }): string[] | undefined {
  return tables?.map((each) => (typeof each === "string" ? each : each.table));
}

/** Checks the messages of one call. */
class Check {
  readonly #method: DescMethod;
  readonly #caller: Caller;
  readonly #sourceNames: (request: object) => string[];
  #isFirst = true;
  #mayRead = true;

  constructor(method: DescMethod, caller: Caller, sourceNames: (request: object) => string[]) {
    this.#method = method;
    this.#caller = caller;
    this.#sourceNames = sourceNames;
  }

  one(request: object): object {
    const {
      namespace,
      table = namespace?.concat(".*"),
      newName,
      location,
      destination,
      catalog,
    } = fieldsOf(request);
    // An upload's chunks name no table, and belong to its first message.
    if (table === undefined && !this.#isFirst) return request;
    this.#isFirst = false;
    const listed = tablesOf(request);
    const names = listed && table === undefined ? listed : [table ?? EVERY_TABLE, ...(listed ?? [])];
    for (const name of names) this.#caller.require(rightFor(this.#method.name), name);
    for (const name of this.#sourceNames(request)) this.#caller.require("read", name);
    if (newName) this.#caller.require("admin", newName);
    // Whoever chooses a table's folder could choose another table's. A catalog is reached with the server's own rights.
    if (location || destination || catalog || this.#method.parent.name === "CatalogService")
      this.#caller.require("admin", EVERY_TABLE);
    this.#mayRead &&= names.every((name) => this.#caller.may("read", name));
    return request;
  }

  async *each(requests: AsyncIterable<object>): AsyncIterable<object> {
    for await (const request of requests) yield this.one(request);
  }

  censored(error: unknown): unknown {
    return this.#mayRead ? error : withoutValues(error);
  }
}
