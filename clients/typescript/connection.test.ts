import { once } from "node:events";
import { promisify } from "node:util";
import { create, type DescMethod, fromBinary, toBinary } from "@bufbuild/protobuf";
import { anyPack } from "@bufbuild/protobuf/wkt";
import { Metadata, Server, ServerCredentials, status } from "@grpc/grpc-js";
import { expect, onTestFinished, test } from "vitest";
import { ErrorInfoSchema } from "../../lib/gen/google/rpc/error_details_pb.ts";
import { StatusSchema } from "../../lib/gen/google/rpc/status_pb.ts";
import {
  CommitService,
  connect,
  errorFromStatus,
  LakegateRpcError,
  StatementService,
  TableService,
} from "./index.ts";

const KINDS = {
  unary: "unary",
  server_streaming: "serverStream",
  client_streaming: "clientStream",
  bidi_streaming: "bidi",
};

/** A gRPC server with one method, so that a test decides how it fails. */
async function serve(method: DescMethod, handler: Parameters<Server["register"]>[1]) {
  const server = new Server({ "grpc.max_receive_message_length": -1 });
  server.register(
    `/${method.parent.typeName}/${method.name}`,
    handler,
    (reply) => Buffer.from(toBinary(method.output, create(method.output, reply))),
    (bytes) => fromBinary(method.input, bytes),
    KINDS[method.methodKind],
  );
  const port = await promisify(server.bindAsync).call(
    server,
    "127.0.0.1:0",
    ServerCredentials.createInsecure(),
  );
  const client = connect(`127.0.0.1:${port}`);
  onTestFinished(() => {
    client.close();
    server.forceShutdown();
  });
  return { client, server };
}

const info = { reason: "CONCURRENT_APPEND", metadata: { winningVersion: "14" } };
const conflict = create(StatusSchema, {
  code: status.ABORTED,
  message: "CONCURRENT_APPEND: version 14 added é",
  details: [anyPack(ErrorInfoSchema, create(ErrorInfoSchema, info))],
});
const expected = { code: "ABORTED", message: conflict.message, ...info };

function refusal(details = toBinary(StatusSchema, conflict)) {
  const metadata = new Metadata();
  metadata.set("grpc-status-details-bin", Buffer.from(details));
  return { code: conflict.code, details: conflict.message, metadata };
}

test("a unary call carries a large message and 64-bit values", async () => {
  const { client } = await serve(StatementService.method.append, ({ request }, reply) =>
    reply(null, { version: request.readVersion, rowsInserted: BigInt(request.rows.source.value.length) }),
  );
  const rows = { source: { case: "parquet", value: new Uint8Array(9_000_000) } } as const;
  expect(await client.statements.append({ rows, readVersion: 2n ** 53n + 1n })).toMatchObject({
    version: 2n ** 53n + 1n,
    rowsInserted: 9_000_000n,
  });
});

test("a failure has its status, reason and facts", async () => {
  const { client } = await serve(CommitService.method.commit, (_, reply) => reply(refusal()));
  const error = await client.commits.commit({}).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(LakegateRpcError);
  expect(error).toMatchObject(expected);
  expect(errorFromStatus(conflict)).toMatchObject(expected);
});

test("unreadable details and a lost server still give a status", async () => {
  const { client, server } = await serve(CommitService.method.commit, (_, reply) =>
    reply(refusal(Uint8Array.of(255))),
  );
  await expect(client.commits.commit({})).rejects.toMatchObject({ code: "ABORTED", reason: "ABORTED" });
  server.forceShutdown();
  await expect(client.commits.commit({})).rejects.toMatchObject({ code: "UNAVAILABLE" });
});

test("a deadline and a signal end a call", async () => {
  const controller = new AbortController();
  const { client } = await serve(
    CommitService.method.commit,
    ({ request }) => request.writer && controller.abort(),
  );
  await expect(client.commits.commit({}, { timeoutMs: 20 })).rejects.toMatchObject({
    code: "DEADLINE_EXCEEDED",
  });
  for (const writer of ["aborted on arrival", "aborted already"]) {
    await expect(client.commits.commit({ writer }, controller)).rejects.toMatchObject({ code: "CANCELLED" });
  }
});

test("a stream that fails never looks complete, to a slow reader either", async () => {
  const { client } = await serve(TableService.method.scan, (call) => {
    for (let version = 0n; version < 40n; version++) call.write({ version });
    call.emit("error", refusal());
  });
  const versions: bigint[] = [];
  const read = async () => {
    for await (const { version } of client.tables.scan({}))
      versions.push(await promisify(setImmediate)(version));
  };
  await expect(read()).rejects.toMatchObject(expected);
  expect(versions).toEqual(versions.map((_, index) => BigInt(index)));
  expect(versions).toContain(0n);
});

test("leaving a stream cancels it on the server", async () => {
  let cancelled: Promise<unknown> | undefined;
  const { client } = await serve(TableService.method.scan, (call) => {
    cancelled = once(call, "cancelled");
    call.write({});
  });
  for await (const _ of client.tables.scan({})) break;
  expect(await cancelled).toEqual(["cancelled"]);
});

test("requests and replies stream both ways", async () => {
  const { client } = await serve(CommitService.method.commitStream, (call) => {
    call.on("data", ({ requestId }) => call.write({ requestId })).on("end", () => call.end());
  });
  const sent = Array.from({ length: 500 }, (_, index) => String(index));
  const received: string[] = [];
  for await (const reply of client.commits.commitStream(sent.map((requestId) => ({ requestId })))) {
    received.push(reply.requestId);
  }
  expect(received).toEqual(sent);
});

const chunk = { part: { case: "chunk", value: new Uint8Array(1000) } } as const;

test("a source that fails cancels its upload instead of ending it", async () => {
  const { client } = await serve(StatementService.method.upload, (call, reply) => {
    call.resume().on("end", () => reply(null, {}));
  });
  async function* failing() {
    yield chunk;
    throw new Error("the disk failed");
  }
  await expect(client.statements.upload(failing())).rejects.toThrow("the disk failed");
});

test("an upload that is refused stops reading its source", async () => {
  const { client } = await serve(StatementService.method.upload, (_, reply) => reply(refusal()));
  const source = new EventTarget();
  const closed = once(source, "close");
  function* endless() {
    try {
      while (true) yield chunk;
    } finally {
      source.dispatchEvent(new Event("close"));
    }
  }
  await expect(client.statements.upload(endless())).rejects.toMatchObject(expected);
  await closed;
});
