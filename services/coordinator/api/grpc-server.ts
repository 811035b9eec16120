import { type DescFile, type DescService, toBinary } from "@bufbuild/protobuf";
import { FileDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import { loadSync, type PackageDefinition } from "@grpc/proto-loader";
import { ReflectionService } from "@grpc/reflection";
import { HealthImplementation, protoPath as healthProtoPath } from "grpc-health-check";
import { LIMITS } from "../../../lib/config/limits.ts";
import type { Logger } from "../../../lib/telemetry/logger.ts";
import { bind } from "./bind.ts";
import type { ServiceBinding } from "./handlers.ts";

/** How long calls may go on after the server stops taking new ones. */
const DRAIN_MS = 20_000;

export interface Listener {
  readonly port: number;
  close(): Promise<void>;
}

/** Serves the public API, with health checks and reflection. */
export async function listenGrpc(
  address: string,
  bindings: readonly ServiceBinding[],
  logger: Logger,
): Promise<Listener> {
  const server = new Server({
    "grpc.max_receive_message_length": LIMITS.messageBytes,
    "grpc.max_send_message_length": -1,
    "grpc.enable_channelz": 0,
  });
  for (const { service, handlers } of bindings) bind(server, service, handlers, logger);
  const services = bindings.map(({ service }) => service);

  const names = ["", ...services.map(({ typeName }) => typeName)];
  const health = new HealthImplementation(Object.fromEntries(names.map((name) => [name, "SERVING"])));
  health.addToServer(server);
  addReflection(server, services);

  const port = await new Promise<number>((resolve, reject) =>
    server.bindAsync(address, ServerCredentials.createInsecure(), (error, bound) =>
      error ? reject(error) : resolve(bound),
    ),
  );
  return {
    port,
    async close() {
      for (const name of names) health.setStatus(name, "NOT_SERVING");
      const timer = setTimeout(() => server.forceShutdown(), DRAIN_MS);
      await new Promise((resolve) => server.tryShutdown(resolve));
      clearTimeout(timer);
    },
  };
}

function addReflection(server: Server, services: readonly DescService[]): void {
  const files = new Set<DescFile>();
  const visit = (file: DescFile): void => {
    for (const dependency of file.dependencies) visit(dependency);
    files.add(file);
  };
  for (const { file } of services) visit(file);
  const fileDescriptorProtos = [...files].map(({ proto }) =>
    Buffer.from(toBinary(FileDescriptorProtoSchema, proto)),
  );
  const definition = {
    lakegate: { format: "Protocol Buffer 3 DescriptorProto", type: {}, fileDescriptorProtos },
  };
  const health = loadSync(healthProtoPath);
  new ReflectionService({ ...definition, ...health } as PackageDefinition).addToServer(server);
}
