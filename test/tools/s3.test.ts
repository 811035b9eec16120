import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { S3 } from "@aws-sdk/client-s3";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { type OpenStorage, openStorage } from "../../lib/storage/open.ts";
import type { Storage } from "../../lib/storage/storage.ts";
import { type Minio, startMinio } from "../support/minio.ts";
import { freePorts } from "../support/servers.ts";
import { storageContract } from "../support/storage-contract.ts";

let minio: Minio;
beforeAll(async () => {
  minio = await startMinio();
});
afterAll(() => minio.stop());

storageContract("on MinIO", () => ({ warehouse: `s3://${minio.bucket}/contract`, env: minio.env }));

interface Exchange {
  readonly incoming: IncomingMessage;
  readonly outgoing: ServerResponse;
  /** Passes the request on to MinIO. */
  forward(): Promise<{ status: number; headers: IncomingMessage["headers"]; body: Buffer }>;
}
type Fault = (exchange: Exchange) => unknown;

const passes: Fault = async ({ outgoing, forward }) => {
  const { status, headers, body } = await forward();
  outgoing.writeHead(status, headers).end(body);
};
const refuses =
  (status: number, code: string): Fault =>
  ({ outgoing }) =>
    outgoing.writeHead(status).end(`<Error><Code>${code}</Code><Message>injected</Message></Error>`);
const losesReply: Fault = async ({ outgoing, forward }) => {
  await forward();
  outgoing.destroy();
};
const cutsBodyOff: Fault = async ({ outgoing, forward }) => {
  const { status, headers, body } = await forward();
  outgoing.writeHead(status, headers).write(body.subarray(0, body.length / 2), () => outgoing.destroy());
};

