import { strictEqual } from "node:assert";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { chromium, type Locator, type Page } from "playwright-core";
import { ConflictError, type Table } from "../../clients/typescript/index.ts";
import { callForEach } from "../../lib/storage/parallel.ts";
import type { FormatName } from "../../lib/table/format.ts";
import type { Data } from "../data.ts";
import { FORMAT_NAMES, figure, median, perSecond, type Row } from "../report.ts";
import { deal, FORMATS, Server } from "../server.ts";
import { commitCalls, smallFile } from "./commits.ts";

const TRIES = 5;
const PATIENCE_MS = 300_000;
/** Iceberg's versions cannot be made up, since each has its manifests, and real commits take a while. */
const VERSIONS = { delta: 100_000, iceberg: 10_000 };

/** A view: where it is, and what shows once it is there. */
type View = readonly [hash: string, shown: (page: Page) => Locator];

/** How long a new tab takes to show each view, on a server that has just started: the median of several tabs. */
async function timesOf(warehouse: string, views: readonly View[]): Promise<number[]> {
  if (!process.env.LAKEGATE_TEST_BROWSER)
    execFileSync("bash", ["scripts/install-browser.sh"], { stdio: ["ignore", 2, 2] });
  const browser = await chromium.launch({
    executablePath: process.env.LAKEGATE_TEST_BROWSER || ".tools/browser/chromium",
  });
  return Server.during({ warehouse }, async ({ httpAddress }) => {
    const medians = [];
    for (const [hash, shown] of views) {
      const timesMs = [];
      while (timesMs.length < TRIES) {
        const page = await browser.newPage();
        const startedMs = performance.now();
        await page.goto(`http://${httpAddress}/#/${hash}`);
        // Playwright's own wait looks only every half second.
        while ((await shown(page).count()) === 0) {
          if (performance.now() - startedMs > PATIENCE_MS)
            throw new Error(`the console did not show ${hash}`);
          await page.waitForTimeout(15);
        }
        timesMs.push(performance.now() - startedMs);
        await page.context().close();
      }
      medians.push(median(timesMs));
    }
    return medians;
  }).finally(() => browser.close());
}

function* compared(
  workloads: readonly string[],
  large: readonly number[],
  small: readonly number[],
  smaller: string,
): Iterable<Row> {
  for (const [index, workload] of workloads.entries()) {
    const [largeMs = Number.NaN, smallMs = Number.NaN] = [large[index], small[index]];
    yield {
      workload,
      lakegate: `${figure(largeMs)} ms`,
      comparedWith: `${smaller}: ${figure(smallMs)} ms`,
      result: `${figure(largeMs / smallMs)}× the time`,
      target: "3×",
      isMet: largeMs <= 3 * smallMs,
    };
  }
}

export async function* consoleTables(data: Data): AsyncIterable<Row> {
  const measure = async (count: number): Promise<number[]> => {
    const warehouse = await data.newFolder();
    const names = Array.from({ length: count }, (_, index) => `bench.t${String(index).padStart(4, "0")}`);
    await Server.during({ warehouse }, ({ client }) =>
      callForEach(names, undefined, (table) => client.tables.createTable({ table, schema: "id bigint" })),
    );
    const last = names.at(-1);
    return timesOf(warehouse, [
      ["", (page) => page.getByText("Healthy").nth(24)],
      [`?search=${last}`, (page) => page.getByText("Healthy")],
    ]);
  };
  const workloads = ["Console, 3,000 tables: the first page, with each table's health", "The same: a search"];
  yield* compared(workloads, await measure(3_000), await measure(30), "30 tables");
}

