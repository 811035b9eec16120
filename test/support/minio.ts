import { randomBytes, randomUUID } from "node:crypto";
import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { answers, freePorts, startServer } from "./servers.ts";

/** The one key that its key service has. */
export const KMS_KEY = "lake-key";

export interface Minio {
  readonly endpoint: string;
  /** It exists and is empty. */
  readonly bucket: string;
  readonly env: Record<string, string>;
  stop(): Promise<void>;
}

/** A real MinIO on loopback. Its objects are removed when it stops. */
export async function startMinio(): Promise<Minio> {
  const folder = await mkdtemp(join(tmpdir(), "lakegate-minio-"));
  const bucket = "lake";
  await mkdir(join(folder, "data", bucket), { recursive: true });
  const [port] = await freePorts(1);
  const endpoint = `http://127.0.0.1:${port}`;
  const env = {
    AWS_ENDPOINT_URL: endpoint,
    AWS_REGION: "us-east-1",
    AWS_ACCESS_KEY_ID: "lakegate-test",
    AWS_SECRET_ACCESS_KEY: randomUUID(),
    AWS_EC2_METADATA_DISABLED: "true",
  };
  const server = await startServer(
    "minio",
    ["server", "--quiet", "--address", `127.0.0.1:${port}`, join(folder, "data")],
    () => answers(`${endpoint}/minio/health/cluster`),
    {
      HOME: folder,
      MINIO_ROOT_USER: env.AWS_ACCESS_KEY_ID,
      MINIO_ROOT_PASSWORD: env.AWS_SECRET_ACCESS_KEY,
      MINIO_KMS_SECRET_KEY: `${KMS_KEY}:${randomBytes(32).toString("base64")}`,
      MINIO_BROWSER: "off",
      MINIO_UPDATE: "off",
    },
  );
  const stop = async () => {
    await server.stop();
    await rm(folder, { recursive: true, force: true });
  };
  return { endpoint, bucket, env, stop };
}
