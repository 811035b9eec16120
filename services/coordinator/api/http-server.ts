import type { Socket } from "node:net";
import type { TLSSocket } from "node:tls";
import { type FastifyInstance, type FastifyPluginAsync, type FastifyRequest, fastify } from "fastify";
import type { Tls } from "../../../lib/config/tls.ts";
import { addProbes, type HttpAddress, listenOn } from "../../../lib/telemetry/probes.ts";
import { carrierOf, type Tracing } from "../../../lib/telemetry/tracing.ts";
import type { Context } from "../engine/context.ts";
import type { Credentials } from "./auth/authenticator.ts";
import { nameOf } from "./auth/certificates.ts";
import { type BrowserPolicy, browserRefusal } from "./browsers.ts";
import { DRAIN_MS, type Listener } from "./grpc-server.ts";

/** They tell nothing and change nothing, and load balancers call them by any name. */
const PROBES = new Set<string | undefined>(["/healthz", "/readyz"]);

export interface HttpOptions {
  readonly address: HttpAddress;
  readonly tls: Tls | undefined;
  readonly tracing: Tracing;
  readonly browsers: BrowserPolicy;
  /** By the path under which each is served. */
  readonly plugins: Readonly<Record<string, FastifyPluginAsync>>;
  isReady(): boolean;
}

/** Serves the probes, the metrics and the plug-ins. */
export async function listenHttp(
  { metrics, logger, environment }: Context,
  options: HttpOptions,
): Promise<Listener> {
  const app = createApp(options.tls);
  app.addHook("onRequest", async (request, reply) => {
    const refusal = PROBES.has(request.routeOptions.url)
      ? undefined
      : browserRefusal(request, options.browsers);
    // In the form of the REST catalog's errors, so that its clients show the message.
    if (refusal)
      return reply.code(403).send({ error: { message: refusal, type: "ForbiddenException", code: 403 } });
  });
  addProbes(app, metrics.registry, options.isReady);
  app.register(async (traced) => {
    addSpans(traced, options.tracing);
    for (const [prefix, plugin] of Object.entries(options.plugins)) traced.register(plugin, { prefix });
  });
  const closeIdle = idleCloser(app, options.tls !== undefined);
  return {
    port: await listenOn(app, options.address, logger),
    async close() {
      const cancelTimer = environment.after(DRAIN_MS, () => app.server.closeAllConnections());
      closeIdle();
      await app.close();
      cancelTimer();
    },
  };
}

export function credentialsOf({ headers, raw }: FastifyRequest): Credentials {
  const socket = raw.socket as TLSSocket;
  return {
    authorization: headers.authorization,
    certificateName: socket.authorized ? nameOf(socket.getPeerCertificate()) : undefined,
  };
}

function createApp(tls: Tls | undefined): FastifyInstance {
  // Probes come without a certificate, so the handshake only asks for one. The authenticator insists.
  const https = tls && {
    cert: tls.cert,
    key: tls.key,
    ...(tls.clientCa && { ca: tls.clientCa, requestCert: true, rejectUnauthorized: false }),
  };
  // A table's name is longer than the router's default allows, the more so when it is percent-encoded.
  return fastify({
    https: https ?? null,
    forceCloseConnections: "idle",
    routerOptions: { maxParamLength: 1_000 },
  });
}

/**
 * Gives a function after which each connection is closed as soon as it has no request. Node itself would wait for
 * those that a browser has opened in advance, or that stay open after their last reply.
 */
function idleCloser({ server }: FastifyInstance, isTls: boolean): () => void {
  const unused = new Set<Socket>();
  let isClosing = false;
  server.on(isTls ? "secureConnection" : "connection", (socket: Socket) => {
    unused.add(socket.once("close", () => unused.delete(socket)));
  });
  server.on("request", ({ socket }, response) => {
    unused.delete(socket);
    response.once("close", () => isClosing && server.closeIdleConnections());
  });
  return () => {
    isClosing = true;
    for (const socket of unused) socket.destroy();
  };
}

function addSpans(app: FastifyInstance, tracing: Tracing): void {
  app.addHook("onRequest", (request, reply, proceed) => {
    const name = `${request.method} ${request.routeOptions.url ?? "unknown"}`;
    const parent = carrierOf((header) => request.headers[header]);
    void tracing.span(name, { kind: "server", parent }, async () => {
      await new Promise((resolve) => {
        reply.raw.once("close", resolve);
        proceed();
      });
      tracing.annotate({ "http.response.status_code": reply.statusCode });
    });
  });
}
