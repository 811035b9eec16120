import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import type { Table } from "../../clients/typescript/index.ts";
import { readParquet } from "../../lib/duckdb/sql.ts";
import { openStorage } from "../../lib/storage/open.ts";
import type { Data } from "../data.ts";
import { startStore } from "../minio.ts";
import { FORMAT_NAMES, figure, type Row } from "../report.ts";
import { FORMATS, givenPath, Server, VECTORS } from "../server.ts";
import { UUID_NUMBER, WIDE, wideFiles } from "../wide-rows.ts";

const [FILES, FILE_ROWS] = [2, 500_000];
const WAREHOUSE = "s3://lake/bench";

export async function* objectStore(data: Data): AsyncIterable<Row> {
  const files = await wideFiles(data, WIDE, FILES, FILE_ROWS);
  let tableBytes = 0;
  for (const file of files) tableBytes += (await stat(file)).size;
  const rows = `FROM ${readParquet(files)}`;
  const [[id] = []] = await data.query(`SELECT min(id) FILTER (id > '8') ${rows}`);
  const { proxy, env, stop } = await startStore(data);
  const { storage, close } = await openStorage({ warehouse: WAREHOUSE, locations: [], env });
  const options = { warehouse: WAREHOUSE, env };
  const newTable = (format: (typeof FORMATS)[number], properties: Record<string, string>): Promise<Table> =>
    Server.during(options, async (server) => {
      const table = await server.table(format, [], properties, WIDE.schema);
      for (const [index, file] of files.entries()) {
        await storage.put(`${table.location}/${givenPath(index)}`, createReadStream(file));
        await server.add(table, givenPath(index));
      }
      return table;
    });
  /** On a new server, which has nothing cached. */
  const cold = (table: Table, after: string, send: (server: Server) => Promise<unknown>) =>
    Server.during(options, async (server) => {
      const moved = await proxy.during(() => send(server));
      await server.check(table, await data.checksum(after), env);
      return moved;
    });
  const share = (bytes: number): string => `${figure((100 * bytes) / tableBytes)}%`;
  const comparedWith = `the table: ${figure(tableBytes / 1e6)} MB`;
  try {
    for (const format of FORMATS) {
      const table = await newTable(format, VECTORS[format]);
      const where = `id = '${id}'`;
      const { fetchedBytes } = await cold(
        table,
        `SELECT ${UUID_NUMBER} AS id, val FROM (${rows} WHERE NOT ${where})`,
        ({ client }) => client.statements.delete({ table: table.name, where }),
      );
      yield {
        workload: `${FORMAT_NAMES[format]} on MinIO: DELETE of one row by its key, deletion vectors, cold cache`,
        lakegate: `${figure(fetchedBytes / 1e6)} MB fetched`,
        comparedWith,
        result: share(fetchedBytes),
        target: "25%",
        isMet: 4 * fetchedBytes <= tableBytes,
      };
    }
    const table = await newTable("delta", {});
    const { fetchedBytes, sentBytes } = await cold(
      table,
      `SELECT ${UUID_NUMBER} AS id, (i1 = 7)::INT AS val ${rows}`,
      ({ client }) => client.statements.update({ table: table.name, where: "i1 = 7", set: { val: "1" } }),
    );
    yield {
      workload: "Delta on MinIO: UPDATE of one column in 30, copy-on-write, cold cache",
      lakegate: `${figure(fetchedBytes / 1e6)} MB fetched, ${figure(sentBytes / 1e6)} MB sent`,
      comparedWith,
      result: `${share(fetchedBytes)} and ${share(sentBytes)}`,
      target: "25% each",
      isMet: 4 * Math.max(fetchedBytes, sentBytes) <= tableBytes,
    };
  } finally {
    await close();
    await stop();
  }
}
