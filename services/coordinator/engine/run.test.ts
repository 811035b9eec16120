import { expect, test } from "vitest";
import { deferred } from "../../../lib/deferred.ts";
import { systemEnvironment } from "../../../lib/environment.ts";
import { LakegateError } from "../../../lib/errors.ts";
import { parsePredicate } from "../../../lib/expression/parse.ts";
import { createLogger } from "../../../lib/telemetry/logger.ts";
import { Metrics } from "../../../lib/telemetry/metrics.ts";
import { DeltaTable, pathsOf } from "../../../test/support/delta.ts";
import { predicateRead } from "../rules/tiers.ts";
import { NO_FRAGMENTS, transactionOn } from "../rules/transaction.ts";
import { run } from "./run.ts";
import { newJob, Table } from "./table.ts";

/** The engine on a real Delta log, with no rewriter: files are named after their only id, and hold nothing. */
async function start() {
  const stored = await DeltaTable.create("id bigint", { "lakegate.conflict.tier": "statistics" });
  const context = {
    storage: stored.storage,
    environment: systemEnvironment,
    metrics: new Metrics(),
    logger: createLogger("silent"),
  };
  const open = async () => {
    const log = stored.format.open(stored);
    const table = new Table(context, "test.t", log, await log.latest());
    return Object.assign((operation) => run(newJob(table, new AbortController().signal), operation), {
      table,
    });
  };
  const [here, elsewhere] = [await open(), await open()];
  const { fields, spec } = here.table.head.layout;
  async function file(id: number) {
    await stored.storage.put(`${stored.location}/${id}`, Buffer.from("x"));
    const columns = new Map([[fields[0].id, { min: BigInt(id), max: BigInt(id), nullCount: 0 }]]);
    return { path: String(id), sizeBytes: 1, rowCount: 1, partition: { spec, values: [] }, columns };
  }
  const adding = async (base, id, where = undefined) =>
    transactionOn(base, {
      label: where ? "merge" : "append",
      reads: where ? [predicateRead(where, parsePredicate(where, { target: fields }))] : [],
      fragments: { ...NO_FRAGMENTS, added: [await file(id)] },
      members: [{ operation: "test" }],
    });
  return {
    here,
    elsewhere,
    adding,
    append: (id) => ({ isBlind: true, plan: (_job, base) => adding(base, id) }),
    isOnDisk: async (id) => (await stored.storage.stat(`${stored.location}/${id}`)) !== undefined,
    paths: async () => pathsOf(await stored.log.latest()),
  };
}

test("an append that loses the race for its version takes the next", async () => {
  const { here, elsewhere, append, paths } = await start();
  await elsewhere(append(1));
  expect((await here(append(2))).version).toBe(2n);
  expect(await paths()).toEqual(["1", "2"]);
});

test("appends that wait together share a version", async () => {
  const { here, adding } = await start();
  const planned = await Promise.all([1, 2, 3].map((id) => adding(here.table.head, id)));
  const outcomes = await Promise.all(planned.map((each) => here({ isBlind: true, plan: () => each })));
  expect(outcomes.map(({ version }) => version)).toEqual([1n, 1n, 1n]);
});

test("a transaction that read a version passes a winner on other rows, and is refused by one on its own", async () => {
  const { here, elsewhere, append, adding, paths } = await start();
  const base = here.table.head;
  await elsewhere(append(1));
  expect(await here({ base, plan: () => adding(base, 2, "id = 2") })).toMatchObject({
    version: 2n,
    tier: "statistics",
  });
  await expect(here({ base, plan: () => adding(base, 3, "id = 1") })).rejects.toMatchObject({
    reason: "CONCURRENT_APPEND",
  });
  expect(await paths()).toEqual(["1", "2"]);
});

test("one without a read version is planned again instead, and the files of its first plan go", async () => {
  const { here, elsewhere, append, adding, isOnDisk, paths } = await start();
  const seen = [];
  await here({
    async plan(job, base) {
      if (seen.push(base.version) === 1) await elsewhere(append(1));
      const transaction = await adding(base, 10 + seen.length, "id = 1");
      job.temporaryFiles.addFiles(transaction.fragments.added);
      return transaction;
    },
  });
  expect([seen, await paths(), await isOnDisk(11), await isOnDisk(12)]).toEqual([
    [0n, 1n],
    ["1", "12"],
    false,
    true,
  ]);
});

test("a requirement that no longer holds makes it plan again, as often as it allows", async () => {
  const { here, elsewhere, append, adding } = await start();
  let plans = 0;
  const overtaken = async (_job, base) => {
    await elsewhere(append(++plans));
    return { ...(await adding(base, 99)), requirements: [{ kind: "head", snapshot: base }] };
  };
  await expect(here({ plan: overtaken, maxPlans: 3 })).rejects.toMatchObject({
    reason: "CONCURRENT_TRANSACTION",
  });
  expect(plans).toBe(3);
});

test("work that was overtaken twice keeps out the appends that would overtake it again, and no others", async () => {
  const { here, append, adding, paths } = await start();
  let [plans, late] = [0, undefined];
  const outcome = await here({
    async plan(_job, base) {
      if (++plans <= 2) await here(append(plans));
      else {
        late = here(append(3));
        await expect.poll(() => here.table.sequencer.reservations.delayed).toBe(1);
        await here(append(50));
      }
      return adding(base, 99, "id < 10");
    },
  });
  expect([plans, outcome.version, (await late).version]).toEqual([3, 4n, 5n]);
  expect(await paths()).toEqual(["1", "2", "3", "50", "99"]);
});

test.each([
  ["commit as one", undefined, [2n, 2n]],
  ["go on alone if that fails", new LakegateError("INTERNAL", "an injected fault"), [2n, 3n]],
])("operations that wait for the same files %s", async (_, fault, versions) => {
  const { here, adding, paths } = await start();
  const [started, resumed] = [deferred(), deferred()];
  const operation = (id) => {
    const work = {
      id,
      maxSize: 10,
      accepts: () => true,
      async combine(job, party) {
        if (fault) throw fault;
        const all = await Promise.all(party.map((each) => adding(job.table.head, each.id)));
        const added = all.flatMap(({ fragments }) => fragments.added);
        return {
          transaction: { ...all[0], fragments: { ...NO_FRAGMENTS, added } },
          shares: party.map(() => ({})),
        };
      },
    };
    const plan = async (_job, base) => {
      started.resolve();
      await resumed.promise;
      return adding(base, id);
    };
    return { plan, scope: async () => ({ paths: new Set(["shared"]), reads: [], work }) };
  };
  const first = here(operation(1));
  await started.promise;
  const others = [2, 3].map((id) => here(operation(id)));
  await expect.poll(() => here.table.sequencer.reservations.waitingWork).toHaveLength(2);
  resumed.resolve();
  expect((await Promise.all([first, ...others])).map(({ version }) => version)).toEqual([1n, ...versions]);
  expect(await paths()).toEqual(["1", "2", "3"]);
});
