import { deepStrictEqual } from "node:assert";
import { readFile } from "node:fs/promises";
import { type Checksum, type Data, rowsOf } from "../data.ts";
import { peer } from "../peer.ts";
import { FORMAT_NAMES, figure, type Row } from "../report.ts";
import { FORMATS, type Run, Server } from "../server.ts";
import { onLakegate } from "../statements.ts";

const ROWS_EACH = 5;
const WHERE = `id % ${ROWS_EACH} = 1`;
const FEED = { "delta.enableChangeDataFeed": "true" };

export async function* smallFiles(data: Data): AsyncIterable<Row> {
  const workloadOf = async (partitions: number) => {
    const rows = rowsOf(`SELECT range AS id FROM range(${partitions * ROWS_EACH})`);
    return {
      file: await data.file(`SELECT *, id // ${ROWS_EACH} AS part FROM (${rows})`),
      expected: await data.checksum(`FROM (${rows}) WHERE NOT ${WHERE}`),
    };
  };
  const [few, many] = [await workloadOf(1_000), await workloadOf(10_000)];
  const onOurs = async (
    server: Server,
    { file, expected }: typeof few,
    properties: Record<string, string>,
  ): Promise<Run> => {
    const table = await server.table(
      "delta",
      [],
      properties,
      "id bigint, val bigint, payload string, part bigint",
      ["part"],
    );
    const rows = { source: { case: "parquet", value: await readFile(file) } } as const;
    await server.client.statements.append({ table: table.name, rows });
    return onLakegate(
      server,
      table,
      { files: [], statements: [{ kind: "delete", where: WHERE, value: 1 }], expected },
      1,
    );
  };
  for (const [name, properties] of [
    ["", {}],
    [", with a change feed", FEED],
  ] as const) {
    const args = { root: await data.newFolder(), file: few.file, where: WHERE, properties };
    const theirs = await peer<{ cpuMs: number; checksum: Checksum }>("delete_in_partitions", args);
    deepStrictEqual(theirs.checksum, few.expected, "the peer's rows");
    const [ours, tenfold] = await Server.during({ warehouse: await data.newFolder() }, async (server) => {
      await onOurs(server, few, properties);
      return [await onOurs(server, few, properties), await onOurs(server, many, properties)] as const;
    });
    yield {
      workload: `Delta: DELETE of one row in each of 1,000 partitions of 5 rows${name}`,
      lakegate: `${figure(ours.cpuMs)} ms CPU`,
      comparedWith: `delta-rs: ${figure(theirs.cpuMs)} ms CPU`,
      result: `${figure(ours.cpuMs / theirs.cpuMs)}× the CPU`,
      target: "2×",
      isMet: ours.cpuMs <= 2 * theirs.cpuMs,
    };
    yield {
      workload: "The same in 10,000 partitions",
      lakegate: `${figure(tenfold.cpuMs)} ms CPU`,
      comparedWith: `1,000: ${figure(ours.cpuMs)} ms CPU`,
      result: `${figure(tenfold.cpuMs / ours.cpuMs)}× the CPU`,
      target: "in step: 15×",
      isMet: tenfold.cpuMs <= 15 * ours.cpuMs,
    };
  }
}

export async function* longRows(data: Data): AsyncIterable<Row> {
  const payload = "array_to_string(list_transform(range(2880), lambda part: md5(id || ' ' || part)), '')";
  const ids = "SELECT range AS id FROM range(3000)";
  const file = await data.file(
    `SELECT id, 0::BIGINT AS val, ${payload} AS payload FROM (${ids})`,
    undefined,
    3000,
  );
  const workload = {
    files: [file],
    statements: [
      { kind: "update", where: "id % 2 = 0", value: 1 },
      { kind: "delete", where: "id % 10 = 0", value: 2 },
    ] as const,
    expected: await data.checksum(`SELECT id, 1 - id % 2 AS val FROM (${ids}) WHERE id % 10 <> 0`),
  };
  for (const format of FORMATS) {
    const [{ wallMs }, { peakMb }] = await Server.during(
      { warehouse: await data.newFolder() },
      async (server) =>
        [
          await onLakegate(server, await server.table(format, [file]), workload, 1),
          await server.usage(),
        ] as const,
    );
    yield {
      workload: `${FORMAT_NAMES[format]}: UPDATE and DELETE in 3,000 rows of 90 KB`,
      lakegate: `${figure(wallMs / 1000)} s`,
      comparedWith: "",
      result: `${figure(peakMb)} MiB resident at most`,
      target: "works with default settings",
      isMet: true,
    };
  }
}
