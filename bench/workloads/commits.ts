import { deepStrictEqual } from "node:assert";
import { link, stat } from "node:fs/promises";
import { join } from "node:path";
import type { Table } from "../../clients/typescript/index.ts";
import { sumBy } from "../../lib/collections.ts";
import type { FormatName } from "../../lib/table/format.ts";
import { type Commit, onStream } from "../commit-stream.ts";
import { type Checksum, type Data, rowsOf } from "../data.ts";
import { peer } from "../peer.ts";
import { describeRate, FORMAT_NAMES, figure, median, PEER_NAMES, perSecond, type Row } from "../report.ts";
import { deal, type Run, Server } from "../server.ts";

const ROWS = 100;
const IN_FLIGHT = 64;
const DELAY_MS = 50;
/** A peer that slows down with its log is stopped here, which only flatters it. */
const PEER_SECONDS = 25;
const FORMATS: readonly FormatName[] = ["delta", "iceberg"];

const checksumOf = (files: number): Checksum => [files * ROWS, (files * ROWS * (ROWS - 1)) / 2, 0];

/** Calls that each commit one written file, with a request id and vouched for. */
export async function commitCalls(
  server: Server,
  table: Table,
  file: string,
  count: number,
  commit: Commit = server.client.commits.commit,
): Promise<(() => Promise<unknown>)[]> {
  const sizeBytes = BigInt((await stat(file)).size);
  const calls = [];
  for (let index = 0; index < count; index++) {
    const path = `${index}.parquet`;
    await link(file, join(table.location, path));
    const value = { path, sizeBytes, rowCount: BigInt(ROWS) };
    calls.push(() =>
      commit({
        table: table.name,
        requestId: path,
        fragments: [{ kind: { case: "addFile", value } }],
      }),
    );
  }
  return calls;
}

export function smallFile(data: Data): Promise<string> {
  return data.file(rowsOf(`SELECT range AS id FROM range(${ROWS})`));
}

async function commitMany(
  server: Server,
  data: Data,
  format: FormatName,
  count: number,
  writers: number,
  commit?: Commit,
): Promise<Run & { versions: number }> {
  const table = await server.table(format);
  const run = await server.measure(
    deal(await commitCalls(server, table, await smallFile(data), count, commit), writers),
  );
  await server.check(table, checksumOf(count));
  return {
    ...run,
    versions: Number((await server.client.tables.getTable({ table: table.name })).table?.version),
  };
}

/** What gRPC allows at best: as many calls, each answered from memory. */
async function bareCalls(server: Server): Promise<Run> {
  const call = (): Promise<unknown> => server.client.insight.getCaller({});
  const run = (): Promise<Run> => server.measure(deal(Array(5_000).fill(call), IN_FLIGHT));
  await run();
  return run();
}

async function peerCommits(data: Data, format: FormatName): Promise<Run> {
  const args = {
    format,
    root: await data.newFolder(),
    file: await smallFile(data),
    rows: ROWS,
    count: 1000,
    seconds: PEER_SECONDS,
  };
  const run = await peer<Run & { checksum: Checksum }>("commits", args);
  deepStrictEqual(run.checksum, checksumOf(run.latenciesMs.length));
  return { ...run, wallMs: sumBy(run.latenciesMs, Number) };
}

/** The peer's rate over its quickest 100 commits in a row. */
function bestRate({ latenciesMs }: Run): number {
  const windows = latenciesMs
    .slice(99)
    .map((_, start) => sumBy(latenciesMs.slice(start, start + 100), Number));
  return 100_000 / Math.min(...windows);
}

export async function* commits(data: Data): AsyncIterable<Row> {
  for (const format of FORMATS) {
    const theirs = await peerCommits(data, format);
    const [name, peerName] = [FORMAT_NAMES[format], PEER_NAMES[format]];
    const [unary, bare, streamed, serial] = await Server.during(
      { warehouse: await data.newFolder() },
      async (server) => {
        const many = (commit?: Commit): Promise<Run> =>
          commitMany(server, data, format, 5_000, IN_FLIGHT, commit);
        // The first run gives the JIT compiler its time.
        await many();
        return [
          await many(),
          await bareCalls(server),
          await onStream(server.client, many),
          await commitMany(server, data, format, 1_000, 1),
        ];
      },
    );
    for (const [how, run, target] of [
      ["on one `CommitStream`", streamed, 10],
      ["as `Commit` calls", unary, 25],
    ] as const) {
      const ratio = perSecond(run) / bestRate(theirs);
      yield {
        workload: `${name}: 5,000 commits of written files, 64 in flight ${how}`,
        lakegate: describeRate(run) + (run === unary ? `; calls that do no work: ${describeRate(bare)}` : ""),
        comparedWith: `${peerName}: ${figure(bestRate(theirs))}/s at best; ${describeRate(theirs)} over ${figure(theirs.latenciesMs.length)}`,
        result: `${figure(ratio)}×`,
        target: `${target}×`,
        isMet: ratio >= target,
      };
    }
    const [ours, peers] = [median(serial.latenciesMs), median(theirs.latenciesMs)];
    yield {
      workload: `${name}: one writer, median of 1,000 commits`,
      lakegate: `${figure(ours)} ms`,
      comparedWith: `${peerName}: ${figure(peers)} ms, without fsync`,
      result: `${figure(peers / ours)}× as fast`,
      target: "1×",
      isMet: ours <= peers,
    };
  }
}

export async function* slowStorage(data: Data): AsyncIterable<Row> {
  for (const format of FORMATS) {
    const [round, run] = await Server.during(
      { warehouse: await data.newFolder(), delayMs: DELAY_MS },
      async (server) => {
        const alone = await commitMany(server, data, format, 11, 1);
        return [median(alone.latenciesMs), await commitMany(server, data, format, 1_280, IN_FLIGHT)] as const;
      },
    );
    const [bound, perVersion] = [(IN_FLIGHT / round) * 1000, run.latenciesMs.length / run.versions];
    yield {
      workload: `${FORMAT_NAMES[format]}: the same with 50 ms on every storage call`,
      lakegate: `${figure(perSecond(run))}/s, ${figure(perVersion)} a version`,
      comparedWith: `64 in each round of ${Math.floor(round / DELAY_MS)} calls: ${figure(bound)}/s`,
      result: `${figure(bound / perSecond(run))}× off the bound`,
      target: "20 a version; 2×",
      isMet: perVersion >= 20 && bound / perSecond(run) <= 2,
    };
  }
}

export async function* longHistory(data: Data): AsyncIterable<Row> {
  for (const format of FORMATS) {
    const { latenciesMs } = await Server.during({ warehouse: await data.newFolder() }, async (server) => {
      await commitMany(server, data, format, 500, 1);
      return commitMany(server, data, format, 10_000, 1);
    });
    const [early, late] = [median(latenciesMs.slice(50, 150)), median(latenciesMs.slice(-100))];
    yield {
      workload: `${FORMAT_NAMES[format]}: commit 10,000`,
      lakegate: `${figure(late)} ms`,
      comparedWith: `commit 100: ${figure(early)} ms`,
      result: `${figure(late / early)}× the time`,
      target: "1.5×",
      isMet: late / early <= 1.5,
    };
  }
}
