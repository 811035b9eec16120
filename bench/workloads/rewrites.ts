import { rm, stat } from "node:fs/promises";
import { readParquet } from "../../lib/duckdb/sql.ts";
import { type Data, rowsOf } from "../data.ts";
import { describeCost, figure, medianRun, type Row } from "../report.ts";
import { type Run, Server } from "../server.ts";
import { onLakegate, onPeer, type Statement, type Workload } from "../statements.ts";
import { UUID_NUMBER, WIDE, wideFiles } from "../wide-rows.ts";

const [FILES, ROWS, TOUCHED] = [4, 5_000_000, 50_000];
const WIDE_ROWS = 1_000_000;
const REPEATS = 3;

async function medianOf(measure: () => Promise<Run>): Promise<Run> {
  const runs = [];
  for (let repeat = 0; repeat < REPEATS; repeat++) runs.push(await measure());
  return medianRun(runs);
}

/** One statement on a new copy-on-write Delta table, beside delta-rs. */
async function race(
  data: Data,
  name: string,
  workload: Workload,
  target: number,
  schema?: string,
): Promise<Row> {
  const theirs = await medianOf(() => onPeer(data, "delta", workload, 1));
  const ours = await Server.during({ warehouse: await data.newFolder() }, (server) =>
    medianOf(async () =>
      onLakegate(server, await server.table("delta", workload.files, {}, schema), workload, 1),
    ),
  );
  return {
    workload: `Delta: ${name}`,
    lakegate: describeCost(ours),
    comparedWith: `delta-rs: ${describeCost(theirs)}`,
    result: `${figure(theirs.wallMs / ours.wallMs)}× as fast`,
    target: `${target}×`,
    isMet: theirs.wallMs >= target * ours.wallMs,
  };
}

export async function* largeStatements(data: Data): AsyncIterable<Row> {
  const ordered = [];
  for (let from = 0; from < ROWS; from += ROWS / FILES)
    ordered.push(
      await data.file(
        rowsOf(`SELECT range AS id FROM range(${from}, ${from + ROWS / FILES})`),
        undefined,
        122_880,
      ),
    );
  const [first, half] = [1_700_000, TOUCHED / 2];
  const where = `id >= ${first} AND id < ${first + TOUCHED}`;
  const all = `SELECT range AS id FROM range(${ROWS})`;
  const upserted = `SELECT range AS id FROM range(${first}, ${first + half}) UNION ALL FROM range(${ROWS}, ${ROWS + half})`;
  const cases = {
    delete: [{}, `SELECT id, 0 AS val FROM (${all}) WHERE NOT (${where})`],
    update: [{}, `SELECT id, (${where})::INT AS val FROM (${all})`],
    merge: [
      { file: await data.file(rowsOf(upserted, 1)) },
      `SELECT range AS id, (id IN (${upserted}))::INT AS val FROM range(${ROWS + half})`,
    ],
  } as const;
  const placings = [
    ["together", ordered, { delete: 4, merge: 4 }],
    ["scattered", await data.scattered(FILES, ROWS), { delete: 1.5, update: 1, merge: 2 }],
  ] as const;
  for (const [placing, files, targets] of placings) {
    for (const [kind, target] of Object.entries(targets) as [Statement["kind"], number][]) {
      const [more, result] = cases[kind];
      const workload = {
        files,
        statements: [{ kind, where, value: 1, ...more }],
        expected: await data.checksum(result),
      };
      yield await race(data, `${kind.toUpperCase()} of 1% of 5M rows, ${placing}`, workload, target);
    }
  }
}

export async function* wideUpdate(data: Data): AsyncIterable<Row> {
  const files = await wideFiles(data, WIDE, 2, WIDE_ROWS / 2);
  const where = "i1 = 7";
  const expected = await data.checksum(
    `SELECT ${UUID_NUMBER} AS id, (${where})::INT AS val FROM (FROM ${readParquet(files)})`,
  );
  const workload = { files, statements: [{ kind: "update", where, value: 1 } as const], expected };
  yield await race(
    data,
    "UPDATE of one column in 30, in 1% of 1M rows, in every row group",
    workload,
    4,
    WIDE.schema,
  );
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
