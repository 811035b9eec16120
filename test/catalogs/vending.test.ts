import { randomUUID } from "node:crypto";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { writeTogether } from "../stores/support/engines.ts";
import { testCluster } from "../support/cluster.ts";
import { ICEBERG_COPY, Lake, refusal, TestTable } from "../support/lake.ts";
import { startMinio } from "../support/minio.ts";
import { eventually } from "../support/processes.ts";
import { startRestCatalog } from "../support/rest-catalog.ts";
import { PythonWorker } from "../support/worker.ts";
import { INSTALL, pyIcebergIn } from "./support/engines.ts";

// The catalog and the other engine have MinIO's root keys. What is vended comes from MinIO's own token service.
const minio = await startMinio();
afterAll(() => minio.stop());
const root = `s3://${minio.bucket}/theirs`;
const env = { ...minio.env, AWS_ACCESS_KEY_ID: "nobody", AWS_SECRET_ACCESS_KEY: "opens-nothing" };
const properties = {
  "s3.endpoint": minio.endpoint,
  "s3.region": "us-east-1",
  "s3.access-key-id": minio.env.AWS_ACCESS_KEY_ID,
  "s3.secret-access-key": minio.env.AWS_SECRET_ACCESS_KEY,
};

const sts = new PythonWorker({ venv: "catalogs/python", script: "readers.py", install: INSTALL });
const KEYS_TO_FOLDER = `
import boto3, json
env, folder = args["env"], args["folder"]
sts = boto3.client("sts", endpoint_url=env["AWS_ENDPOINT_URL"], region_name="us-east-1",
    aws_access_key_id=env["AWS_ACCESS_KEY_ID"], aws_secret_access_key=env["AWS_SECRET_ACCESS_KEY"])
bucket, prefix = folder.removeprefix("s3://").split("/", 1)
policy = {"Version": "2012-10-17", "Statement": [
    {"Effect": "Allow", "Action": ["s3:*"], "Resource": [f"arn:aws:s3:::{bucket}/{prefix}/*"]},
    {"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": [f"arn:aws:s3:::{bucket}"],
     "Condition": {"StringLike": {"s3:prefix": [f"{prefix}/*"]}}}]}
keys = sts.assume_role(RoleArn="arn:aws:iam::000000000000:role/table", RoleSessionName="table",
    Policy=json.dumps(policy))["Credentials"]
result = {"s3.access-key-id": keys["AccessKeyId"], "s3.secret-access-key": keys["SecretAccessKey"],
    "s3.session-token": keys["SessionToken"]}`;

/** A catalog with the empty table `db.t`. `change` alters the keys that it vends. */
async function startVendor(change = (config) => config) {
  const [catalog, prefix, vended] = [await startRestCatalog(properties), `${root}/${randomUUID()}`, []];
  const engine = pyIcebergIn({ type: "rest", uri: catalog.uri, ...properties });
  await engine.create("db.t", prefix);
  catalog.intercept = async ({ headers }, handle) => {
    const [status, text] = await handle();
    if (
      headers["x-iceberg-access-delegation"] !== "vended-credentials" ||
      /PyIceberg/.test(headers["user-agent"])
    )
      return [status, text];
    const config = change(await sts.run(KEYS_TO_FOLDER, { env: minio.env, folder: prefix }));
    vended.push(config);
    return [status, text.replace("{", `{"storage-credentials":${JSON.stringify([{ prefix, config }])},`)];
  };
  const options = (query = "") => ({
    catalog: [`theirs=rest+${catalog.uri}${query}`],
    allowLocation: [root],
    env,
    logLevel: "silent",
  });
  return { vended, options, engine };
}

async function register(lake: Lake): Promise<TestTable> {
  const { table } = await lake.client.tables.registerTable({ table: "db.t", location: "theirs:db.t" });
  return new TestTable(lake, ICEBERG_COPY, table.name, table.location, "id bigint, v string");
}

async function lakeOf(options): Promise<Lake> {
  const lake = await Lake.start(options);
  onTestFinished(() => lake.stop());
  return lake;
}

test("a cluster with no keys of its own writes and vacuums a table, and Redis sees none", async () => {
  const [{ vended, options, engine }, cluster] = [await startVendor(), await testCluster()];
  const inputs = [];
  const tasks = (real) => ({
    run(kind, input, signal) {
      inputs.push(JSON.stringify(input, (_, each) => (typeof each === "bigint" ? String(each) : each)));
      return real.run(kind, input, signal);
    },
  });
  await cluster.rewriter(options(), { tasks });
  const lake = await cluster.coordinator(options());
  await writeTogether(await register(lake), engine);
  // One for the rewriter, and one for the coordinator before and after its restart.
  expect(vended).toHaveLength(3);
  expect(inputs.join()).toContain("catalogTable");
  for (const secret of vended.flatMap(Object.values)) expect(inputs.join()).not.toContain(secret);
});

test("keys that are refused are named without their secret, and asked for again", async () => {
  let isWrong = true;
  const { vended, options } = await startVendor((config) =>
    isWrong ? { ...config, "s3.secret-access-key": "not-the-right-secret" } : config,
  );
  const table = await register(await lakeOf(options()));
  const { reason, message } = await refusal(table.append([[1, "a"]]));
  expect([reason, message]).toEqual([
    "STORAGE_UNAVAILABLE",
    expect.stringContaining("S3, with a catalog's keys: HTTP 403"),
  ]);
  for (const secret of Object.values(vended[0])) expect(message).not.toContain(secret);
  isWrong = false;
  await eventually(() => table.append([[1, "a"]]));
  expect(await table.scan()).toEqual([[1, "a"]]);
});

test("keys are renewed before they expire", async () => {
  const expiresAt = () => String(Date.now() + 2000);
  const { vended, options, engine } = await startVendor((config) => ({
    ...config,
    "s3.session-token-expires-at-ms": expiresAt(),
  }));
  const table = await register(await lakeOf(options()));
  await table.append([[1, "a"]]);
  await eventually(async () => {
    await table.update("id = 1", { v: "'b'" });
    expect(vended.length).toBeGreaterThan(2);
  });
  expect(await engine.rows(table)).toEqual([[1, "b"]]);
});

test("with vended-credentials=false the server's own keys are used", async () => {
  const { vended, options } = await startVendor();
  const lake = await lakeOf(options("?vended-credentials=false"));
  const { message } = await refusal((await register(lake)).append([[1, "a"]]));
  expect([message, vended]).toEqual([expect.stringContaining("S3: HTTP 403"), []]);
});
