import { rm, stat } from "node:fs/promises";
import { readParquet } from "../../lib/duckdb/sql.ts";
import { type Data, rowsOf } from "../data.ts";
import { figure, median, type Row } from "../report.ts";
import { Server } from "../server.ts";
import { onLakegate, onPeer, type Statement } from "../statements.ts";

const [FILES, ROWS, TOUCHED] = [4, 5_000_000, 50_000];
const REPEATS = 3;
const WHERE = `id < ${TOUCHED}`;

async function medianOf(measure: () => Promise<number>): Promise<number> {
  const times = [];
  for (let repeat = 0; repeat < REPEATS; repeat++) times.push(await measure());
  return median(times);
}

export async function* largeStatements(data: Data): AsyncIterable<Row> {
  const files = await data.scattered(FILES, ROWS);
  const half = TOUCHED / 2;
  const upserted = `SELECT range AS id FROM range(${half}) UNION ALL FROM range(${ROWS}, ${ROWS + half})`;
  const cases: [Statement, string][] = [
    [
      { kind: "delete", where: WHERE, value: 1 },
      `SELECT range AS id, 0 AS val FROM range(${TOUCHED}, ${ROWS})`,
    ],
    [
      { kind: "update", where: WHERE, value: 1 },
      `SELECT range AS id, (${WHERE})::INT AS val FROM range(${ROWS})`,
    ],
    [
      { kind: "merge", where: "", value: 1, file: await data.file(rowsOf(upserted, 1)) },
      `SELECT range AS id, (id < ${half} OR id >= ${ROWS})::INT AS val FROM range(${ROWS + half})`,
    ],
  ];
  const bareMs = await medianOf(async () => {
    const started = performance.now();
    for (const file of files) await data.file(`FROM ${readParquet([file])} WHERE NOT ${WHERE}`);
    return performance.now() - started;
  });
  for (const [statement, result] of cases) {
    const workload = { files, statements: [statement], expected: await data.checksum(result) };
    const theirs = await medianOf(async () => (await onPeer(data, "delta", workload, 1)).wallMs);
    const ours = await Server.during({ warehouse: await data.newFolder() }, (server) =>
      medianOf(
        async () => (await onLakegate(server, await server.table("delta", files), workload, 1)).wallMs,
      ),
    );
    const isDelete = statement.kind === "delete";
    yield {
      workload: `Delta: copy-on-write ${statement.kind.toUpperCase()} of 1% of 5M rows`,
      lakegate: `${figure(ours)} ms`,
      comparedWith: `delta-rs: ${figure(theirs)} ms${isDelete ? `; a bare DuckDB copy: ${figure(bareMs)} ms` : ""}`,
      result: `${figure(theirs / ours)}× as fast${isDelete ? `; ${figure(ours / bareMs)}× the copy's time` : ""}`,
      target: isDelete ? "1×; 1.3×" : "1×",
      isMet: ours <= theirs && (!isDelete || ours <= 1.3 * bareMs),
    };
  }
}

export async function* largeFile(data: Data): AsyncIterable<Row> {
  const rows = 16_000_000;
  const payload = [1, 2, 3, 4].map((salt) => `md5((range * 4 + ${salt})::VARCHAR)`).join(" || ");
  const file = await data.file(
    `SELECT range AS id, 0::BIGINT AS val, ${payload} AS payload FROM range(${rows})`,
  );
  const warehouse = await data.newFolder();
  const workload = {
    files: [file],
    statements: [{ kind: "delete", where: "id % 100 = 0", value: 1 } as const],
    expected: await data.checksum(`SELECT range AS id, 0 AS val FROM range(${rows}) WHERE id % 100 <> 0`),
  };
  const [{ wallMs }, { peakMb }] = await Server.during(
    { warehouse },
    async (server) =>
      [
        await onLakegate(server, await server.table("delta", [file]), workload, 1),
        await server.usage(),
      ] as const,
  );
  const sizeGb = (await stat(file)).size / 1e9;
  await Promise.all([file, warehouse].map((path) => rm(path, { recursive: true })));
  yield {
    workload: `Delta: rewrite of a ${figure(sizeGb)} GB file`,
    lakegate: `${figure(wallMs / 1000)} s`,
    comparedWith: "",
    result: `${figure(peakMb)} MiB resident at most`,
    target: "1 GiB",
    isMet: peakMb < 1024,
  };
}
