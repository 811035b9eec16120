import { once } from "node:events";
import { readdir, writeFile } from "node:fs/promises";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { credentials } from "@grpc/grpc-js";
import { describe, expect, onTestFinished, test } from "vitest";
import { errorFromStatus } from "../../clients/typescript/index.ts";
import { deferred } from "../../lib/deferred.ts";
import { certificateAuthority } from "../support/certificates.ts";
import { testCluster } from "../support/cluster.ts";
import { fails, PUBLISH, task } from "../support/faults.ts";
import { bearer, clientOf } from "../support/headers.ts";
import { DELTA_COPY, fragment, ICEBERG_COPY, type Lake, refusal } from "../support/lake.ts";
import { eventually, temporaryFolder } from "../support/processes.ts";
import { python } from "../support/python.ts";
import { freePorts } from "../support/servers.ts";
import { preview, SOLE_WRITER, step, transact } from "../support/transactions.ts";

const forwarded = (lake: Lake, outcome: string) => lake.metric("lakegate_forwarded_total", { outcome });

async function twoCoordinators() {
  const cluster = await testCluster();
  return { ...cluster, owner: await cluster.coordinator(), other: await cluster.coordinator() };
}

test("calls of every kind go to the owner, and its answers come back unchanged", async () => {
  const { owner, other, redis } = await twoCoordinators();
  const table = (await owner.table(ICEBERG_COPY, [[[1, "a"]]])).through(other);
  expect(await redis.ownerOf(table.name)).toBe(owner.server.address);

  await table.update("id = 1", { v: "'b'" });
  const bytes = (await table.input([[2, "c"]])).source.value;
  const rows = { source: { case: "parquet", value: bytes.subarray(0, 10) } } as const;
  const chunks = [...bytes.subarray(10)].map(
    (byte) => ({ part: { case: "chunk", value: Uint8Array.of(byte) } }) as const,
  );
  await other.client.statements.upload([
    { part: { case: "append", value: { table: table.name, rows } } },
    ...chunks,
  ]);
  expect(await table.scan()).toEqual([
    [1, "b"],
    [2, "c"],
  ]);
  expect(await table.rows()).toEqual([
    [1, "b"],
    [2, "c"],
  ]);

  const conflict = (lake: Lake) => refusal(table.through(lake).delete("id = 1", { readVersion: 1n }));
  const [direct, relayed] = [await conflict(owner), await conflict(other)];
  expect(direct.reason).toBe("CONCURRENT_DELETE_DELETE");
  expect({ ...relayed, message: relayed.message }).toEqual({ ...direct, message: direct.message });
  expect([await forwarded(other, "answered"), await other.metric("lakegate_tables_open")]).toEqual([5, 0]);
});

test("a stream's messages go each to its own table's owner", async () => {
  const { owner, other } = await twoCoordinators();
  const tables = [await owner.table(DELTA_COPY), await other.table(DELTA_COPY)];
  const requests = [{ table: "no name" }];
  for (const table of tables)
    requests.push({ table: table.name, fragments: [fragment.add(await table.writeFile([[1, "a"]]))] });
  const outcomes = [];
  for await (const { index, outcome } of other.client.commits.commitStream(requests)) {
    outcomes[Number(index)] =
      outcome.case === "result" ? outcome.value.version : errorFromStatus(outcome.value).reason;
  }
  expect(outcomes).toEqual(["BAD_REQUEST", 1n, 1n]);
  for (const lake of [owner, other]) expect(await lake.metric("lakegate_commits_total")).toBe(1);
});

test("a call goes one hop at most, even when the coordinators disagree on the owner", async () => {
  const cluster = await testCluster();
  const [port] = await freePorts(1);
  const first = await cluster.coordinator({ listen: `127.0.0.1:${port}` });
  const table = await first.table(DELTA_COPY);
  // Another spelling of its own address makes it forward to itself, which then sees the same lease.
  const [key] = await cluster.redis.command("KEYS", "*:lease:*");
  await cluster.redis.command("SET", key, `localhost:${port}`);
  await eventually(async () => expect(await first.metric("lakegate_leases_held")).toBe(0));
  await table.append([[1, "a"]]);
  expect(await forwarded(first, "answered")).toBe(1);
});

test.each(["a deadline", "a cancellation"])("%s reaches the owner's task on a rewriter", async (kind) => {
  const { owner, other, rewriter } = await twoCoordinators();
  const table = (
    await owner.table(DELTA_COPY, [
      [
        [1, "a"],
        [2, "b"],
      ],
    ])
  ).through(other);
  const [started, aborted] = [deferred(), deferred()];
  const run = async (_kind: string, _input: unknown, signal: AbortSignal) => {
    started.resolve();
    await once(signal, "abort");
    aborted.resolve();
    throw signal.reason;
  };
  await rewriter({}, { tasks: () => ({ run }) });
  const controller = new AbortController();
  const options = kind === "a deadline" ? { timeoutMs: 3_000 } : controller;
  const call = refusal(other.client.statements.delete({ table: table.name, where: "id = 1" }, options));
  await started.promise;
  controller.abort();
  expect((await call).code).toBe(kind === "a deadline" ? "DEADLINE_EXCEEDED" : "CANCELLED");
  await aborted.promise;
  expect(await table.rows()).toHaveLength(2);
});

