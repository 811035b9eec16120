import { setMaxListeners } from "node:events";
import { type DescFile, type DescService, toBinary } from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { ReflectionService } from "@grpc/reflection";
import { HealthImplementation } from "grpc-health-check";
import { LIMITS } from "../../../lib/config/limits.ts";
import type { Tls } from "../../../lib/config/tls.ts";
import { deferred } from "../../../lib/deferred.ts";
import type { Environment } from "../../../lib/environment.ts";
import { LakegateError } from "../../../lib/errors.ts";
import { file_google_rpc_error_details } from "../../../lib/gen/google/rpc/error_details_pb.ts";
import { Health } from "../../../lib/gen/grpc/health/v1/health_pb.ts";
import { bind } from "./bind.ts";
import type { Entrance } from "./entrance.ts";
import type { ServiceBinding } from "./handlers.ts";
import type { Outbox } from "./outbox.ts";

/** How long calls may go on after the server stops taking new ones. */
export const DRAIN_MS = 20_000;

export interface Listener {
  readonly port: number;
  close(): Promise<void>;
}

interface GrpcOptions {
  readonly entrance: Entrance;
  readonly outbox: Outbox;
  readonly tls: Tls | undefined;
  readonly environment: Environment;
}

/** Serves the public API, with health checks and reflection, which need no token. */
export async function listenGrpc(
  address: string,
  bindings: readonly ServiceBinding[],
  { entrance, outbox, tls, environment }: GrpcOptions,
): Promise<Listener> {
  const server = new Server({
    "grpc.max_receive_message_length": LIMITS.messageBytes,
    "grpc.max_send_message_length": -1,
    // Pings keep a quiet call alive through a load balancer, and end the calls of a caller that has vanished.
    // The wait is long, since a caller that is busy with a scan's rows may not answer meanwhile.
    "grpc.keepalive_time_ms": 15_000,
    "grpc.keepalive_timeout_ms": 45_000,
    // Without it grpc-js keeps no list of its connections, and `forceShutdown` closes none.
    "grpc.enable_channelz": 1,
  });
  const draining = new AbortController();
  setMaxListeners(0, draining.signal);
  for (const binding of bindings) bind(server, binding, { entrance, outbox, draining: draining.signal });
  const services = bindings.map(({ service }) => service);

  const names = ["", ...services.map(({ typeName }) => typeName)];
  const health = new HealthImplementation(Object.fromEntries(names.map((name) => [name, "SERVING"])));
  health.addToServer(server);
  addReflection(server, services);

  const port = await new Promise<number>((resolve, reject) =>
    server.bindAsync(address, credentialsFor(tls), (error, bound) =>
      error ? reject(error) : resolve(bound),
    ),
  );
  return {
    port,
    async close() {
      for (const name of names) health.setStatus(name, "NOT_SERVING");
      draining.abort(new LakegateError("SHUTTING_DOWN", "requests without a reply were not started"));
      const closed = deferred();
      const cancelTimer = environment.after(DRAIN_MS, () => {
        server.forceShutdown();
        // The socket of a connection that keepalive has given up may never close.
        closed.resolve();
      });
      server.tryShutdown(() => closed.resolve());
      await closed.promise;
      cancelTimer();
    },
  };
}

function credentialsFor(tls: Tls | undefined): ServerCredentials {
  if (!tls) return ServerCredentials.createInsecure();
  const pair = { cert_chain: tls.cert, private_key: tls.key };
  return ServerCredentials.createSsl(tls.clientCa ?? null, [pair], tls.clientCa !== undefined);
}

function addReflection(server: Server, services: readonly DescService[]): void {
  const files = new Set<DescFile>();
  const visit = (file: DescFile): void => {
    for (const dependency of file.dependencies) visit(dependency);
    files.add(file);
  };
  for (const { file } of [...services, Health]) visit(file);
  visit(file_google_rpc_error_details);
  const fileDescriptorProtos = [...files].map(({ proto }) =>
    Buffer.from(toBinary(FileDescriptorProtoSchema, proto)),
  );
  const definition = {
    lakegate: { format: "Protocol Buffer 3 DescriptorProto", type: {}, fileDescriptorProtos },
  };
  new ReflectionService(definition as ConstructorParameters<typeof ReflectionService>[0]).addToServer(server);
}
