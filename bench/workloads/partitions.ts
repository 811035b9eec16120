import { deepStrictEqual, strictEqual } from "node:assert";
import { join } from "node:path";
import { present } from "../../lib/errors.ts";
import type { FormatName } from "../../lib/table/format.ts";
import type { Data } from "../data.ts";
import { peer } from "../peer.ts";
import { FORMAT_NAMES, figure, median, type Row } from "../report.ts";
import { FORMATS, type Run, Server } from "../server.ts";

const [FEW, MANY] = [1_000, 1_000_000];
/** As `peers/partitioned.py` writes them. */
const [FILES_PER_PARTITION, ROWS_PER_FILE] = [4, 100];
/** Of each kind, each on a partition of its own. */
const STATEMENTS = 15;
const WARM_UPS = 5;

type Kind = "partition" | "key";

interface Measured {
  readonly registerMs: number;
  /** The first statement of a kind builds the index of its column. */
  readonly firstMs: Record<Kind, number>;
  readonly runs: Record<Kind, Run>;
  readonly longestWaitMs: number;
}

function partitionsOf(count: number): number[] {
  const used = 2 * (WARM_UPS + STATEMENTS);
  return Array.from({ length: used }, (_, index) => Math.floor((index * count) / FILES_PER_PARTITION / used));
}

async function timeOf(work: () => Promise<unknown>): Promise<number> {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

export async function measurePartitions(
  format: FormatName,
  warehouse: string,
  location: string,
  count: number,
): Promise<Measured> {
  const table = `bench.${format}_${count}`;
  const partitions = partitionsOf(count);
  return Server.during({ warehouse, heapMb: 512 }, async (server) => {
    const { tables, statements } = server.client;
    const update = (where: string, rows: number) => async () => {
      const reply = await statements.update({ table, where, set: { val: "val + 1" } });
      strictEqual(reply.rowsUpdated, BigInt(rows));
    };
    const everyOther = (first: number): number[] => partitions.filter((_, index) => index % 2 === first);
    const calls = {
      partition: everyOther(0).map((each) => update(`part = ${each}`, FILES_PER_PARTITION * ROWS_PER_FILE)),
      key: everyOther(1).map((each) => update(`id = ${each * ROWS_PER_FILE}`, 1)),
    };
    let registerMs = 0;
    const firstMs = { partition: 0, key: 0 };
    const longestWaitMs = await server.longestWaitDuring(async () => {
      registerMs = await timeOf(() => tables.registerTable({ table, location }));
      for (const kind of ["partition", "key"] as const) {
        for (const call of calls[kind].splice(0, WARM_UPS)) {
          const ms = await timeOf(call);
          firstMs[kind] ||= ms;
        }
      }
    });
    const runs = {
      partition: await server.measure([calls.partition]),
      key: await server.measure([calls.key]),
    };

    const after = present((await tables.getTable({ table })).table, "a table");
    const rows = FILES_PER_PARTITION * ROWS_PER_FILE;
    deepStrictEqual(
      await peer("partition_sums", {
        format,
        location: after.metadataLocation || after.location,
        partitions,
      }),
      [partitions.length * rows, (partitions.length / 2) * (rows + 1)],
    );
    return { registerMs, firstMs, runs, longestWaitMs };
  });
}

export async function* onePartition(data: Data): AsyncIterable<Row> {
  for (const format of FORMATS) {
    const measure = async (count: number): Promise<Measured> => {
      const warehouse = await data.newFolder();
      const args = { format, root: join(warehouse, "files"), count, real: partitionsOf(count) };
      return measurePartitions(format, warehouse, await peer<string>("partitioned_files", args), count);
    };
    const [few, many] = [await measure(FEW), await measure(MANY)];
    const describe = ({ latenciesMs, cpuMs }: Run): string =>
      `${figure(median(latenciesMs))} ms, ${figure(cpuMs / latenciesMs.length)} ms CPU`;
    for (const kind of ["partition", "key"] as const) {
      const ratio = median(many.runs[kind].latenciesMs) / median(few.runs[kind].latenciesMs);
      yield {
        workload: `${FORMAT_NAMES[format]}, 1,000,000 files, 512 MiB heap: UPDATE of one ${kind}`,
        lakegate: `${describe(many.runs[kind])}; the first ${figure(many.firstMs[kind] / 1000)} s`,
        comparedWith: `1,000 files: ${describe(few.runs[kind])}`,
        result: `${figure(ratio)}× the time`,
        target: "2×",
        isMet: ratio <= 2,
      };
    }
    yield {
      workload: "The same table: other requests, while it is registered and indexed",
      lakegate: `${figure(many.registerMs / 1000)} s to register, which reads it twice`,
      comparedWith: `1,000 files: the longest wait is ${figure(few.longestWaitMs)} ms`,
      result: `the longest wait is ${figure(many.longestWaitMs)} ms`,
      target: "none waits 1 s",
      isMet: many.longestWaitMs < 1000,
    };
  }
}
