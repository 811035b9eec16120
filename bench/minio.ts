import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdir } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { CountingProxy } from "./counting-proxy.ts";
import type { Data } from "./data.ts";

/** MinIO on loopback, behind a proxy that counts. */
export async function startStore(
  data: Data,
): Promise<{ proxy: CountingProxy; env: Record<string, string>; stop(): Promise<void> }> {
  await promisify(execFile)("bash", ["scripts/install-tools.sh", "servers"]);
  const folder = await data.newFolder();
  await mkdir(join(folder, "data", "lake"), { recursive: true });
  const [user, password] = ["lakegate-bench", randomUUID()];
  const minio = spawn(
    ".tools/servers/bin/minio",
    ["server", "--address", `127.0.0.1:${await freePort()}`, join(folder, "data")],
    {
      env: {
        HOME: folder,
        MINIO_ROOT_USER: user,
        MINIO_ROOT_PASSWORD: password,
        MINIO_BROWSER: "off",
        MINIO_UPDATE: "off",
      },
      stdio: "ignore",
    },
  );
  const endpoint = `http://${minio.spawnargs[3]}`;
  while (
    !(await fetch(`${endpoint}/minio/health/cluster`).then(
      ({ ok }) => ok,
      () => false,
    ))
  ) {
    if (minio.exitCode !== null) throw new Error("MinIO did not start");
    await setTimeout(100);
  }
  const proxy = await CountingProxy.to(endpoint);
  const env = {
    AWS_ENDPOINT_URL: proxy.endpoint,
    AWS_REGION: "us-east-1",
    AWS_ACCESS_KEY_ID: user,
    AWS_SECRET_ACCESS_KEY: password,
    AWS_EC2_METADATA_DISABLED: "true",
  };
  const stop = async (): Promise<void> => {
    proxy.close();
    if (minio.kill("SIGKILL")) await once(minio, "exit");
  };
  return { proxy, env, stop };
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
