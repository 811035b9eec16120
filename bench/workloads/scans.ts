import { deepStrictEqual, strictEqual } from "node:assert";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { connect, type Table } from "../../clients/typescript/index.ts";
import { deferred } from "../../lib/deferred.ts";
import { readParquet } from "../../lib/duckdb/sql.ts";
import { type Checksum, type Data, rowsOf } from "../data.ts";
import { figure, median, type Row } from "../report.ts";
import { Server } from "../server.ts";

const [LARGE_FILES, ROWS_PER_FILE] = [6, 700_000];
const [FEW_IDLE, MANY_IDLE] = [4, 50];
const SCANS = 6;
/** The two sides take turns, so that a change in the machine's load meets both. */
const ROUNDS = 3;
const [KEYS, ROWS_PER_EPOCH] = [10_000, 100];
/** A server that uses less CPU than this in a second has nothing left to do. */
const QUIET_CPU_MS = 20;

const range = (count: number): number[] => [...Array(count).keys()];

/** Rows that hardly compress. */
function noisyRows(first: number, count: number): string {
  return `SELECT range AS id, 1::BIGINT AS val, md5(range::VARCHAR) AS payload FROM range(${first}, ${first + count})`;
}

function largeFiles(data: Data): Promise<string[]> {
  return Promise.all(range(LARGE_FILES).map((at) => data.file(noisyRows(at * ROWS_PER_FILE, ROWS_PER_FILE))));
}

async function asRows(file: string) {
  return { source: { case: "parquet", value: await readFile(file) } } as const;
}

async function checksumOf(data: Data, parts: readonly Uint8Array[]): Promise<Checksum> {
  const folder = await data.newFolder();
  const paths = parts.map((_, index) => join(folder, `${index}.parquet`));
  for (const [index, path] of paths.entries()) await writeFile(path, parts[index] ?? "");
  return data.checksum(`FROM ${readParquet(paths)}`);
}

async function untilQuiet(server: Server): Promise<void> {
  for (let before = -Infinity; ; await setTimeout(1_000)) {
    const { cpuMs } = await server.usage();
    if (cpuMs - before < QUIET_CPU_MS) return;
    before = cpuMs;
  }
}

export async function* idleScans(data: Data): AsyncIterable<Row> {
  const files = await largeFiles(data);
  const peakWith = async (count: number): Promise<number> =>
    Server.during({ warehouse: await data.newFolder() }, async (server) => {
      const table = await server.table("delta", files);
      const scans = range(count).map(() =>
        server.client.tables.scan({ table: table.name })[Symbol.asyncIterator](),
      );
      await Promise.all(scans.map((scan) => scan.next()));
      await untilQuiet(server);
      const { peakMb } = await server.usage();
      await Promise.all(scans.map((scan) => scan.return?.()));
      return peakMb;
    });
  const [few, many] = [await peakWith(FEW_IDLE), await peakWith(MANY_IDLE)];
  yield {
    workload: `${MANY_IDLE} scans whose callers stop after the first message`,
    lakegate: `${figure(many)} MiB resident at most`,
    comparedWith: `${FEW_IDLE} such scans: ${figure(few)} MiB`,
    result: `${figure(many - few)} MiB more`,
    target: "400 MiB",
    isMet: many - few < 400,
  };
}

/** Runs `work` while callers on a connection of their own scan the table again and again. */
async function amongScans<Result>(
  server: Server,
  { name }: Table,
  work: () => Promise<Result>,
): Promise<Result> {
  const [client, over, flowing] = [connect(server.address), new AbortController(), deferred()];
  const { signal } = over;
  const scans = Promise.all(
    range(SCANS).map(async () => {
      for (;;) for await (const _ of client.tables.scan({ table: name }, { signal })) flowing.resolve();
    }),
  );
  try {
    // Until they are cancelled, the scans end only by failing.
    return (await Promise.race([flowing.promise.then(work), scans])) as Result;
  } finally {
    over.abort();
    client.close();
    await untilQuiet(server);
  }
}

