import { expect, test } from "vitest";
import { LakegateRpcError, type StatusCode } from "../clients/typescript/index.ts";
import { sendOnce } from "./resend.ts";

/** Sends to a server that fails with these codes in turn, and then succeeds. */
function sendThrough(codes: StatusCode[], requestId?: string) {
  let nowMs = 5000;
  const environment = {
    now: () => nowMs,
    uuid: () => `id-${nowMs}`,
    after(delayMs: number, callback: () => void) {
      nowMs += delayMs;
      callback();
      return () => {};
    },
  };
  const sent: [string, bigint | undefined][] = [];
  const send = async (identity) => {
    const code = codes[sent.push([identity.requestId, identity.firstSentAt?.seconds]) - 1];
    if (code) throw new LakegateRpcError(code, "failed");
    return "committed";
  };
  return { sent, outcome: sendOnce({ table: "a.b", requestId, resendFor: 3 }, send, environment) };
}

test("a resend keeps the id, and says when it was first sent", async () => {
  const { sent, outcome } = sendThrough(["UNAVAILABLE", "UNAVAILABLE"]);
  expect(await outcome).toBe("committed");
  expect(sent).toEqual([
    ["id-5000", undefined],
    ["id-5000", 5n],
    ["id-5000", 5n],
  ]);
});

test("a refusal is final", async () => {
  const { sent, outcome } = sendThrough(["ABORTED"]);
  await expect(outcome).rejects.toMatchObject({ code: "ABORTED" });
  expect(sent).toHaveLength(1);
});

test.each([
  { codes: Array(100).fill("UNAVAILABLE"), tries: 6 },
  { codes: ["DEADLINE_EXCEEDED"], tries: 1 },
])("an outcome that stays unknown names its id ($codes.0)", async ({ codes, tries }) => {
  const { sent, outcome } = sendThrough(codes, "job-7");
  await expect(outcome).rejects.toMatchObject({ hint: expect.stringContaining("lakegate status a.b job-7") });
  expect(sent).toHaveLength(tries);
});
