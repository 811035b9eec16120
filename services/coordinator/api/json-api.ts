import { setMaxListeners } from "node:events";
import { create, type DescMethod, fromJsonString, toBinary, toJson, toJsonString } from "@bufbuild/protobuf";
import { anyUnpack } from "@bufbuild/protobuf/wkt";
import { status } from "@grpc/grpc-js";
import type { FastifyError, FastifyPluginAsync, FastifyReply, FastifyRequest } from "fastify";
import type { Environment } from "../../../lib/environment.ts";
import { LakegateError, messageOf, present } from "../../../lib/errors.ts";
import { ErrorInfoSchema } from "../../../lib/gen/google/rpc/error_details_pb.ts";
import type { Status } from "../../../lib/gen/google/rpc/status_pb.ts";
import type { Caller } from "./auth/caller.ts";
import { mayResend } from "./bind.ts";
import type { Entrance } from "./entrance.ts";
import { type AnyHandler, fullNameOf, type ServiceBinding } from "./handlers.ts";
import { credentialsOf } from "./http-server.ts";
import { takeIn } from "./intake.ts";
import { toStatus } from "./status.ts";

/** Parsing a body holds the process. Larger requests go by gRPC. */
const MAX_BODY_BYTES = 2 ** 20;
const MAX_TIMEOUT_MS = 2 ** 31 - 1;

/** As the Connect protocol maps them. Any other is 500. */
const HTTP_CODES: Readonly<Record<string, number>> = {
  canceled: 499,
  invalid_argument: 400,
  failed_precondition: 400,
  unauthenticated: 401,
  permission_denied: 403,
  not_found: 404,
  already_exists: 409,
  aborted: 409,
  resource_exhausted: 429,
  unavailable: 503,
  deadline_exceeded: 504,
};

/**
 * Serves each unary RPC as `POST /package.Service/Method`, in the Connect protocol with JSON. The handlers are those
 * of gRPC, with all their layers.
 */
export function jsonApi(
  bindings: readonly ServiceBinding[],
  entrance: Entrance,
  environment: Environment,
): FastifyPluginAsync {
  const refuse = (reply: FastifyReply, thrown: unknown, request?: object): FastifyReply =>
    sendStatus(reply, toStatus(thrown, mayResend(request), entrance.logger));

  return async (app) => {
    const callers = new WeakMap<FastifyRequest, Caller>();
    // A form can send no JSON, and a script of another origin must ask first.
    app.removeAllContentTypeParsers();
    app.addContentTypeParser("application/json", { parseAs: "string" }, (_request, text, done) =>
      done(null, text),
    );
    app.setErrorHandler((error: FastifyError, _request, reply) => {
      if (error.statusCode === 415) return reply.code(415).header("accept-post", "application/json").send();
      if (!error.statusCode) return refuse(reply, error);
      const isTooLarge = error.statusCode === 413;
      const detail = isTooLarge ? `a request over ${MAX_BODY_BYTES} bytes must go by gRPC` : error.message;
      return refuse(reply, new LakegateError(isTooLarge ? "LIMIT_EXCEEDED" : "BAD_REQUEST", detail));
    });

    const serve = (method: DescMethod, handler: AnyHandler, http: FastifyRequest, reply: FastifyReply) => {
      const caller = present(callers.get(http), "a caller");
      const controller = new AbortController();
      setMaxListeners(0, controller.signal);
      const cancel = (why: string): void => controller.abort(new LakegateError("CANCELLED", why));
      const timeoutMs = Math.min(Number(http.headers["connect-timeout-ms"]), MAX_TIMEOUT_MS);
      const stopTimer =
        timeoutMs > 0 ? environment.after(timeoutMs, () => cancel("the deadline passed")) : undefined;
      reply.raw.once("close", () => reply.raw.writableEnded || cancel("the caller gave up"));
      const { signal } = controller;
      const deadlineMs = timeoutMs > 0 ? environment.now() + timeoutMs : Infinity;
      const rpc = {
        signal,
        principal: caller.principal,
        caller,
        credentials: credentialsOf(http),
        deadlineMs,
        isForwarded: false,
      };
      let request: object | undefined;
      return entrance
        .observe(method, undefined, async (visit) => {
          visit.principal = caller.principal;
          request = visit.request = decode(method, http.body);
          const answer = create(method.output, await (handler(request, rpc) as Promise<never>));
          return toJsonString(method.output, answer, { alwaysEmitImplicit: true });
        })
        .then(
          (text) => reply.type("application/json").send(text),
          (thrown: unknown) => refuse(reply, signal.aborted ? signal.reason : thrown, request),
        )
        .finally(stopTimer);
    };

    for (const { service, handlers } of bindings) {
      for (const method of service.methods.filter(({ methodKind }) => methodKind === "unary")) {
        app.post(`/${fullNameOf(method)}`, {
          bodyLimit: MAX_BODY_BYTES,
          // Before the body is read, so that a stranger's costs nothing.
          async onRequest(http, reply) {
            reply.header("cache-control", "no-store").header("x-content-type-options", "nosniff");
            const identified = entrance.identify(credentialsOf(http));
            // It is logged as any other refusal is.
            callers.set(
              http,
              await identified.catch(() => entrance.observe(method, undefined, () => identified)),
            );
          },
          handler: (http, reply) => serve(method, handlers[method.localName] as AnyHandler, http, reply),
        });
      }
    }
  };
}

/** An unknown field is refused, since a misspelt `dryRun` must not act. */
function decode({ input }: DescMethod, body: unknown): object {
  let bytes: Uint8Array;
  try {
    bytes = toBinary(input, fromJsonString(input, String(body ?? "")));
  } catch (error) {
    throw new LakegateError("BAD_REQUEST", `the request is no ${input.typeName}: ${messageOf(error)}`);
  }
  return takeIn(input, bytes);
}

function sendStatus(reply: FastifyReply, { code: number, message, details }: Status): FastifyReply {
  const code = number === status.CANCELLED ? "canceled" : String(status[number]).toLowerCase();
  if (code === "unauthenticated") reply.header("www-authenticate", "Bearer");
  return reply.code(HTTP_CODES[code] ?? 500).send({
    code,
    message,
    details: details.map((detail) => {
      const info = anyUnpack(detail, ErrorInfoSchema);
      return {
        type: detail.typeUrl.split("/").at(-1),
        value: Buffer.from(detail.value).toString("base64"),
        debug: info && toJson(ErrorInfoSchema, info),
      };
    }),
  });
}
