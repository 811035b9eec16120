import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { promisify } from "node:util";
import type { Data } from "../data.ts";
import { figure, type Row } from "../report.ts";
import { Server, VECTORS } from "../server.ts";

const KINDS = [
  { name: "Delta, copy-on-write", format: "delta", properties: { "delta.enableDeletionVectors": "false" } },
  { name: "Delta, deletion vectors", format: "delta", properties: VECTORS.delta },
  { name: "Iceberg, copy-on-write", format: "iceberg", properties: {} },
  {
    name: "Iceberg, position deletes",
    format: "iceberg",
    properties: { ...VECTORS.iceberg, "format-version": "2" },
  },
];

interface Measured<Side> {
  readonly kind: string;
  readonly work: string;
  readonly stock: Side & { readonly seconds: number };
  readonly lakegate: Side & { readonly seconds: number };
}

async function inSpark<Side>(
  data: Data,
  command: string,
  shufflePartitions: number,
): Promise<Measured<Side>[]> {
  const run = promisify(execFile);
  await run("bash", ["scripts/install-tools.sh", "spark"]);
  await run("bash", ["scripts/build-spark.sh"]);
  const classPath = [".tools/spark-jars/*", "clients/spark/target/lakegate-spark.jar"]
    .map((path) => resolve(path))
    .join(":");
  const folder = await data.newFolder();
  return Server.during({ warehouse: await data.newFolder() }, async ({ address }) => {
    const env = { ...process.env, SPARK_HOME: undefined };
    const running = run(resolve(".tools/spark/bin/python"), [resolve("bench/peers/spark_sql.py"), command], {
      env,
    });
    running.child.stdin?.end(JSON.stringify({ address, classPath, folder, shufflePartitions, kinds: KINDS }));
    const lines = (await running).stdout.split("\n");
    return lines.filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
  });
}

export async function* sparkContended(data: Data): AsyncIterable<Row> {
  for (const { kind, work, stock, lakegate } of await inSpark<{ aborts: number; commits: number }>(
    data,
    "contended",
    1,
  )) {
    const describe = ({ aborts, commits, seconds }: typeof stock): string =>
      `${figure(commits / seconds)}/s, ${aborts === 0 ? "no abort" : `${aborts} of ${commits + aborts} attempts aborted`}`;
    yield {
      workload: `${kind}: 4 threads' ${work}s on their own keys`,
      lakegate: describe(lakegate),
      comparedWith: `stock Spark: ${describe(stock)}`,
      result: `${figure(stock.seconds / lakegate.seconds)}×`,
      target: "2×, no abort",
      isMet: lakegate.aborts === 0 && stock.seconds >= 2 * lakegate.seconds,
    };
  }
}

export async function* sparkLarge(data: Data): AsyncIterable<Row> {
  for (const { kind, work, stock, lakegate } of await inSpark(data, "large", 4)) {
    yield {
      workload: `${kind}, 5M rows: ${work}`,
      lakegate: `${figure(lakegate.seconds)} s`,
      comparedWith: `stock Spark: ${figure(stock.seconds)} s`,
      result: `${figure(lakegate.seconds / stock.seconds)}× the time`,
      target: "1.2×",
      isMet: lakegate.seconds <= 1.2 * stock.seconds,
    };
  }
}
