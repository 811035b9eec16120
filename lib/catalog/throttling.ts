import { type Environment, sleep } from "../environment.ts";

const FIRST_DELAY_MS = 100;
const MAX_DELAY_MS = 5_000;
/** The table's other commits wait meanwhile. */
const MAX_WAIT_MS = 60_000;

/**
 * Repeats a call while the catalog throttles it, which means that it has not acted on it. `delayOf` gives undefined
 * for any other answer, and otherwise the wait that the catalog asks for, or 0. Gives the last answer.
 */
export async function whileThrottled<Answer>(
  environment: Environment,
  call: () => Promise<Answer>,
  delayOf: (answer: Answer) => number | undefined,
): Promise<Answer> {
  let waitedMs = 0;
  for (let ownMs = FIRST_DELAY_MS; ; ownMs = Math.min(2 * ownMs, MAX_DELAY_MS)) {
    const answer = await call();
    const askedMs = delayOf(answer);
    if (askedMs === undefined) return answer;
    // Those who were throttled together do not come back together.
    const share = Number.parseInt(environment.uuid().slice(-2), 16) / 512 + 0.5;
    const delayMs = askedMs > 0 ? Math.max(askedMs, FIRST_DELAY_MS) : ownMs * share;
    waitedMs += delayMs;
    if (waitedMs > MAX_WAIT_MS) return answer;
    await sleep(environment, delayMs);
  }
}
