import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { request } from "node:https";
import { Redis } from "ioredis";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { certificateAuthority } from "../support/certificates.ts";
import { runCli } from "../support/cli.ts";
import { testCluster } from "../support/cluster.ts";
import { DELTA_COPY, ICEBERG_COPY, ICEBERG_POSITIONS, refusal } from "../support/lake.ts";
import { eventually, startProcess, temporaryFolder } from "../support/processes.ts";
import { freePorts } from "../support/servers.ts";
import { storageContract } from "../support/storage-contract.ts";
import { ACCOUNT, type Azurite, HOST, launchAzurite, startAzurite } from "./support/azurite.ts";
import { deltaRs, pyIceberg, writeTogether } from "./support/engines.ts";
import { erasureSuite, folderRaceTest } from "./support/erasure.ts";
import { faultSuite, lakeOn, open, PYICEBERG_ADDS, refusedStart, spellingSuite } from "./support/suites.ts";

let azure: Azurite;
beforeAll(async () => {
  azure = await startAzurite();
});
afterAll(() => azure.stop());

const withSas = (token: string) => ({
  AZURE_STORAGE_ACCOUNT_NAME: ACCOUNT,
  AZURE_STORAGE_ENDPOINT: azure.endpoint,
  AZURE_STORAGE_SAS_TOKEN: token,
});

const signatureIn = (token: string) => [new URLSearchParams(token).get("sig"), /sig=([^&]+)/.exec(token)[1]];

const byPyIceberg = () => pyIceberg({ "adls.connection-string": azure.env.AZURE_STORAGE_CONNECTION_STRING });

storageContract("on Azurite", () => ({ warehouse: "az://lake/contract", env: azure.env }));
storageContract("on Azurite with a hierarchical namespace, by a SAS token", () => ({
  warehouse: `wasbs://tree@${ACCOUNT}.blob.core.windows.net/contract`,
  env: withSas(`?${azure.sas("tree")}`),
}));
faultSuite("Azure Storage", () => azure, { create: /^PUT/, read: /^GET/, part: /comp=block&/ });
spellingSuite(
  () => azure,
  () => [
    "az://lake",
    "abfs://lake",
    `abfs://lake@${HOST}`,
    `wasb://lake@${ACCOUNT}.blob.core.windows.net`,
    `wasbs://lake@${ACCOUNT}.blob.core.windows.net`,
    `https://${ACCOUNT}.blob.core.windows.net/lake`,
  ],
  (table, path, size) => byPyIceberg().run(table, PYICEBERG_ADDS, { path, size }),
);

describe.each(["lake", "tree"])("in the container %s", (name) => {
  const store = () => ({ ...azure, root: `az://${name}`, env: withSas(azure.sas(name)) });
  const container = () => azure.direct.getContainerClient(name);
  if (name === "tree") folderRaceTest(store, /^DELETE/);
  erasureSuite(store, {
    async namesBelow(prefix) {
      const names = [];
      for await (const blob of container().listBlobsFlat({ prefix })) names.push(blob.name);
      return names;
    },
    litter: (path) => container().uploadBlockBlob(path, "", 0, { metadata: { hdi_isfolder: "true" } }),
  });
});

test("delta-rs and Lakegate write one table", async () => {
  const { lake } = await lakeOn(azure, "az://lake/with-delta-rs");
  const options = { account_key: azure.key, azure_storage_endpoint: azure.endpoint, allow_http: "true" };
  await writeTogether(await lake.table(DELTA_COPY), deltaRs(options));
});

test.each([ICEBERG_COPY, ICEBERG_POSITIONS])(
  "PyIceberg and Lakegate write one table: $name",
  async (variant) => {
    const { lake } = await lakeOn(azure, `az://lake/${variant.mode}`);
    await writeTogether(await lake.table(variant), byPyIceberg());
  },
);

