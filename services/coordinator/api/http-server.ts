import type { AddressInfo } from "node:net";
import { fastify } from "fastify";
import type { HostAndPort } from "../../../lib/config/address.ts";
import type { Context } from "../context.ts";
import type { Listener } from "./grpc-server.ts";

/** Serves the probes and the metrics. */
export async function listenHttp(
  address: HostAndPort,
  context: Context,
  isReady: () => boolean,
): Promise<Listener> {
  const app = fastify({ forceCloseConnections: "idle" });
  app.get("/healthz", async () => "ok\n");
  app.get("/readyz", async (_request, reply) => (isReady() ? "ok\n" : reply.code(503).send("not ready\n")));
  const { registry } = context.metrics;
  app.get("/metrics", async (_request, reply) =>
    reply.type(registry.contentType).send(await registry.metrics()),
  );
  await app.listen(address);
  return { port: (app.server.address() as AddressInfo).port, close: () => app.close() };
}
