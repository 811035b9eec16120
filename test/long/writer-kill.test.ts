import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { connect, TableFormat } from "../../clients/typescript/index.ts";
import { Source } from "../../examples/change-stream/source.js";
import { runCli, spawnCli } from "../support/cli.ts";
import { DELTA_VECTORS, ICEBERG_COPY, ICEBERG_POSITIONS, VARIANTS } from "../support/lake.ts";
import { python, sortRows } from "../support/python.ts";
import { freePorts } from "../support/servers.ts";
import { startSpark } from "../support/spark.ts";
import { projectPath } from "../support/worker.ts";

const RUNS = Number(process.env.LAKEGATE_RUNS ?? 1);
const ROUNDS = 8 * RUNS;
const TABLES = (RUNS > 1 ? VARIANTS : [DELTA_VECTORS, ICEBERG_COPY, ICEBERG_POSITIONS]).map(
  (variant, index) => ({
    ...variant,
    table: `shop.mirror${index}`,
  }),
);

async function kill(child: ChildProcess): Promise<void> {
  if (child.exitCode === null && child.signalCode === null)
    await Promise.all([once(child, "exit"), child.kill("SIGKILL")]);
}

/** Runs the example. Its promise settles when it has committed `epochs` epochs or finished, and fails if it fails. */
function startJob(args: string[], epochs: number) {
  const child = spawn(process.execPath, [projectPath("examples/change-stream/job.js"), ...args]);
  onTestFinished(() => kill(child));
  let errors = "";
  child.stderr.on("data", (data) => (errors += data));
  const progress = new Promise<void>((resolve, reject) => {
    let committed = 0;
    createInterface(child.stdout).on(
      "line",
      (line) => line.startsWith("epoch") && ++committed >= epochs && resolve(),
    );
    child.on("close", (code) => (code === 0 ? resolve() : reject(new Error(`the job failed: ${errors}`))));
  });
  return { child, progress };
}

test("the example job and its server are killed at random moments, and each table ends equal to the source", async () => {
  const root = await realpath(await mkdtemp(join(tmpdir(), "lakegate-test-")));
  onTestFinished(() => rm(root, { recursive: true, force: true }));
  const address = `127.0.0.1:${(await freePorts(1))[0]}`;
  const client = connect(address);
  onTestFinished(() => client.close());
  const startServer = async () => {
    const child = spawnCli([
      "serve",
      "--warehouse",
      join(root, "lake"),
      "--listen",
      address,
      "--http",
      "127.0.0.1:0",
    ]);
    onTestFinished(() => kill(child));
    for (const output of [child.stdout, child.stderr]) output.resume();
    await expect.poll(() => client.tables.listTables({}), { timeout: 120_000 }).toBeDefined();
    return child;
  };
  let server = await startServer();
  for (const { table, format, properties } of TABLES) {
    const kind = format === "delta" ? TableFormat.DELTA : TableFormat.ICEBERG;
    await client.tables.createTable({ table, format: kind, schema: "id bigint, item string", properties });
  }
  const folder = join(root, "source");
  const source = new Source(folder, 200);
  const changing = setInterval(() => source.change(), 20);
  onTestFinished(() => clearInterval(changing));

  const phasesKilledIn = new Set<string>();
  const killInTurn = async ({ table }: (typeof TABLES)[number], killsServer: boolean, epochs: number) => {
    const { child, progress } = startJob([folder, table, address], epochs);
    await progress;
    await setTimeout(Math.random() * 150);
    if (!killsServer) await kill(child);
    return child;
  };
  const isStreaming = async ({ table }: (typeof TABLES)[number]) => {
    const { status } = await client.writers.getWriter({ table, writer: "change-stream" });
    phasesKilledIn.add(`${table} ${status?.dedupInserts}`);
    return !status?.dedupInserts;
  };
  for (let round = 0, allStream = false; round < ROUNDS || !allStream; round++) {
    const killsServer = round % 3 === 1;
    const jobs = await Promise.all(TABLES.map((each) => killInTurn(each, killsServer, round === 0 ? 1 : 2)));
    if (killsServer) {
      await kill(server);
      await Promise.all(jobs.map(kill));
      server = await startServer();
    }
    allStream = (await Promise.all(TABLES.map(isStreaming))).every(Boolean);
  }
  expect(phasesKilledIn.size).toBe(2 * TABLES.length);
  clearInterval(changing);
  source.close();
  await Promise.all(TABLES.map(({ table }) => startJob([folder, table, address], Infinity).progress));

  const expected = sortRows([...source.rows]);
  const spark = await startSpark({ conf: { "spark.sql.catalog.iceberg.warehouse": join(root, "lake") } });
  onTestFinished(() => spark.stop());
  for (const { table, format, mode } of TABLES) {
    const { location = "", metadataLocation = "" } = (await client.tables.getTable({ table })).table ?? {};
    const name = format === "delta" ? `delta.\`${location}\`` : `iceberg.${table}`;
    expect(await spark.sql(`SELECT id, item FROM ${name}`), table).toEqual(expected);
    if (format === "delta") expect(await python.deltaRows(location), table).toEqual(expected);
    // PyIceberg reads no equality deletes.
    else if (mode === "copy-on-write")
      expect(await python.icebergRows(metadataLocation), table).toEqual(expected);
  }

  const writers = (...args: string[]) => runCli(["writers", "shop.mirror0", ...args, "--server", address]);
  expect((await writers()).stdout).toMatch(
    /^change-stream +stream +\d+ +\d+ +\d+ (s|min) +no +\{"offset":\d+\}$/m,
  );
  expect(JSON.parse((await writers("change-stream", "--json")).stdout).status.keyColumns).toEqual(["id"]);
  expect((await writers("change-stream", "--abort")).stdout).toMatch(/discarded 0 prepared epochs/);
  expect([(await writers("--drop")).code, (await writers("nobody", "--abort")).code]).toEqual([2, 1]);
  await writers("change-stream", "--drop");
  expect((await writers()).stdout).toBe("shop.mirror0 has no writers.\n");
});
