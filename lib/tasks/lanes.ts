import pLimit from "p-limit";
import type { Metrics } from "../telemetry/metrics.ts";
import { QUICK_TASKS, type TaskRunner } from "./tasks.ts";

/** Bounds how many tasks run at once, with a lane of their own for the quick ones. */
export function inLanes(runner: TaskRunner, concurrency: number, metrics: Metrics): TaskRunner {
  const [quick, slow] = [pLimit(concurrency), pLimit(concurrency)];
  return {
    run(kind, input, signal) {
      const stopTimer = metrics.taskSeconds.startTimer({ task: kind });
      return (QUICK_TASKS.has(kind) ? quick : slow)(() => {
        signal.throwIfAborted();
        return runner.run(kind, input, signal);
      }).finally(stopTimer);
    },
  };
}
