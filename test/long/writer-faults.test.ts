import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { LakegateRpcError } from "../../clients/typescript/index.ts";
import { filesIn, Holder, keyedRows } from "../integration/writer-support.ts";
import { Faults, fails, losesReply } from "../support/faults.ts";
import { DELTA_COPY, ICEBERG_COPY, Lake, refusal, type TestTable, VARIANTS } from "../support/lake.ts";

// Each storage call of each operation is struck in turn. Every turn ends with one more epoch committed.
// After a fault that the server survives, turns alternate between repeating the call and starting afresh.
// With LAKEGATE_RUNS above 1, every call meets both, on every kind of table.

const isLong = Number(process.env.LAKEGATE_RUNS ?? 1) > 1;
const WAYS = ["fails", "lands and loses its reply", "kills the process"] as const;

/** The formats differ most in how they commit, so the short sweep shares out the other operations. */
const SHORT_SWEEP = { delta: ["open", "commit", "recovery"], iceberg: ["prepare", "commit", "abort"] };

const faults = new Faults();
let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start({ logLevel: "silent" }, faults.seams);
});
afterEach(() => faults.clear());
afterAll(() => lake.stop());

/** The insert would show if it came twice. The update makes the epoch delete a key as well. */
const prepare = (job: Holder, epoch: number) =>
  job.prepareChanges(epoch, [
    ["c", epoch, "row"],
    ["u", 0, `${epoch}`],
  ]);

interface Operation {
  before?(job: Holder, epoch: number): Promise<unknown>;
  call(job: Holder, epoch: number): Promise<unknown>;
}

const OPERATIONS: Record<string, Operation> = {
  open: { call: (job) => Holder.open(job.table) },
  prepare: { call: prepare },
  commit: { before: prepare, call: (job, epoch) => job.commit(epoch) },
  abort: {
    before: (job, epoch) => job.prepareChanges(epoch, [["c", -epoch, "aborted"]], { state: "to abort" }),
    call: (job, epoch) => job.abort(epoch),
  },
  recovery: {
    async before(job, epoch) {
      await prepare(job, epoch);
      faults.on((method, location) => method === "read" && location.endsWith("content.json"), fails);
      expect((await refusal(job.commit(epoch))).reason).toBe("STORAGE_UNAVAILABLE");
    },
    call: (job) => Holder.open(job.table),
  },
};

/** Strikes the storage call at `place`, and tells whether there was one. */
function strike(way: (typeof WAYS)[number], table: TestTable, place: number): () => boolean {
  let calls = 0;
  const isStruck = (_method: string, subject: string) =>
    subject.startsWith(table.location) && calls++ >= place;
  if (way === "kills the process") faults.on(isStruck, fails, Infinity);
  else faults.on(isStruck, way === "fails" ? fails : losesReply);
  return () => calls > place;
}

/** What a job does when it starts, up to the commit of `epoch`. */
async function resume(table: TestTable, epoch: number): Promise<Holder> {
  const job = await Holder.open(table, ["id"]);
  const { committedEpoch, state, prepared } = await job.status();
  expect([BigInt(epoch - 1), BigInt(epoch)]).toContain(committedEpoch);
  expect(state).toBe(committedEpoch === 0n ? "" : `after ${committedEpoch}`);
  if (committedEpoch === BigInt(epoch)) return job;
  if (prepared[0]?.state === "to abort") await job.abort(epoch);
  if (prepared[0]?.state !== `after ${epoch}`) await prepare(job, epoch);
  await job.commit(epoch);
  return job;
}

async function sweep(table: TestTable, operation: Operation, way: (typeof WAYS)[number], parity: number) {
  let job = await resume(table, 1);
  let refusals = 0;
  for (let place = 0, epoch = 2; ; place++, epoch++) {
    await operation.before?.(job, epoch);
    const wasStruck = strike(way, table, place);
    const error = await operation.call(job, epoch).then(
      () => undefined,
      (thrown) => thrown,
    );
    const isOver = !wasStruck();
    if (way === "kills the process") await lake.restart();
    faults.clear();
    if (error) {
      if (!(error instanceof LakegateRpcError)) throw error;
      expect([place, error.code, error.message]).toEqual([place, "UNAVAILABLE", expect.any(String)]);
      refusals++;
      if (way !== "kills the process" && place % 2 === parity) await operation.call(job, epoch);
    }
    job = await resume(table, epoch);
    if (isOver) return { epochs: epoch, refusals };
  }
}

describe.each(isLong ? VARIANTS : [DELTA_COPY, ICEBERG_COPY])("$name", (variant) => {
  const names = isLong ? Object.keys(OPERATIONS) : SHORT_SWEEP[variant.format];
  const cases = names.flatMap((name) => WAYS.map((way) => [name, way] as const));
  test.each(cases)(
    "each epoch is in the table once when any storage call of %s %s",
    { timeout: 600_000 },
    async (name, way) => {
      for (const parity of isLong ? [0, 1] : [variant === DELTA_COPY ? 0 : 1]) {
        const table = await lake.table(variant);
        const { epochs, refusals } = await sweep(table, OPERATIONS[name], way, parity);
        expect(refusals).toBeGreaterThan(2);
        const inserts = Array.from({ length: epochs }, (_, index) => [index + 1, "row"]);
        expect(await keyedRows(table)).toEqual([[0, `${epochs}`], ...inserts]);
        expect(await table.version()).toBe(BigInt(epochs));
        await Holder.open(table);
        expect(await filesIn(table, "_lakegate/epochs")).toEqual([]);
      }
    },
  );
});
