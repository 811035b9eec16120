import { expect, test } from "vitest";
import { LakegateRpcError, OutcomeUnknownError, type StatusCode } from "./index.ts";
import { sendOnce } from "./resend.ts";

const failure = (code: StatusCode, details = {}) => new LakegateRpcError(code, "failed", details);
const away = failure("UNAVAILABLE");
const busy = failure("RESOURCE_EXHAUSTED", { reason: "QUEUE_FULL", retryDelayMs: 700 });

/** Sends to a server that fails with these errors in turn, and then succeeds. */
function sendThrough(errors: Error[], options = {}) {
  let nowMs = 5000;
  const waits: number[] = [];
  const clock = {
    now: () => nowMs,
    uuid: () => `id-${nowMs}`,
    random: () => 1,
    async sleep(delayMs: number) {
      nowMs += delayMs;
      waits.push(delayMs);
    },
  };
  const sent: [string, bigint | undefined][] = [];
  const send = async (identity) => {
    const error = errors[sent.push([identity.requestId, identity.firstSentAt?.seconds]) - 1];
    if (error) throw error;
    return "committed";
  };
  return { sent, waits, outcome: sendOnce({ resendForMs: 6000, clock, ...options }, send) };
}

test("a resend keeps the id, and says when it was first sent", async () => {
  const { sent, outcome } = sendThrough([away, away]);
  expect(await outcome).toBe("committed");
  expect(sent).toEqual([
    ["id-5000", undefined],
    ["id-5000", 5n],
    ["id-5000", 5n],
  ]);
});

test("a busy server is left alone for as long as it asks, and leaves no doubt", async () => {
  const { waits, outcome } = sendThrough(Array(100).fill(busy));
  await expect(outcome).rejects.toBe(busy);
  expect(waits).toEqual([700, 700, 700, 700, 800, 1600]);
});

test.each([[[]], [[away]]])("a refusal is final (%#)", async (before) => {
  const conflict = failure("ABORTED");
  const { sent, outcome } = sendThrough([...before, conflict]);
  await expect(outcome).rejects.toBe(conflict);
  expect(sent).toHaveLength(before.length + 1);
});

test.each([
  { name: "the server stays away", errors: Array(100).fill(away), tries: 8 },
  { name: "the deadline passes", errors: [failure("DEADLINE_EXCEEDED")], tries: 1 },
  { name: "the token expires meanwhile", errors: [away, failure("UNAUTHENTICATED")], tries: 2 },
  { name: "the rows cannot be read again", errors: [away, new Error("disk")], tries: 2 },
  {
    name: "the log is damaged meanwhile",
    errors: [away, failure("DATA_LOSS", { reason: "TABLE_CORRUPT" })],
    tries: 2,
  },
  {
    name: "the id is forgotten",
    errors: [away, failure("FAILED_PRECONDITION", { reason: "REQUEST_EXPIRED" })],
    tries: 2,
  },
])("the outcome is unknown when $name", async ({ errors, tries }) => {
  const { sent, outcome } = sendThrough(errors, { requestId: "job-7" });
  const error = await outcome.catch((thrown) => thrown);
  expect(error).toBeInstanceOf(OutcomeUnknownError);
  expect(error).toMatchObject({ requestId: "job-7", firstSentAt: new Date(5000) });
  expect(sent).toHaveLength(tries);
});

test("an id from an earlier process is a resend from the start", async () => {
  const { sent, outcome } = sendThrough([], { requestId: "job-7", firstSentAt: new Date(2000) });
  await outcome;
  expect(sent).toEqual([["job-7", 2n]]);
});
