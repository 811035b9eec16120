import { link, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import type { Table } from "../../clients/typescript/index.ts";
import { type Data, rowsOf } from "../data.ts";
import { peer } from "../peer.ts";
import { describeCost, figure, medianRun, type Row } from "../report.ts";
import { type Run, Server, VECTORS } from "../server.ts";

const ROWS = 2_000_000;
const REPEATS = 5;
const TARGET = 3;
const SCHEMA =
  "id bigint, val bigint, payload string, kind string, price decimal(12,2), share double, at timestamp";
const QUERY = `
  SELECT *, 'kind ' || hash(id) % 50 AS kind, (hash(id) % 1000000 / 100)::DECIMAL(12,2) AS price,
    hash(id) / 1e19 AS share, make_timestamptz(1700000000000000 + id * 1234567) AS at
  FROM (${rowsOf(`SELECT range AS id FROM range(${ROWS})`, 1)}) ORDER BY id`;

const MODES = { "copy-on-write": {}, "merge-on-read": VECTORS.iceberg };
const DELETES = {
  "one row": "id = 1234567",
  "1% of the rows": "id % 100 = 7",
  "2%, by a string": "kind = 'kind 7'",
};

async function give(server: Server, table: Table, file: string): Promise<void> {
  await link(file, join(table.location, basename(file)));
  await server.add(table, basename(file));
}

/** A delete in one ORC file, beside the same in the same rows as Parquet. Both are stored as Iceberg does by default. */
export async function* orcDeletes(data: Data): AsyncIterable<Row> {
  const files = await peer<[orc: string, parquet: string]>("orc_and_parquet", {
    source: await data.file(QUERY),
  });
  for (const [mode, properties] of Object.entries(MODES)) {
    for (const [name, where] of Object.entries(DELETES)) {
      const expected = await data.checksum(`FROM '${files[1]}' WHERE NOT (${where})`);
      const runs: [Run[], Run[]] = [[], []];
      await Server.during({ warehouse: await data.newFolder() }, async (server) => {
        for (let repeat = 0; repeat < REPEATS; repeat++) {
          for (const [index, file] of files.entries()) {
            const table = await server.table("iceberg", [], properties, SCHEMA);
            await give(server, table, file);
            const run = await server.measure([
              [() => server.client.statements.delete({ table: table.name, where })],
            ]);
            runs[index]?.push(run);
            if (repeat === 0 && index === 0) await server.check(table, expected);
          }
        }
      });
      const [orc, parquet] = [medianRun(runs[0]), medianRun(runs[1])];
      yield {
        workload: `Iceberg, ${mode}: DELETE of ${name} in an ORC file of 2M rows`,
        lakegate: describeCost(orc),
        comparedWith: `as Parquet: ${describeCost(parquet)}`,
        result: `${figure(orc.wallMs / parquet.wallMs)}× the time, ${figure(orc.cpuMs / parquet.cpuMs)}× the CPU`,
        target: `${TARGET}×`,
        isMet: orc.wallMs <= TARGET * parquet.wallMs,
      };
    }
  }
}

export async function* largeOrc(data: Data): AsyncIterable<Row> {
  const ids = `SELECT range AS id, 1::BIGINT AS val FROM range(${4 * ROWS})`;
  const payload = [1, 2, 3, 4].map((salt) => `md5((id * 4 + ${salt})::VARCHAR)`).join(" || ");
  const source = await data.file(`SELECT *, ${payload} AS payload FROM (${ids})`);
  const [file] = await peer<[string]>("orc_and_parquet", { source });
  const where = "id % 100 = 0";
  const [run, { peakMb }] = await Server.during({ warehouse: await data.newFolder() }, async (server) => {
    const table = await server.table("iceberg");
    await give(server, table, file);
    const cost = await server.measure([
      [() => server.client.statements.delete({ table: table.name, where })],
    ]);
    await server.check(table, await data.checksum(`FROM (${ids}) WHERE NOT (${where})`));
    return [cost, await server.usage()] as const;
  });
  yield {
    workload: `Iceberg: rewrite of an ORC file of ${figure((await stat(file)).size / 1e6)} MB, with 1 GB of strings`,
    lakegate: describeCost(run),
    comparedWith: "",
    result: `${figure(peakMb)} MiB resident at most`,
    target: "1 GiB",
    isMet: peakMb < 1024,
  };
}
