import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { credentials } from "@grpc/grpc-js";
import { expect, onTestFinished, test } from "vitest";
import { TableFormat } from "../../lib/gen/lakegate/v1/table_pb.ts";
import { certificateAuthority } from "../support/certificates.ts";
import { testCluster } from "../support/cluster.ts";
import { PUBLISH } from "../support/faults.ts";
import { clientOf } from "../support/headers.ts";
import { ICEBERG_COPY, type Lake, refusal } from "../support/lake.ts";
import { eventually, temporaryFolder } from "../support/processes.ts";
import { python } from "../support/python.ts";
import { restClient, restUri, withPyIceberg } from "../support/rest-catalog.ts";

const forwarded = (lake: Lake, outcome: string) => lake.metric("lakegate_forwarded_total", { outcome });
const commitTo = (name: string) => `POST /namespaces/${name.replace(".", "/tables/")}`;
const setColour = (colour: string, requirements: object[] = []) => ({
  requirements,
  updates: [{ action: "set-properties", updates: { colour } }],
});

/** The owner is reached through a relay, whose connections a test can cut. */
async function twoCoordinators() {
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
  const cutOffOwner = () => {
    relay.close();
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(cutOffOwner);
  const table = await owner.table(ICEBERG_COPY, [], { properties: { "commit.retry.num-retries": "0" } });
  /** Appends each id from a copy of the table that was loaded before the first. */
  const append = (...ids: number[]) =>
    withPyIceberg(
      restUri(other),
      `
      for id, writer in [(id, catalog.load_table(args["name"])) for id in args["ids"]]:
          writer.append(table("id bigint, v string", [[id, "v"]]))`,
      { name: table.name, ids },
    );
  return { owner, other, table, append, cutOffOwner };
}

test("any coordinator's console shows the owner's conflicts and running work, and says when it cannot", async () => {
  const { owner, other, table, cutOffOwner } = await twoCoordinators();
  const ask = async (method: string, request: object) => {
    const init = {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(request),
    };
    return (await fetch(`http://${other.server.httpAddress}/lakegate.v1.${method}`, init)).json();
  };
  await table.append([[1, "a"]]);
  await refusal(table.delete("id = 1", { readVersion: 0n }));
  const { conflicts } = await ask("CommitService/ListConflicts", { table: table.name });
  expect(conflicts).toMatchObject([{ predicate: "id = 1", row: '{"id":1,"v":"a"}' }]);

  // An owner of an earlier release would not know the field, and would act.
  const before = await forwarded(other, "answered");
  const plan = await ask("MaintenanceService/Restore", { table: table.name, version: "1", dryRun: true });
  expect([plan.rowsAfter, await forwarded(other, "answered")]).toEqual(["1", before]);

  const publishing = owner.faults.pause(PUBLISH);
  const deleting = table.delete("id = 1", { writer: "slow" });
  await publishing.reached;
  expect(await ask("InsightService/ListWork", {})).toMatchObject({
    work: [{ writer: "slow" }],
    unreachable: [],
  });
  publishing.resume();
  await deleting;

  cutOffOwner();
  expect(await ask("InsightService/ListWork", {})).toMatchObject({
    work: [],
    unreachable: [expect.any(String)],
  });
  await eventually(async () =>
    expect(await ask("CommitService/ListConflicts", { table: table.name })).toMatchObject({
      conflicts: [{ predicate: "id = ?" }],
    }),
  );
});

test("the owner makes a commit that another coordinator received, and refuses a stale one", async () => {
  const { owner, other, table, append } = await twoCoordinators();
  await expect(append(1, 2)).rejects.toThrow(/CommitFailedException.*main has changed/);
  expect(await table.rows()).toEqual([[1, "v"]]);
  expect(await forwarded(other, "answered")).toBe(2);
  expect(await owner.metric("lakegate_commits_total", { outcome: "committed" })).toBe(1);
  expect(other.faults.calls.filter((call) => call.startsWith(`create ${table.location}`))).toEqual([]);
});

test("a forwarded commit gets the answer that the owner gives directly", async () => {
  const { owner, other, table } = await twoCoordinators();
  const [direct, relayed] = [restClient(owner), restClient(other)];
  const line = commitTo(table.name);
  const landed = await relayed(line, setColour("red"));
  expect(landed).toMatchObject({ status: 200, metadata: { properties: { colour: "red" } } });
  expect(landed).toEqual(await direct(line.replace("POST", "GET")));

  for (const [status, path, body] of [
    [409, line, setColour("blue", [{ type: "assert-current-schema-id", "current-schema-id": 7 }])],
    [400, line, "{"],
    [404, `${line}_missing`, setColour("blue")],
    [404, `${line}.dotted`, setColour("blue")],
  ] as const) {
    const expected = await direct(path, body);
    expect(expected).toMatchObject({ status, error: { code: status } });
    expect(await relayed(path, body)).toEqual(expected);
  }
  // The missing table's lease may have been given up already.
  expect(await forwarded(other, "answered")).toBeOneOf([3, 4]);
});

test("requests with one Idempotency-Key commit once, whichever coordinators receive them", async () => {
  const { owner, other, table } = await twoCoordinators();
  const key = { "idempotency-key": randomUUID() };
  const send = (lake: Lake, colour = "red") => restClient(lake)(commitTo(table.name), setColour(colour), key);
  const publishing = owner.faults.pause(PUBLISH);
  const first = send(other);
  await publishing.reached;
  const repeats = [send(owner), send(other)];
  publishing.resume();
  expect(await Promise.all(repeats)).toEqual([await first, await first]);
  expect((await first).status).toBe(200);
  expect(await owner.metric("lakegate_commits_total")).toBe(1);
  expect((await send(other, "blue")).error.message).toContain("used for another request");
});

test("a lost reply is an unknown outcome, and the commit's files are still there when it lands", async () => {
  const { owner, other, table, append, cutOffOwner } = await twoCoordinators();
  const publishing = owner.faults.pause(PUBLISH);
  const appending = append(1);
  await publishing.reached;
  cutOffOwner();
  await expect(appending).rejects.toThrow(/CommitStateUnknownException.*reply was lost/);
  expect(await forwarded(other, "lost")).toBe(1);
  publishing.resume();
  await eventually(async () => expect(await table.rows()).toEqual([[1, "v"]]));
});

test("a commit whose owner is out of reach is served where it arrived", async () => {
  const { other, table, append, cutOffOwner } = await twoCoordinators();
  cutOffOwner();
  await append(1);
  expect(await table.rows()).toEqual([[1, "v"]]);
  expect(await forwarded(other, "unreachable")).toBe(1);
  expect(await other.metric("lakegate_commits_total", { outcome: "committed" })).toBe(1);
});

test("over mutual TLS the owner judges the client's own token or certificate", async () => {
  const [cluster, folder] = [await testCluster(), await temporaryFolder()];
  const authority = await certificateAuthority(folder);
  const own = await authority.issue("coordinator", "DNS:localhost,IP:127.0.0.1");
  const start = async (name: string, tokens: object[]) => {
    const authFile = join(folder, `${name}.json`);
    await writeFile(authFile, JSON.stringify({ tokens, certificates: [{ name: "etl", admin: ["*"] }] }));
    const trust = { tlsClientCa: authority.certFile, tlsCa: authority.certFile, tlsServerName: "localhost" };
    return cluster.coordinator({ authFile, tlsCert: own.certFile, tlsKey: own.keyFile, ...trust });
  };
  const [writer, revoked, reader] = ["writer", "revoked", "reader"].map((principal) => ({
    principal,
    token: principal.repeat(4),
    read: ["*"],
    write: principal === "reader" ? [] : ["*"],
  }));
  const [owner, other] = [await start("owner", [writer]), await start("other", [writer, revoked, reader])];
  const [etl, visitor] = [await authority.issue("etl"), await authority.issue("visitor")];
  const client = clientOf(owner.server, {}, credentials.createSsl(authority.cert, etl.key, etl.cert));
  await client.tables.createTable({ table: "shop.orders", schema: "id bigint", format: TableFormat.ICEBERG });
  const run = (code: string, { certFile, keyFile } = visitor, token?: string) =>
    python.run(
      `
import os, unittest.mock
from pyiceberg.catalog.rest import RestCatalog
# requests prefers a bundle that the environment names to the one that PyIceberg gives it.
with unittest.mock.patch.dict(os.environ, REQUESTS_CA_BUNDLE=args["ca"]):
    orders = RestCatalog("test", **args["properties"]).load_table("shop.orders")
    ${code}`,
      {
        ca: authority.certFile,
        properties: {
          uri: `https://${other.server.httpAddress}/iceberg`,
          ssl: { client: { cert: certFile, key: keyFile } },
          ...(token ? { token } : { auth: { type: "noop" } }),
        },
      },
    );
  const append = `orders.append(table("id bigint", [[1]]))`;
  const alter = `orders.transaction().set_properties(colour="red").commit_transaction()`;

  await run(append, visitor, writer.token);
  await run(alter, etl);
  await expect(run(alter, visitor, writer.token)).rejects.toThrow(/Forbidden.*writer has no admin right/);
  await expect(run(append, visitor, revoked.token)).rejects.toThrow(/Unauthorized.*token is not known/);
  await expect(run(append, visitor, reader.token)).rejects.toThrow(/Forbidden.*reader has no write right/);
  expect(await run(`result = [rows(orders.scan().to_arrow()), orders.properties["colour"]]`, etl)).toEqual([
    [[1]],
    "red",
  ]);
  expect(other.faults.calls.filter((call) => /^create .*metadata\.json$/.test(call))).toEqual([]);
});
