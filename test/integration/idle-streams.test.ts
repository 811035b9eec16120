import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test, vi } from "vitest";
import { sumBy } from "../../lib/collections.ts";
import { LIMITS } from "../../lib/config/limits.ts";
import { Database } from "../../lib/duckdb/database.ts";
import { sqlString } from "../../lib/duckdb/sql.ts";
import { systemEnvironment } from "../../lib/environment.ts";
import { parseFooter } from "../../lib/parquet/footer.ts";
import { DELTA_COPY, fragment, Lake, refusal, type TestTable } from "../support/lake.ts";

const IDLE_SECONDS = 777;
const ROWS = 1_500_000;

/** The timers that wait for a caller fire only when a test says so. */
const idleTimers = new Set<() => void>();
let aheadMs = 0;
const environment = {
  ...systemEnvironment,
  now: () => Date.now() + aheadMs,
  after(delayMs: number, callback: () => void) {
    if (delayMs !== IDLE_SECONDS * 1000) return systemEnvironment.after(delayMs, callback);
    idleTimers.add(callback);
    return () => void idleTimers.delete(callback);
  },
};

let lake: Lake;
let table: TestTable;
const usualBytes = LIMITS.unreadBytes;
beforeAll(async () => {
  lake = await Lake.start({ streamIdleSeconds: IDLE_SECONDS }, { environment });
  table = await lake.table(DELTA_COPY);
  const database = await Database.open({ allowedFolders: [lake.warehouse] });
  const rows = `SELECT range AS id, md5(range::VARCHAR) AS v FROM range(${ROWS})`;
  await database.session(({ connection }) =>
    connection.run(`COPY (${rows}) TO ${sqlString(join(table.location, "large.parquet"))}`),
  );
  await database.close();
  await table.commit({ fragments: [fragment.add("large.parquet")] });
});
afterEach(() => Object.assign(LIMITS, { unreadBytes: usualBytes }));
afterAll(() => lake.stop());

const STREAMS = {
  Scan: () => lake.client.tables.scan({ table: table.name }),
  ReadChanges: () => lake.client.tables.readChanges({ table: table.name, startVersion: 1n }),
};
const staged = () => readdir(join(lake.warehouse, "_lakegate", "staging"));

/** A call that has taken one message, once the transport holds all that it can. */
async function stalled(open: () => AsyncIterable<{ parquet: Uint8Array }>) {
  const earlier = new Set(idleTimers);
  const replies = open()[Symbol.asyncIterator]();
  const first = await replies.next();
  let [timer, polls] = [undefined, 0];
  await vi.waitUntil(
    () => {
      const newest = [...idleTimers].find((each) => !earlier.has(each));
      polls = newest && newest === timer ? polls + 1 : 0;
      timer = newest;
      return polls >= 10;
    },
    { timeout: 60_000 },
  );
  return { timeOut: timer, rest: () => rowsIn({ [Symbol.asyncIterator]: () => replies }, [first.value]) };
}

async function rowsIn(replies: AsyncIterable<{ parquet: Uint8Array }>, taken = []): Promise<number> {
  for await (const reply of replies) taken.push(reply);
  return sumBy(taken, ({ parquet }) => {
    const length = Buffer.from(parquet).readUInt32LE(parquet.length - 8);
    return parseFooter(parquet.subarray(-8 - length, -8)).rowCount;
  });
}

test.each(Object.entries(STREAMS))(
  "a %s that is not read ends with STREAM_IDLE, and its rows go",
  async (_, open) => {
    const idle = await stalled(open);
    expect(await lake.metric("lakegate_streams_waiting")).toBe(1);
    expect(await staged()).not.toEqual([]);
    idle.timeOut();
    await expect.poll(staged, { timeout: 30_000 }).toEqual([]);
    expect(await refusal(idle.rest())).toMatchObject({
      code: "DEADLINE_EXCEEDED",
      reason: "STREAM_IDLE",
      message: expect.stringContaining("read no reply for 777 s"),
    });
    expect(await lake.metric("lakegate_streams_waiting")).toBe(0);
  },
);

test("idle scans hold up neither a scan nor a commit, and go on where they stopped", async () => {
  const idle = [await stalled(STREAMS.Scan), await stalled(STREAMS.Scan), await stalled(STREAMS.Scan)];
  expect(await rowsIn(STREAMS.Scan())).toBe(ROWS);
  await table.append([[-1, "new"]]);
  for (const { rest } of idle) expect(await rest()).toBe(ROWS);
  await table.delete("id = -1");
});

test("where memory is short, a stream that has stalled is reset, and one that is read is not", async () => {
  const idle = await stalled(STREAMS.Scan);
  Object.assign(LIMITS, { unreadBytes: 1 });
  aheadMs += 10_000;
  expect(await rowsIn(STREAMS.Scan())).toBe(ROWS);
  expect(await lake.metric("lakegate_streams_waiting")).toBe(0);
  await expect.poll(staged, { timeout: 30_000 }).toEqual([]);
  expect(await refusal(idle.rest())).toMatchObject({ code: "RESOURCE_EXHAUSTED" });
});