export async function* consoleHistory(data: Data): AsyncIterable<Row> {
  for (const format of FORMATS) {
    const measure = async (versions: number): Promise<number[]> => {
      const warehouse = await data.newFolder();
      const { name } = await Server.during({ warehouse }, (server) =>
        longTable(server, data, format, versions),
      );
      const version = (page: Page, number: number) =>
        page.getByLabel(`Revert version ${number}`, { exact: true });
      return timesOf(warehouse, [
        [`tables/${name}/history`, (page) => version(page, versions)],
        [`tables/${name}/history?from=60`, (page) => version(page, 60)],
        [`tables/${name}`, (page) => page.getByText("Small files")],
        [`tables/${name}`, (page) => page.getByText("kept for history")],
      ]);
    };
    const workloads = [
      `Console, ${FORMAT_NAMES[format]}, ${figure(VERSIONS[format])} versions: the newest history`,
      "The same: history from version 60",
      "The same: the overview",
      "The same: its metadata and reclaimable bytes, which list the folder",
    ];
    yield* compared(workloads, await measure(VERSIONS[format]), await measure(100), "100 versions");
  }
}

/** On Delta, all but the last hundred are another engine's, each of which replaces one file. */
async function longTable(server: Server, data: Data, format: FormatName, versions: number): Promise<Table> {
  const table = await server.table(format);
  const madeUp = format === "delta" ? versions - 100 : 0;
  for (let version = 1; version <= madeUp; version++) {
    const file = (number: number) => ({
      path: `other-${number}.parquet`,
      dataChange: true,
      partitionValues: {},
      size: 0,
    });
    const timestamp = Date.now() - 86_400_000 + version;
    const actions = [
      { commitInfo: { timestamp, operation: "WRITE" } },
      ...(version > 1 ? [{ remove: { ...file(version - 1), deletionTimestamp: timestamp } }] : []),
      ...(version < madeUp ? [{ add: { ...file(version), modificationTime: timestamp } }] : []),
    ];
    const path = join(table.location, "_delta_log", `${String(version).padStart(20, "0")}.json`);
    writeFileSync(path, actions.map((action) => `${JSON.stringify(action)}\n`).join(""));
  }
  strictEqual(await server.version(table), BigInt(madeUp));
  await server.measure([await commitCalls(server, table, await smallFile(data), versions - madeUp)]);
  strictEqual(await server.version(table), BigInt(versions));
  return table;
}

/** Two tables take turns, so that whatever else the machine does meets both. A turn spans a few writes of the record. */
export async function* storedConflicts(data: Data): AsyncIterable<Row> {
  const [turns, commitsPerTurn] = [9, 1_000];
  const rates = await Server.during({ warehouse: await data.newFolder() }, async (server) => {
    const { statements, tables, commits } = server.client;
    const [calm, contested] = [await server.table("delta"), await server.table("delta")];
    const alterations = [{ kind: { case: "addColumn", value: { definition: "note string" } } } as const];
    for (const { name } of [calm, contested]) await tables.alterTable({ table: name, alterations });
    const lose = (): Promise<unknown> =>
      statements
        .delete({ table: contested.name, where: "id < 0", readVersion: 0n })
        .catch((error: unknown) => {
          if (!(error instanceof ConflictError)) throw error;
        });
    await server.measure(deal(Array(1_000).fill(lose), 16));
    strictEqual((await commits.listConflicts({ table: contested.name })).conflicts.length, 1_000);
    const file = await smallFile(data);
    const calmCalls = await commitCalls(server, calm, file, turns * commitsPerTurn);
    const contestedCalls = await commitCalls(server, contested, file, turns * commitsPerTurn);
    const rateOf = async (calls: (() => Promise<unknown>)[]): Promise<number> =>
      perSecond(await server.measure(deal(calls.splice(0, commitsPerTurn), 4)));
    const [without, storing] = [[] as number[], [] as number[]];
    while (without.length < turns) {
      without.push(await rateOf(calmCalls));
      const timer = setInterval(lose, 500);
      storing.push(await rateOf(contestedCalls).finally(() => clearInterval(timer)));
    }
    return { calm: median(without), storing: median(storing) };
  });
  yield {
    workload: "Delta, 4 writers, while a record of 1,000 conflicts is stored every second",
    lakegate: `${figure(rates.storing)} commits/s`,
    comparedWith: `no conflicts: ${figure(rates.calm)} commits/s`,
    result: `${figure(rates.storing / rates.calm)}× the rate`,
    target: "0.9×",
    isMet: rates.storing >= 0.9 * rates.calm,
  };
}
