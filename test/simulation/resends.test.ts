import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { afterAll, expect, test } from "vitest";
import type { Answer } from "./checker/history.ts";
import { Run } from "./run.ts";
import { scenarioOf } from "./scenario.ts";
import { openMachine } from "./simulate.ts";
import { among } from "./workload/choices.ts";
import type { Client } from "./workload/client.ts";
import { appendOf, deleteOf, having, type Write } from "./workload/statements.ts";
import type { Fault, Operation } from "./world/faults.ts";

// A first try stalls in one replica, which never learns that its caller has left. The other replica answers the
// resend. Random seeds seldom bring all of that together.

const STALL_MS = 10_000;
const row = (id: number) => ({ id, p: 0, v: 0 });

const machine = await openMachine();
afterAll(() => machine.close());

interface Story {
  prepare?(client: Client): Promise<unknown>;
  write(run: Run): Write;
  /** For the calls of the resend. */
  faults?(operation: Operation): Fault | undefined;
  /** Between the answer to the resend and the end of the stall. */
  meanwhile?(client: Client): Promise<unknown>;
}

async function tell({ prepare, write: make, faults, meanwhile }: Story) {
  const fixed = { partitionBy: undefined, skewsMs: [0, 0], hangUpRate: 0, activities: [], properties: {} };
  const run = new Run({ ...scenarioOf(5, "model"), ...fixed }, machine);
  const { scheduler } = run.world;
  run.world.longDelay = () => STALL_MS;
  const [first, second] = run.replicas.map((replica) => Object.assign(run.newClient(), { replica }));
  let calls = 0;
  let answer: Answer | undefined;
  const { violations } = await run.play({
    prepare: () => Promise.resolve(prepare?.(second)).then(() => scheduler.sleep(1_000)),
    faults: (operation) => (calls++ === 0 ? "stall" : answer ? undefined : faults?.(operation)),
    async work() {
      const write = make(run);
      const fields = { ...write.fields, requestId: "r", writer: "r" };
      run.requests.set("r", { name: "r", intent: write.intent, outcome: { kind: "unknown" } });
      const firstSentAt = timestampFromMs(scheduler.nowMs);
      const firstTry = first.call(write.method, fields, { expected: ["CONCURRENT_TRANSACTION"] });
      await scheduler.sleep(100);
      answer = await second.call(write.method, { ...fields, firstSentAt });
      await meanwhile?.(second);
      await firstTry;
    },
  });
  expect(violations).toEqual([]);
  return { answer, ids: run.table.observer.newest.rows.map(({ id }) => id) };
}

test("a resend that found nothing to delete is the last word", async () => {
  const { answer, ids } = await tell({
    write: () => deleteOf(among("id", [20])),
    meanwhile: (client) => client.write(appendOf(client.run, [row(20)])),
  });
  expect(answer?.reply.rowsDeleted).toBe(0n);
  expect(ids).toContain(20);
});

test("a resend that was refused for doubt is the last word", async () => {
  const { answer, ids } = await tell({
    async prepare(client) {
      await client.write(appendOf(client.run, [row(20), row(21)]));
      await client.write(deleteOf(among("id", [21])));
    },
    write: ({ table }) => having(deleteOf(among("id", [20])), table.observer.versions[3], "serializable"),
    faults: ({ subject }) => (subject === "check" ? "fail" : undefined),
  });
  expect(answer?.error?.metadata.fallback).toBe("error");
  expect(ids).toContain(20);
});