export async function* appendAmongScans(data: Data): AsyncIterable<Row> {
  const files = await largeFiles(data);
  for (const [rowCount, repeats] of [
    [100, 20],
    [500_000, 3],
  ] as const) {
    const query = noisyRows(0, rowCount);
    const rows = await asRows(await data.file(query));
    const [alone, among] = await Server.during({ warehouse: await data.newFolder() }, async (server) => {
      const [read, written] = [await server.table("delta", files), await server.table("delta")];
      const append = (): Promise<unknown> => server.client.statements.append({ table: written.name, rows });
      const timed = async (): Promise<readonly number[]> =>
        (await server.measure([range(repeats).map(() => append)])).latenciesMs;
      await timed();
      const [quiet, busy]: [number[], number[]] = [[], []];
      for (let round = 0; round < ROUNDS; round++) {
        quiet.push(...(await timed()));
        busy.push(...(await amongScans(server, read, timed)));
      }
      const once = await data.checksum(query);
      await server.check(written, once.map((sum) => (1 + 2 * ROUNDS) * repeats * sum) as Checksum);
      return [median(quiet), median(busy)];
    });
    yield {
      workload: `An append of ${figure(rowCount)} rows while six scans run on another table`,
      lakegate: `${figure(among)} ms`,
      comparedWith: `alone: ${figure(alone)} ms`,
      result: `${figure(among / alone)}× the time`,
      target: "3×",
      isMet: among <= 3 * alone,
    };
  }
}

/** Each epoch's keys are spread over all keys, so that statistics rule out no pair of files. */
function epochRows(epoch: number): string {
  const ids = `SELECT (range * 97 + ${epoch} * 31) % ${KEYS} AS id FROM range(${ROWS_PER_EPOCH})`;
  return rowsOf(ids, epoch);
}

/** The CPU of the first scan of a new table that a keyed writer has filled. */
async function scanAfter(server: Server, data: Data, epochs: number): Promise<number> {
  const table = await server.table("iceberg", [], { "write.merge.mode": "merge-on-read" });
  const writer = { table: table.name, writer: "stream" };
  const { fence } = await server.client.writers.openWriter({ ...writer, keyColumns: ["id"] });
  const queries = range(epochs).map((index) => epochRows(index + 1));
  for (const [index, query] of queries.entries()) {
    const epoch = { ...writer, fence, epoch: BigInt(index + 1) };
    const rows = await asRows(await data.file(`SELECT *, 'u' AS op FROM (${query})`));
    await server.client.writers.prepare({ ...epoch, rows, operationColumn: "op" });
    await server.client.writers.commitPrepared(epoch);
  }
  let keyFiles = 0;
  for await (const { files } of server.client.tables.planScan({ table: table.name }))
    keyFiles = Math.max(keyFiles, ...files.map(({ deletes }) => deletes.length));
  strictEqual(keyFiles, epochs - 1, "every later epoch's keys apply to the first file");
  await untilQuiet(server);
  const parts: Uint8Array[] = [];
  const scan = async (): Promise<void> => {
    for await (const { parquet } of server.client.tables.scan({ table: table.name })) parts.push(parquet);
  };
  const { cpuMs } = await server.measure([[scan]]);
  const latest = `SELECT id, max(val) AS val FROM (${queries.join(" UNION ALL ")}) GROUP BY id`;
  deepStrictEqual(await checksumOf(data, parts), await data.checksum(latest));
  return cpuMs;
}

export async function* changeStream(data: Data): AsyncIterable<Row> {
  const [early, late] = await Server.during({ warehouse: await data.newFolder() }, async (server) => {
    const short = (): Promise<number> => scanAfter(server, data, 20);
    // The first gives the JIT compiler its time.
    await short();
    return [median([await short(), await short(), await short()]), await scanAfter(server, data, 200)];
  });
  yield {
    workload: "Iceberg: a scan of a change stream's table after 200 epochs",
    lakegate: `${figure(late)} ms CPU`,
    comparedWith: `after 20 epochs: ${figure(early)} ms CPU`,
    result: `${figure(late / early)}× the CPU`,
    target: "10×",
    isMet: late <= 10 * early,
  };
}
