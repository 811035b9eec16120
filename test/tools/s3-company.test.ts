import { createHash, randomBytes, randomUUID } from "node:crypto";
import { inspect } from "node:util";
import { S3 } from "@aws-sdk/client-s3";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { openStorage } from "../../lib/storage/open.ts";
import { type Front, type Rule, startFront } from "../support/front.ts";
import { DELTA_VECTORS, ICEBERG_COPY, Lake } from "../support/lake.ts";
import { KMS_KEY, type Minio, startMinio } from "../support/minio.ts";
import { python } from "../support/python.ts";

let minio: Minio;
let front: Front;
let direct: S3;

const refusal = (status: number, code: string, message: string) => ({
  status,
  body: `<Error><Code>${code}</Code><Message>${message}</Message></Error>`,
});

/** What Amazon's Object Lock, a bucket policy that demands a key, and an older store enforce, and MinIO does not. */
const strictly: Rule = ({ method, url, headers, body }) => {
  const sendsBytes = method === "PUT" && !headers["x-amz-copy-source"];
  const isBatchDelete = url.searchParams.has("delete");
  const makesObject =
    url.searchParams.has("uploads") || (method === "PUT" && !url.searchParams.has("uploadId"));
  if (Object.keys(headers).some((name) => /^x-amz-(sdk-)?checksum-/.test(name)))
    return refusal(400, "InvalidArgument", "Unsupported header");
  if (
    (sendsBytes || isBatchDelete) &&
    headers["content-md5"] !== createHash("md5").update(body).digest("base64")
  )
    return refusal(400, "InvalidRequest", "Missing required header for this request: Content-MD5");
  if (makesObject && headers["x-amz-server-side-encryption-aws-kms-key-id"] !== KMS_KEY)
    return refusal(403, "AccessDenied", "an explicit deny in a resource-based policy");
};

beforeAll(async () => {
  minio = await startMinio();
  front = await startFront(minio.endpoint, strictly);
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = minio.env;
  const credentials = { accessKeyId, secretAccessKey };
  direct = new S3({ endpoint: minio.endpoint, region: "us-east-1", credentials, forcePathStyle: true });
  await direct.createBucket({ Bucket: "locked", ObjectLockEnabledForBucket: true });
  await direct.putObjectLockConfiguration({
    Bucket: "locked",
    ObjectLockConfiguration: {
      ObjectLockEnabled: "Enabled",
      Rule: { DefaultRetention: { Mode: "COMPLIANCE", Days: 1 } },
    },
  });
});
afterAll(async () => {
  direct.destroy();
  front.stop();
  await minio.stop();
});

const envWith = (more = {}) => ({
  ...minio.env,
  AWS_ENDPOINT_URL: front.url,
  AWS_SSE_KMS_KEY_ID: KMS_KEY,
  ...more,
});
const open = (more = {}, warehouse = "s3://locked/warehouse") =>
  openStorage({ warehouse, locations: [], env: envWith(more) });

test("every kind of write reaches a locked bucket, under the key, and a batch delete is taken", async () => {
  const { storage, close } = await open();
  onTestFinished(close);
  const folder = randomUUID();
  const [root, large] = [`s3://locked/${folder}`, randomBytes(12 * 2 ** 20)];
  expect(await storage.create(`${root}/created`, Buffer.from("a"))).toBe("created");
  expect(await storage.create(`${root}/created`, Buffer.from("b"))).toBe("exists");
  await storage.put(`${root}/empty`, new Uint8Array());
  await storage.put(`${root}/parts`, large);
  await storage.compose(`${root}/parts`, [{ offset: 1, length: large.length - 1 }], `${root}/copied`);
  expect(large.subarray(1).equals(await storage.read(`${root}/copied`))).toBe(true);
  for (const name of ["created", "empty", "parts", "copied"]) {
    expect(await direct.headObject({ Bucket: "locked", Key: `${folder}/${name}` })).toMatchObject({
      ServerSideEncryption: "aws:kms",
      SSEKMSKeyId: expect.stringContaining(KMS_KEY),
      ObjectLockMode: "COMPLIANCE",
    });
  }
  await storage.deleteFolder(root);
  expect(await storage.list(root)).toEqual([]);
  expect(await storage.create(`${root}/created`, Buffer.from("again"))).toBe("created");
  expect(await storage.mayKeepDeleted(root)).toMatch(/has versioning/);
});

test("tables in that bucket are changed by Lakegate, and read by delta-rs and PyIceberg", async () => {
  const lake = await Lake.start({ warehouse: "s3://locked/warehouse", env: envWith() });
  onTestFinished(() => lake.stop());
  for (const variant of [DELTA_VECTORS, ICEBERG_COPY]) {
    const table = await lake.table(variant, [
      [
        [1, "a"],
        [2, "b"],
      ],
    ]);
    await table.delete("id = 1");
    const found =
      variant.format === "delta"
        ? await python.deltaRows(table.location, { s3: minio.env })
        : await python.icebergRows((await table.describe()).metadataLocation, { s3: minio.env });
    expect(found).toEqual([[2, "b"]]);
  }
});

test.each([
  [{ AWS_SSE_KMS_KEY_ID: "" }, /S3: HTTP 403 AccessDenied: an explicit deny .*a right is missing/],
  [{ AWS_SERVER_SIDE_ENCRYPTION: "kms" }, /AWS_SERVER_SIDE_ENCRYPTION is none of AES256, aws:kms/],
  [{ AWS_SERVER_SIDE_ENCRYPTION: "AES256" }, /AWS_SSE_KMS_KEY_ID does not go with/],
  [{ AWS_SSE_BUCKET_KEY_ENABLED: "yes" }, /neither true nor false/],
])("the start is refused if the variables are %j", async (more, cause) => {
  await expect(open(more)).rejects.toThrow(cause);
});

test("an expired token is named as the cause, and is not repeated", async () => {
  const token = randomBytes(30).toString("base64");
  front.once(/^PUT/, () => ({
    status: 400,
    body: `<Error><Code>ExpiredToken</Code><Message>${token} has expired.</Message><Token-0>${token}</Token-0></Error>`,
  }));
  const error = await open({ AWS_SESSION_TOKEN: token }).catch((thrown) => thrown);
  expect(error.message).toMatch(/S3: HTTP 400 ExpiredToken: \*\*\* has expired/);
  expect(inspect(error, { depth: null })).not.toContain(token);
});

test("keys in a location are refused, and not repeated", async () => {
  const error = await open({}, "s3://me:hush-hush@locked/warehouse").catch((thrown) => thrown);
  expect(error.message).toMatch(/^BAD_REQUEST: a location must hold no key/);
  expect(inspect(error)).not.toContain("hush");
});
