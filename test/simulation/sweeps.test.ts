import { afterAll, describe, expect, test } from "vitest";
import { Run } from "./run.ts";
import { scenarioOf, VARIANTS, type Variant } from "./scenario.ts";
import { describeFailure, openMachine } from "./simulate.ts";
import type { Activity } from "./workload/activities.ts";
import { among } from "./workload/choices.ts";
import type { Client } from "./workload/client.ts";
import { files } from "./workload/epochs.ts";
import { optimize, vacuum } from "./workload/maintenance.ts";
import { appendOf, deleteOf, having } from "./workload/statements.ts";
import { entryOf, otherSideOf, transactionOf } from "./workload/transactions.ts";
import { Holder } from "./workload/writers.ts";
import { FAULTS, type Fault, type Operation, takesSpace } from "./world/faults.ts";

const IS_FULL = process.env.LAKEGATE_SWEEP === "full";
const READS = ["read", "stat", "list", "borrow", "run"];
const ROWS = [20, 21, 22].map((id) => ({ id, p: 0, v: 0 }));

const machine = await openMachine();
afterAll(() => machine.close());

interface Subject {
  readonly properties?: Record<string, string>;
  readonly activities?: Activity[];
  prepare?(client: Client): Promise<unknown>;
  work(client: Client): Promise<unknown>;
  /** Whether the work has done its job, which it must have once it is repeated without a fault. */
  isDone(run: Run): boolean;
}

const append = (client: Client) => client.write(appendOf(client.run, ROWS));
const holds = ({ table }: Run, id: number) => table.observer.newest.rows.some((row) => row.id === id);
const namesIn = ({ world, table }: Run) => world.disk.below(table.location).map(([name]) => name);

async function appendAndDelete(client: Client): Promise<void> {
  await append(client);
  await client.write(deleteOf(among("id", [20])));
}

const SUBJECTS: Record<string, Subject> = {
  commit: { work: append, isDone: (run) => holds(run, 20) },
  rebase: {
    prepare: (client) => appendAndDelete(client).then(() => optimize(client)),
    work: (client) =>
      client.write(
        having(deleteOf(among("id", [21])), client.run.table.observer.versions[3], "serializable"),
      ),
    isDone: (run) => !holds(run, 21) && holds(run, 22),
  },
  "transaction across tables": {
    activities: ["across"],
    work(client) {
      const { run } = client;
      const [ours, theirs] = [run, otherSideOf(run)].map((side) =>
        entryOf(side, [appendOf(side, ROWS), deleteOf(among("id", [21]))]),
      );
      return client.write(transactionOf(run, ours, theirs));
    },
    isDone: ({ sides }) => sides.every((side) => holds(side, 20)),
  },
  epoch: {
    async work(client) {
      const holder = new Holder(client, "loader");
      const prepare = () => holder.prepare((name) => files(client.run, client.random, name));
      if ((await holder.open()) && (await prepare())) await holder.commitAll();
    },
    isDone: (run) => run.writers.landed("loader").length > 0,
  },
  checkpoint: {
    properties: { "delta.checkpointInterval": "3" },
    // The checkpoint is written after the reply.
    work: (client) => append(client).then(() => client.run.world.scheduler.sleep(1_000)),
    isDone: (run) => namesIn(run).some((name) => name.endsWith(".checkpoint.parquet")),
  },
  optimize: {
    prepare: appendAndDelete,
    work: optimize,
    isDone: ({ table }) => table.observer.newest.files.length < table.observer.versions[4].files.length,
  },
  vacuum: {
    prepare: (client) => appendAndDelete(client).then(() => optimize(client)),
    work: vacuum,
    isDone: (run) =>
      namesIn(run)
        .filter((name) => /\.(parquet|bin|puffin)$/.test(name))
        .every((name) => run.table.observer.newest.needs.has(`${run.table.location}/${name}`)),
  },
};

/** Runs the subject with one fault at its call number `index`, and gives the calls that it made. */
async function strike(
  subject: Subject,
  variant: Variant,
  index: number,
  fault?: Fault,
): Promise<Operation[]> {
  const properties = { ...variant.properties, ...subject.properties };
  // The second replica takes no part until the end, when it must find the table in storage.
  const fixed = {
    partitionBy: undefined,
    skewsMs: [0, 0],
    retentionMs: 0,
    hangUpRate: 0,
    activities: subject.activities ?? [],
  };
  const run = new Run({ ...scenarioOf(1, "model"), ...fixed, variant, properties }, machine);
  const client = run.newClient();
  const calls: Operation[] = [];
  const report = await run.play({
    async prepare() {
      await subject.prepare?.(client);
      if (subject.isDone(run)) run.violations.push("simulation: there is nothing to do");
    },
    faults: (operation) => (calls.push(operation) - 1 === index ? fault : undefined),
    work: () => subject.work(client),
    async afterwards() {
      if (fault && !subject.isDone(run)) await subject.work(client);
      if (!subject.isDone(run)) run.violations.push("live: the work does not get done");
    },
  });
  if (report.violations.length > 0)
    throw new Error(await describeFailure(`${fault} at call ${index}`, report));
  if (fault) expect(report.counts.get(fault)).toBe(1);
  return calls;
}

/** Conditional writes decide, so they get the most. */
function faultsFor(call: Operation): readonly Fault[] {
  const { verb } = call;
  if (IS_FULL) return FAULTS;
  if (verb === "create") return FAULTS.filter((fault) => !fault.startsWith("stall"));
  return READS.includes(verb) ? ["fail"] : [takesSpace(call) ? "full-disk" : "fail", "land-late"];
}

describe.each(VARIANTS.filter(({ name }) => IS_FULL || name.endsWith("vectors")))("$name", (variant) => {
  const names = Object.keys(SUBJECTS).filter((name) => name !== "checkpoint" || variant.format === "delta");
  test.each(names)("%s survives a fault at each of its calls", async (name) => {
    const calls = await strike(SUBJECTS[name], variant, -1);
    expect(calls.map(({ verb }) => verb)).toContain("create");
    for (const [index, call] of calls.entries()) {
      for (const fault of faultsFor(call)) await strike(SUBJECTS[name], variant, index, fault);
    }
  });
});
