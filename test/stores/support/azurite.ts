import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import {
  BlobServiceClient,
  type ContainerClient,
  ContainerSASPermissions,
  generateBlobSASQueryParameters,
  StorageSharedKeyCredential,
} from "@azure/storage-blob";
import { type Reply, type Rule, startFront } from "../../support/front.ts";
import { freePorts, whenReady } from "../../support/servers.ts";
import { installed } from "./store.ts";

/** pyarrow knows by this name that it has an emulator before it. */
export const ACCOUNT = "devstoreaccount1";
export const HOST = `${ACCOUNT}.dfs.core.windows.net`;

export type Azurite = Awaited<ReturnType<typeof startAzurite>>;

/** Microsoft's emulator alone, in memory. */
export async function launchAzurite(key: string, more: readonly string[] = []) {
  const [port] = await freePorts(1);
  const flags = ["--silent", "--inMemoryPersistence", "--skipApiVersionCheck", "--disableTelemetry", ...more];
  const child = spawn(
    process.execPath,
    [
      installed("azurite/node_modules/.bin/azurite-blob"),
      "--blobHost=127.0.0.1",
      `--blobPort=${port}`,
      ...flags,
    ],
    { env: { AZURITE_ACCOUNTS: `${ACCOUNT}:${key}` } },
  );
  const server = await whenReady(child, async () => {
    const socket = connect(port, "127.0.0.1");
    return Boolean(await once(socket, "connect").finally(() => socket.destroy()));
  });
  return { port, stop: async () => void (await server.stop()) };
}

/** With the containers `lake` and `tree`. The front gives the second a hierarchical namespace. */
export async function startAzurite() {
  const key = randomBytes(64).toString("base64");
  const server = await launchAzurite(key);
  const origin = `http://127.0.0.1:${server.port}`;
  const credential = new StorageSharedKeyCredential(ACCOUNT, key);
  const direct = new BlobServiceClient(`${origin}/${ACCOUNT}`, credential);
  await direct.createContainer("lake");
  const withFolders = hierarchical((await direct.createContainer("tree")).containerClient);
  const front = await startFront(origin, async (passing) =>
    startingFrom(passing.url, (await withFolders(passing)) ?? (await passing.forward())),
  );
  const endpoint = `${front.url}/${ACCOUNT}`;
  return {
    root: `abfss://lake@${HOST}`,
    env: {
      AZURE_STORAGE_CONNECTION_STRING: `DefaultEndpointsProtocol=http;AccountName=${ACCOUNT};AccountKey=${key};BlobEndpoint=${endpoint};`,
    },
    front,
    key,
    endpoint,
    direct,
    sas(containerName: string, rights = "rwdl", expiresOn = new Date(Date.now() + 3_600_000)): string {
      const permissions = ContainerSASPermissions.parse(rights);
      return generateBlobSASQueryParameters({ containerName, permissions, expiresOn }, credential).toString();
    },
    stop(): Promise<void> {
      front.stop();
      return server.stop();
    },
  };
}

/**
 * What ADLS does and Azurite does not: each folder is a marked blob, and only an empty one can be deleted. Its pages
 * are short, as the service's may be. That changes the request, so it takes a SAS token.
 */
function hierarchical(container: ContainerClient): Rule {
  const folders = new Map<string, Promise<unknown>>();
  return async ({ method, url, forward }) => {
    const [, , containerName, ...names] = decodeURIComponent(url.pathname).split("/");
    if (containerName !== container.containerName) return undefined;
    if (url.searchParams.get("comp") === "list")
      return forward(`${url.pathname}${url.search}&maxresults=300`);
    for (let depth = 1; method === "PUT" && depth < names.length; depth++) {
      const folder = names.slice(0, depth).join("/");
      const metadata = { hdi_isfolder: "true" };
      if (!folders.has(folder)) folders.set(folder, container.uploadBlockBlob(folder, "", 0, { metadata }));
      await folders.get(folder);
    }
    const name = names.join("/");
    if (method !== "DELETE" || !folders.has(name)) return undefined;
    if (!(await container.listBlobsFlat({ prefix: `${name}/` }).next()).done)
      return { status: 409, headers: { "x-ms-error-code": "DirectoryIsNotEmpty" } };
    folders.delete(name);
  };
}

/** Azurite ignores where a listing is to start. */
function startingFrom(url: URL, reply: Reply): Reply {
  const first = url.searchParams.get("startFrom");
  if (!first || reply.status !== 200) return reply;
  const body = String(reply.body).replace(/<Blob><Name>(.*?)<\/Name>.*?<\/Blob>/gs, (blob, name) =>
    Buffer.compare(Buffer.from(name), Buffer.from(first)) < 0 ? "" : blob,
  );
  return { status: 200, headers: { "content-type": "application/xml" }, body };
}
