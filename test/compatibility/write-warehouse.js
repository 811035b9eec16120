// Usage: node test/compatibility/write-warehouse.js NAME.tar.gz
// Packs a small warehouse as the built release writes it, for later releases to open.
import { execFileSync } from "node:child_process";
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { startEmbedded } from "../../dist/cli/embedded.js";
import { connect, TableFormat } from "../../dist/clients/typescript/index.js";

const folder = await mkdtemp(join(tmpdir(), "lakegate-"));
const warehouse = join(folder, "warehouse");
const duckdb = await (await DuckDBInstance.create()).connect();
const server = await startEmbedded({ warehouse });
const client = connect(server.address);

async function rowsOf(values) {
  const path = join(folder, "rows.parquet");
  await duckdb.run(`COPY (SELECT id::BIGINT AS id, v FROM (VALUES ${values}) given(id, v)) TO '${path}'`);
  return { source: { case: "parquet", value: await readFile(path) } };
}

for (const [table, format, properties] of [
  ["kept.delta", TableFormat.DELTA, { "delta.enableDeletionVectors": "true" }],
  ["kept.iceberg", TableFormat.ICEBERG, { "write.delete.mode": "merge-on-read" }],
]) {
  await client.tables.createTable({ table, format, schema: "id bigint, v string", properties });
  await client.statements.append({ table, rows: await rowsOf("(1, 'a'), (2, 'b'), (3, 'c')") });
  await client.statements.delete({ table, where: "id = 2", requestId: "delete-2", writer: "cleaner" });
  const { fence } = await client.writers.openWriter({ table, writer: "stream", keyColumns: ["id"] });
  const holder = { table, writer: "stream", fence };
  await client.writers.prepare({
    ...holder,
    epoch: 1n,
    state: "one",
    rows: await rowsOf("(4, 'd')"),
    backfillChunk: "all",
  });
  await client.writers.commitPrepared({ ...holder, epoch: 1n });
  await client.writers.prepare({
    ...holder,
    epoch: 2n,
    state: "two",
    rows: await rowsOf("(4, 'D'), (5, 'e')"),
  });
  const mirror = { table, writer: "mirror" };
  const opened = await client.writers.openWriter({ ...mirror, keyColumns: ["id"] });
  await client.writers.prepare({
    ...mirror,
    fence: opened.fence,
    epoch: 1n,
    debeziumEvents: [
      '{"op":"u","before":{"id":1},"after":{"id":6,"v":"__debezium_unavailable_value","n":7}}',
    ],
    evolveSchema: true,
  });
}
await client.tables.createTable({ table: "dropped.t", schema: "id bigint" });
await client.tables.dropTable({ table: "dropped.t", purge: true });
client.close();
await server.close();
execFileSync("tar", [
  "--create",
  "--gzip",
  "--owner=0",
  "--group=0",
  "--numeric-owner",
  "--file",
  process.argv[2],
  "--directory",
  warehouse,
  ".",
]);
await rm(folder, { recursive: true });
