import { expect, test } from "vitest";
import { deferred } from "../deferred.ts";
import { inLanes } from "./lanes.ts";

test("a quick task passes a full lane, and a task that is cancelled while it waits leaves at once", async () => {
  const [started, rewriting] = [[], deferred()];
  const run = async (kind: string) => {
    started.push(kind);
    if (kind === "rewrite") await rewriting.promise;
  };
  const lanes = inLanes({ run }, 1);
  const [{ signal }, impatient] = [new AbortController(), new AbortController()];
  const [rewrite, scan, write] = [
    lanes.run("rewrite", {}, signal),
    lanes.run("scan", {}, impatient.signal),
    lanes.run("write", {}, signal),
  ];
  await lanes.run("check", {}, signal);
  expect([lanes.waiting("quick"), lanes.waiting("slow")]).toEqual([0, 2]);
  impatient.abort(new Error("gave up"));
  await expect(scan).rejects.toThrow("gave up");
  rewriting.resolve();
  await Promise.all([rewrite, write]);
  expect(started).toEqual(["rewrite", "check", "write"]);
});
