import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { afterAll, expect, test } from "vitest";
import { StatementService, TableService } from "../../clients/typescript/index.ts";
import { ErrorInfoSchema } from "../../lib/gen/google/rpc/error_details_pb.ts";
import { Faults, task } from "../support/faults.ts";
import { Lake } from "../support/lake.ts";
import { python } from "../support/python.ts";

const GRANTS = { root: { admin: ["*"] }, writer: { write: ["shop.*"] }, neighbour: { read: ["zoo.*"] } };
const tokenOf = (principal: string) => `secret-token-of-${principal}`;
const folder = await mkdtemp(join(tmpdir(), "lakegate-json-"));
const tokens = Object.entries(GRANTS).map(([principal, grants]) => ({
  principal,
  token: tokenOf(principal),
  ...grants,
}));
await writeFile(join(folder, "auth.json"), JSON.stringify({ tokens }));
const faults = new Faults();
const lake = await Lake.start({ authFile: join(folder, "auth.json") }, faults.seams);
afterAll(async () => {
  await lake.stop();
  await rm(folder, { recursive: true });
});

const baseUrl = `http://${lake.server.httpAddress}`;
const as = (principal: string) => ({ headers: { authorization: `Bearer ${tokenOf(principal)}` } });
const transport = createConnectTransport({ baseUrl });
const [tables, statements] = [
  createClient(TableService, transport),
  createClient(StatementService, transport),
];
const table = "shop.orders";
const schema = "id bigint, v string";

async function post(method: string, body: unknown, headers: Record<string, string> = as("root").headers) {
  const reply = await fetch(`${baseUrl}/lakegate.v1.${method}`, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body: typeof body === "string" ? body : JSON.stringify(body),
  });
  return [reply.status, await reply.json().catch(() => undefined)];
}

const { table: created } = await tables.createTable({ table, schema }, as("root"));
const rows = {
  source: { case: "parquet", value: await python.parquetBytes(schema, [[1, "private"]]) },
} as const;
await statements.append({ table, rows }, as("writer"));

test("Connect's own client writes a table, and gets each error's code and details", async () => {
  expect(await python.deltaRows(created.location)).toEqual([[1, "private"]]);
  const lose = (principal: string) =>
    statements.delete({ table, where: "id = 1", readVersion: 0n }, as(principal)).catch(ConnectError.from);
  const [told, censored] = [await lose("root"), await lose("writer")];
  expect([told.code, censored.code]).toEqual([Code.Aborted, Code.Aborted]);
  expect(told.findDetails(ErrorInfoSchema)).toMatchObject([
    { reason: "CONCURRENT_APPEND", metadata: { row: '{"id":1,"v":"private"}' } },
  ]);
  expect(
    JSON.stringify([censored.message, censored.details, censored.findDetails(ErrorInfoSchema)]),
  ).not.toContain("private");
});

test("the rights are those of gRPC", async () => {
  const sample = (headers) => post("InsightService/SampleRows", { table }, headers);
  expect(await sample(as("root").headers)).toMatchObject([
    200,
    { rows: [{ cells: [{ text: "1" }, { text: "private" }] }] },
  ]);
  expect(await sample(as("writer").headers)).toMatchObject([403, { code: "permission_denied" }]);
  expect(await sample(as("nobody").headers)).toMatchObject([401, { code: "unauthenticated" }]);
  expect(await sample({})).toMatchObject([401, { details: [{ debug: { reason: "UNAUTHENTICATED" } }] }]);
  expect(await post("InsightService/GetCaller", { ofTable: table }, as("writer").headers)).toEqual([
    200,
    { principal: "writer", rights: ["write"] },
  ]);
});

test("the console is served to anyone, under a policy that allows only its own files", async () => {
  const page = await fetch(baseUrl);
  expect(page.headers.get("content-security-policy")).toMatch(
    /^default-src 'none'; script-src 'self'; .*frame-ancestors 'none'/,
  );
  const files = [...(await page.text()).matchAll(/(?:src|href)="([^"]+)"/g)].map(([, path]) => path);
  expect(files).toHaveLength(3);
  for (const path of [...files, "console/licenses.txt"]) {
    const reply = await fetch(`${baseUrl}/${path}`);
    expect([reply.status, (await reply.text()).length > 100]).toEqual([200, true]);
    const again = await fetch(`${baseUrl}/${path}`, {
      headers: { "if-none-match": reply.headers.get("etag") },
    });
    expect(again.status).toBe(304);
  }
  expect((await fetch(`${baseUrl}/console/.inputs`)).status).toBe(404);
});

test("bad requests are refused, and a misspelt dry run does not act", async () => {
  const restore = (body, headers?) => post("MaintenanceService/Restore", body, headers);
  expect(await restore({ table, version: "0", dryrun: true })).toMatchObject([
    400,
    { message: expect.stringContaining("dryrun") },
  ]);
  expect(await restore("{")).toMatchObject([400, { code: "invalid_argument" }]);
  expect(await restore({ table: "x".repeat(2 ** 20) })).toMatchObject([
    429,
    { message: expect.stringContaining("gRPC") },
  ]);
  expect(
    (await restore({ table, version: "0" }, { ...as("root").headers, "content-type": "text/plain" }))[0],
  ).toBe(415);
  expect((await post("TableService/Scan", { table }))[0]).toBe(404);
  expect((await tables.getTable({ table }, as("root"))).table.version).toBe(1n);
});

test("running work is shown only to its table's readers, and ends when its caller hangs up", async () => {
  const evaluating = faults.pause(task("evaluate"));
  const hangUp = new AbortController();
  const updating = statements
    .update({ table, where: "id = 1", set: { v: "'late'" } }, { ...as("writer"), signal: hangUp.signal })
    .catch(ConnectError.from);
  await evaluating.reached;
  const workFor = async (principal: string) =>
    (await post("InsightService/ListWork", {}, as(principal).headers))[1].work;
  expect(await workFor("root")).toMatchObject([{ table, operation: "Update", principal: "writer" }]);
  expect([await workFor("neighbour"), await workFor("writer")]).toEqual([[], []]);
  hangUp.abort();
  expect((await updating).code).toBe(Code.Canceled);
  // The server has read the end of that connection by the time it answers on another.
  await workFor("root");
  evaluating.resume();
  await expect.poll(() => workFor("root")).toEqual([]);
  expect(await python.deltaRows(created.location)).toEqual([[1, "private"]]);
});
