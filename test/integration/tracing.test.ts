import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { bearer, clientOf } from "../support/headers.ts";
import { refusal } from "../support/lake.ts";
import { lineageOf, otlpReceiver } from "../support/otlp.ts";
import { startProcess, temporaryFolder } from "../support/processes.ts";
import { python } from "../support/python.ts";

const TRACE_ID = "0123456789abcdef0123456789abcdef";
const TOKEN = "the-secret-of-the-etl-job";

test("spans join the caller's trace, logs carry its id, and neither holds a token or a row", async () => {
  const [folder, receiver] = [await temporaryFolder(), await otlpReceiver()];
  const authFile = join(folder, "auth.json");
  await writeFile(
    authFile,
    JSON.stringify({ tokens: [{ principal: "etl", token: TOKEN, admin: ["shop.*"] }] }),
  );
  const server = await startProcess(["serve", "--auth-file", authFile, "--log-level", "debug"], {
    cwd: folder,
    env: receiver.env,
  });
  const table = "shop.orders";
  await clientOf(server, bearer(TOKEN)).tables.createTable({ table, schema: "id bigint not null, v string" });

  const traced = clientOf(server, { ...bearer(TOKEN), traceparent: `00-${TRACE_ID}-0123456789abcdef-01` });
  const value = await python.parquetBytes("id bigint, v string", [[null, "classified"]]);
  const error = await refusal(
    traced.statements.append({ table, rows: { source: { case: "parquet", value } } }),
  );
  expect(error.message).toContain("classified");
  await refusal(clientOf(server, bearer(`${TOKEN}-mistyped`)).tables.getTable({ table }));
  expect(await server.stop("SIGTERM")).toBe(0);

  const spans = receiver.spans().filter(({ traceId }) => traceId === TRACE_ID);
  expect(
    lineageOf(
      spans.find(({ name }) => name === "task write"),
      spans,
    ),
  ).toEqual([
    "lakegate-coordinator: lakegate.v1.StatementService/Append",
    "lakegate-coordinator: task write",
  ]);
  const call = spans.find(({ parentSpanId }) => parentSpanId === "0123456789abcdef");
  expect(call.attributes).toMatchObject({
    "lakegate.table": table,
    "enduser.id": "etl",
    "error.type": "CONSTRAINT_VIOLATED",
  });
  expect(server.logs().filter(({ rpc }) => rpc)).toMatchObject([
    { rpc: "CreateTable", trace_id: expect.not.stringMatching(TRACE_ID) },
    { rpc: "Append", table, principal: "etl", trace_id: TRACE_ID, span_id: call.spanId },
    { rpc: "GetTable", level: "info", reason: "UNAUTHENTICATED" },
  ]);
  expect(server.output() + JSON.stringify(receiver.requests)).not.toMatch(/the-secret|classified|auth\.json/);
});

test("the endpoint alone sends protobuf to the standard path", async () => {
  const [cwd, receiver] = [await temporaryFolder(), await otlpReceiver()];
  const server = await startProcess(["serve", "--otlp-endpoint", receiver.endpoint], { cwd });
  await clientOf(server).tables.listTables({});
  expect(await server.stop("SIGTERM")).toBe(0);
  expect(receiver.requests).toEqual([
    { path: "/v1/traces", type: "application/x-protobuf", body: expect.stringContaining("ListTables") },
  ]);
});