describe("behind a proxy that injects faults", () => {
  /** Each fault meets the next request that matches it. */
  let faults: { matches: RegExp; fault: Fault }[];
  let seen: string[];
  let [root, scratch] = ["", ""];
  let env: Record<string, string>;
  let opened: OpenStorage;
  let storage: Storage;
  let direct: S3;

  const proxy = createServer(async (incoming, outgoing) => {
    const { method, url, headers } = incoming;
    const sent = await buffer(incoming);
    seen.push(`${method} ${url}`);
    const index = faults.findIndex(({ matches }) => matches.test(`${method} ${url}`));
    const fault = index < 0 ? passes : faults.splice(index, 1)[0].fault;
    const forward = async () => {
      const onward = request(minio.endpoint + url, { method, headers, agent: false }).end(sent);
      const [reply] = await once(onward, "response");
      return { status: reply.statusCode, headers: reply.headers, body: await buffer(reply) };
    };
    await fault({ incoming, outgoing, forward });
  });
  const inject = (matches: RegExp, ...each: Fault[]) =>
    faults.push(...each.map((fault) => ({ matches, fault })));
  const count = (matches: RegExp) => seen.filter((line) => matches.test(line)).length;
  const open = (more = {}, warehouse = `s3://${minio.bucket}/faults`) =>
    openStorage({ warehouse, locations: [], scratchFolder: scratch, env: { ...env, ...more } });
  const addressOf = (name: string) => ({
    Bucket: minio.bucket,
    Key: `${root}/${name}`.split("/").slice(3).join("/"),
  });
  async function borrowed(name: string) {
    const copy = await storage.borrow(`${root}/${name}`);
    return copy && readFile(copy.path).finally(copy.release);
  }

  beforeAll(async () => {
    [faults, seen] = [[], []];
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    env = {
      ...minio.env,
      AWS_ENDPOINT_URL: `http://127.0.0.1:${proxy.address().port}`,
      AWS_MAX_ATTEMPTS: "3",
    };
    scratch = await mkdtemp(join(tmpdir(), "lakegate-test-"));
    opened = await open();
    storage = opened.storage;
    const credentials = { accessKeyId: env.AWS_ACCESS_KEY_ID, secretAccessKey: env.AWS_SECRET_ACCESS_KEY };
    direct = new S3({ endpoint: minio.endpoint, region: env.AWS_REGION, credentials, forcePathStyle: true });
  });
  beforeEach(() => {
    [faults, seen] = [[], []];
    root = `s3://${minio.bucket}/${randomUUID()}`;
    return () => expect(faults, "faults that met no request").toEqual([]);
  });
  afterAll(async () => {
    direct.destroy();
    await opened.close();
    proxy.close().closeAllConnections();
    expect(await readdir(scratch), "cache folders left behind").toEqual([]);
    await rm(scratch, { recursive: true });
  });

  test("a conditional write whose reply is lost is resent, and hears that it exists", async () => {
    inject(/^PUT/, losesReply);
    expect(await storage.create(`${root}/a`, Buffer.from("mine"))).toBe("exists");
    expect(String(await storage.read(`${root}/a`))).toBe("mine");
  });

  test("409 and throttling decide nothing, and are retried", async () => {
    const conflict = refuses(409, "ConditionalRequestConflict");
    inject(/^PUT/, conflict, refuses(503, "SlowDown"), refuses(500, "InternalError"), conflict);
    expect(await storage.create(`${root}/a`, Buffer.from("mine"))).toBe("created");
  });

  test("throttling that lasts is an error with its cause, never an absence", async () => {
    const slowDown = refuses(503, "SlowDown");
    for (const call of [storage.read, storage.stat, storage.list, storage.borrow]) {
      inject(/./, slowDown, slowDown, slowDown);
      await expect(call(`${root}/a`)).rejects.toThrow(/^STORAGE_UNAVAILABLE: could not \w+ s3:.* HTTP 503/);
    }
  });

  test("a missing bucket is an error, not an empty table", async () => {
    for (const call of [storage.read, storage.list])
      await expect(call("s3://no-such-bucket/a")).rejects.toThrow(/NoSuchBucket/);
  });

  test("a body that is cut off is fetched again", async () => {
    const content = randomBytes(200_000);
    await storage.put(`${root}/a`, content);
    inject(/^GET/, cutsBodyOff, passes, cutsBodyOff);
    expect(content.equals(await storage.read(`${root}/a`))).toBe(true);
    expect(content.equals(await borrowed("a"))).toBe(true);
  });

  test("a listing after a name starts there in the store, and leaves out folder markers", async () => {
    for (const name of ["1", "2", "3", "sub/"])
      await direct.putObject({ ...addressOf(name), Body: Buffer.alloc(0) });
    expect(await storage.list(root, { after: "2", recursive: true })).toMatchObject([{ name: "3" }]);
    expect(seen).toEqual([expect.stringMatching(/start-after=[\w-]+%2F2/)]);
  });

  test("an object that a bulk delete could not remove fails the call", async () => {
    await storage.put(`${root}/a`, Buffer.from("a"));
    const error = "<Error><Key>a</Key><Code>AccessDenied</Code><Message>no</Message></Error>";
    inject(/^POST.*delete/, ({ outgoing }) => outgoing.end(`<DeleteResult>${error}</DeleteResult>`));
    await expect(storage.deleteFolder(root)).rejects.toThrow(/a: AccessDenied/);
  });

  test("a part that fails is sent again alone, and one that is refused aborts the upload", async () => {
    const content = randomBytes(17 * 2 ** 20);
    inject(/partNumber=2/, refuses(500, "InternalError"));
    await storage.put(`${root}/a`, content);
    expect([1, 2, 3].map((part) => count(new RegExp(`partNumber=${part}`)))).toEqual([1, 2, 1]);
    expect(content.equals(await storage.read(`${root}/a`))).toBe(true);

    inject(/partNumber=2/, refuses(403, "AccessDenied"));
    await expect(storage.put(`${root}/b`, content)).rejects.toThrow(/HTTP 403 AccessDenied/);
    expect(await storage.stat(`${root}/b`)).toBeUndefined();
    const { Bucket, Key } = addressOf("b");
    expect((await direct.listMultipartUploads({ Bucket, Prefix: Key })).Uploads ?? []).toEqual([]);
  });

  test("a copy is downloaded once, and again when someone else replaces the object", async () => {
    await direct.putObject({ ...addressOf("a"), Body: "one" });
    expect((await Promise.all([borrowed("a"), borrowed("a")])).map(String)).toEqual(["one", "one"]);
    expect((await storage.borrow(`${root}/a`))?.path.startsWith(`${opened.localFolders[0]}/`)).toBe(true);
    expect(count(/^GET/)).toBe(1);
    await direct.putObject({ ...addressOf("a"), Body: "two" });
    expect(String(await borrowed("a"))).toBe("two");
    await direct.deleteObject(addressOf("a"));
    expect(await borrowed("a")).toBeUndefined();
  });

  test("an object that is replaced during its download is not a mix of both", async () => {
    const [older, newer] = [randomBytes(9 * 2 ** 20), randomBytes(9 * 2 ** 20)];
    await storage.put(`${root}/a`, older);
    let firstPartSent: Promise<unknown>;
    inject(
      /^GET/,
      (exchange) => {
        firstPartSent = passes(exchange);
      },
      async (exchange) => {
        await firstPartSent;
        await direct.putObject({ ...addressOf("a"), Body: newer });
        await passes(exchange);
      },
    );
    expect(newer.equals(await borrowed("a"))).toBe(true);
  });

  test.each([100, 9 * 2 ** 20])(
    "an adopted file of %i bytes is borrowed without a download",
    async (size) => {
      const content = randomBytes(size);
      await writeFile(join(scratch, "new"), content);
      await storage.adopt(join(scratch, "new"), `${root}/a`);
      expect(content.equals(await borrowed("a"))).toBe(true);
      expect(count(/^GET/)).toBe(0);
    },
  );

  test.each([
    ["the store copies its long ranges", [], 2],
    ["it is sent whole to a store that copies no parts", [refuses(501, "NotImplemented")], 0],
  ])("an object is made from pieces of another: %s", async (_, answers, fewestCopies) => {
    const content = randomBytes(24 * 2 ** 20);
    await direct.putObject({ ...addressOf("a é"), Body: content });
    inject(/UploadPartCopy/, ...answers);
    const half = content.length / 2;
    const pieces = [Buffer.from("new"), { offset: half, length: half }, { offset: 1, length: half }];
    await storage.compose(`${root}/a é`, pieces, `${root}/b`);
    const expected = Buffer.concat([pieces[0], content.subarray(half), content.subarray(1, half + 1)]);
    expect(expected.equals(await storage.read(`${root}/b`))).toBe(true);
    expect(count(/UploadPartCopy/)).toBeGreaterThanOrEqual(fewestCopies);
  });

  test("pieces of an object are fetched once, and again when someone else replaces it", async () => {
    const pieces = async () => {
      const copy = await storage.borrowPieces(`${root}/a`, [Buffer.from(">"), { offset: 1, length: 2 }]);
      return copy && readFile(copy.path, "utf8").finally(copy.release);
    };
    await direct.putObject({ ...addressOf("a"), Body: "first" });
    expect([await pieces(), await pieces(), count(/^GET/)]).toEqual([">ir", ">ir", 1]);
    await direct.putObject({ ...addressOf("a"), Body: "second" });
    expect([await pieces(), await storage.isDistant(`${root}/a`)]).toEqual([">ec", true]);
    expect([String(await borrowed("a")), await storage.isDistant(`${root}/a`)]).toEqual(["second", false]);
    await direct.deleteObject(addressOf("a"));
    expect(await pieces()).toBeUndefined();
  });

  test("a bucket says whether it keeps deleted objects, and a refusal leaves that unknown", async () => {
    const Bucket = "versioned";
    const asked = () => storage.mayKeepDeleted(`s3://${Bucket}/table`);
    await direct.createBucket({ Bucket });
    expect(await asked()).toBeUndefined();
    await direct.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: "Enabled" } });
    expect(await asked()).toMatch(/bucket versioned has versioning/);
    await direct.putBucketVersioning({ Bucket, VersioningConfiguration: { Status: "Suspended" } });
    expect(await asked()).toMatch(/suspended, and it keeps/);
    inject(/^GET.*versioning/, refuses(403, "AccessDenied"));
    expect(await asked()).toMatch(/unknown whether .* HTTP 403 AccessDenied/);
    expect(await storage.mayKeepDeleted(scratch)).toBeUndefined();
  });

  test("local paths still reach the disk", async () => {
    await storage.put(join(scratch, "local"), Buffer.from("here"));
    expect(await readFile(join(scratch, "local"), "utf8")).toBe("here");
    await storage.delete(join(scratch, "local"));
    expect(seen).toEqual([]);
  });

  describe("the start is refused, with the cause", () => {
    test("if the store ignores the condition", async () => {
      const overwrites: Fault = async ({ incoming, outgoing }) => {
        const Key = new URL(incoming.url, minio.endpoint).pathname.slice(minio.bucket.length + 2);
        await direct.putObject({ Bucket: minio.bucket, Key, Body: "second" });
        outgoing.end();
      };
      inject(/^PUT/, passes, overwrites);
      await expect(open()).rejects.toThrow(
        /^UNSUPPORTED_FEATURE: .*s3:\/\/lake\/faults .*ignores If-None-Match/,
      );
      expect(await storage.list(`s3://${minio.bucket}/faults`, { recursive: true })).toEqual([]);
    });

    test("if the store does not implement the condition", async () => {
      inject(/^PUT/, refuses(501, "NotImplemented"));
      await expect(open()).rejects.toThrow(/^UNSUPPORTED_FEATURE: .*does not implement If-None-Match/);
    });

    test("if the bucket is missing or has no name", async () => {
      await expect(open({}, "s3://no-such-bucket/a")).rejects.toThrow(/NoSuchBucket/);
      await expect(open({}, "s3:///a")).rejects.toThrow(/does not name a bucket/);
    });

    test("if nothing listens at the endpoint", async () => {
      const [port] = await freePorts(1);
      await expect(open({ AWS_ENDPOINT_URL: `http://127.0.0.1:${port}` })).rejects.toThrow(/ECONNREFUSED/);
    });

    test.each([
      [{ AWS_SECRET_ACCESS_KEY: "wrong-secret" }, /SignatureDoesNotMatch/],
      [{ AWS_SECRET_ACCESS_KEY: "" }, /set both AWS_ACCESS_KEY_ID and/],
      [{ AWS_ENDPOINT_URL: "127.0.0.1" }, /AWS_ENDPOINT_URL is not an http/],
      [{ AWS_MAX_ATTEMPTS: "many" }, /AWS_MAX_ATTEMPTS is not/],
    ])("if the variables are %j", async (more, cause) => {
      await expect(open(more)).rejects.toThrow(cause);
    });
  });
});
