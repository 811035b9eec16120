import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdir, readdir, readFile, utimes, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startEmbedded } from "../../cli/embedded.ts";
import { TableFormat } from "../../clients/typescript/index.ts";
import { deferred } from "../../lib/deferred.ts";
import { systemEnvironment } from "../../lib/environment.ts";
import { DRAIN_MS } from "../../services/coordinator/api/grpc-server.ts";
import { runCli } from "../support/cli.ts";
import { Faults, PUBLISH } from "../support/faults.ts";
import { clientOf } from "../support/headers.ts";
import { DELTA_COPY, fragment, Lake, refusal } from "../support/lake.ts";
import { eventually, metricAt, startProcess, temporaryFolder } from "../support/processes.ts";
import { python } from "../support/python.ts";

test("alone, it loads none of the cluster's libraries, and has every gauge that applies", async () => {
  const cwd = await temporaryFolder();
  // Node lists every script that it compiled in the coverage report.
  const server = await startProcess(["serve"], { cwd, env: { NODE_V8_COVERAGE: join(cwd, "scripts") } });
  await clientOf(server).tables.createTable({ table: "shop.orders", schema: "id bigint" });
  expect(await metricAt(server, "lakegate_tables_open")).toBe(1);
  expect(await metricAt(server, "lakegate_commit_queue_depth")).toBe(0);
  expect(await metricAt(server, 'lakegate_task_queue_depth{queue="quick"}')).toBe(0);
  expect(await metricAt(server, "process_resident_memory_bytes")).toBeGreaterThan(0);
  expect(await server.stop("SIGTERM")).toBe(0);

  const reports = await readdir(join(cwd, "scripts"));
  const texts = await Promise.all(reports.map((name) => readFile(join(cwd, "scripts", name), "utf8")));
  const loaded = [...new Set(texts.join().match(/(?<=node_modules\/)(@[\w-]+\/)?[\w-]+/g))];
  expect(loaded).toContain("fastify");
  // prom-client itself loads @opentelemetry/api, which does nothing without an SDK.
  expect(loaded.filter((name) => /ioredis|bullmq|jose|aws-sdk|opentelemetry\/(?!api$)/.test(name))).toEqual(
    [],
  );
});

test("more long calls than Node's default pool holds leave a thread free for files", async () => {
  const cwd = await temporaryFolder();
  execFileSync("mkfifo", [join(cwd, "pipe")]);
  // Opening a pipe that nobody writes holds a thread, as a query does.
  await writeFile(
    join(cwd, "probe.cjs"),
    `const fs = require("node:fs");
    setImmediate(() => {
      for (let count = 0; count < 8; count++) fs.open("pipe", "r", () => {});
      const end = (word) => (console.log(word), fs.openSync("pipe", "w"));
      const timer = setTimeout(end, 20_000, "stuck");
      fs.stat(".", () => (clearTimeout(timer), end("free")));
    });`,
  );
  const { stdout } = await runCli(["--version"], { cwd, env: { NODE_OPTIONS: "--require ./probe.cjs" } });
  expect(stdout).toContain("free");
});

test("a taken HTTP port is an error only if somebody chose it", async () => {
  const holder = createServer().listen(0, "127.0.0.1");
  await once(holder, "listening");
  onTestFinished(() => void holder.close());
  const http = `127.0.0.1:${holder.address().port}`;
  const options = { warehouse: await temporaryFolder(), http, logLevel: "silent" } as const;
  await expect(startEmbedded(options)).rejects.toThrow(`cannot serve HTTP on ${http}`);
  const server = await startEmbedded({ ...options, httpIsDefault: true });
  onTestFinished(() => server.close());
  expect(await (await fetch(`http://${server.httpAddress}/readyz`)).text()).toBe("ok\n");
});

test.each([
  [{ listen: "0.0.0.0:0" }, "--allow-unauthenticated"],
  [{ http: "[::]:0" }, "--allow-unauthenticated"],
  [{ oidcIssuer: "http://127.0.0.1:1" }, "both --oidc-issuer and --oidc-audience"],
  [{ oidcIssuer: "ftp://127.0.0.1:1", oidcAudience: "lakegate" }, "https"],
  [{ otlpEndpoint: "127.0.0.1:1" }, "--otlp-endpoint is not a URL"],
  [{ redis: "127.0.0.1:1" }, "--redis is neither"],
  [{ redis: "redis://127.0.0.1:1", advertise: "0.0.0.0:1" }, "--advertise"],
  [{ authFile: "missing.json" }, "--auth-file missing.json cannot be used"],
])("%j is refused", async (options, message) => {
  await expect(startEmbedded({ warehouse: await temporaryFolder(), ...options })).rejects.toThrow(message);
});

test("a switch whose variable says false is off", async () => {
  const env = { LAKEGATE_LISTEN: "0.0.0.0:0", LAKEGATE_ALLOW_UNAUTHENTICATED: "false" };
  const { code, stderr } = await runCli(["serve"], { cwd: await temporaryFolder(), env });
  expect([code, stderr]).toEqual([1, expect.stringContaining("--allow-unauthenticated")]);
});