describe("when the owner's reply is lost", () => {
  /** The owner is reached through a relay, whose connections the test can cut. */
  async function behindRelay() {
    const sockets: Socket[] = [];
    const relay = createServer((socket) => {
      const onward = connect(Number(owner.server.address.split(":")[1]), "127.0.0.1");
      for (const each of [socket, onward]) sockets.push(each.on("error", () => {}));
      socket.pipe(onward).pipe(socket);
    }).listen(0, "127.0.0.1");
    await once(relay, "listening");
    const cluster = await testCluster();
    const owner = await cluster.coordinator({ advertise: `127.0.0.1:${relay.address().port}` });
    const other = await cluster.coordinator();
    const cut = () => {
      for (const socket of sockets) socket.destroy();
    };
    onTestFinished(() => {
      relay.close();
      cut();
    });
    const table = (await owner.table(DELTA_COPY)).through(other);
    return { owner, other, table, cut, relay };
  }

  test.each([
    ["a write without a request id", "", "UNKNOWN"],
    ["an upload", "try-1", "UNAVAILABLE"],
  ])("%s is not sent again, and its outcome is unknown", async (_, requestId, code) => {
    const { owner, other, table, cut } = await behindRelay();
    const publishing = owner.faults.pause(PUBLISH);
    const value = { table: table.name, requestId, rows: await table.input([[1, "a"]]) };
    const { statements } = other.client;
    const call = refusal(
      requestId ? statements.upload([{ part: { case: "append", value } }]) : statements.append(value),
    );
    await publishing.reached;
    cut();
    expect(await call).toMatchObject({ code, reason: "OUTCOME_UNKNOWN" });
    publishing.resume();
    await eventually(async () => expect(await table.rows()).toEqual([[1, "a"]]));
    expect([await forwarded(other, "lost"), await other.metric("lakegate_commits_total")]).toEqual([1, 0]);
  });

  test("a write with a request id is done here, and the first try cannot double it", async () => {
    const { owner, table, cut } = await behindRelay();
    const publishing = owner.faults.pause(PUBLISH);
    const call = table.append([[1, "a"]], { requestId: "try-1" });
    await publishing.reached;
    cut();
    expect(await call).toMatchObject({ version: 1n });
    publishing.resume();
    await eventually(async () => expect(await owner.metric("lakegate_commits_total")).toBe(1));
    expect(await table.rows()).toEqual([[1, "a"]]);
  });

  test("a second try that fails in passing leaves the outcome unknown", async () => {
    const { owner, other, table, cut } = await behindRelay();
    const publishing = owner.faults.pause(PUBLISH);
    other.faults.on(task("write"), fails);
    const call = refusal(table.append([[1, "a"]], { requestId: "try-1" }));
    await publishing.reached;
    cut();
    expect(await call).toMatchObject({ code: "UNAVAILABLE", reason: "OUTCOME_UNKNOWN" });
    publishing.resume();
  });

  test("a read is done here, and so is any call once the owner is known to be out of reach", async () => {
    const { owner, other, table, cut, relay } = await behindRelay();
    await table.append([[1, "a"]]);
    const scanning = owner.faults.pause(task("scan"));
    const rows = table.scan();
    await scanning.reached;
    relay.close();
    cut();
    expect(await rows).toEqual([[1, "a"]]);
    scanning.resume();
    await table.append([[2, "b"]]);
    expect([await forwarded(other, "lost"), await forwarded(other, "unreachable")]).toEqual([1, 1]);
  });
});

test("a coordinator that stops hands its tables over, and no write fails meanwhile", async () => {
  const { owner, other, redis } = await twoCoordinators();
  const table = (await owner.table(DELTA_COPY)).through(other);
  await table.append([[0, "a"]]);
  let [count, isStopped] = [1, false];
  const stopped = owner.server.close().then(() => (isStopped = true));
  while (!isStopped) await table.append([[count++, "a"]]);
  await stopped;
  await table.append([[count++, "a"]]);
  expect(await redis.ownerOf(table.name)).toBe(other.server.address);
  expect([await forwarded(other, "lost"), await forwarded(other, "unreachable")]).toEqual([0, 0]);
  expect(await table.rows()).toHaveLength(count);
});

