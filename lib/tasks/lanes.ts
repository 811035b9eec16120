import pLimit from "p-limit";
import { Gauge } from "prom-client";
import { deferred } from "../deferred.ts";
import type { Metrics } from "../telemetry/metrics.ts";
import type { Tracing } from "../telemetry/tracing.ts";
import { QUICK_TASKS, type TaskKind, type TaskOutput, type TaskRunner } from "./tasks.ts";

export const LANES = ["quick", "slow"] as const;
export type Lane = (typeof LANES)[number];

export function laneOf(kind: TaskKind): Lane {
  return QUICK_TASKS.has(kind) ? "quick" : "slow";
}

/** A place where tasks wait for their turn. */
export interface Backlog {
  waiting(lane: Lane): number | Promise<number>;
}

/** Bounds how many tasks run at once, with a lane of their own for the quick ones. */
export function inLanes(runner: TaskRunner, concurrency: number): TaskRunner & Backlog {
  const limits = { quick: pLimit(concurrency), slow: pLimit(concurrency) };
  return {
    waiting: (lane) => limits[lane].pendingCount,
    async run(kind, input, signal) {
      signal.throwIfAborted();
      const { promise, resolve, reject } = deferred<TaskOutput<typeof kind>>();
      // A task that waits leaves at once. One that runs is left to remove what it wrote.
      const leave = (): void => reject(signal.reason);
      signal.addEventListener("abort", leave, { once: true });
      limits[laneOf(kind)](async () => {
        signal.removeEventListener("abort", leave);
        signal.throwIfAborted();
        return runner.run(kind, input, signal);
      }).then(resolve, reject);
      return promise;
    },
  };
}

/** Times each task, and gives it a span. */
export function observed(runner: TaskRunner, metrics: Metrics, tracing: Tracing): TaskRunner {
  return {
    run(kind, input, signal) {
      const stopTimer = metrics.taskSeconds.startTimer({ task: kind });
      return tracing
        .span(`task ${kind}`, { kind: "internal" }, () => runner.run(kind, input, signal))
        .finally(stopTimer);
    },
  };
}

export function addQueueDepth({ registry }: Metrics, backlogs: readonly Backlog[]): void {
  new Gauge({
    name: "lakegate_task_queue_depth",
    help: "Tasks that wait for a rewriter",
    labelNames: ["queue"],
    registers: [registry],
    async collect() {
      for (const queue of LANES) {
        const counts = await Promise.all(backlogs.map((backlog) => backlog.waiting(queue)));
        this.set(
          { queue },
          counts.reduce((sum, count) => sum + count, 0),
        );
      }
    },
  });
}
