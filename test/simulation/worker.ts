import { type Scenario, scenarioOf } from "./scenario.ts";
import { describeFailure, openMachine, simulate } from "./simulate.ts";

// One process of a long run. It says when it is ready, and then runs each seed that it is sent.

const machine = await openMachine();

/** What takes the place of each seed's own choice. */
function narrowing(): Partial<Scenario> {
  const { LAKEGATE_ACTIVITIES: activities, LAKEGATE_FAULTS: faults } = process.env;
  return {
    ...(activities && { activities: activities.split(","), writesFieldIds: true }),
    ...(faults === "none" && { faults: [], hangUpRate: 0 }),
  } as Partial<Scenario>;
}

process.on("message", async ({ seed, rewriter }: Pick<Scenario, "seed" | "rewriter">) => {
  const report = await simulate({ ...scenarioOf(seed, rewriter), ...narrowing() }, machine);
  const failure =
    report.violations.length > 0 ? await describeFailure(`seed ${seed} ${rewriter}`, report) : undefined;
  process.send?.({ failure, counts: [...report.counts] });
});
process.on("disconnect", () => machine.close());
process.send?.({});
