import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { connect, createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { decodeMessage } from "../../../lib/catalog/hive/thrift.ts";
import { freePorts, whenReady } from "../../support/servers.ts";
import { projectPath } from "../../support/worker.ts";

/** Hive's own metastore on loopback, with its database in memory. */
export async function startMetastore() {
  const [folder, [port]] = [await mkdtemp(join(tmpdir(), "lakegate-hive-")), await freePorts(1)];
  const settings = {
    "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
    "hive.metastore.warehouse.dir": `file:${folder}`,
    "hive.metastore.schema.verification": "false",
    "datanucleus.schema.autoCreateAll": "true",
  };
  const classPath = ["classes", "jars/*", "spark-jars/*"].map((each) =>
    projectPath(`.tools/catalogs/hive/${each}`),
  );
  const flags = Object.entries(settings).map(([key, value]) => `-D${key}=${value}`);
  const args = [
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    ...flags,
    "-classpath",
    classPath.join(delimiter),
    "Metastore",
    String(port),
  ];
  const child = spawn("java", args, { cwd: folder, stdio: ["ignore", "pipe", "pipe"] });
  let output = "";
  child.stdout.on("data", (chunk) => {
    output += chunk;
  });
  const server = await whenReady(child, async () => output.includes("ready"));
  return {
    port,
    async stop() {
      await server.stop();
      await rm(folder, { recursive: true, force: true });
    },
  };
}

async function* messagesOf(socket: Socket): AsyncGenerator<Buffer> {
  let bytes = Buffer.alloc(0);
  for await (const chunk of socket) {
    bytes = Buffer.concat([bytes, chunk]);
    if (!decodeMessage(bytes)) continue;
    yield bytes;
    bytes = Buffer.alloc(0);
  }
}

/** A proxy that hands the next call of a name to `rule(send)`. If that throws, the connection breaks. */
export async function startThriftFront(port: number) {
  const faults = new Map<string, (send: () => Promise<Buffer>) => Promise<Buffer>>();
  const upstream = () => {
    const socket = connect(port, "127.0.0.1");
    const replies = messagesOf(socket);
    return { socket, send: async (bytes: Buffer) => (await replies.next(socket.write(bytes))).value };
  };
  const server = createServer(async (client) => {
    const own = upstream();
    try {
      for await (const bytes of messagesOf(client)) {
        const { name } = decodeMessage(bytes);
        const rule = faults.get(name);
        faults.delete(name);
        const apart = () => {
          const { socket, send } = upstream();
          return send(bytes).finally(() => socket.destroy());
        };
        client.write(await (rule ? rule(apart) : own.send(bytes)));
      }
    } catch {
      client.destroy();
    }
    own.socket.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `thrift://127.0.0.1:${server.address().port}`, faults, stop: () => void server.close() };
}
