// Usage: soak.js [MINUTES [PAUSE_MS]]
// Two real coordinators write the same tables, with no lease between them. One is killed again and again. The
// other lives throughout, and its memory must level off. In the end, other readers must find the expected rows.
import { randomInt, randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { timestampNow } from "@bufbuild/protobuf/wkt";
import { Coordinator } from "./soak/coordinator.js";
import { SoakTable } from "./soak/table.js";

const [minutes = 20, pauseMs = 100] = process.argv.slice(2).map(Number);
if (!(minutes > 0 && pauseMs >= 1)) {
  console.error("Usage: soak.js [MINUTES [PAUSE_MS]]");
  process.exit(2);
}
const KILL_INTERVAL_MS = 60_000;
const MAINTENANCE_INTERVAL_MS = 10_000;
const MEMORY_SAMPLES = 120;
const SAMPLES_IN_A_REPORT = 5;
const CALL_TIMEOUT_MS = 120_000;
const MAX_TRIES = 20;
/** The last quarter's median may pass the third's by this factor. Caches fill during the first half. */
const MAX_GROWTH = 1.15;
/** In a run of an hour they are full long before, and resident memory is held to more. */
const MAX_RESIDENT_GROWTH = minutes >= 60 ? 1.05 : MAX_GROWTH;

const MERGE_ON_READ = { "write.update.mode": "merge-on-read", "write.delete.mode": "merge-on-read" };
const DELTA_LOG = { "delta.logRetentionDuration": "interval 2 minutes" };
const DEFINITIONS = [
  { name: "soak.delta_copy", format: "delta", properties: DELTA_LOG },
  {
    name: "soak.delta_vectors",
    format: "delta",
    properties: { ...DELTA_LOG, "delta.enableDeletionVectors": "true" },
  },
  { name: "soak.iceberg_copy", format: "iceberg", properties: {} },
  { name: "soak.iceberg_positions", format: "iceberg", properties: MERGE_ON_READ },
];

const folder = await realpath(await mkdtemp(join(tmpdir(), "lakegate-soak-")));
const coordinators = [0, 1].map(
  (index) => new Coordinator(join(folder, "warehouse"), join(folder, `scratch-${index}`)),
);
const [survivor, victim] = coordinators;
const tally = { calls: 0, resends: 0, replayed: 0, conflicts: 0, kills: 0 };
const samples = [];
const ended = new AbortController();
setMaxListeners(0, ended.signal);

async function send(service, method, request) {
  const [id, firstSentAt] = [service === "statements" ? { requestId: randomUUID() } : {}, timestampNow()];
  tally.calls++;
  for (let tries = 1; ; tries++, tally.resends++) {
    const { client } = tries === 1 ? coordinators[randomInt(2)] : survivor;
    try {
      const message = { ...request, ...id, ...(tries > 1 && { firstSentAt }) };
      const reply = await client[service][method](message, { timeoutMs: CALL_TIMEOUT_MS });
      if (reply.replayed) tally.replayed++;
      return reply;
    } catch (error) {
      if (error.code === "ABORTED") tally.conflicts++;
      if (!["UNAVAILABLE", "CANCELLED"].includes(error.code) || tries === MAX_TRIES) throw error;
    }
  }
}

async function repeat(meanPauseMs, work) {
  const pause = () =>
    sleep(meanPauseMs * (0.5 + Math.random()), true, { signal: ended.signal }).catch(() => false);
  while (await pause()) await work();
}

async function sampleMemory() {
  const { resident, heap } = await survivor.memory();
  if (samples.push({ resident, heap }) % SAMPLES_IN_A_REPORT === 0)
    console.log(
      `${tally.calls} calls: ${Math.round(resident)} MiB resident, ${Math.round(heap)} MiB of heap`,
    );
}

async function killVictim() {
  await victim.kill();
  tally.kills++;
  await victim.start();
}

function assertLevelMemory() {
  const growing = Object.keys(samples[0]).filter((kind) => {
    const medians = [0, 1, 2, 3].map((quarter) => {
      const part = samples.slice((quarter * samples.length) / 4, ((quarter + 1) * samples.length) / 4);
      return Math.round(
        part.map((sample) => sample[kind]).sort((left, right) => left - right)[part.length >> 1],
      );
    });
    console.log(`${kind} memory, median of each quarter: ${medians.join(", ")} MiB`);
    return !(medians[3] <= (kind === "resident" ? MAX_RESIDENT_GROWTH : MAX_GROWTH) * medians[2]);
  });
  if (growing.length > 0) throw new Error(`memory does not level off: ${growing}`);
}

try {
  for (const coordinator of coordinators) await coordinator.start();
  const tables = DEFINITIONS.map((definition) => new SoakTable(definition, send));
  for (const table of tables) await table.create();
  setTimeout(() => ended.abort(), minutes * 60_000).unref();
  const writes = ["increment", "incrementInTransaction", "replaceToken", "commitEpoch"];
  await Promise.all([
    ...tables.flatMap((table) => writes.map((write) => repeat(pauseMs, () => table[write]()))),
    ...tables.map((table) => repeat(MAINTENANCE_INTERVAL_MS, () => table.maintain())),
    repeat(KILL_INTERVAL_MS, killVictim),
    repeat((minutes * 60_000) / MEMORY_SAMPLES, sampleMemory),
  ]);
  console.log(tally);
  for (const table of tables)
    console.log(`${table.name} holds the expected rows at version ${await table.verify()}`);
  assertLevelMemory();
  const errors = coordinators.flatMap((coordinator) => coordinator.errors);
  if (errors.length > 0) throw new Error(`the coordinators logged errors:\n${errors.join("\n")}`);
} catch (error) {
  console.error(error, `\nThe warehouse is kept in ${folder}`);
  process.exitCode = 1;
} finally {
  ended.abort();
  for (const coordinator of coordinators) await coordinator.kill();
}
if (!process.exitCode) await rm(folder, { recursive: true, force: true });
process.exit();
