import { execFile } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, expect, test } from "vitest";
import { startEmbedded } from "../../cli/embedded.ts";
import { python } from "../support/python.ts";
import { projectPath } from "../support/worker.ts";

const warehouse = await mkdtemp(join(tmpdir(), "lakegate-grpcurl-"));
const server = await startEmbedded({
  warehouse,
  listen: "127.0.0.1:0",
  http: "127.0.0.1:0",
  logLevel: "silent",
});
afterAll(async () => {
  await server.close();
  await rm(warehouse, { recursive: true });
});

/** It is given no proto file, so all that it knows comes from reflection. */
async function grpcurl(flags: string[], ...words: string[]): Promise<string> {
  const args = ["-plaintext", "-max-time", "60", ...flags, server.address, ...words];
  return (await promisify(execFile)(projectPath(".tools/grpcurl/bin/grpcurl"), args)).stdout;
}

const call = async (method: string, request: object) =>
  JSON.parse(await grpcurl(["-d", JSON.stringify(request)], method));
const services = ["CommitService", "StatementService", "TableService"].map((name) => `lakegate.v1.${name}`);

test("reflection lists and describes every service", async () => {
  expect((await grpcurl([], "list")).split("\n")).toEqual(
    expect.arrayContaining([...services, "grpc.health.v1.Health"]),
  );
  for (const service of services) expect(await grpcurl([], "describe", service)).toContain("rpc ");
  expect(await grpcurl([], "describe", "lakegate.v1.CommitRequest")).toContain(
    "optional int64 read_version = 4",
  );
});

test("the health check knows the server and each service", async () => {
  for (const service of ["", ...services]) {
    expect(await call("grpc.health.v1.Health/Check", { service })).toEqual({ status: "SERVING" });
  }
  await expect(call("grpc.health.v1.Health/Check", { service: "other" })).rejects.toThrow("NotFound");
});

test("a table is created and written in proto3 JSON", async () => {
  const request = { table: "shop.orders", format: "TABLE_FORMAT_DELTA", schema: "id bigint" };
  const { table } = await call("lakegate.v1.TableService/CreateTable", request);
  const parquet = Buffer.from(await python.parquetBytes("id bigint", [[1]])).toString("base64");
  expect(
    await call("lakegate.v1.StatementService/Append", { table: table.name, rows: { parquet } }),
  ).toMatchObject({
    version: "1",
    rowsInserted: "1",
  });
  expect(await python.deltaRows(table.location)).toEqual([[1]]);
});

test("an error shows its status and its ErrorInfo", async () => {
  await expect(call("lakegate.v1.TableService/GetTable", { table: "shop.missing" })).rejects.toThrow(
    /Code: NotFound\s+Message: TABLE_NOT_FOUND: .*"reason": "TABLE_NOT_FOUND"/s,
  );
});
