import { realpath } from "node:fs/promises";
import { tmpdir } from "node:os";
import { setImmediate } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { BriefCalls } from "./brief-calls.ts";

const [EXT4, NFS] = [0xef53, 0x6969];
const statfs = vi.hoisted(() => vi.fn());
vi.mock("node:fs/promises", async (original) => ({ ...(await original<object>()), statfs }));

const root = await realpath(tmpdir());

/** Gives a function that makes a call of some duration, and says where it ran. */
async function callsOn(type: number) {
  const clock = { nowMs: 0 };
  const calls = new BriefCalls(() => clock.nowMs);
  statfs.mockResolvedValue({ type });
  await calls.allowBelow(root);
  const call = (tookMs = 0, path = `${root}/file`) =>
    calls.run(
      path,
      () => {
        clock.nowMs += tookMs;
        return "here";
      },
      async () => "pool",
    );
  return { call, clock };
}

test.runIf(process.platform === "linux")("only a local disk is read from the event loop", async () => {
  const { call } = await callsOn(EXT4);
  expect([await call(), await call(0, `${root}-other/file`)]).toEqual(["here", "pool"]);
  expect(await (await callsOn(NFS)).call()).toBe("pool");
});

test.runIf(process.platform === "linux")("a long run of calls lets the event loop turn", async () => {
  const { call, clock } = await callsOn(EXT4);
  const places = [];
  for (; places.length < 6; clock.nowMs += 5) places.push(await call());
  expect(places).toEqual(["here", "here", "here", "here", "pool", "pool"]);
  await setImmediate();
  expect(await call()).toBe("here");
});

test.runIf(process.platform === "linux")(
  "a slow disk gets a twentieth of the event loop's time",
  async () => {
    const { call, clock } = await callsOn(EXT4);
    await call(10);
    await setImmediate();
    clock.nowMs = 199;
    expect(await call()).toBe("pool");
    clock.nowMs = 200;
    expect(await call()).toBe("here");
  },
);
