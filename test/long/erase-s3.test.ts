import { randomUUID } from "node:crypto";
import { S3 } from "@aws-sdk/client-s3";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { erasureSuite } from "../stores/support/erasure.ts";
import { lakeOn } from "../stores/support/suites.ts";
import { startFront } from "../support/front.ts";
import { DELTA_COPY } from "../support/lake.ts";
import { erase } from "../support/lifecycle.ts";
import { startMinio } from "../support/minio.ts";

const minio = await startMinio();
const { env, endpoint, bucket: Bucket } = minio;
const credentials = { accessKeyId: env.AWS_ACCESS_KEY_ID, secretAccessKey: env.AWS_SECRET_ACCESS_KEY };
const s3 = new S3({ endpoint, region: env.AWS_REGION, forcePathStyle: true, credentials });
const store = { root: `s3://${Bucket}`, env };
afterAll(() => {
  s3.destroy();
  return minio.stop();
});

erasureSuite(() => store, {
  namesBelow: async (Prefix) => (await s3.listObjectsV2({ Bucket, Prefix })).Contents.map(({ Key }) => Key),
  litter: (path) =>
    Promise.all(
      ["/", "_$folder$"].map((end) => s3.putObject({ Bucket, Key: path + end, Body: Buffer.alloc(0) })),
    ),
});

test("Lakegate's unfinished uploads are aborted, another engine's is reported, and other tables' stay", async () => {
  const { lake } = await lakeOn(store);
  const table = await lake.table(DELTA_COPY, [[[1, "secret"]]]);
  const [warehouse, folder] = [lake.warehouse, table.location].map((each) =>
    each.slice(store.root.length + 1),
  );
  const own = [`${folder}/v=a b+c%40/part-${randomUUID()}.parquet`, `${warehouse}/_lakegate/staging/upload`];
  const others = [`${folder}/job.parquet`, `${folder}2/part-${randomUUID()}.parquet`];
  for (const Key of [...own, ...others]) {
    const { UploadId } = await s3.createMultipartUpload({ Bucket, Key });
    await s3.uploadPart({ Bucket, Key, UploadId, PartNumber: 1, Body: Buffer.from("secret") });
  }
  expect(await erase(table, "id = 1")).toMatchObject({
    remaining: [{ what: `${table.location}/job.parquet`, why: expect.stringContaining("unfinished upload") }],
  });
  const open = [];
  for (const Prefix of [...own, ...others])
    open.push(...((await s3.listMultipartUploads({ Bucket, Prefix })).Uploads ?? []).map(({ Key }) => Key));
  expect(open).toEqual(others);
});

test("without the right to list uploads, the erasure ends and says so", async () => {
  const front = await startFront(endpoint, ({ method, url }) =>
    method === "GET" && url.searchParams.has("uploads") ? { status: 403 } : undefined,
  );
  onTestFinished(() => void front.stop());
  const { lake } = await lakeOn({ ...store, env: { ...env, AWS_ENDPOINT_URL: front.url } });
  const table = await lake.table(DELTA_COPY, [[[1, "secret"]]]);
  const why = expect.stringContaining("s3:ListBucketMultipartUploads");
  expect(await erase(table, "id = 1")).toMatchObject({
    rowsDeleted: 1n,
    remaining: [table.location, `${lake.warehouse}/_lakegate/staging`].map((what) => ({ what, why })),
  });
});
