import { afterAll, expect, test } from "vitest";
import { type Scenario, scenarioOf } from "./scenario.ts";
import { describeFailure, openMachine, simulate } from "./simulate.ts";

const { LAKEGATE_SEED, LAKEGATE_RUNS, LAKEGATE_MAX_FAILURES = "5" } = process.env;
const FIXED_RUNS = { model: 300, real: 10 };

const machine = await openMachine();
afterAll(() => machine.close());

/** What takes the place of each seed's own choice. */
function narrowing(): Partial<Scenario> {
  const { LAKEGATE_ACTIVITIES: activities, LAKEGATE_FAULTS: faults } = process.env;
  return {
    ...(activities && { activities: activities.split(",") }),
    ...(faults === "none" && { faults: [], hangUpRate: 0 }),
  } as Partial<Scenario>;
}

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
    if (report.violations.length > 0)
      failures.push(await describeFailure(`LAKEGATE_SEED=${seed} ${rewriter}`, report));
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
  await runSeeds("model");
});

test("seeds on the real rewriter break no rule", async () => {
  await runSeeds("real");
});
