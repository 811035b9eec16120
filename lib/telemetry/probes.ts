import type { AddressInfo } from "node:net";
import type { FastifyInstance } from "fastify";
import type { Registry } from "prom-client";
import { formatAddress, type HostAndPort } from "../config/address.ts";
import { LakegateError, messageOf } from "../errors.ts";
import type { Logger } from "./logger.ts";

export interface HttpAddress extends HostAndPort {
  /** Nobody chose the port, so a free one will do if it is taken. */
  readonly isDefault?: boolean;
}

/** These need no credentials: a kubelet has none. */
export function addProbes(app: FastifyInstance, registry: Registry, isReady: () => boolean): void {
  app.get("/healthz", async () => "ok\n");
  app.get("/readyz", async (_request, reply) => (isReady() ? "ok\n" : reply.code(503).send("not ready\n")));
  app.get("/metrics", async (_request, reply) =>
    reply.type(registry.contentType).send(await registry.metrics()),
  );
}

/** Gives the port. */
export async function listenOn(app: FastifyInstance, address: HttpAddress, logger: Logger): Promise<number> {
  const { host, port } = address;
  await app.ready();
  try {
    await app.listen({ host, port });
  } catch (error) {
    if (!address.isDefault || (error as NodeJS.ErrnoException).code !== "EADDRINUSE") {
      throw new LakegateError(
        "BAD_REQUEST",
        `cannot serve HTTP on ${formatAddress(address)}: ${messageOf(error)}`,
      );
    }
    logger.warn(`port ${port} is taken, so HTTP is served on a free one; choose it with --http`);
    await app.listen({ host, port: 0 });
  }
  return (app.server.address() as AddressInfo).port;
}
