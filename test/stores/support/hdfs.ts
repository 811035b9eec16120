import { spawn } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir, userInfo } from "node:os";
import { delimiter, join } from "node:path";
import { startFront } from "../../support/front.ts";
import { eventually } from "../../support/processes.ts";
import { freePorts, whenReady } from "../../support/servers.ts";
import { installed } from "./store.ts";

export type Hdfs = Awaited<ReturnType<typeof startHdfs>>;

/** A real HDFS with the nameservice `lake`. One front is before its first NameNode and its DataNode. */
export async function startHdfs() {
  const folder = await mkdtemp(join(tmpdir(), "lakegate-hdfs-"));
  const ports = await freePorts(4);
  const [rpc, http] = [
    [0, 2],
    [1, 3],
  ].map((places) => places.map((at) => `127.0.0.1:${ports[at]}`));
  const classpath = [installed("hdfs/classes"), `${installed("hdfs/jars")}/*`].join(delimiter);
  const flags = [
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    `-Djava.io.tmpdir=${folder}`,
  ];
  const child = spawn(
    "java",
    [...flags, "-classpath", classpath, "Hdfs", join(folder, "data"), ...ports.map(String)],
    { cwd: folder },
  );
  let printed = "";
  child.stdout.on("data", (chunk) => {
    printed += chunk;
  });
  const server = await whenReady(child, async () => printed.includes("active: 0"));

  let dataNode = "";
  const front = await startFront(`http://${http[0]}`, async ({ url, forward }) => {
    if (url.searchParams.has("namenoderpcaddress")) return forward(dataNode + url.pathname + url.search);
    const reply = await forward();
    if (reply.status !== 307) return reply;
    const location = String(reply.headers.location);
    dataNode = new URL(location).origin;
    return { status: 307, headers: { location: location.replace(dataNode, front.url) } };
  });
  return {
    root: "hdfs://lake",
    env: { LAKEGATE_WEBHDFS_URLS: front.url },
    front,
    rpc,
    http,
    /** With these, Spark reaches it by Hadoop's own protocol. */
    sparkConf: Object.fromEntries(
      Object.entries({
        "fs.defaultFS": "hdfs://lake",
        "dfs.replication": "1",
        "dfs.nameservices": "lake",
        "dfs.ha.namenodes.lake": "nn0,nn1",
        "dfs.namenode.rpc-address.lake.nn0": rpc[0],
        "dfs.namenode.rpc-address.lake.nn1": rpc[1],
        "dfs.client.failover.proxy.provider.lake":
          "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider",
      }).map(([key, value]) => [`spark.hadoop.${key}`, value]),
    ),
    /** An operation as the superuser, on the first NameNode. */
    async administer(method: string, pathAndQuery: string) {
      const reply = await fetch(
        `http://${http[0]}/webhdfs/v1${pathAndQuery}&user.name=${userInfo().username}`,
        { method },
      );
      const text = await reply.text();
      if (!reply.ok) throw new Error(text);
      return text && JSON.parse(text);
    },
    async activate(nameNode: 0 | 1): Promise<void> {
      printed = "";
      child.stdin.write(`${nameNode}\n`);
      await eventually(
        () => printed.includes(`active: ${nameNode}`) || Promise.reject(new Error("not yet active")),
      );
    },
    async stop(): Promise<void> {
      front.stop();
      await server.stop();
      await rm(folder, { recursive: true, force: true });
    },
  };
}
