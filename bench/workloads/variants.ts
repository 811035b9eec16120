import { strictEqual } from "node:assert";
import { copyFile, readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Data } from "../data.ts";
import { figure, type Row } from "../report.ts";
import { Server } from "../server.ts";

const ROWS = 200_000;
const EVENT = `{id: range, kind: ['view', 'click', 'buy'][range % 3 + 1], user: {name: md5(range::VARCHAR), age: range % 90},
  price: (range % 10000 / 100)::DECIMAL(9,2), tags: ['a', 'b' || range % 100]}`;

/** The same events as variants and as JSON in a string, on Delta. */
export async function* variants(data: Data): AsyncIterable<Row> {
  const fileOf = (value: string) => data.file(`SELECT range AS id, ${value} AS v FROM range(${ROWS})`);
  const [texts, shredded] = [await fileOf(`to_json(${EVENT})::VARCHAR`), await fileOf(`${EVENT}::VARIANT`)];
  const costs = await Server.during({ warehouse: await data.newFolder() }, async (server) => {
    const { statements, tables } = server.client;
    const cpuOf = async (call: () => Promise<unknown>) => (await server.measure([[call]])).cpuMs;
    const remove = (table: string, where: string) =>
      cpuOf(async () => strictEqual((await statements.delete({ table, where })).rowsDeleted, 1n));
    const costsOf = async (type: string, where: string) => {
      const { name: table, location } = await server.table("delta", [], {}, `id bigint, v ${type}`);
      await copyFile(texts, join(location, "rows"));
      const rows = { source: { case: "stagedPath", value: "rows" } } as const;
      return {
        "append from JSON": await cpuOf(() => statements.append({ table, rows })),
        scan: await cpuOf(async () => {
          for await (const _ of tables.scan({ table }));
        }),
        "DELETE of one row in each row group, by id": await cpuOf(() =>
          statements.delete({ table, where: "id % 1000 = 1" }),
        ),
        "DELETE of one row, by a field": await remove(table, where),
      };
    };
    const asString = () => costsOf("string", `startswith(v, '{"id":7,')`);
    const asVariant = () => costsOf("variant", "v:id::int = 7");
    await asString();
    await asVariant();
    const [plain, ours] = [await asString(), await asVariant()];
    const properties = { "delta.enableVariantShredding": "true" };
    const { name: table } = await server.table("delta", [shredded], properties, "id bigint, v variant");
    const first = await cpuOf(() => statements.delete({ table, where: "id % 1000 = 1" }));
    return [
      ...Object.entries(ours).map(
        ([name, cpuMs]) => [name, cpuMs, plain[name as keyof typeof plain]] as const,
      ),
      [
        "the first rewrite of a shredded file",
        first,
        plain["DELETE of one row in each row group, by id"],
      ] as const,
    ];
  });
  for (const [name, cpuMs, plainMs] of costs) {
    yield {
      workload: `Delta, ${figure(ROWS)} variants of 7 fields: ${name}`,
      lakegate: `${figure(cpuMs)} ms CPU`,
      comparedWith: `as strings: ${figure(plainMs)} ms CPU`,
      result: `${figure(cpuMs / plainMs)}× the CPU, ${figure((cpuMs * 1000) / ROWS)} µs a row`,
      target: "none",
      isMet: true,
    };
  }
}

const documents = (rows: number, items: number, item: string): string =>
  `SELECT range AS id, '{"id":' || range || ',"items":' || items || '}' AS v
  FROM range(${rows}), (SELECT to_json(list(${item}))::VARCHAR AS items FROM range(${items}))`;
const LARGE = {
  "1,000 variants of 90 KB": documents(1_000, 1_500, "{n: range, name: md5(range::VARCHAR), sold: true}"),
  "2 variants of 14 MB": documents(2, 2_000_000, "range % 900000"),
};
const CASES = Object.entries(LARGE).flatMap(([name, query]) => [
  { name, query, type: "variant", path: "v" },
  {
    name: `${name} in a struct`,
    query: `SELECT id, {x: v} AS v FROM (${query})`,
    type: "struct<x: variant>",
    path: "v.x",
  },
]);

/** How long others wait while one caller works on large variants, in a process that has its rewriter. */
export async function* largeVariants(data: Data): AsyncIterable<Row> {
  const small = await readFile(await data.file("SELECT 1::BIGINT AS id, '1' AS v"));
  for (const { name, query, type, path } of CASES) {
    const file = await data.file(query, undefined, 2_048);
    yield await Server.during({ warehouse: await data.newFolder() }, async (server) => {
      const { statements, tables } = server.client;
      const tableOf = (type: string) => server.table("delta", [], {}, `id bigint, v ${type}`);
      const appender = async (type: string) => {
        const { name: table } = await tableOf(type);
        const append = () =>
          statements.append({ table, rows: { source: { case: "parquet", value: small } } });
        await append();
        return append;
      };
      const [toStrings, toVariants] = [await appender("string"), await appender("variant")];
      const large = await tableOf(type);
      const table = large.name;
      await copyFile(file, join(large.location, "rows"));
      const work = async () => {
        await statements.append({ table, rows: { source: { case: "stagedPath", value: "rows" } } });
        for await (const _ of tables.scan({ table }));
        const readVersion = await server.version(large);
        await statements.update({ table, where: "id = 0", set: { id: "-1" } });
        // It is checked row by row against that update, and rebased.
        const { rowsDeleted } = await statements.delete({
          table,
          where: `variant_get(${path}, '$.id', 'int') = 1`,
          readVersion,
        });
        strictEqual(rowsDeleted, 1n);
      };
      const started = performance.now();
      const working = work();
      const [loopMs = 0, stringsMs = 0, variantsMs = 0] = await Promise.all(
        [undefined, toStrings, toVariants].map((call) => server.longestWaitDuring(() => working, call)),
      );
      const wallMs = performance.now() - started;
      return {
        workload: `Delta, ${name}: append, scan, UPDATE, and a DELETE by a field that is rebased`,
        lakegate: `${figure(wallMs)} ms, ${figure((await server.usage()).peakMb)} MiB`,
        comparedWith: `the slowest append to another table: ${figure(stringsMs)} ms, and with variants ${figure(variantsMs)} ms`,
        result: `the event loop's longest wait is ${figure(loopMs)} ms, ${figure((100 * loopMs) / wallMs)}% of the time`,
        target: "none",
        isMet: true,
      };
    });
  }
}
