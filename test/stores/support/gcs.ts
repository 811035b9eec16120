import { spawn } from "node:child_process";
import { type Reply, type Rule, startFront } from "../../support/front.ts";
import { answers, freePorts, whenReady } from "../../support/servers.ts";
import { installed } from "./store.ts";

export type Gcs = Awaited<ReturnType<typeof startGcs>>;

const CHUNK_BYTES = 256 * 1024;

export const jsonReply = (status: number, body: object): Reply => ({
  status,
  headers: { "content-type": "application/json" },
  body: JSON.stringify(body),
});
export const errorReply = (code: number, message: string) => jsonReply(code, { error: { code, message } });

/** fake-gcs-server in memory, with the bucket `lake`. */
export async function startGcs() {
  const [port] = await freePorts(1);
  const origin = `http://127.0.0.1:${port}`;
  const front = await startFront(origin, asGoogle(origin));
  const flags = ["-scheme=http", "-host=127.0.0.1", `-port=${port}`, "-backend=memory", "-log-level=error"];
  const child = spawn(installed("gcs/fake-gcs-server"), [...flags, `-external-url=${front.url}`], {
    env: {},
  });
  const server = await whenReady(child, () => answers(`${origin}/storage/v1/b`));
  const createBucket = (bucket: object) =>
    fetch(`${origin}/storage/v1/b`, { method: "POST", body: JSON.stringify(bucket) }).then((reply) =>
      reply.text(),
    );
  await createBucket({ name: "lake" });
  return {
    root: "gs://lake",
    env: { STORAGE_EMULATOR_HOST: new URL(front.url).host },
    front,
    origin,
    createBucket,
    async stop(): Promise<void> {
      front.stop();
      await server.stop();
    },
  };
}

/** Google's words for what is missing, its condition on a download, its pages, and its rule for an upload's parts. */
function asGoogle(origin: string): Rule {
  return async ({ method, url, headers, body, forward }) => {
    const [, bucket, object] = /\/b\/([^/]+)\/o(?:\/(.+))?$/.exec(url.pathname) ?? [];
    if (!bucket) return undefined;
    if (headers["content-range"]?.endsWith("/*") && body.length % CHUNK_BYTES !== 0)
      return errorReply(400, "The number of bytes uploaded must be a multiple of 262144.");
    const reply = await forward(
      method === "GET" && !object ? `${url.pathname}${url.search}&maxResults=1000` : undefined,
    );
    if (reply.status === 404) {
      const hasBucket = await answers(`${origin}/storage/v1/b/${bucket}`);
      const message = hasBucket
        ? `No such object: ${bucket}/${object}`
        : "The specified bucket does not exist.";
      return url.searchParams.get("alt") === "media"
        ? { status: 404, body: message }
        : errorReply(404, message);
    }
    const [wanted, found] = [url.searchParams.get("ifGenerationMatch"), reply.headers["x-goog-generation"]];
    return method === "GET" && wanted && wanted !== found ? errorReply(412, "Precondition Failed") : reply;
  };
}