test("two warehouses share one Redis without trading calls", async () => {
  const cluster = await testCluster();
  const lakes = [
    await cluster.coordinator(),
    await cluster.coordinator({ warehouse: await temporaryFolder() }),
  ];
  for (const lake of lakes)
    await lake.client.tables.createTable({ table: "shop.orders", schema: "id bigint" });
  for (const lake of lakes) expect(await lake.metric("lakegate_leases_held")).toBe(1);
});

test("over mutual TLS the owner checks the caller's own token or certificate, and believes only coordinators", async () => {
  const [cluster, folder] = [await testCluster(), await temporaryFolder()];
  const authority = await certificateAuthority(folder);
  const start = async (name: string, tokens: object[]) => {
    const own = await authority.issue(name, "DNS:lakegate.test,DNS:localhost,IP:127.0.0.1");
    const authFile = join(folder, `${name}.json`);
    await writeFile(authFile, JSON.stringify({ tokens, certificates: [{ name: "etl", admin: ["*"] }] }));
    const trust = {
      tlsClientCa: authority.certFile,
      tlsCa: authority.certFile,
      tlsServerName: "lakegate.test",
    };
    return cluster.coordinator({ authFile, tlsCert: own.certFile, tlsKey: own.keyFile, ...trust });
  };
  const [current, revoked] = ["current", "revoked"].map((principal) => ({
    principal,
    token: principal.repeat(4),
    write: ["*"],
  }));
  const [owner, other] = [await start("first", [current]), await start("second", [current, revoked])];
  const [etl, visitor] = [await authority.issue("etl"), await authority.issue("visitor")];
  const client = (lake: Lake, { key, cert } = etl, headers = {}) =>
    clientOf(lake.server, headers, credentials.createSsl(authority.cert, key, cert));

  const table = "shop.orders";
  await client(owner).tables.createTable({ table, schema: "id bigint" });
  const request = {
    table,
    rows: { source: { case: "parquet", value: await python.parquetBytes("id bigint", [[1]]) } },
  } as const;
  await client(other).statements.append(request);
  await client(other, visitor, bearer(current.token)).statements.append(request);
  const refused = await refusal(client(other, visitor, bearer(revoked.token)).statements.append(request));
  expect(refused.reason).toBe("UNAUTHENTICATED");
  const { commits } = await client(other).tables.listHistory({ table });
  expect(commits.flatMap(({ transactions }) => transactions.map(({ principal }) => principal))).toEqual([
    "current",
    "etl",
  ]);
  expect(other.faults.calls.filter((call) => call.includes("_delta_log"))).toEqual([]);

  const [key] = await cluster.redis.command("KEYS", "*:lease:*");
  const claim = { "lakegate-cluster": key.split(":")[1], "lakegate-certificate-bin": Buffer.from("etl") };
  expect((await refusal(client(owner, visitor, claim).tables.getTable({ table }))).message).toContain(
    "not a coordinator's",
  );
});

test("a forwarded scan that is not read ends with STREAM_IDLE, and the owner drops its rows", async () => {
  const cluster = await testCluster();
  const [owner, other] = [await cluster.coordinator(), await cluster.coordinator({ streamIdleSeconds: 2 })];
  const table = await owner.table(DELTA_COPY);
  await python.run(
    `
    import random
    texts = [random.Random(id).randbytes(500).hex() for id in range(100_000)]
    pq.write_table(pa.table({"id": range(100_000), "v": texts}), args)`,
    join(table.location, "large.parquet"),
  );
  await table.commit({ fragments: [fragment.add("large.parquet")] });
  const replies = other.client.tables.scan({ table: table.name })[Symbol.asyncIterator]();
  await replies.next();
  const staged = () => readdir(join(cluster.warehouse, "_lakegate", "staging"));
  expect(await staged()).not.toEqual([]);
  await expect.poll(staged, { timeout: 60_000 }).toEqual([]);
  const readOn = async () => {
    while (!(await replies.next()).done);
  };
  expect((await refusal(readOn())).reason).toBe("STREAM_IDLE");
});

test("a transaction goes to the owner of one of its tables, which commits to another owner's too", async () => {
  const { owner, other } = await twoCoordinators();
  const tables = [
    await owner.table(DELTA_COPY, [[[1, "a"]]], { properties: SOLE_WRITER }),
    await other.table(ICEBERG_COPY, [[[1, "a"]]]),
  ];
  const entries = (lake: Lake) =>
    tables.map((table) => [table.through(lake), [step.update("true", { v: "v || '+'" })]]);
  await Promise.all([owner, other].map((lake) => transact(entries(lake))));
  expect((await forwarded(owner, "answered")) + (await forwarded(other, "answered"))).toBe(1);
  expect(await preview(tables[0].through(other), entries(other))).toEqual([[1, "a+++"]]);
  for (const table of tables) expect(await table.rows()).toEqual([[1, "a++"]]);
});
