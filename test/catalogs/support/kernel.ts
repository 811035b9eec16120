import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import pLimit from "p-limit";
import { type Row, sortRows } from "../../support/python.ts";
import { whenReady } from "../../support/servers.ts";
import { classPath, QUICK_JAVA, type Unity } from "./unity.ts";

/** Delta Kernel with its own client of Unity Catalog. It publishes no commit until it is told to. */
export async function startKernel({ uri, token }: Unity) {
  const jars = classPath("spark-jars/*", "catalogs/hive/spark-jars/*");
  const child = spawn("java", [...QUICK_JAVA, "-classpath", jars, "UnityKernel", uri], {
    env: { PATH: process.env.PATH, TOKEN: token },
  });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const { output, stop } = await whenReady(child, async () => true);
  const inTurn = pLimit(1);
  const ask = (call: string, table: string, more = {}) =>
    inTurn(async () => {
      child.stdin.write(`${JSON.stringify({ call, table, ...more })}\n`);
      for (;;) {
        const { value, done } = await lines.next();
        if (done) throw new Error(`Delta Kernel has ended:\n${output()}`);
        if (!value.startsWith("reply ")) continue;
        const { result, error } = JSON.parse(value.slice("reply ".length));
        if (error) throw new Error(error);
        return result;
      }
    });
  return {
    stop,
    /** An empty table of `id bigint, v string`. Gives its folder. */
    create: async (table: string, properties = {}) =>
      fileURLToPath(await ask("create", table, { properties })),
    /** After a lost race it starts anew, as its job would. */
    async append(table: string, [id, v]: Row): Promise<void> {
      for (;;) {
        try {
          return await ask("append", table, { id, v });
        } catch (error) {
          if (!/conflict=true|Concurrent/.test(error.message)) throw error;
        }
      }
    },
    /** It rewrites the row's file. */
    delete: (table: string, id: number) => ask("delete", table, { id }),
    publish: (table: string) => ask("publish", table),
    rows: async (table: string) => sortRows(await ask("rows", table)),
  };
}