test("an outside catalog is asked with its token, which no error or log repeats", async () => {
  const asked: string[] = [];
  const catalog = createServer(({ url, headers }, response) => {
    asked.push(`${url} ${headers.authorization}`);
    response.writeHead(403).end();
  }).listen(0, "127.0.0.1");
  await once(catalog, "listening");
  onTestFinished(() => void catalog.close().closeAllConnections());
  const flags = [
    "--rest-catalog-uri",
    `http://127.0.0.1:${catalog.address().port}`,
    "--rest-catalog-warehouse",
    "main",
  ];
  const env = { LAKEGATE_REST_CATALOG_TOKEN: "the-secret", LAKEGATE_LOG_LEVEL: "debug" };
  const server = await startProcess(["serve", ...flags], { cwd: await temporaryFolder(), env });
  const request = { table: "shop.orders", schema: "id bigint", format: TableFormat.ICEBERG };
  const { message } = await refusal(clientOf(server).tables.createTable(request));
  await server.stop("SIGTERM");
  expect(asked[0]).toBe("/v1/config?warehouse=main Bearer the-secret");
  expect(message + server.output()).not.toContain("the-secret");
});

test("staging files older than a day are removed at the start", async () => {
  const warehouse = await temporaryFolder();
  const staging = join(warehouse, "_lakegate", "staging");
  await mkdir(staging, { recursive: true });
  for (const hours of [23, 25]) {
    const time = new Date(Date.now() - hours * 3_600_000);
    await writeFile(join(staging, `${hours}-hours`), "");
    await utimes(join(staging, `${hours}-hours`), time, time);
  }
  const server = await startEmbedded({ warehouse });
  await eventually(async () => expect(await readdir(staging)).not.toContain("25-hours"));
  await server.close();
  expect(await readdir(staging)).toEqual(["23-hours"]);
});

test("stopping answers a stream's commits in progress, and then ends the stream", async () => {
  const faults = new Faults();
  const lake = await Lake.start({}, faults.seams);
  onTestFinished(() => lake.stop());
  const table = await lake.table(DELTA_COPY);
  const path = await table.writeFile([[1, "a"]]);
  const publishing = faults.pause(PUBLISH);
  async function* neverEnding() {
    yield { table: table.name, fragments: [fragment.add(path)] };
    await deferred().promise;
  }
  const replies = lake.client.commits.commitStream(neverEnding())[Symbol.asyncIterator]();
  const first = replies.next();
  await publishing.reached;
  const closed = lake.server.close();
  publishing.resume();
  expect((await first).value.outcome).toMatchObject({ case: "result", value: { version: 1n } });
  expect((await refusal(replies.next())).reason).toBe("SHUTTING_DOWN");
  await closed;
  expect(await table.rows()).toEqual([[1, "a"]]);
});

test("an upload that is cancelled never commits, though its bytes so far are a whole file", async () => {
  const faults = new Faults();
  const lake = await Lake.start({}, faults.seams);
  onTestFinished(() => lake.stop());
  const table = await lake.table(DELTA_COPY);
  const rows = {
    source: { case: "parquet", value: await python.parquetBytes(table.schema, [[1, "a"]]) },
  } as const;
  const staged = (method: string) =>
    faults.calls.filter((call) => new RegExp(`^${method} .*/staging/`).test(call));
  for (let round = 1; round <= 10; round++) {
    const controller = new AbortController();
    async function* parts() {
      yield { part: { case: "append", value: { table: table.name, rows } } } as const;
      await eventually(() => expect(staged("put")).toHaveLength(round));
      controller.abort();
      await deferred().promise;
    }
    expect((await refusal(lake.client.statements.upload(parts(), controller))).code).toBe("CANCELLED");
    await eventually(() => expect(staged("delete")).toHaveLength(round));
  }
  expect([await table.version(), await table.filesOnDisk()]).toEqual([0n, []]);
});

test("a call that outlasts the time for draining is cut off", async () => {
  const hurried = (delayMs: number, callback: () => void) =>
    systemEnvironment.after(delayMs === DRAIN_MS ? 0 : delayMs, callback);
  const faults = new Faults();
  const lake = await Lake.start(
    {},
    { ...faults.seams, environment: { ...systemEnvironment, after: hurried } },
  );
  onTestFinished(() => lake.stop());
  const table = await lake.table(DELTA_COPY);
  async function* stalled() {
    yield {
      part: { case: "append", value: { table: table.name, rows: await table.input([[1, "a"]]) } },
    } as const;
    await deferred().promise;
  }
  const upload = refusal(lake.client.statements.upload(stalled()));
  await eventually(() => expect(faults.calls).toContainEqual(expect.stringMatching(/^put .*staging/)));
  await lake.server.close();
  expect((await upload).code).toMatch(/CANCELLED|UNAVAILABLE/);
  expect(await table.rows()).toEqual([]);
});
