import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, realpath, rm, writeFile } from "node:fs/promises";
import { createServer, request } from "node:http";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { whenReady } from "../../support/servers.ts";
import { projectPath } from "../../support/worker.ts";
import { INSTALL } from "./engines.ts";

const API = "/api/2.1/unity-catalog";
export const QUICK_JAVA = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];
/** The server hands these out for `s3://vended`, and never uses them. */
export const S3_KEYS = { accessKey: "vended-id", secretKey: "vended-secret", sessionToken: "vended-session" };

export interface Call {
  readonly method: string;
  readonly path: string;
  readonly body: string;
  readonly authorization?: string;
}
type Reply = readonly [status: number, body: string, headers?: Record<string, string>];
type Rule = (call: Call, send: (changed?: Partial<Call>) => Promise<Reply>) => Promise<Reply> | Reply;

export function classPath(...parts: string[]): string {
  if (!existsSync(projectPath(".tools/catalogs/unity/classes")))
    throw new Error(`Unity Catalog is not installed. Run: ${INSTALL}`);
  return ["catalogs/unity/classes", ...parts].map((each) => projectPath(`.tools/${each}`)).join(delimiter);
}

/**
 * Unity Catalog's own server, which checks tokens and rights, in a network of its own. In front of it is a proxy on
 * loopback, which hands each call to `intercept`. If that throws, the connection breaks.
 */
export async function startUnity() {
  const folder = await realpath(await mkdtemp(join(tmpdir(), "lakegate-unity-")));
  const [socketPath, conf, managed] = ["socket", "etc/conf", "managed"].map((name) => join(folder, name));
  const files = {
    "server.properties": {
      "server.authorization": "enable",
      "server.allowed-issuers": "https://issuer.invalid",
      "server.audiences": "unity",
      "server.managed-table.use-delta-api-only": "true",
      "storage-root.tables": `file://${managed}`,
      "server.external-local-roots": `file://${dirname(folder)}`,
      "s3.bucketPath.0": "s3://vended",
      "s3.region.0": "eu-west-1",
      ...Object.fromEntries(Object.entries(S3_KEYS).map(([key, value]) => [`s3.${key}.0`, value])),
    },
    "hibernate.properties": {
      "hibernate.connection.driver_class": "org.h2.Driver",
      "hibernate.connection.url": "jdbc:h2:mem:unity;DB_CLOSE_DELAY=-1",
      "hibernate.hbm2ddl.auto": "update",
    },
  };
  for (const each of [conf, managed]) await mkdir(each, { recursive: true });
  for (const [name, settings] of Object.entries(files))
    await writeFile(
      join(conf, name),
      Object.entries(settings).map(([key, value]) => `${key}=${value}\n`),
    );
  const java = [
    "java",
    ...QUICK_JAVA,
    "-classpath",
    classPath("catalogs/unity/jars/*"),
    "UnityServer",
    socketPath,
  ];
  const child = spawn(
    "unshare",
    ["--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", ...java],
    {
      cwd: folder,
      env: { PATH: `${process.env.PATH}:/usr/sbin`, AWS_EC2_METADATA_DISABLED: "true", NO_GCE_CHECK: "true" },
      stdio: ["ignore", "pipe", "pipe"],
    },
  );
  let token: string;
  createInterface(child.stdout).on("line", (line) => {
    if (line.startsWith("eyJ")) token = line;
  });
  const server = await whenReady(child, async () => token !== undefined);

  const forward = async ({ method, path, body, authorization }: Call): Promise<Reply> => {
    const headers = {
      ...(body && { "content-type": "application/json" }),
      ...(authorization && { authorization }),
    };
    const [response] = await once(
      request({ socketPath, method, path, headers, agent: false }).end(body),
      "response",
    );
    return [response.statusCode, await text(response)];
  };
  const front = createServer(async (incoming, outgoing) => {
    try {
      const { method, url: path, headers } = incoming;
      const call = { method, path, body: await text(incoming), authorization: headers.authorization };
      const send = (changed = {}) => forward({ ...call, ...changed });
      const [status, body, more] = await (unity.intercept ? unity.intercept(call, send) : send());
      outgoing.writeHead(status, { "content-type": "application/json", ...more }).end(body);
    } catch {
      outgoing.destroy();
    }
  });
  await once(front.listen(0, "127.0.0.1"), "listening");
  const uri = `http://127.0.0.1:${front.address().port}`;

  const unity = {
    uri,
    token,
    /** Where it puts managed tables. */
    managed,
    /** For `lakeWith`. */
    catalog: { url: `unity+${uri}`, env: { LAKEGATE_CATALOG_THEIRS_TOKEN: token } },
    intercept: undefined as Rule | undefined,
    /** As its administrator, past the proxy. Undefined if there is no such thing. */
    async call(path: string, content?: object, method = content ? "POST" : "GET") {
      const [status, body] = await forward({
        method,
        path: `${API}/${path}`,
        body: content ? JSON.stringify(content) : "",
        authorization: `Bearer ${token}`,
      });
      if (status === 404) return undefined;
      if (status >= 300) throw new Error(`${path}: ${status} ${body}`);
      return body.startsWith("{") ? JSON.parse(body) : {};
    },
    async stop() {
      front.close();
      await server.stop();
      await rm(folder, { recursive: true, force: true });
    },
  };
  await unity.call("catalogs", { name: "main" });
  return unity;
}

export type Unity = Awaited<ReturnType<typeof startUnity>>;
