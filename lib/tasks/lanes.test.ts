import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { deferred } from "../deferred.ts";
import { inLanes, inLanesBySide, laneOf } from "./lanes.ts";
import { NO_ROWS } from "./rows.ts";
import { TASKS_PER_TABLE, tableShare } from "./share.ts";

const [SMALL, LARGE] = [2 ** 20, 2 ** 27];
const fileOf = (sizeBytes: number) => ({ sizeBytes, deletes: [] });
const rewriteOf = (name: string, sizeBytes = LARGE) => ({
  name,
  files: [{ file: fileOf(sizeBytes) }],
  rows: NO_ROWS,
  origins: [],
});
const scanOf = (name: string) => ({ name, files: [fileOf(LARGE)] });
const request = () => new AbortController().signal;

/** A rewriter whose tasks run until they are ended by name. */
function heldRewriter() {
  const [started, running] = [[], new Map()];
  return {
    started,
    run(_kind, { name }) {
      started.push(name);
      return running.set(name, deferred()).get(name).promise;
    },
    async end(name: string) {
      await setImmediate();
      running.get(name).resolve();
      await setImmediate();
    },
  };
}

test("a quick task passes a full lane, and a task that is cancelled while it waits leaves at once", async () => {
  const rewriter = heldRewriter();
  const lanes = inLanes(rewriter, 1);
  const [signal, impatient] = [request(), new AbortController()];
  const [rewrite, scan, next, check] = [
    lanes.run("rewrite", rewriteOf("rewrite"), signal),
    lanes.run("scan", scanOf("scan"), impatient.signal),
    lanes.run("rewrite", rewriteOf("next"), signal),
    lanes.run("check", { name: "check" }, signal),
  ];
  await rewriter.end("check");
  await check;
  expect([lanes.waiting("quick"), lanes.waiting("slow")]).toEqual([0, 2]);
  impatient.abort(new Error("gave up"));
  await expect(scan).rejects.toThrow("gave up");
  expect(lanes.waiting("slow")).toBe(1);
  await rewriter.end("rewrite");
  await rewriter.end("next");
  await Promise.all([rewrite, next]);
  expect(rewriter.started).toEqual(["rewrite", "check", "next"]);
});

test("tasks that meet a variant anywhere wait only for each other", async () => {
  const rewriter = heldRewriter();
  const lanes = inLanesBySide(rewriter, 1);
  const check = (name: string, kind: string) =>
    lanes.run("check", { name, reads: [{ operands: [{ type: { kind } }] }] }, request());
  const tasks = [check("first", "variant"), check("second", "variant"), check("plain", "string")];
  await rewriter.end("plain");
  expect([rewriter.started, await lanes.waiting("quick")]).toEqual([["first", "plain"], 1]);
  await rewriter.end("first");
  await rewriter.end("second");
  await Promise.all(tasks);
});

test("the size of the work chooses the lane", () => {
  const staged = { parts: [{ kind: "staged" }] };
  const evaluate = (files, source?) => laneOf("evaluate", { files, statements: [{ source }] });
  expect(evaluate([fileOf(SMALL)])).toBe("quick");
  expect(evaluate([fileOf(LARGE)])).toBe("slow");
  expect(evaluate(Array(1000).fill(fileOf(100)))).toBe("slow");
  expect(evaluate([fileOf(SMALL)], { rows: staged })).toBe("slow");
  expect(laneOf("rewrite", rewriteOf("", SMALL))).toBe("quick");
  expect(laneOf("mask", { files: [{ file: fileOf(LARGE) }] })).toBe("quick");
  expect([SMALL, LARGE].map((size) => laneOf("scan", { files: [fileOf(size)] }))).toEqual(["quick", "slow"]);
});

test("a large write starts at once among six scans, which go on in turn in the place that is left", async () => {
  const rewriter = heldRewriter();
  const table = tableShare(inLanes(rewriter, 2));
  for (const name of "abcdef") void table.run("scan", scanOf(name), request());
  await setImmediate();
  void table.run("write", { name: "write", rows: { parts: [{ kind: "staged" }] } }, request());
  await rewriter.end("a");
  expect(rewriter.started).toEqual(["a", "b", "write"]);
  await rewriter.end("b");
  expect(rewriter.started.slice(3)).toEqual(["c"]);
  await rewriter.end("write");
  expect(rewriter.started.slice(3)).toEqual(["c", "d"]);
});

test.each([
  ["large", LARGE],
  ["small", SMALL],
])("an update ends while no task of a delete of many %s files has", async (_, sizeBytes) => {
  const rewriter = heldRewriter();
  const table = tableShare(inLanes(rewriter, 2));
  const [deleting, updating] = [request(), request()];
  for (let file = 0; file < 3 * TASKS_PER_TABLE; file++)
    void table.run("rewrite", rewriteOf(`delete ${file}`, sizeBytes), deleting);

  const evaluated = table.run(
    "evaluate",
    { name: "evaluate", files: [fileOf(sizeBytes)], statements: [] },
    updating,
  );
  await rewriter.end("evaluate");
  await evaluated;
  const rewritten = table.run("rewrite", rewriteOf("update", sizeBytes), updating);
  await rewriter.end("update");
  await rewritten;
  expect(rewriter.started).toEqual(["delete 0", "delete 1", "evaluate", "update"]);
});

test("requests take turns, and no more of them run than there are places", async () => {
  const rewriter = heldRewriter();
  const lanes = inLanes(rewriter, 1);
  for (const name of ["a", "b", "c"]) {
    const signal = request();
    for (const number of [1, 2, 3]) void lanes.run("rewrite", rewriteOf(name + number), signal);
  }
  for (let ended = 0; ended < 9; ended++) {
    await setImmediate();
    expect(rewriter.started).toHaveLength(ended + 1);
    await rewriter.end(rewriter.started[ended]);
  }
  expect(rewriter.started.join(" ")).toBe("a1 a2 b1 c1 a3 b2 c2 b3 c3");
});
