import { once, setMaxListeners } from "node:events";
import { create, type DescMethod, type DescService, fromBinary, toBinary } from "@bufbuild/protobuf";
import type { Server, ServerDuplexStream, sendUnaryData } from "@grpc/grpc-js";
import { LakegateError, messageOf } from "../../../lib/errors.ts";
import type { Logger } from "../../../lib/telemetry/logger.ts";
import type { Call } from "../context.ts";
import type { ServiceBinding } from "./handlers.ts";
import { toGrpcError, toStatus } from "./status.ts";

/** The union of grpc-js's four kinds of call. Requests arrive as bytes, so that a bad one gets our own error. */
type GrpcCall = ServerDuplexStream<Buffer, object> & { readonly request?: Buffer };
type AnyHandler = (request: unknown, call: Call) => Promise<object> | AsyncIterable<object>;

const GRPC_KINDS = {
  unary: "unary",
  server_streaming: "serverStream",
  client_streaming: "clientStream",
  bidi_streaming: "bidi",
} as const;

/** Serves each RPC of a generated service with its handler. */
export function bind(
  server: Server,
  service: DescService,
  handlers: ServiceBinding["handlers"],
  logger: Logger,
): void {
  for (const method of service.methods) {
    const handler = handlers[method.localName] as AnyHandler;
    server.register(
      `/${service.typeName}/${method.name}`,
      (grpcCall: unknown, reply?: unknown) =>
        void serve(method, handler, grpcCall as GrpcCall, reply as sendUnaryData<object> | undefined, logger),
      (message: object) => {
        const bytes = toBinary(method.output, create(method.output, message as never));
        return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
      },
      (bytes: Buffer) => bytes,
      GRPC_KINDS[method.methodKind],
    );
  }
}

async function serve(
  method: DescMethod,
  handler: AnyHandler,
  grpcCall: GrpcCall,
  reply: sendUnaryData<object> | undefined,
  logger: Logger,
): Promise<void> {
  const controller = new AbortController();
  const { signal } = controller;
  setMaxListeners(0, signal);
  const cancel = (): void => controller.abort(new LakegateError("CANCELLED", "the caller gave up"));
  grpcCall.once("cancelled", cancel);
  let first: object | undefined;
  const decode = (bytes: Buffer): object => {
    try {
      const message = fromBinary(method.input, bytes);
      first ??= message;
      return message;
    } catch (error) {
      throw new LakegateError(
        "BAD_REQUEST",
        `the request is no ${method.input.typeName}: ${messageOf(error)}`,
      );
    }
  };
  async function* requests(): AsyncIterable<object> {
    for await (const bytes of grpcCall.iterator({ destroyOnReturn: false })) yield decode(bytes);
    // A cancelled stream may look as if it had ended, with its last messages missing.
    signal.throwIfAborted();
  }

  try {
    const result = handler(grpcCall.request ? decode(grpcCall.request) : requests(), { signal });
    if (reply) return reply(null, await (result as Promise<object>));
    for await (const message of result as AsyncIterable<object>) {
      if (!grpcCall.write(message)) await once(grpcCall, "drain", { signal });
      signal.throwIfAborted();
    }
    grpcCall.end();
  } catch (error) {
    const failure = toGrpcError(toStatus(signal.aborted ? signal.reason : error, mayResend(first), logger));
    if (reply) reply(failure);
    else grpcCall.emit("error", failure);
  } finally {
    grpcCall.off("cancelled", cancel);
  }
}

/** A request that can have an id is safe to resend only with one. An upload's is in its first part. */
export function mayResend(request: object | undefined): boolean {
  const fields: { requestId?: string; part?: { value?: { requestId?: string } } } = request ?? {};
  return (fields.requestId ?? fields.part?.value?.requestId) !== "";
}
