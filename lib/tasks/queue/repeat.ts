import type { Environment } from "../../environment.ts";

/**
 * Runs `round` with a pause before each run, until the returned function is called, which waits for a round
 * in progress. One that fails is simply followed by the next.
 */
export function repeat(
  environment: Environment,
  pauseMs: number,
  round: () => Promise<unknown>,
): () => Promise<void> {
  let isStopped = false;
  let running: Promise<void> | undefined;
  const schedule = (): void => {
    if (!isStopped) cancel = environment.after(pauseMs, run);
  };
  const run = (): void => {
    running = round().then(schedule, schedule);
  };
  let cancel = environment.after(pauseMs, run);
  return async () => {
    isStopped = true;
    cancel();
    await running;
  };
}
