import { readdir, readFile } from "node:fs/promises";
import { afterAll, expect, test } from "vitest";
import { narrowing, type Scenario, scenarioOf } from "./scenario.ts";
import { describeFailure, openMachine, simulate } from "./simulate.ts";
import { FAULTS } from "./world/faults.ts";

const { LAKEGATE_SEED, LAKEGATE_RUNS, LAKEGATE_MAX_FAILURES = "5" } = process.env;
const PROGRESS_INTERVAL = 250;
const FIXED_RUNS = { model: 100, real: 5 };
/** If the fixed seeds no longer bring one of these about, they prove less than they seem to. */
const MUST_OCCUR = [
  ...FAULTS,
  ...["CONCURRENT_APPEND", "CONCURRENT_DELETE_READ", "CONCURRENT_DELETE_DELETE"].map(
    (reason) => `commit ${reason}`,
  ),
  ...["hang-up", "commit rebased", "commit replayed", "commit OUTCOME_UNKNOWN", "prepare WRITER_FENCED"],
  ...["commit METADATA_CHANGED", "commit REDIRECT_IN_PROGRESS", "restCommit CONCURRENT_TRANSACTION"],
  ...[
    "commitPrepared",
    "abortPrepared",
    "optimize",
    "vacuum",
    "restore",
    "alterTable",
    "restCommit",
    "setRedirect",
    "moveTable",
  ].map((method) => `${method} ok`),
];

const machine = await openMachine();
afterAll(() => machine.close());

async function runSeeds(rewriter: Scenario["rewriter"]) {
  const first = Number(LAKEGATE_SEED ?? 1);
  const runs = Number(LAKEGATE_RUNS ?? (LAKEGATE_SEED ? 1 : FIXED_RUNS[rewriter]));
  expect(Number.isInteger(first) && runs >= 1, "LAKEGATE_SEED and LAKEGATE_RUNS are whole numbers").toBe(
    true,
  );
  const failures: string[] = [];
  const counts: Record<string, number> = {};
  for (let seed = first; seed < first + runs && failures.length < Number(LAKEGATE_MAX_FAILURES); seed++) {
    const report = await simulate({ ...scenarioOf(seed, rewriter), ...narrowing() }, machine);
    for (const [what, count] of report.counts) counts[what] = (counts[what] ?? 0) + count;
    if (report.violations.length > 0) {
      failures.push(await describeFailure(`LAKEGATE_SEED=${seed} ${rewriter}`, report));
      console.log(failures.at(-1));
    }
    const done = seed - first + 1;
    if (done % PROGRESS_INTERVAL === 0) console.log(`${done} of ${runs} seeds, ${failures.length} failed`);
  }
  if (LAKEGATE_RUNS)
    console.log(
      Object.entries(counts)
        .map(([what, count]) => `${what}: ${count}`)
        .sort()
        .join("\n"),
    );
  if (failures.length > 0) throw new Error(`\n${failures.join("\n")}`);
  return counts;
}

test("seeds on the model rewriter break no rule", async () => {
  const counts = await runSeeds("model");
  if (!LAKEGATE_SEED && !LAKEGATE_RUNS)
    expect(Object.keys(counts)).toEqual(expect.arrayContaining(MUST_OCCUR));
});

test.each([
  ["model", [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]],
  ["real", [1]],
] as const)("a seed gives the same trace twice with the %s rewriter", async (rewriter, seeds) => {
  const traces = new Set<string>();
  for (const seed of seeds) {
    const { trace } = await simulate(scenarioOf(seed, rewriter), machine);
    expect((await simulate(scenarioOf(seed, rewriter), machine)).trace).toEqual(trace);
    traces.add(trace.join());
  }
  expect(traces.size).toBe(seeds.length);
});

test("the checker imports nothing from the product, or from the rest of the simulation", async () => {
  const folder = new URL("checker/", import.meta.url);
  for (const name of await readdir(folder))
    expect(await readFile(new URL(name, folder), "utf8"), name).not.toMatch(/"\.\.\//);
});

test("seeds on the real rewriter break no rule", async () => {
  await runSeeds("real");
});
