import { readFileSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { parse } from "yaml";
import { type Connection, connect, TableFormat } from "../../clients/typescript/index.ts";
import { openStorage } from "../../lib/storage/open.ts";
import { dashboardText } from "../../scripts/dashboard/dashboard.js";
import { spawnCli } from "../support/cli.ts";
import { fragment, refusal } from "../support/lake.ts";
import { startMinio } from "../support/minio.ts";
import { startPrometheus } from "../support/prometheus.ts";
import { python } from "../support/python.ts";
import { answers, freePorts, runProgram, startServer, whenReady } from "../support/servers.ts";
import { projectPath } from "../support/worker.ts";

const read = (path: string) => readFileSync(projectPath(path), "utf8");
const ALERTS = "deploy/helm/files/alerts.yaml";
const DASHBOARD = "deploy/helm/files/dashboard.json";
const dashboard = JSON.parse(read(DASHBOARD));
const rules = parse(read(ALERTS)).groups.flatMap((group) => group.rules);
const queries = dashboard.panels.flatMap(({ title, targets = [] }) =>
  targets.map(({ expr, legendFormat }) => ({ title, expr, legendFormat })),
);
const PATIENCE = { timeout: 120_000, interval: 250 };

test("the committed dashboard is what `npm run dashboard` writes", () => {
  expect(read(DASHBOARD)).toBe(dashboardText());
});

test("promtool passes the rules' tests", () => {
  const tested = runProgram("promtool", ["test", "rules", projectPath("deploy/alerts.test.yaml")]);
  expect(tested).toMatchObject({ code: 0, stdout: expect.stringContaining("SUCCESS") });
});

test("every alert fires in a test, and has an entry in the runbook", () => {
  const names = rules.map(({ alert }) => alert).sort();
  const cases = parse(read("deploy/alerts.test.yaml")).tests.flatMap((each) => each.alert_rule_test);
  const firing = cases.filter((each) => each.exp_alerts).map((each) => each.alertname);
  expect([...new Set(firing)].sort()).toEqual(names);
  expect(
    read("docs/runbook.md")
      .match(/(?<=^## )Lakegate\w+$/gm)
      ?.sort(),
  ).toEqual(names);
  for (const { alert, annotations } of rules)
    expect(annotations.runbook).toBe(`docs/runbook.md#${alert.toLowerCase()}`);
});

describe("the Compose file's cluster, as processes that Prometheus scrapes", () => {
  const SCHEMA = "id bigint, v string";
  const stops: (() => unknown)[] = [];
  let prometheus: Awaited<ReturnType<typeof startPrometheus>>;
  let clients: Connection[];
  let compose = {};

  const rows = async (values: unknown[][], schema = SCHEMA) =>
    ({ source: { case: "parquet", value: await python.parquetBytes(schema, values) } }) as const;
  const total = async (query: string) => (await prometheus.query(`sum(${query})`))[0]?.value ?? 0;

  /** One conflict, one that is avoided and rebased, one for want of a row check, and a failure. */
  async function contend(round: number) {
    const [{ statements }, other] = clients;
    const [first, second] = [2 * round, 2 * round + 1];
    for (const table of ["shop.orders", "shop.coarse"]) {
      const { version: readVersion } = await statements.append({
        table,
        rows: await rows([
          [first, "a"],
          [second, "a"],
        ]),
      });
      await other.statements.update({ table, where: `id = ${first}`, set: { v: "'b'" } });
      await refusal(statements.delete({ table, readVersion, where: `id = ${first}` }));
      const harmless = statements.update({ table, readVersion, where: `id = ${second}`, set: { v: "'c'" } });
      await (table === "shop.orders" ? harmless : refusal(harmless));
    }
    await refusal(
      other.commits.commit({ table: "shop.orders", fragments: [fragment.add("missing.parquet")] }),
    );
  }

  /** Ends a backfill, commits an insert after it, and leaves one epoch prepared. */
  async function replicate(writer: string, id: number) {
    const { writers } = clients[0];
    const { fence } = await writers.openWriter({ table: "shop.copy", writer, keyColumns: ["id"] });
    for (const epoch of [1n, 2n, 3n, 4n]) {
      const request = { table: "shop.copy", writer, fence, epoch };
      const backfill = epoch === 1n ? { backfillChunk: "all" } : {};
      await writers.prepare({
        ...request,
        ...backfill,
        rows: await rows([[id + Number(epoch), "a", "c"]], `${SCHEMA}, op string`),
        operationColumn: "op",
      });
      if (epoch < 4n) await writers.commitPrepared(request);
    }
  }

  /** Another engine overwrites an update's version with one that deletes the row, so the update is lost. */
  async function loseUpdate(scratch: string, env: Record<string, string>) {
    const { tables, statements } = clients[0];
    const { table } = await tables.createTable({ table: "shop.shared", schema: SCHEMA });
    await statements.append({ table: table.name, rows: await rows([[1, "a"]]) });
    const actions = [];
    for await (const { files } of tables.planScan({ table: table.name }))
      actions.push(...files.map(({ path }) => JSON.stringify({ remove: { path, dataChange: true } })));
    await statements.update({ table: table.name, where: "id = 1", set: { v: "'b'" }, requestId: "lost" });
    const engine = await openStorage({
      warehouse: table.location,
      locations: [],
      env,
      scratchFolder: scratch,
    });
    const version = `${table.location}/_delta_log/${"2".padStart(20, "0")}.json`;
    await engine.storage.put(version, Buffer.from(actions.join("\n"))).finally(() => engine.close());
  }

  beforeAll(async () => {
    const folder = await mkdtemp(join(tmpdir(), "lakegate-test-"));
    stops.push(() => rm(folder, { recursive: true }));
    // Reading the file needs no engine, and this one does not exist.
    const env = { HOME: folder, DOCKER_HOST: `unix://${folder}/none` };
    const file = projectPath("deploy/compose/compose.yaml");
    const resolved = runProgram("docker-compose", ["--file", file, "config", "--format=json"], { env });
    expect(resolved).toMatchObject({ code: 0, stderr: "" });
    compose = JSON.parse(resolved.stdout).services;

    const minio = await startMinio();
    stops.push(minio.stop);
    const [redisPort, ...ports] = await freePorts(7);
    const redisFlags = ["--bind", "127.0.0.1", "--port", `${redisPort}`, "--dir", folder];
    const ping = async () => runProgram("redis-cli", ["-p", `${redisPort}`, "ping"]).stdout === "PONG\n";
    stops.push(
      (await startServer("redis-server", [...compose.redis.command.slice(1), ...redisFlags], ping)).stop,
    );

    const names = ["coordinator-1", "coordinator-2", "rewriter"];
    const addresses = Object.fromEntries(
      names.map((name, index) => [
        name,
        { grpc: `127.0.0.1:${ports[index]}`, http: `127.0.0.1:${ports[index + 3]}` },
      ]),
    );
    async function start(name: string) {
      const { grpc, http } = addresses[name];
      const local = (text: string) =>
        text
          .replace(new RegExp(`(0.0.0.0|${name}):50051`), grpc)
          .replace("0.0.0.0:8181", http)
          .replace("redis:6379", `127.0.0.1:${redisPort}`);
      const variables = JSON.parse(JSON.stringify(compose[name].environment), (_, value) =>
        typeof value === "string" ? local(value) : value,
      );
      const child = spawnCli(compose[name].command.map(local), {
        env: { ...variables, ...minio.env, TMPDIR: folder },
      });
      stops.push((await whenReady(child, () => answers(`http://${http}/readyz`))).stop);
    }
    await Promise.all(names.slice(0, 2).map(start));
    clients = names.slice(0, 2).map((name) => connect(addresses[name].grpc));
    stops.push(...clients.map((client) => client.close));

    const [coordinators, rewriters] = parse(read("deploy/compose/prometheus.yaml")).scrape_configs;
    const job = ({ job_name }, targets: string[]) => ({
      job_name,
      static_configs: [{ targets: targets.map((target) => addresses[target.replace(":8181", "")].http) }],
    });
    prometheus = await startPrometheus({
      global: { scrape_interval: "1s", evaluation_interval: "1s" },
      rule_files: [projectPath(ALERTS)],
      scrape_configs: [
        job(coordinators, coordinators.static_configs[0].targets),
        job(rewriters, rewriters.dns_sd_configs[0].names),
      ],
    });
    stops.push(prometheus.stop);

    const { tables } = clients[0];
    await tables.createTable({ table: "shop.orders", schema: SCHEMA, format: TableFormat.DELTA });
    await tables.createTable({ table: "shop.copy", schema: SCHEMA, format: TableFormat.DELTA });
    const properties = { "lakegate.conflict.tier": "statistics" };
    await tables.createTable({
      table: "shop.coarse",
      schema: SCHEMA,
      format: TableFormat.ICEBERG,
      properties,
    });
    await tables.createTable({
      table: "shop.kept",
      schema: SCHEMA,
      format: TableFormat.DELTA,
      properties: { "lakegate.upkeep": "true", "delta.deletedFileRetentionDuration": "interval 20 seconds" },
    });
    // A rate needs a series to be scraped before it grows, so everything happens twice.
    for (const round of [1, 2]) {
      await contend(round);
      await replicate(`writer-${round}`, 10 * round);
      await vi.waitFor(async () => {
        expect(await total("lakegate_conflicts_total")).toBe(3 * round);
        expect(await total("lakegate_prepared_epochs")).toBe(round);
      }, PATIENCE);
    }
    await loseUpdate(folder, minio.env);
    await vi.waitFor(async () => expect(await total("lakegate_lost_requests")).toBe(1), PATIENCE);
    await start("rewriter");
    const visited = "lakegate_table_last_upkeep_timestamp_seconds";
    await vi.waitFor(async () => expect(await total(visited)).toBeGreaterThan(0), PATIENCE);
    await vi.waitFor(async () => expect(await total("up")).toBe(3), PATIENCE);
  });
  afterAll(async () => {
    for (const stop of stops.reverse()) await stop();
  });

  /** What Grafana would send. */
  const interpolated = (query: string, table = ".*") =>
    query
      .replace(/\$__(rate_interval|range)/g, "15m")
      .replaceAll("$namespace", ".*")
      .replaceAll("$table", table);

  test.each(queries)("$title ($legendFormat) has data", async ({ title, expr, legendFormat }) => {
    const samples = await prometheus.query(interpolated(expr));
    const highest = Math.max(...samples.map(({ value }) => value).filter(Number.isFinite));
    // The queues are empty again by now.
    expect(highest).toBeGreaterThan(title.endsWith("queue depth") ? -1 : 0);
    for (const label of legendFormat.match(/(?<=\{\{)\w+/g) ?? [])
      for (const { labels } of samples) expect(labels).toHaveProperty(label);
  });

  test("the table variable lists the tables, and narrows the panels", async () => {
    const { query } = dashboard.templating.list.find(({ name }) => name === "table");
    const [, selector, label] = /^label_values\((.*), (\w+)\)$/.exec(interpolated(query));
    const tables = await prometheus.api(`label/${label}/values`, { "match[]": selector });
    expect(tables).toEqual(expect.arrayContaining(["shop.coarse", "shop.orders"]));
    const { expr } = queries.find(({ title }) => title === "Conflicts by tier");
    const tiersOf = async (table: string) =>
      (await prometheus.query(interpolated(expr, table))).map(({ labels }) => labels.tier);
    expect(await tiersOf("shop.orders")).toEqual(["row"]);
    expect(await tiersOf("shop.coarse")).toEqual(["statistics"]);
  });

  test("the alerts read series that exist, and evaluate without an error", async () => {
    const selectors = rules.flatMap(({ expr }) => expr.match(/\w+\{[^}]*\}/g));
    // Neither storage nor a row check failed in this run.
    const ofThisRun = (selector: string) => selector.replace(/,(outcome="unknown"|cause!="disabled")/, "");
    for (const selector of selectors)
      expect(await prometheus.query(ofThisRun(selector)), selector).not.toEqual([]);
    const { groups } = await prometheus.api("rules");
    expect(groups.flatMap((group) => group.rules.map(({ health }) => health))).toEqual(rules.map(() => "ok"));
  });

  test("the lost update raises its alerts", async () => {
    await vi.waitFor(async () => {
      const firing = await prometheus.query('ALERTS{alertstate="firing",table="shop.shared"}');
      expect(firing.map(({ labels }) => labels.alertname).sort()).toEqual([
        "LakegateRequestsLost",
        "LakegateVersionsOverwritten",
      ]);
    }, PATIENCE);
  });

  test("what Compose mounts exists, and what it publishes stays on loopback", () => {
    const services = Object.values(compose);
    const binds = services.flatMap(({ volumes = [] }) => volumes).filter(({ type }) => type === "bind");
    expect(binds).toHaveLength(5);
    for (const { source } of binds) expect(parse(readFileSync(source, "utf8"))).toBeTypeOf("object");
    const hosts = services.flatMap(({ ports = [] }) => ports.map(({ host_ip }) => host_ip));
    expect(new Set(hosts)).toEqual(new Set(["127.0.0.1"]));
    const configuration = projectPath("deploy/compose/prometheus.yaml");
    expect(runProgram("promtool", ["check", "config", "--syntax-only", configuration]).code).toBe(0);
  });
});
