import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { systemEnvironment } from "../../../../lib/environment.ts";
import { createLogger } from "../../../../lib/telemetry/logger.ts";
import { IDLE_MS, OWNER_TRUST_MS, Ownership, RENEW_EVERY_MS } from "./ownership.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const TABLE = "shop.orders";
const pass = vi.advanceTimersByTimeAsync;

/** A coordinator at the address `here` that has the table open and owns it. */
async function owning() {
  const holders = new Map<string, string>();
  const leases = {
    acquire: async (tables: string[], address: string) =>
      tables.map((table) => holders.set(table, holders.get(table) ?? address).get(table)),
    holder: async (table: string) => holders.get(table),
    release: async (tables: string[]) => void tables.map((table) => holders.delete(table)),
  };
  const table = {
    name: TABLE,
    head: { version: 0n },
    sequencer: { isSettled: true, reservations: { held: [] } },
  };
  const tables = { all: [table], unload: () => tables.all.pop() };
  const environment = { ...systemEnvironment, now: () => Date.now() };
  const ownership = new Ownership({ environment, logger: createLogger("silent") }, leases, tables);
  ownership.start("here");
  expect(await ownership.ownerOf(TABLE)).toBeUndefined();
  return { ownership, holders, leases, table, tables };
}

test("an idle table is unloaded, and its lease given up", async () => {
  const { holders, tables } = await owning();
  await pass(IDLE_MS - RENEW_EVERY_MS);
  expect([holders.size, tables.all.length]).toEqual([1, 1]);
  await pass(3 * RENEW_EVERY_MS);
  expect([holders.size, tables.all.length]).toEqual([0, 0]);
});

test.each([
  ["a call in progress", ({ ownership }) => ownership.use(TABLE)],
  ["a call that has ended", ({ ownership }) => ownership.use(TABLE)()],
  ["a new version", ({ table }) => table.head.version++],
  ["a reservation", ({ table }) => table.sequencer.reservations.held.push({})],
  ["a write in doubt", ({ table }) => Object.assign(table.sequencer, { isSettled: false })],
])("%s keeps a table from being idle", async (_, act) => {
  const state = await owning();
  await pass(IDLE_MS / 2);
  act(state);
  await pass(IDLE_MS * 0.75);
  expect([state.holders.size, state.tables.all.length]).toEqual([1, 1]);
});

test("a name without a table holds no lease for long", async () => {
  const { ownership, holders } = await owning();
  await ownership.ownerOf("shop.missing");
  await pass(RENEW_EVERY_MS);
  expect([...holders.keys()]).toEqual([TABLE]);
});

test("a lease that Redis forgot is taken again, and one that another took is let go", async () => {
  const { ownership, holders, tables } = await owning();
  holders.clear();
  await pass(RENEW_EVERY_MS);
  expect(holders.get(TABLE)).toBe("here");
  holders.set(TABLE, "there");
  await pass(RENEW_EVERY_MS);
  expect([await ownership.ownerOf(TABLE), tables.all]).toEqual(["there", []]);
});

test("without Redis a table is served here", async () => {
  const { ownership, holders, leases } = await owning();
  holders.set("shop.other", "there");
  expect(await ownership.ownerOf("shop.other")).toBe("there");
  leases.acquire = () => Promise.reject(new Error("down"));
  await pass(OWNER_TRUST_MS);
  expect(await ownership.ownerOf("shop.other")).toBeUndefined();
});

test("after a hand-over no lease is taken, and calls go to whoever took over", async () => {
  const { ownership, holders } = await owning();
  await Promise.all([ownership.handOver(), pass(2 * OWNER_TRUST_MS)]);
  expect([await ownership.ownerOf(TABLE), holders.size]).toEqual([undefined, 0]);
  holders.set(TABLE, "there");
  await pass(OWNER_TRUST_MS);
  expect(await ownership.ownerOf(TABLE)).toBe("there");
});
