import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { startFront } from "../support/front.ts";
import { ICEBERG_COPY, refusal } from "../support/lake.ts";
import { startJavaCatalog } from "../support/rest-catalog.ts";
import { clients } from "./support/engines.ts";
import { lakeWith, testIcebergCatalog } from "./support/suite.ts";

const warehouse = await mkdtemp(join(tmpdir(), "lakegate-rest-"));
const server = await startJavaCatalog(warehouse);
// The server makes pages only as large as it is asked to.
const front = await startFront(server.uri, ({ url, forward }) =>
  url.searchParams.has("pageToken") ? forward(`${url.pathname}${url.search}&pageSize=2`) : undefined,
);
afterAll(async () => {
  front.stop();
  await server.stop();
  await rm(warehouse, { recursive: true, force: true });
});

describe("Iceberg's own server", () => {
  testIcebergCatalog({ url: `rest+${front.url}`, properties: { type: "rest", uri: server.uri } });
});

/** botocore signs the request again, with the headers that it says that it has signed. */
const SIGN_AGAIN = `
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
request = AWSRequest(args["method"], args["url"], args["headers"], args["body"].encode())
request.context["timestamp"] = args["headers"]["x-amz-date"]
signer = SigV4Auth(Credentials("key", "s3cret", "session"), "s3tables", "eu-west-1")
result = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)`;

test("requests are signed as botocore signs them, with a token beside the signature", async () => {
  const tokens = new Set();
  const gate = await startFront(front.url, async ({ method, url, headers, body }) => {
    const [, names, signature] = /SignedHeaders=(.*), Signature=(.*)/.exec(headers.authorization);
    const signed = Object.fromEntries(names.split(";").map((name) => [name, headers[name]]));
    tokens.add(signed["original-authorization"]);
    const request = {
      method,
      url: `http://${headers.host}${url.pathname}${url.search}`,
      headers: signed,
      body: String(body),
    };
    if ((await clients.run(SIGN_AGAIN, request)) === signature) return undefined;
    return {
      status: 403,
      body: '{"message":"The signature does not match.\\nx-amz-security-token:session\\n"}',
    };
  });
  onTestFinished(gate.stop);
  const env = {
    AWS_ACCESS_KEY_ID: "key",
    AWS_SECRET_ACCESS_KEY: "s3cret",
    AWS_SESSION_TOKEN: "session",
    AWS_EC2_METADATA_DISABLED: "true",
    LAKEGATE_CATALOG_THEIRS_TOKEN: "bearer",
  };
  const url = `rest+${gate.url}?sigv4=s3tables&region=eu-west-1&warehouse=arn:aws:s3tables:x/y`;
  const { lake, create } = await lakeWith({ url, env });
  const table = await create(ICEBERG_COPY, "signed.t", { catalog: "theirs:signed.two levels.t" });
  await table.append([[1, "a"]]);
  expect(await lake.client.catalogs.listCatalog({ location: "theirs:signed" })).toMatchObject({
    namespaces: ["signed.two levels"],
  });
  expect([await table.rows(), [...tokens]]).toEqual([[[1, "a"]], ["Bearer bearer"]]);

  const wrong = await lakeWith({ url, env: { ...env, AWS_SECRET_ACCESS_KEY: "other" } });
  expect((await refusal(wrong.register(ICEBERG_COPY, "a.b"))).message).toMatch(
    /the REST catalog theirs answered 403 .*does not match.*token:\[secret\]/s,
  );
});
