import { readdir, readFile } from "node:fs/promises";
import { afterAll, expect, test } from "vitest";
import { type Scenario, scenarioOf } from "./scenario.ts";
import { describeFailure, openMachine, simulate } from "./simulate.ts";
import { FAULTS } from "./world/faults.ts";

const FIXED_RUNS = { model: 100, real: 5 };
/** The first few run twice, and must give the same trace. */
const REPEATED_RUNS = { model: 10, real: 1 };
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
    "transact",
    "getVersions",
  ].map((method) => `${method} ok`),
];

const machine = await openMachine();
afterAll(() => machine.close());

/** Gives the answers and the faults that occurred. */
async function runSeeds(rewriter: Scenario["rewriter"]): Promise<string[]> {
  const failures: string[] = [];
  const occurred = new Set<string>();
  const traces = new Set<string>();
  for (let seed = 1; seed <= FIXED_RUNS[rewriter]; seed++) {
    const report = await simulate(scenarioOf(seed, rewriter), machine);
    for (const what of report.counts.keys()) occurred.add(what);
    if (report.violations.length > 0)
      failures.push(await describeFailure(`seed ${seed} ${rewriter}`, report));
    if (seed > REPEATED_RUNS[rewriter]) continue;
    expect((await simulate(scenarioOf(seed, rewriter), machine)).trace()).toEqual(report.trace());
    traces.add(report.trace().join());
  }
  expect(failures).toEqual([]);
  expect(traces.size).toBe(REPEATED_RUNS[rewriter]);
  return [...occurred];
}

test("seeds on the model rewriter break no rule, and replay", async () => {
  expect(await runSeeds("model")).toEqual(expect.arrayContaining(MUST_OCCUR));
});

test.each([
  [62323, "an epoch that read the table does not commit across a rename that made no version"],
  [70651, "a redirect does not hide what became of an epoch"],
  [77679, "a try that is refused for a change of definition stops the tries before it"],
])("seed %i: %s", async (seed) => {
  expect((await simulate(scenarioOf(seed, "model"), machine)).violations).toEqual([]);
});

test("the checker imports nothing from the product, or from the rest of the simulation", async () => {
  const folder = new URL("checker/", import.meta.url);
  for (const name of await readdir(folder))
    expect(await readFile(new URL(name, folder), "utf8"), name).not.toMatch(/"\.\.\//);
});

test("seeds on the real rewriter break no rule, and replay", async () => {
  await runSeeds("real");
});
