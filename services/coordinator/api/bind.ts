import { setMaxListeners } from "node:events";
import { create, type DescMessage, type DescMethod, toBinary } from "@bufbuild/protobuf";
import type { Server, ServerDuplexStream, sendUnaryData } from "@grpc/grpc-js";
import { deferred } from "../../../lib/deferred.ts";
import { LakegateError, messageOf } from "../../../lib/errors.ts";
import { carrierOf } from "../../../lib/telemetry/tracing.ts";
import { type Entrance, header } from "./entrance.ts";
import { type AnyHandler, fieldsOf, fullNameOf, type ServiceBinding } from "./handlers.ts";
import { takeIn } from "./intake.ts";
import type { Outbox } from "./outbox.ts";
import { toGrpcError, toStatus } from "./status.ts";

/**
 * The union of grpc-js's four kinds of call. Requests arrive as bytes, so that a bad one gets our own error. Replies
 * leave as bytes, so that their size is known.
 */
type GrpcCall = ServerDuplexStream<Buffer, Buffer> & { readonly request?: Buffer };

/** What all calls of a server share. */
interface Shared {
  readonly entrance: Entrance;
  readonly outbox: Outbox;
  /** Fires when the server stops taking new work. */
  readonly draining: AbortSignal;
}

interface Route extends Shared {
  readonly method: DescMethod;
  readonly handler: AnyHandler;
}

const GRPC_KINDS = {
  unary: "unary",
  server_streaming: "serverStream",
  client_streaming: "clientStream",
  bidi_streaming: "bidi",
} as const;

/** Serves each RPC of a generated service with its handler. */
export function bind(server: Server, { service, handlers }: ServiceBinding, shared: Shared): void {
  for (const method of service.methods) {
    const route = { method, handler: handlers[method.localName] as AnyHandler, ...shared };
    server.register(
      `/${fullNameOf(method)}`,
      (grpcCall: unknown, reply?: unknown) =>
        void serve(route, grpcCall as GrpcCall, reply as sendUnaryData<Buffer> | undefined),
      (bytes: Buffer) => bytes,
      (bytes: Buffer) => bytes,
      GRPC_KINDS[method.methodKind],
    );
  }
}

export function encode(schema: DescMessage, message: object): Buffer {
  const bytes = message instanceof Uint8Array ? message : toBinary(schema, create(schema, message as never));
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

async function serve(
  route: Route,
  grpcCall: GrpcCall,
  reply: sendUnaryData<Buffer> | undefined,
): Promise<void> {
  const { method, handler, entrance, outbox } = route;
  const controller = new AbortController();
  const { signal } = controller;
  setMaxListeners(0, signal);
  const cancel = (): void => controller.abort(new LakegateError("CANCELLED", "the caller gave up"));
  grpcCall.once("cancelled", cancel);

  const parent = carrierOf((name) => header(grpcCall.metadata, name));
  const served = entrance.observe(method, parent, async (visit) => {
    const decode = (bytes: Buffer): object => {
      const message = decodeRequest(method, bytes);
      visit.request ??= message;
      return message;
    };
    try {
      const rpc = await entrance.admit(grpcCall, signal);
      visit.principal = rpc.principal;
      const request = grpcCall.request
        ? decode(grpcCall.request)
        : requestsOf(route, grpcCall, decode, signal);
      if (reply) return reply(null, encode(method.output, await (handler(request, rpc) as Promise<object>)));
      for await (const message of handler(request, rpc) as AsyncIterable<object>) {
        signal.throwIfAborted();
        await outbox.send(grpcCall, encode(method.output, message), controller);
        signal.throwIfAborted();
      }
      grpcCall.end();
    } catch (thrown) {
      const error = signal.aborted ? signal.reason : thrown;
      const failure = toGrpcError(toStatus(error, mayResend(visit.request), entrance.logger));
      if (reply) reply(failure);
      else grpcCall.emit("error", failure);
      throw error;
    }
  });
  // The caller has been told. The failure went on only to mark the span.
  await served.catch(() => {});
  grpcCall.off("cancelled", cancel);
}

function decodeRequest({ input }: DescMethod, bytes: Buffer): object {
  try {
    return takeIn(input, bytes);
  } catch (error) {
    if (error instanceof LakegateError) throw error;
    throw new LakegateError("BAD_REQUEST", `the request is no ${input.typeName}: ${messageOf(error)}`);
  }
}

/** The stream's own iterator would destroy it when a failure is sent, before the status has gone out. */
async function* requestsOf(
  { method, draining }: Route,
  grpcCall: GrpcCall,
  decode: (bytes: Buffer) => object,
  signal: AbortSignal,
): AsyncIterable<object> {
  // An upload is one request, and may finish. A two-way stream would never let the server stop.
  const stops = method.methodKind === "bidi_streaming" ? [signal, draining] : [signal];
  let change = deferred();
  const notify = (): void => change.resolve();
  grpcCall.on("readable", notify).on("end", notify);
  for (const stop of stops) stop.addEventListener("abort", notify);
  try {
    for (;;) {
      // This comes first, since a cancelled stream may look as if it had ended.
      for (const stop of stops) stop.throwIfAborted();
      const bytes: Buffer | null = grpcCall.read();
      if (bytes !== null) yield decode(bytes);
      else if (grpcCall.readableEnded) return;
      else {
        change = deferred();
        await change.promise;
      }
    }
  } finally {
    for (const stop of stops) stop.removeEventListener("abort", notify);
  }
}

/** A request that can have an id is safe to resend only with one. */
export function mayResend(request: object | undefined): boolean {
  return fieldsOf(request).requestId !== "";
}
