import { mkdtemp, realpath, rm } from "node:fs/promises";
import { cpus, tmpdir, totalmem } from "node:os";
import { join } from "node:path";
import { Data } from "./data.ts";
import { peer } from "./peer.ts";
import { formatRow, HEADER } from "./report.ts";
import { commits, longHistory, slowStorage } from "./workloads/commits.ts";
import { consoleHistory, consoleTables, storedConflicts } from "./workloads/console.ts";
import { contention, drawChart } from "./workloads/contention.ts";
import { growth } from "./workloads/growth.ts";
import { objectStore } from "./workloads/object-store.ts";
import { largeOrc, orcDeletes } from "./workloads/orc.ts";
import { onePartition } from "./workloads/partitions.ts";
import { farBehind, hotRow, wideMerges } from "./workloads/read-versions.ts";
import { largeFile, largeStatements, wideUpdate } from "./workloads/rewrites.ts";
import { manyFiles, manyTables } from "./workloads/scale.ts";
import { appendAmongScans, changeStream, idleScans } from "./workloads/scans.ts";
import { longRows, smallFiles } from "./workloads/shapes.ts";
import { sparkContended, sparkLarge } from "./workloads/spark.ts";
import { transactions } from "./workloads/transactions.ts";
import { idleTables, upkeep } from "./workloads/upkeep.ts";
import { largeVariants, variants } from "./workloads/variants.ts";

const WORKLOADS = {
  commits,
  slowStorage,
  longHistory,
  contention,
  wideMerges,
  farBehind,
  hotRow,
  transactions,
  largeStatements,
  wideUpdate,
  largeFile,
  smallFiles,
  longRows,
  variants,
  largeVariants,
  orcDeletes,
  largeOrc,
  objectStore,
  manyFiles,
  onePartition,
  manyTables,
  consoleTables,
  consoleHistory,
  storedConflicts,
  upkeep,
  idleTables,
  growth,
  idleScans,
  appendAmongScans,
  changeStream,
  sparkContended,
  sparkLarge,
};
const CHART = "docs/throughput.svg";

const known = [...Object.keys(WORKLOADS), "chart"];
const asked = process.argv.length > 2 ? process.argv.slice(2) : known;
if (asked.some((name) => !known.includes(name))) {
  console.error(`Usage: npm run bench -- [${known.join(" | ")}]...`);
  process.exit(2);
}

const folder = await realpath(await mkdtemp(join(tmpdir(), "lakegate-bench-")));
try {
  const peers = Object.entries(await peer<Record<string, string>>("versions")).map((each) => each.join(" "));
  const machine = `${cpus().length} cores (${cpus()[0]?.model}), ${Math.round(totalmem() / 2 ** 30)} GiB`;
  console.log(`${machine}; Node ${process.versions.node}, ${peers.join(", ")}.\n\n${HEADER}`);
  const data = await Data.open(folder);
  for (const [name, workload] of Object.entries(WORKLOADS)) {
    if (asked.includes(name)) for await (const row of workload(data)) console.log(formatRow(row));
  }
  if (asked.includes("chart")) await drawChart(data, CHART);
} finally {
  await rm(folder, { recursive: true, force: true });
}
