import { strictEqual } from "node:assert";
import { copyFile } from "node:fs/promises";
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
    await asString();
    const [plain, ours] = [await asString(), await costsOf("variant", "v:id::int = 7")];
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
