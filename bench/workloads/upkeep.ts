import { strictEqual } from "node:assert";
import { readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import type { Table } from "../../clients/typescript/index.ts";
import { sumBy } from "../../lib/collections.ts";
import { LocalStorage } from "../../lib/storage/local.ts";
import type { FormatName } from "../../lib/table/format.ts";
import { type Data, rowsOf } from "../data.ts";
import { FORMAT_NAMES, figure, median, percentile, type Row } from "../report.ts";
import { deal, FORMATS, Server } from "../server.ts";
import { commitCalls, smallFile } from "./commits.ts";

const COMMITS = 20_000;
/** Each measure rises and falls between two compactions or vacuums, so it takes many samples to see a trend. */
const COMMITS_PER_SAMPLE = 250;
const WRITERS = 16;
const RETENTION_SECONDS = 3;
const FLAT = 1.5;
const IDLE_TABLES = 3_000;
const IDLE_MS = 10_000;

const RETENTION: Record<FormatName, Record<string, string>> = {
  delta: {
    "delta.deletedFileRetentionDuration": `interval ${RETENTION_SECONDS} seconds`,
    "delta.logRetentionDuration": `interval ${RETENTION_SECONDS} seconds`,
  },
  iceberg: { "history.expire.max-snapshot-age-ms": String(RETENTION_SECONDS * 1000) },
};

interface Sample {
  /** In the table's folder, of every kind. */
  readonly files: number;
  readonly metadataMb: number;
  readonly recordsMb: number;
  readonly scanMs: number;
}

const MEASURES = [
  ["files", "files in the table's folder", ""],
  ["metadataMb", "the format's metadata", " MiB"],
  ["scanMs", "a scan of every row", " ms"],
] as const;

async function sampleOf({ client }: Server, { name, location }: Table): Promise<Sample> {
  const objects = await new LocalStorage().list(location, { recursive: true });
  const sizeMb = (folder: RegExp): number =>
    sumBy(objects, (each) => (folder.test(each.name) ? each.sizeBytes : 0)) / 2 ** 20;
  const started = performance.now();
  for await (const _ of client.tables.scan({ table: name }));
  return {
    scanMs: performance.now() - started,
    files: objects.length,
    metadataMb: sizeMb(/^(_delta_log|metadata)\//),
    recordsMb: sizeMb(/^_lakegate\//),
  };
}

async function check(server: Server, table: Table): Promise<void> {
  // The reader may need the version that it has opened for longer than the retention would keep it.
  const kind = { case: "setProperty", value: { key: "lakegate.upkeep", value: "false" } } as const;
  await server.client.tables.alterTable({ table: table.name, alterations: [{ kind }] });
  await server.check(table, [COMMITS, COMMITS, 0]);
}

/** Without upkeep only the end is sampled, since a scan takes seconds by then. */
async function manyCommits(data: Data, format: FormatName, upkeep: boolean) {
  const bytes = await readFile(await data.file(rowsOf("SELECT 1 AS id")));
  return Server.during({ warehouse: await data.newFolder(), upkeep }, async (server) => {
    const table = await server.table(format, [], RETENTION[format]);
    const latenciesMs: number[] = [];
    // A file is written just before its commit, or vacuum would take it for an orphan.
    const commit = async (path: string): Promise<void> => {
      await writeFile(join(table.location, path), bytes);
      const value = { path, sizeBytes: BigInt(bytes.length), rowCount: 1n };
      const fragments = [{ kind: { case: "addFile", value } } as const];
      const started = performance.now();
      await server.client.commits.commit({ table: table.name, requestId: path, fragments });
      latenciesMs.push(performance.now() - started);
    };
    const samples: Sample[] = [];
    let wallMs = 0;
    for (let done = 0; done < COMMITS; done += COMMITS_PER_SAMPLE) {
      const calls = Array.from(
        { length: COMMITS_PER_SAMPLE },
        (_, at) => () => commit(`${done + at}.parquet`),
      );
      wallMs += (await server.measure(deal(calls, WRITERS))).wallMs;
      if (upkeep || latenciesMs.length === COMMITS) samples.push(await sampleOf(server, table));
    }
    if (upkeep) await check(server, table);
    const p99 = percentile(latenciesMs, 0.99);
    const text = `${figure(p99)} ms; median ${figure(median(latenciesMs))} ms, ${figure((COMMITS / wallMs) * 1000)}/s`;
    return { samples, p99, text };
  });
}

export async function* upkeep(data: Data): AsyncIterable<Row> {
  for (const format of FORMATS) {
    const [without, kept] = [await manyCommits(data, format, false), await manyCommits(data, format, true)];
    const quarter = kept.samples.length / 4;
    const compare = (measure: keyof Sample, unit: string) => {
      const meanOf = (samples: Sample[]): number => sumBy(samples, (each) => each[measure]) / samples.length;
      const [early, late] = [
        meanOf(kept.samples.slice(quarter, 2 * quarter)),
        meanOf(kept.samples.slice(-quarter)),
      ];
      const row = {
        lakegate: `${figure(late)}${unit} in the last quarter`,
        comparedWith: `${figure(early)}${unit} in the second; without upkeep ${figure(meanOf(without.samples))}${unit} at the end`,
        result: `${figure(late / early)}×`,
      };
      return { row, isFlat: late / early <= FLAT };
    };
    yield {
      workload: `${FORMAT_NAMES[format]}: p99 of ${figure(COMMITS)} one-row commits`,
      lakegate: kept.text,
      comparedWith: `without upkeep: ${without.text}`,
      result: `${figure(kept.p99 / without.p99)}× the time`,
      target: "2×",
      isMet: kept.p99 <= 2 * without.p99,
    };
    for (const [measure, what, unit] of MEASURES) {
      const { row, isFlat } = compare(measure, unit);
      yield { workload: `The same: ${what}`, ...row, target: `flat: ${FLAT}×`, isMet: isFlat };
    }
    const { row, isFlat } = compare("recordsMb", " MiB");
    yield { workload: "The same: Lakegate's own records", ...row, target: `flat: ${FLAT}×`, isMet: isFlat };
  }
}

/** How many tables have a note that tells of a visit. */
async function countVisited(warehouse: string): Promise<number> {
  const folder = join(warehouse, "_lakegate", "upkeep");
  const names = (await readdir(folder).catch(() => [])).filter((name) => !name.startsWith("."));
  if (names.length < IDLE_TABLES) return 0;
  let count = 0;
  for (const name of names) if (JSON.parse(await readFile(join(folder, name), "utf8")).last) count++;
  return count;
}

export async function* idleTables(data: Data): AsyncIterable<Row> {
  const [warehouse, file] = [await data.newFolder(), await smallFile(data)];
  await Server.during({ warehouse, maxOpenTables: 100 }, async (server) => {
    const fill = async (format: FormatName): Promise<void> => {
      for (const call of await commitCalls(server, await server.table(format), file, 1)) await call();
    };
    const calls = Array.from(
      { length: IDLE_TABLES },
      (_, index) => () => fill(index % 2 ? "iceberg" : "delta"),
    );
    await server.measure(deal(calls, WRITERS));
  });
  const idle = (upkeep: boolean) =>
    Server.during({ warehouse, upkeep }, (server) => setTimeout(IDLE_MS).then(() => server.usage()));
  const without = await idle(false);
  const started = performance.now();
  const first = await Server.during({ warehouse, upkeep: true }, async (server) => {
    while ((await countVisited(warehouse)) < IDLE_TABLES) await setTimeout(1_000);
    return server.usage();
  });
  yield {
    workload: `${figure(IDLE_TABLES)} idle tables: the first visit to each`,
    lakegate: `${figure((performance.now() - started) / 1000)} s, ${figure(first.cpuMs / IDLE_TABLES)} ms CPU each, ${figure(first.peakMb)} MiB`,
    comparedWith: `a start without upkeep: ${figure(without.peakMb)} MiB`,
    result: `${figure(first.peakMb / without.peakMb)}× the memory`,
    target: "bounded: 2×",
    isMet: first.peakMb <= 2 * without.peakMb,
  };
  const again = await idle(true);
  strictEqual(await countVisited(warehouse), IDLE_TABLES);
  yield {
    workload: `The same: a restart, and its first ${IDLE_MS / 1000} s`,
    lakegate: `${figure(again.cpuMs)} ms CPU`,
    comparedWith: `without upkeep: ${figure(without.cpuMs)} ms CPU`,
    result: `${figure(again.cpuMs / without.cpuMs)}× the CPU`,
    target: "2×",
    isMet: again.cpuMs <= 2 * without.cpuMs,
  };
}
