import { randomBytes, randomUUID } from "node:crypto";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { runCli } from "../support/cli.ts";
import { startFront } from "../support/front.ts";
import { DELTA_VECTORS, ICEBERG_COPY, ICEBERG_POSITIONS } from "../support/lake.ts";
import { startProcess, temporaryFolder } from "../support/processes.ts";
import { python } from "../support/python.ts";
import { freePorts } from "../support/servers.ts";
import { storageContract } from "../support/storage-contract.ts";
import { pyIceberg, writeTogether } from "./support/engines.ts";
import { erasureSuite } from "./support/erasure.ts";
import { errorReply, type Gcs, jsonReply, startGcs } from "./support/gcs.ts";
import { faultSuite, lakeOn, open, PYICEBERG_ADDS, refusedStart, spellingSuite } from "./support/suites.ts";

let gcs: Gcs;
beforeAll(async () => {
  gcs = await startGcs();
});
afterAll(() => gcs.stop());

const byPyIceberg = () =>
  pyIceberg({
    "py-io-impl": "pyiceberg.io.pyarrow.PyArrowFileIO",
    "gcs.service.host": gcs.origin,
    "gcs.oauth2.token": "unchecked",
    "gcs.oauth2.token-expires-at": String(Date.now() + 3_600_000),
  });

storageContract("on fake-gcs-server", () => ({ warehouse: "gs://lake/contract", env: gcs.env }));
faultSuite("Google Cloud Storage", () => gcs, { create: /^POST/, read: /alt=media/, part: /^PUT/ });
erasureSuite(() => gcs, {
  async namesBelow(prefix) {
    const reply = await fetch(`${gcs.origin}/storage/v1/b/lake/o?${new URLSearchParams({ prefix })}`);
    return (await reply.json()).items.map(({ name }) => name);
  },
  litter(path) {
    const query = new URLSearchParams({ uploadType: "media", name: `${path}/` });
    return fetch(`${gcs.origin}/upload/storage/v1/b/lake/o?${query}`, { method: "POST", body: "" });
  },
});
spellingSuite(
  () => gcs,
  () => ["gs://lake", "gcs://lake"],
  (table, path, size) => byPyIceberg().run(table, PYICEBERG_ADDS, { path, size }),
);

test.each([ICEBERG_COPY, ICEBERG_POSITIONS])(
  "PyIceberg and Lakegate write one table: $name",
  async (variant) => {
    const { lake } = await lakeOn(gcs);
    await writeTogether(await lake.table(variant), byPyIceberg());
  },
);

// delta-rs speaks Google's XML API, which the emulator has too little of.
test("two coordinators write one Delta table at once, and delta-rs reads a copy of it", async () => {
  const { lake, storage } = await lakeOn(gcs);
  const table = await lake.table(DELTA_VECTORS, [
    [
      [1, "a"],
      [2, "b"],
      [3, "c"],
    ],
  ]);
  const second = table.through((await lakeOn(gcs, lake.warehouse)).lake);
  await Promise.all([
    table.delete("id = 1"),
    second.update("id = 2", { v: "'x'" }),
    table.append([[4, "d"]]),
    second.append([[5, "e"]]),
  ]);
  const copy = await temporaryFolder();
  for (const { name } of await storage.list(table.location, { recursive: true })) {
    await mkdir(dirname(join(copy, name)), { recursive: true });
    await writeFile(join(copy, name), await storage.read(`${table.location}/${name}`));
  }
  expect(await python.deltaRows(copy)).toEqual([
    [2, "x"],
    [3, "c"],
    [4, "d"],
    [5, "e"],
  ]);
});

test("a part of which the service keeps only the start is completed", async () => {
  const { storage } = await lakeOn(gcs);
  const [content, kept] = [randomBytes(9 * 2 ** 20), 2 ** 20];
  gcs.front.once(/^PUT/, async ({ url, body }) => {
    const headers = { "content-range": `bytes 0-${kept - 1}/*` };
    await fetch(url, { method: "PUT", headers, body: body.subarray(0, kept), redirect: "manual" });
    return { status: 308, headers: { range: `bytes=0-${kept - 1}` } };
  });
  await storage.put("gs://lake/resumed", content);
  expect(content.equals(await storage.read("gs://lake/resumed"))).toBe(true);
});

test("a missing bucket is an error, not an empty table", async () => {
  const { storage } = await lakeOn(gcs);
  for (const call of [storage.read, storage.stat, storage.list])
    await expect(call("gs://missing/a")).rejects.toThrow(
      /Google Cloud Storage: HTTP 404 The specified bucket does not/,
    );
});

test("the emulator's own words for a missing object are understood too", async () => {
  const { storage, close } = await open(gcs.root, { STORAGE_EMULATOR_HOST: gcs.origin });
  onTestFinished(close);
  expect([await storage.read("gs://lake/none"), await storage.stat("gs://lake/none")]).toEqual([
    undefined,
    undefined,
  ]);
  await storage.delete("gs://lake/none");
});

