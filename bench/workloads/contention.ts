import { randomUUID } from "node:crypto";
import { stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { groupBy } from "../../lib/collections.ts";
import { readParquet } from "../../lib/duckdb/sql.ts";
import { chart, type Series } from "../chart.ts";
import { type Data, rowsOf } from "../data.ts";
import {
  describeRate,
  FORMAT_NAMES,
  figure,
  median,
  PEER_NAMES,
  percentile,
  perSecond,
  type Row,
} from "../report.ts";
import { FORMATS, type Run, Server, VECTORS } from "../server.ts";
import { onLakegate, onPeer, type Sender, type Statement, type Workload } from "../statements.ts";

const [FILES, ROWS, KEYS] = [8, 400_000, 10];
const KINDS = ["update", "delete", "merge"] as const;

/** Each statement has ten keys of its own, all over the shared files. Half of a merge's keys are new. */
async function workloadOf(data: Data, count: number): Promise<Workload> {
  const files = await data.scattered(FILES, ROWS);
  const statements: Statement[] = [];
  const [changed, written] = [[] as number[], [] as string[]];
  for (let index = 0; index < count; index++) {
    const kind = KINDS[index % KINDS.length] ?? "update";
    const ids = Array.from(
      { length: KEYS },
      (_, key) => (((index * KEYS + key) * 104_729) % ROWS) + (kind === "merge" && key % 2 ? ROWS : 0),
    );
    const rows = rowsOf(`SELECT unnest([${ids}]::BIGINT[]) AS id`, index + 1);
    changed.push(...ids);
    if (kind !== "delete") written.push(`(${index + 1}, [${ids}])`);
    statements.push({
      kind,
      where: `id IN (${ids.join(", ")})`,
      value: index + 1,
      file: kind === "merge" ? await data.file(rows) : undefined,
    });
  }
  const expected = await data.checksum(`
    SELECT range AS id, 0 AS val FROM range(${ROWS}) WHERE range NOT IN (SELECT unnest([${changed}]))
    UNION ALL SELECT unnest(ids), val FROM (VALUES ${written}) written(val, ids)`);
  return { files, statements, expected };
}

/** A job that finds its rows itself, writes the new ones, and commits positions, a file and its read set. */
function asTransaction(data: Data): Sender {
  return async ({ client }, { name: table, location }, { kind, where, value }) =>
    async () => {
      const paths: string[] = [];
      let readVersion = 0n;
      for await (const { version, files } of client.tables.planScan({ table, where })) {
        readVersion = version;
        paths.push(...files.map(({ path }) => path));
      }
      const from = readParquet(paths.map((path) => join(location, path)));
      const found = await data.query(`SELECT file_index, file_row_number FROM ${from} WHERE ${where}`);
      const deletes = [...groupBy(found, ([file]) => Number(file))].map(([file, rows]) => {
        const value = { path: paths[file] ?? "", positions: rows.map(([, position]) => position as bigint) };
        return { kind: { case: "deleteRows", value } } as const;
      });
      const adds = [];
      if (kind !== "delete") {
        const path = `job-${randomUUID()}.parquet`;
        await data.file(
          rowsOf(`SELECT unnest([${where.replace(/[^\d,]/g, "")}]::BIGINT[]) AS id`, value),
          join(location, path),
        );
        const sizeBytes = BigInt((await stat(join(location, path))).size);
        adds.push({ kind: { case: "addFile", value: { path, sizeBytes, rowCount: BigInt(KEYS) } } } as const);
      }
      await client.commits.commit({
        table,
        requestId: `job-${value}`,
        readVersion,
        readSet: { predicates: [where] },
        fragments: [...deletes, ...adds],
      });
    };
}

export async function* contention(data: Data): AsyncIterable<Row> {
  const [few, lone, some, many] = [
    await workloadOf(data, 24),
    await workloadOf(data, 48),
    await workloadOf(data, 192),
    await workloadOf(data, 1_280),
  ];
  for (const format of FORMATS) {
    const crowd = await onPeer(data, format, few, 8);
    const alone = format === "delta" ? await onPeer(data, format, lone, 1) : undefined;
    const rowOf = (
      workload: string,
      run: Run,
      target: number,
      { theirs = crowd, maxTail = Infinity } = {},
    ): Row => {
      const ratio = perSecond(run) / perSecond(theirs);
      const tail = percentile(run.latenciesMs, 0.99) / median(run.latenciesMs);
      const aborted = Math.round((100 * theirs.aborts) / (theirs.aborts + theirs.latenciesMs.length));
      return {
        workload: `${FORMAT_NAMES[format]}: ${workload}`,
        lakegate: `${describeRate(run)}, no abort, p99 ${figure(tail)}× the median`,
        comparedWith:
          theirs === crowd
            ? `${PEER_NAMES[format]}, 8 writers: ${describeRate(theirs)}, ${aborted}% of attempts aborted`
            : `${PEER_NAMES[format]}, one writer: ${describeRate(theirs)}`,
        result: `${figure(ratio)}×`,
        target: maxTail < Infinity ? `${target}×; p99 ${maxTail}×` : `${target}×`,
        isMet: ratio >= target && tail <= maxTail,
      };
    };
    yield* await Server.during({ warehouse: await data.newFolder() }, async (server) => {
      const run = async (workload: Workload, writers: number, properties = {}, send?: Sender): Promise<Run> =>
        onLakegate(server, await server.table(format, workload.files, properties), workload, writers, send);
      await run(few, 8);
      return [
        rowOf("8 writers' statements on their own keys, copy-on-write", await run(some, 8), 20, {
          maxTail: 5,
        }),
        rowOf("the same, 64 writers", await run(many, 64), 100),
        rowOf("the same, 64 writers, deletion vectors", await run(many, 64, VECTORS[format]), 50),
        ...(alone
          ? [rowOf("the same, one writer, copy-on-write", await run(lone, 1), 1, { theirs: alone })]
          : []),
        rowOf(
          "the same keys, 8 jobs' own transactions, copy-on-write",
          await run(some, 8, {}, asTransaction(data)),
          format === "delta" ? 10 : 20,
        ),
      ];
    });
  }
}

/** Draws throughput against the number of writers. */
export async function drawChart(data: Data, path: string): Promise<void> {
  const series: Series[] = [];
  const counts = [1, 4, 16, 64];
  const workloads = await Promise.all(counts.map((writers) => workloadOf(data, Math.max(18, writers * 9))));
  await Server.during({ warehouse: await data.newFolder() }, async (server) => {
    for (const [name, format, properties] of [
      ["Lakegate, Delta, deletion vectors", "delta", VECTORS.delta],
      ["Lakegate, Delta, copy-on-write", "delta", {}],
      ["Lakegate, Iceberg, copy-on-write", "iceberg", {}],
    ] as const) {
      const points: [number, number][] = [];
      for (const [index, workload] of workloads.entries()) {
        const writers = counts[index] ?? 1;
        points.push([
          writers,
          perSecond(
            await onLakegate(
              server,
              await server.table(format, workload.files, properties),
              workload,
              writers,
            ),
          ),
        ]);
      }
      series.push({ name, points });
    }
  });
  const few = await workloadOf(data, 16);
  for (const format of FORMATS) {
    const points: [number, number][] = [];
    for (const writers of [1, 4, 16])
      points.push([writers, perSecond(await onPeer(data, format, few, writers))]);
    series.push({ name: PEER_NAMES[format], points });
  }
  await writeFile(path, chart(series));
}