test("a listing after a name starts there in the service", async () => {
  const { storage } = await lakeOn(azure);
  for (const name of ["1", "2", "3", "4/below"])
    await storage.put(`${azure.root}/after/${name}`, Buffer.from("a"));
  expect(await storage.list(`${azure.root}/after`, { after: "2" })).toMatchObject([{ name: "3" }]);
  expect(azure.front.seen.at(-1)).toContain("startFrom=after%2F2");
});

test("a rewriter works on Azure with its own token, and none passes through Redis, not even in a failure", async () => {
  const cluster = await testCluster();
  const client = new Redis(cluster.redis.url);
  const monitor = await client.monitor();
  onTestFinished(() => [client, monitor].map((each) => each.disconnect()));
  let traffic = "";
  monitor.on("monitor", (_, args) => {
    traffic += `${args.join(" ")}\n`;
  });
  const [warehouse, tokens] = ["az://lake/cluster", [azure.sas("lake"), azure.sas("lake", "racwdl")]];
  await cluster.rewriter({ warehouse, env: withSas(tokens[0]), logLevel: "silent" });
  const lake = await cluster.coordinator({ warehouse, env: withSas(tokens[1]), logLevel: "silent" });
  await eventually(async () => expect(await lake.metric("lakegate_rewriters_up")).toBe(1));
  const table = await lake.table(DELTA_COPY, [
    [
      [1, "a"],
      [2, "b"],
    ],
  ]);
  await table.delete("id = 1");
  expect([await table.scan(), await lake.metric("lakegate_task_fallbacks_total")]).toEqual([[[2, "b"]], 0]);

  const echoes = ({ url }) => ({
    status: 403,
    headers: { "content-type": "text/plain" },
    body: `denied: ${url}`,
  });
  azure.front.once(/^PUT \S+parquet\?.*sp=rwdl/, ...Array(20).fill(echoes));
  await table.update("id = 2", { v: "'x'" }).catch(() => {});
  azure.front.faults.length = 0;
  await eventually(() => expect(traffic).toMatch(/Azure Storage: HTTP 403/));
  for (const secret of tokens.flatMap(signatureIn)) expect(traffic).not.toContain(secret);
});

test("a purge leaves no folder of a hierarchical namespace", async () => {
  const { lake } = await lakeOn({ ...azure, env: withSas(azure.sas("tree")) }, "az://tree/purge");
  const table = await lake.table(DELTA_COPY, [[[1, "a"]]], { partitionBy: ["v"] });
  const prefix = table.location.split("/").slice(3).join("/");
  const first = () => azure.direct.getContainerClient("tree").listBlobsFlat({ prefix }).next();
  expect((await first()).value.name).toBe(prefix);
  await lake.client.tables.dropTable({ table: table.name, purge: true });
  expect((await first()).done).toBe(true);
});

test("no request goes to an account that no location names, and no name leaves its folder", async () => {
  const { lake, storage } = await lakeOn(azure, "az://lake/accounts");
  const elsewhere = "abfss://lake@other.dfs.core.windows.net/accounts/t";
  await expect(storage.stat(elsewhere)).rejects.toThrow(/^LOCATION_NOT_ALLOWED/);
  const register = lake.client.tables.registerTable({ table: "a.b", location: elsewhere });
  expect((await refusal(register)).reason).toBe("LOCATION_NOT_ALLOWED");
  await expect(storage.read("az://lake/accounts/..\\x")).rejects.toThrow(/^BAD_FILE: .*backslash/);
});

test("a missing container is an error, not an empty table", async () => {
  const { storage } = await lakeOn(azure);
  for (const call of [storage.read, storage.stat, storage.list])
    await expect(call("az://missing/a")).rejects.toThrow(/Azure Storage: HTTP 404 ContainerNotFound/);
});

