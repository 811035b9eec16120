import { copyFile, readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import type { Table } from "../../clients/typescript/index.ts";
import { LakegateRpcError } from "../../clients/typescript/index.ts";
import { readParquet } from "../../lib/duckdb/sql.ts";
import type { FormatName } from "../../lib/table/format.ts";
import type { Checksum, Data } from "../data.ts";
import { describeRate, FORMAT_NAMES, figure, perSecond, type Row } from "../report.ts";
import { FORMATS, givenPath, type Run, Server, VECTORS } from "../server.ts";
import { type Shape, VERY_WIDE, WIDE, wideFiles, wideRows } from "../wide-rows.ts";

const FILE_ROWS = 500_000;
const [MERGES, MERGED_KEYS] = [8, 10];
const WINNERS = 200;
const [RIVALS, INCREMENTS] = [16, 4];

/** An upsert that gives some rows its own value. */
interface Merge {
  readonly path: string;
  readonly bytes: Uint8Array;
  /** Of its rows, counted through the table's files. */
  readonly numbers: readonly number[];
}

/** Each has keys of its own, all over a table of `rows` rows. */
async function mergesOf(
  data: Data,
  shape: Shape,
  rows: number,
  count: number,
  keys: number,
): Promise<Merge[]> {
  const merges = [];
  for (let index = 0; index < count; index++) {
    const numbers = Array.from({ length: keys }, (_, key) => ((index * keys + key + 1) * 1_299_709) % rows);
    const path = await data.file(wideRows(shape, `SELECT unnest([${numbers}]::BIGINT[])`, index + 1));
    merges.push({ path, bytes: await readFile(path), numbers });
  }
  return merges;
}

function checksumAfter(data: Data, files: readonly string[], merges: readonly Merge[]): Promise<Checksum> {
  return data.checksum(`
    SELECT ('0x' || left(id, 7))::BIGINT AS id, coalesce(merged.val, stored.val) AS val
    FROM ${readParquet(files)} stored LEFT JOIN ${readParquet(merges.map(({ path }) => path))} merged USING (id)`);
}

function send({ client }: Server, { name: table }: Table, { bytes }: Merge, readVersion?: bigint) {
  const rows = { source: { case: "parquet", value: bytes } } as const;
  return () =>
    client.statements.merge({ table, rows, on: ["id"], ...(readVersion !== undefined && { readVersion }) });
}

/** Leaves what the merge would, a vector and a small file, without the time that it takes to find the rows. */
async function commitAsJob(
  { client }: Server,
  table: Table,
  merge: Merge,
  readVersion: bigint,
): Promise<void> {
  const path = basename(merge.path);
  await copyFile(merge.path, join(table.location, path));
  const deletes = merge.numbers.map((number) => {
    const value = {
      path: givenPath(Math.floor(number / FILE_ROWS)),
      positions: [BigInt(number % FILE_ROWS)],
    };
    return { kind: { case: "deleteRows", value } } as const;
  });
  const fragments = [...deletes, { kind: { case: "addFile", value: { path } } } as const];
  await client.commits.commit({ table: table.name, readVersion, fragments });
}

function cpuRow(workload: string, run: Run, comparedWith: string, other: Run, target: number): Row {
  const ratio = run.cpuMs / other.cpuMs;
  return {
    workload,
    lakegate: `${figure(run.cpuMs)} ms CPU, no abort`,
    comparedWith: `${comparedWith}: ${figure(other.cpuMs)} ms CPU`,
    result: `${figure(ratio)}× the CPU`,
    target: `${target}×`,
    isMet: ratio <= target,
  };
}

export async function* wideMerges(data: Data): AsyncIterable<Row> {
  for (const [what, shape, fileRows, count] of [
    ["1,000,000 rows of 30 columns", WIDE, FILE_ROWS, MERGES],
    ["20,000 rows of 1,200 columns", VERY_WIDE, 10_000, 2],
  ] as const) {
    const files = await wideFiles(data, shape, 2, fileRows);
    const merges = await mergesOf(data, shape, 2 * fileRows, count, MERGED_KEYS);
    const expected = await checksumAfter(data, files, merges);
    for (const format of FORMATS) {
      for (const [mode, properties] of [
        ["copy-on-write", {}],
        ["deletion vectors", VECTORS[format]],
      ] as const) {
        const run = async (hasReadVersion: boolean): Promise<Run> =>
          Server.during({ warehouse: await data.newFolder() }, async (server) => {
            const table = await server.table(format, files, properties, shape.schema);
            const readVersion = hasReadVersion ? await server.version(table) : undefined;
            const measured = await server.measure(
              merges.map((merge) => [send(server, table, merge, readVersion)]),
            );
            await server.check(table, expected);
            return measured;
          });
        const workload = `${FORMAT_NAMES[format]}: ${count} merges with one read version on ${what}, ${mode}`;
        yield cpuRow(workload, await run(true), "without a read version", await run(false), 2);
      }
    }
  }
}

export async function* farBehind(data: Data): AsyncIterable<Row> {
  const files = await wideFiles(data, WIDE, 8, FILE_ROWS);
  const merges = await mergesOf(data, WIDE, 8 * FILE_ROWS, WINNERS + 2, 1);
  const [near, far, ...winners] = merges as [Merge, Merge, ...Merge[]];
  const expected = await checksumAfter(data, files, merges);
  for (const format of FORMATS) {
    const options = { warehouse: await data.newFolder() };
    const [table, versions] = await Server.during(options, async (server) => {
      const made = await server.table(format, files, VECTORS[format], WIDE.schema);
      const before: bigint[] = [];
      for (const winner of winners) {
        const version = await server.version(made);
        before.push(version);
        await commitAsJob(server, made, winner, version);
      }
      return [made, before] as const;
    });
    // A new process knows no winner's change, and has nothing cached.
    const afterRestart = (merge: Merge, readVersion: bigint | undefined): Promise<Run> =>
      Server.during(options, (server) => server.measure([[send(server, table, merge, readVersion)]]));
    const [oneBehind, behind] = [
      await afterRestart(near, versions.at(-1)),
      await afterRestart(far, versions[1]),
    ];
    await Server.during(options, (server) => server.check(table, expected));
    const workload = `${FORMAT_NAMES[format]}: a one-row merge ${WINNERS} winners behind on 1 GB, deletion vectors, after a restart`;
    yield cpuRow(workload, behind, "one winner behind", oneBehind, 3);
  }
}

/** Every writer adds to the same row. One with a read version starts again from the newest when it is refused. */
export async function* hotRow(data: Data): AsyncIterable<Row> {
  const rows = 400_000;
  const files = await data.scattered(8, rows);
  const run = async (
    server: Server,
    format: FormatName,
    hasReadVersion: boolean,
    each: number,
  ): Promise<Run> => {
    const table = await server.table(format, files);
    const increment = async (): Promise<unknown> => {
      const request = { table: table.name, where: "id = 7", set: { val: "val + 1" } };
      if (!hasReadVersion) return server.client.statements.update(request);
      return server.client.statements
        .update({ ...request, readVersion: await server.version(table) })
        .catch((error) => {
          if (error instanceof LakegateRpcError && error.reason?.startsWith("CONCURRENT_"))
            return increment();
          throw error;
        });
    };
    const measured = await server.measure(Array(RIVALS).fill(Array(each).fill(increment)));
    const expected = `SELECT range AS id, CASE WHEN range = 7 THEN ${RIVALS * each} ELSE 0 END AS val FROM range(${rows})`;
    await server.check(table, await data.checksum(expected));
    return measured;
  };
  for (const format of FORMATS) {
    yield await Server.during({ warehouse: await data.newFolder() }, async (server) => {
      await run(server, format, false, 1);
      const [statements, transactions] = [
        await run(server, format, false, INCREMENTS),
        await run(server, format, true, INCREMENTS),
      ];
      const share = perSecond(transactions) / perSecond(statements);
      return {
        workload: `${FORMAT_NAMES[format]}: ${RIVALS} writers' transactions with a read version on one row, copy-on-write`,
        lakegate: describeRate(transactions),
        comparedWith: `as statements: ${describeRate(statements)}`,
        result: `${figure(share)}× the rate`,
        target: "0.2×",
        isMet: share >= 0.2,
      };
    });
  }
}
