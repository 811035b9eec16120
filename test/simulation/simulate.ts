import { mkdtemp, realpath, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Database } from "../../lib/duckdb/database.ts";
import { type Machine, type Report, Run } from "./run.ts";
import type { Scenario } from "./scenario.ts";
import { ACTIVITIES, activitiesOn } from "./workload/activities.ts";
import { randomFaults } from "./world/faults.ts";

export async function openMachine(): Promise<Machine & { close(): Promise<void> }> {
  const scratchFolder = await realpath(await mkdtemp(join(tmpdir(), "lakegate-simulation-")));
  // With more threads, the order of rows in a file would differ from run to run.
  const database = await Database.open({ allowedFolders: [scratchFolder], threads: 1 });
  const close = () => database.close().then(() => rm(scratchFolder, { recursive: true, force: true }));
  return { database, scratchFolder, close };
}

/** Lets the scenario's clients loose on its tables. */
export function simulate(scenario: Scenario, machine: Machine): Promise<Report> {
  const run = new Run(scenario, machine);
  const act = async (_: unknown, index: number) => {
    const side = run.sides[index % run.sides.length];
    const possible = activitiesOn(side.scenario.variant.format, run.sides.length > 1);
    const activities = scenario.activities.filter((name) => possible.includes(name));
    const client = side.newClient();
    for (let step = 0; step < scenario.stepsPerClient; step++) {
      // Now and then a pause outlasts what a coordinator trusts without asking storage.
      await run.world.scheduler.sleep(client.random.below(client.random.chance(0.05) ? 3_000 : 30));
      if (activities.length > 0) await ACTIVITIES[client.random.pick(activities)](client);
    }
  };
  return run.play({
    faults: randomFaults(run.random.fork(), scenario.faults, scenario.faultRate),
    work: () => Promise.all(Array.from({ length: scenario.clients }, act)),
  });
}

/** What a failed run prints. Its whole trace goes into a file. */
export async function describeFailure(label: string, { violations, trace }: Report): Promise<string> {
  const path = join(tmpdir(), `lakegate-trace-${label.replace(/\W+/g, "-")}.txt`);
  await writeFile(path, [...trace(), ...violations, ""].join("\n"));
  return `${label} violates ${violations[0]} (trace: ${path})`;
}
