import { strictEqual } from "node:assert";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import type { Table } from "../../clients/typescript/index.ts";
import { present } from "../../lib/errors.ts";
import type { Data } from "../data.ts";
import { peer } from "../peer.ts";
import { figure, median, type Row } from "../report.ts";
import { deal, Server } from "../server.ts";
import { commitCalls, smallFile } from "./commits.ts";

const MANY = 1_000_000;
/** Enough to pass a checkpoint, and to go on while it is written. */
const COMMITS = 1_800;

async function countFiles({ client }: Server, { name }: Table): Promise<number> {
  let count = 0;
  for await (const { files } of client.tables.planScan({ table: name })) count += files.length;
  return count;
}

export async function* manyFiles(data: Data): AsyncIterable<Row> {
  const warehouse = await data.newFolder();
  const measure = async (
    count: number,
  ): Promise<{ theirsMs: number; openMs: number; oursMs: number; latenciesMs: readonly number[] }> => {
    const root = join(warehouse, `files_${count}`);
    await peer("many_files", { root, count });
    const theirs = await peer<{ wallMs: number; count: number }>("open_and_list", { root });
    strictEqual(theirs.count, count);
    const { table: registered } = await Server.during({ warehouse, heapMb: 512 }, ({ client }) =>
      client.tables.registerTable({ table: `bench.files_${count}`, location: root }),
    );
    const table = present(registered, "a table");
    const result = await Server.during({ warehouse, heapMb: 512 }, async (server) => {
      const started = performance.now();
      await server.client.tables.getTable({ table: table.name });
      const openMs = performance.now() - started;
      strictEqual(await countFiles(server, table), count);
      const oursMs = performance.now() - started;
      const [first, ...calls] = await commitCalls(server, table, await smallFile(data), COMMITS);
      // This one reads the table's request ids.
      await first?.();
      const { latenciesMs } = await server.measure([calls]);
      return { theirsMs: theirs.wallMs, openMs, oursMs, latenciesMs };
    });
    const checkpoints = (await readdir(join(root, "_delta_log"))).filter((name) =>
      name.includes(".checkpoint."),
    );
    strictEqual(checkpoints.length > 1, true, "a checkpoint was written meanwhile");
    strictEqual((await peer<{ count: number }>("open_and_list", { root })).count, count + COMMITS);
    return result;
  };
  const [small, large] = [await measure(1_000), await measure(MANY)];
  yield {
    workload: "Delta, 1,000,000 files, 512 MiB heap: open, and list over gRPC",
    lakegate: `${figure(large.oursMs / 1000)} s, of which ${figure(large.openMs / 1000)} s to open`,
    comparedWith: `delta-rs, in its own process: ${figure(large.theirsMs / 1000)} s`,
    result: `${figure(large.oursMs / large.theirsMs)}× the time`,
    target: "1.5×",
    isMet: large.oursMs <= 1.5 * large.theirsMs,
  };
  const ratio = median(large.latenciesMs) / median(small.latenciesMs);
  const slowest = Math.max(...large.latenciesMs);
  yield {
    workload: "The same table: 1,800 commits, with a checkpoint written meanwhile",
    lakegate: `${figure(median(large.latenciesMs))} ms; the slowest ${figure(slowest)} ms`,
    comparedWith: `1,000 files: ${figure(median(small.latenciesMs))} ms`,
    result: `${figure(ratio)}× the time`,
    target: "2×; none waits 1 s",
    isMet: ratio <= 2 && slowest < 1000,
  };
}

export async function* manyTables(data: Data): AsyncIterable<Row> {
  const peakMb = async (count: number, maxOpenTables: number): Promise<number> =>
    Server.during({ warehouse: await data.newFolder(), maxOpenTables }, async (server) => {
      const file = await smallFile(data);
      const tables = [];
      const calls: (() => Promise<unknown>)[][] = [];
      for (let index = 0; index < count; index++) {
        const table = await server.table(index % 2 ? "iceberg" : "delta");
        tables.push(table);
        calls.push(await commitCalls(server, table, file, 5));
      }
      await server.measure(
        deal(
          [0, 1, 2, 3, 4].flatMap((round) => calls.flatMap((own) => own[round] ?? [])),
          64,
        ),
      );
      for (const table of tables) strictEqual(await countFiles(server, table), 5);
      return (await server.usage()).peakMb;
    });
  // With fewer than about 1,000 tables, the run ends before V8's heap has reached its working size.
  const [few, many] = [await peakMb(1_000, 100), await peakMb(3_000, 100)];
  yield {
    workload: "3,000 tables written at once, `--max-open-tables 100`",
    lakegate: `${figure(many)} MiB resident at most`,
    comparedWith: `1,000 tables: ${figure(few)} MiB`,
    result: `${figure(many / few)}× the memory`,
    target: "bounded: 1.25×",
    isMet: many / few <= 1.25,
  };
}