test("versioning and soft delete are told, and a refusal leaves them unknown", async () => {
  const { storage } = await lakeOn(gcs);
  await gcs.createBucket({ name: "versioned", versioning: { enabled: true } });
  expect(await storage.mayKeepDeleted("gs://lake/t")).toBeUndefined();
  expect(await storage.mayKeepDeleted("gs://versioned/t")).toMatch(/bucket versioned has versioning/);
  gcs.front.once(
    /^GET/,
    () => jsonReply(200, { softDeletePolicy: { retentionDurationSeconds: "604800" } }),
    () => errorReply(403, "no storage.buckets.get access"),
  );
  expect(await storage.mayKeepDeleted("gs://lake/t")).toMatch(
    /soft delete, so it keeps deleted objects for 7 days/,
  );
  expect(await storage.mayKeepDeleted("gs://lake/t")).toMatch(/^it is unknown .*403 no storage.buckets.get/);
});

describe("the start is refused, with the cause", () => {
  test("if a right is missing, or nothing listens", async () => {
    gcs.front.once(/^POST/, () => errorReply(403, "Caller does not have storage.objects.create access."));
    expect(await refusedStart(open(gcs.root, gcs.env))).toMatch(
      /Google Cloud Storage: HTTP 403 .*storage.objects.create/,
    );
    const [port] = await freePorts(1);
    const nowhere = { STORAGE_EMULATOR_HOST: `127.0.0.1:${port}` };
    expect(await refusedStart(open(gcs.root, nowhere))).toMatch(/Google Cloud Storage: .*ECONNREFUSED/);
    expect(await refusedStart(open("gs:///a", gcs.env))).toMatch(/does not name a bucket/);
  });

  test("if the store ignores the condition", async () => {
    const overwrites = ({ url, forward }) =>
      forward(url.pathname + url.search.replace("ifGenerationMatch", "ignored"));
    gcs.front.once(/^POST/, () => undefined, overwrites);
    expect(await refusedStart(open(gcs.root, gcs.env))).toMatch(
      /^UNSUPPORTED_FEATURE: .*ignores ifGenerationMatch/,
    );
  });
});

test("Google's default credentials ask the metadata server, and each failure is named without a secret", async () => {
  const token = `ya29.${randomUUID()}`;
  const state = { hasAccount: true, accepted: token };
  const flavor = { "metadata-flavor": "Google", "content-type": "application/json" };
  const guarded = await startFront(gcs.origin, ({ url, headers }) => {
    if (url.pathname.endsWith("/default/token")) {
      const body = JSON.stringify({ access_token: token, expires_in: 3600, token_type: "Bearer" });
      return state.hasAccount ? { status: 200, headers: flavor, body } : { status: 404, headers: flavor };
    }
    if (url.pathname.startsWith("/computeMetadata/")) return { status: 200, headers: flavor, body: "{}" };
    const isKnown = headers.authorization === `Bearer ${state.accepted}`;
    return isKnown ? undefined : errorReply(401, `Invalid Credentials: ${headers.authorization}`);
  });
  onTestFinished(guarded.stop);
  // The chain finds no file of the user's, and the only metadata server that it knows is the mock.
  const home = await temporaryFolder();
  const { host } = new URL(guarded.url);
  const env = {
    HOME: home,
    CLOUDSDK_CONFIG: home,
    GOOGLE_APPLICATION_CREDENTIALS: "",
    GCE_METADATA_HOST: host,
    GCE_METADATA_IP: host,
    LAKEGATE_GCS_ENDPOINT: guarded.url,
  };
  const args = ["serve", "--warehouse", "gs://lake/identity", "--log-level", "debug"];
  const served = await startProcess(args, { env });
  expect(await runCli(["create", "a.b", "--schema", "id int", "--server", served.address])).toMatchObject({
    code: 0,
  });
  expect(JSON.stringify(served.logs())).not.toContain(token);

  const failure = async (more = {}) => {
    const { code, stderr } = await runCli(args, { env: { ...env, ...more } });
    expect([code === 0, stderr.includes(token), stderr.includes("hush")]).toEqual([false, false, false]);
    return stderr;
  };
  state.accepted = "a newer one";
  expect(await failure()).toMatch(/Google Cloud Storage: HTTP 401 Invalid Credentials.*wrong or expired/);
  state.hasAccount = false;
  expect(await failure()).toMatch(
    /Google Cloud Storage: Google's default credentials gave no token: .*Not Found/i,
  );
  await writeFile(join(home, "key.json"), '{"private_key": hush-hush}');
  expect(await failure({ GOOGLE_APPLICATION_CREDENTIALS: join(home, "key.json") })).toMatch(
    /GOOGLE_APPLICATION_CREDENTIALS.*not valid JSON/,
  );
});

test("a lent token is sent for its folder alone", async () => {
  const { storage, loans, close } = await open(await temporaryFolder(), gcs.env, ["gs://lake"]);
  onTestFinished(close);
  loans.lend("gs://lake/lent", async () => ({
    variables: { GOOGLE_OAUTH_ACCESS_TOKEN: "t0ken" },
    expiresAtMs: undefined,
  }));
  const sent = [];
  const note = ({ headers }) => void sent.push(headers.authorization);
  gcs.front.once(/^POST/, note, note);
  for (const folder of ["lent", "other"]) await storage.put(`gs://lake/${folder}/a`, Buffer.from("a"));
  expect(sent).toEqual(["Bearer t0ken", undefined]);
});
