import type { DescMethod } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { LakegateError, present, toLakegateError } from "../../../../lib/errors.ts";
import type { Tracing } from "../../../../lib/telemetry/tracing.ts";
import type { Context } from "../../engine/context.ts";
import { splitName } from "../../tables/registry.ts";
import { changesNothing } from "../auth/rights.ts";
import { type AnyHandler, fieldsOf, type Layer, type Rpc } from "../handlers.ts";
import type { Ownership } from "./ownership.ts";
import type { Peers } from "./peers.ts";
import { isDeclined, ReplyLost } from "./protocol.ts";

/** Statuses that say how a second try went, and nothing about the first. */
const INCONCLUSIVE = new Set(["UNAVAILABLE", "RESOURCE_EXHAUSTED", "INTERNAL", "DATA_LOSS"]);

/** Sends each call to its table's owner, one hop at most. Without an owner that answers, it is served here. */
export class Router {
  readonly #context: Context;
  readonly #ownership: Ownership;
  readonly #peers: Peers;
  readonly #tracing: Tracing;

  constructor(context: Context, ownership: Ownership, peers: Peers, tracing: Tracing) {
    this.#context = context;
    this.#ownership = ownership;
    this.#peers = peers;
    this.#tracing = tracing;
  }

  readonly layer: Layer = (method, next) => {
    switch (method.methodKind) {
      case "unary":
        return (request, rpc) => this.#unary(method, request as object, rpc, next);
      case "server_streaming":
        return (request, rpc) => this.#download(method, request as object, rpc, next);
      case "client_streaming":
        return (requests, rpc) => this.#upload(method, requests as AsyncIterable<object>, rpc, next);
      default:
        // A two-way stream is routed by the unary calls that it is made of.
        return next;
    }
  };

  async #unary(method: DescMethod, request: object, rpc: Rpc, next: AnyHandler): Promise<object> {
    const owner = await this.#ownerFor(request, rpc);
    const serveHere = (message: object): Promise<object> => this.#here(request, () => next(message, rpc));
    if (!owner) return serveHere(request);
    const sentMs = this.#context.environment.now();
    try {
      return await this.#forward(owner, method, [request], rpc);
    } catch (error) {
      if (isDeclined(error) || (error instanceof ReplyLost && changesNothing(method.name)))
        return serveHere(request);
      if (!(error instanceof ReplyLost)) throw error;
      const { requestId, firstSentAt = timestampFromMs(sentMs) } = fieldsOf(request);
      if (!requestId) throw outcomeUnknown(owner, error);
      // Marked as a resend, it is refused only if the first try cannot land either.
      return serveHere({ ...request, firstSentAt }).catch((second: unknown) => {
        throw INCONCLUSIVE.has(toLakegateError(second).status) ? outcomeUnknown(owner, error) : second;
      });
    }
  }

  async *#download(method: DescMethod, request: object, rpc: Rpc, next: AnyHandler): AsyncIterable<object> {
    const owner = await this.#ownerFor(request, rpc);
    let hasReplied = false;
    try {
      if (owner) {
        for await (const reply of this.#peers.call(owner, method, [request], rpc)) {
          hasReplied = true;
          yield reply;
        }
        return;
      }
    } catch (error) {
      if (error instanceof ReplyLost) {
        if (!changesNothing(method.name)) throw outcomeUnknown(owner, error);
        if (hasReplied) throw new LakegateError("OWNER_UNAVAILABLE", `${owner} broke off: ${error.message}`);
      } else if (!isDeclined(error)) throw error;
    }
    const release = this.#use(request);
    try {
      yield* next(request, rpc) as AsyncIterable<object>;
    } finally {
      release?.();
    }
  }

  /** The chunks are not kept, so only the caller can send an upload again. */
  async #upload(
    method: DescMethod,
    requests: AsyncIterable<object>,
    rpc: Rpc,
    next: AnyHandler,
  ): Promise<object> {
    const rest = requests[Symbol.asyncIterator]();
    const first = await rest.next();
    async function* all(): AsyncIterable<object> {
      if (first.done) return;
      yield first.value;
      yield* { [Symbol.asyncIterator]: () => rest };
    }
    const owner = await this.#ownerFor(first.value, rpc);
    if (!owner) return this.#here(first.value, () => next(all(), rpc));
    return this.#forward(owner, method, all(), rpc).catch((error: unknown) => {
      throw error instanceof ReplyLost ? outcomeUnknown(owner, error) : error;
    });
  }

  async #ownerFor(request: object | undefined, rpc: Rpc): Promise<string | undefined> {
    const { table, dryRun } = fieldsOf(request);
    // It needs no owner, and one of an earlier release might not know the field and act.
    if (table === undefined || dryRun) return undefined;
    splitName(table);
    // A forwarded call asks too, which takes the lease back if Redis has lost it.
    const owner = await this.#ownership.ownerOf(table);
    return owner && !rpc.isForwarded && (await this.#peers.isReachable(owner)) ? owner : undefined;
  }

  #forward(
    owner: string,
    method: DescMethod,
    requests: Iterable<object> | AsyncIterable<object>,
    rpc: Rpc,
  ): Promise<object> {
    const options = { kind: "client", attributes: { "server.address": owner } } as const;
    return this.#tracing.span(`forward ${method.name}`, options, async () => {
      let reply: object | undefined;
      for await (reply of this.#peers.call(owner, method, requests, rpc));
      return present(reply, "a reply from the owner");
    });
  }

  async #here(request: object | undefined, serve: () => ReturnType<AnyHandler>): Promise<object> {
    const release = this.#use(request);
    try {
      return await serve();
    } finally {
      release?.();
    }
  }

  #use(request: object | undefined): (() => void) | undefined {
    const { table } = fieldsOf(request);
    return table === undefined ? undefined : this.#ownership.use(table);
  }
}

function outcomeUnknown(owner: string | undefined, cause: ReplyLost): LakegateError {
  const detail = `the request went to the table's owner at ${owner}, whose reply was lost: ${cause.message}`;
  return new LakegateError("OUTCOME_UNKNOWN", detail, { cause });
}