test("versioning and soft delete are told, and a token that cannot ask leaves them unknown", async () => {
  const { storage } = await lakeOn(azure);
  const table = `${azure.root}/kept`;
  await storage.put(`${table}/a`, Buffer.from("a"));
  expect(await storage.mayKeepDeleted(table)).toBeUndefined();
  azure.front.once(/^HEAD/, async ({ forward }) => {
    const reply = await forward();
    return { ...reply, headers: { ...reply.headers, "x-ms-version-id": "2026-01-01T00:00:00.0000000Z" } };
  });
  expect(await storage.mayKeepDeleted(table)).toMatch(/has blob versioning/);
  await azure.direct.setProperties({ deleteRetentionPolicy: { enabled: true, days: 7 } });
  expect(await storage.mayKeepDeleted(table)).toMatch(/soft delete, so it keeps deleted blobs for 7 days/);
  const limited = await open(table, withSas(azure.sas("lake")));
  onTestFinished(limited.close);
  expect(await limited.storage.mayKeepDeleted(table)).toMatch(/^it is unknown whether .*HTTP 403/);
});

describe("the start is refused, with the cause and without the secret", () => {
  test("if the token lacks a right, or has expired", async () => {
    const [reading, expired] = [azure.sas("lake", "rl"), azure.sas("lake", "rwdl", new Date("2020-01-01"))];
    expect(await refusedStart(open("az://lake/w", withSas(reading)), signatureIn(reading))).toMatch(
      /Azure Storage: HTTP 403 AuthorizationPermissionMismatch/,
    );
    expect(await refusedStart(open("az://lake/w", withSas(expired)), signatureIn(expired))).toMatch(
      /Azure Storage: HTTP 403 .*SAS token expired at 2020-01-01/,
    );
  });

  test("if a proxy answers with the request's address", async () => {
    const token = azure.sas("lake");
    azure.front.once(/^PUT/, ({ url }) => ({
      status: 400,
      headers: { "content-type": "text/plain" },
      body: `cannot reach ${url}`,
    }));
    expect(await refusedStart(open("az://lake/w", withSas(token)), signatureIn(token))).toMatch(/HTTP 400/);
  });

  test("if the key is wrong, or nothing listens", async () => {
    const key = randomBytes(64).toString("base64");
    const env = { AZURE_STORAGE_ACCOUNT_KEY: key, AZURE_STORAGE_ENDPOINT: azure.endpoint };
    expect(await refusedStart(open(azure.root, env), [key])).toMatch(/Azure Storage: HTTP 403 Auth/);
    const [port] = await freePorts(1);
    const token = azure.sas("lake");
    const nowhere = { ...withSas(token), AZURE_STORAGE_ENDPOINT: `http://127.0.0.1:${port}/${ACCOUNT}` };
    expect(await refusedStart(open(azure.root, nowhere), signatureIn(token))).toMatch(
      /Azure Storage: .*ECONNREFUSED/,
    );
  });

  test("if the store ignores the condition", async () => {
    azure.front.once(
      /^PUT/,
      () => undefined,
      () => ({ status: 201 }),
    );
    expect(await refusedStart(open(azure.root, azure.env))).toMatch(/^UNSUPPORTED_FEATURE: .*ignores/);
  });

  test.each([
    ["az://lake/w", {}, /names no account: set AZURE_STORAGE_ACCOUNT_NAME/],
    ["az:///w", {}, /does not name a container/],
    ["az://lake/w?sv=1&sig=hush-hush", {}, /must hold no key, token or signature/],
    [
      "az://lake/w",
      { AZURE_STORAGE_CONNECTION_STRING: "AccountKey=hush-hush" },
      /CONNECTION_STRING cannot be read/,
    ],
    [
      "az://lake/w",
      { AZURE_STORAGE_CONNECTION_STRING: "AccountName=a;BlobEndpoint=x;SharedAccessSignature=sig=hush-hush" },
      /no valid address/,
    ],
    ["az://lake/w", { AZURE_STORAGE_ACCOUNT_KEY: "hush-hush", AZURE_STORAGE_SAS_TOKEN: "a" }, /not both/],
    [
      "az://lake/w",
      { AZURE_STORAGE_ACCOUNT_NAME: "a", AZURE_STORAGE_ENDPOINT: "hush-hush" },
      /ENDPOINT is not an http/,
    ],
  ])("at %s with %j", async (warehouse, env, cause) => {
    expect(await refusedStart(open(warehouse, env), ["hush-hush"])).toMatch(cause);
  });
});

test("Azure's default credentials find a managed identity, and its refusal is named", async () => {
  const authority = await certificateAuthority(await temporaryFolder());
  const { certFile, keyFile } = await authority.issue("azurite", "IP:127.0.0.1");
  const server = await launchAzurite(azure.key, ["--oauth=basic", `--cert=${certFile}`, `--key=${keyFile}`]);
  onTestFinished(server.stop);
  const endpoint = `https://127.0.0.1:${server.port}/${ACCOUNT}`;
  const now = Math.floor(Date.now() / 1000);
  const claims = {
    aud: "https://storage.azure.com",
    iss: "https://sts.windows.net/t/",
    iat: now - 60,
    nbf: now - 60,
    exp: now + 3600,
  };
  const parts = [{ alg: "HS256", typ: "JWT" }, claims, "unchecked"];
  const token = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  const headers = { authorization: `Bearer ${token}`, "x-ms-version": "2025-01-05" };
  const creation = request(`${endpoint}/lake?restype=container`, {
    method: "PUT",
    headers,
    ca: authority.cert,
  });
  expect((await once(creation.end(), "response"))[0].resume().statusCode).toBe(201);

  const identity = createServer((incoming, outgoing) => {
    const isKnown = incoming.headers["x-identity-header"] === "known";
    const reply = isKnown
      ? { access_token: token, expires_on: claims.exp, resource: claims.aud }
      : { statusCode: 400, message: "No such identity" };
    outgoing
      .writeHead(isKnown ? 200 : 400, { "content-type": "application/json" })
      .end(JSON.stringify(reply));
  });
  await once(identity.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => identity.close().closeAllConnections());
  const mock = `http://127.0.0.1:${identity.address().port}`;
  // Only this link of the chain is tried, and both of its addresses are the mock's.
  const env = {
    AZURE_TOKEN_CREDENTIALS: "ManagedIdentityCredential",
    IDENTITY_ENDPOINT: mock,
    AZURE_POD_IDENTITY_AUTHORITY_HOST: mock,
    AZURE_STORAGE_ENDPOINT: endpoint,
    NODE_EXTRA_CA_CERTS: authority.certFile,
  };
  const args = ["serve", "--warehouse", `abfss://lake@${HOST}/w`, "--log-level", "debug"];
  const served = await startProcess(args, { env: { ...env, IDENTITY_HEADER: "known" } });
  const created = await runCli(["create", "a.b", "--schema", "id int", "--server", served.address]);
  expect(created).toMatchObject({ code: 0 });
  expect(JSON.stringify(served.logs())).not.toContain(token);

  const { code, stderr } = await runCli(args, { env: { ...env, IDENTITY_HEADER: "unknown" } });
  expect(code).not.toBe(0);
  expect(stderr).toMatch(/Azure Storage: Azure's default credentials gave no token: .*No such identity/s);
});

test("a lent SAS token opens its folder, at the account's own address", async () => {
  const folder = `abfss://lake@${HOST}/lent`;
  const { storage, loans, close } = await open(await temporaryFolder(), withSas(azure.sas("lake", "l")), [
    folder,
  ]);
  onTestFinished(close);
  await expect(storage.put(`${folder}/a`, Buffer.from("a"))).rejects.toThrow("HTTP 403");
  loans.lend(folder, async () => ({
    variables: { AZURE_STORAGE_SAS_TOKEN: azure.sas("lake") },
    expiresAtMs: undefined,
  }));
  await storage.put(`${folder}/a`, Buffer.from("a"));
  const blob = azure.direct.getContainerClient("lake").getBlobClient("lent/a");
  expect(String(await blob.downloadToBuffer())).toBe("a");
});
