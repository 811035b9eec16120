import { Gauge } from "prom-client";
import type { Metrics } from "../telemetry/metrics.ts";
import type { Tracing } from "../telemetry/tracing.ts";
import { sideFor } from "./side.ts";
import { bytesToRead } from "./size.ts";
import { QUICK_TASKS, type TaskInput, type TaskKind, type TaskRunner } from "./tasks.ts";
import { type Request, Turns } from "./turns.ts";

export const LANES = ["quick", "slow"] as const;
export type Lane = (typeof LANES)[number];

/** A task that reads no more than this takes a fraction of a second. */
const MAX_QUICK_BYTES = 8 * 2 ** 20;

export function laneOf<Kind extends TaskKind>(kind: Kind, input: TaskInput<Kind>): Lane {
  return QUICK_TASKS.has(kind) || bytesToRead(kind, input) <= MAX_QUICK_BYTES ? "quick" : "slow";
}

const READERS = Symbol("readers");

/** All who read rows count as one request, so that however many they are, a write does not wait for them. */
export function requestOf(kind: TaskKind, signal: AbortSignal): Request {
  return kind === "scan" || kind === "changes" ? READERS : signal;
}

/** A place where tasks wait for their turn. */
export interface Backlog {
  waiting(lane: Lane): number | Promise<number>;
}

/** Bounds how many tasks run at once, with a lane of their own for the quick ones. In each, requests take turns. */
export function inLanes(runner: TaskRunner, concurrency: number): TaskRunner & Backlog {
  const lanes = { quick: new Turns(concurrency), slow: new Turns(concurrency) };
  return {
    waiting: (lane) => lanes[lane].waitingCount,
    run: (kind, input, signal) =>
      lanes[laneOf(kind, input)].run(signal, () => runner.run(kind, input, signal), requestOf(kind, signal)),
  };
}

/** Tasks with variants wait for one thread, and would hold up all others meanwhile. So they have lanes of their own. */
export function inLanesBySide(runner: TaskRunner, concurrency: number): TaskRunner & Backlog {
  const sides = { main: inLanes(runner, concurrency), variants: inLanes(runner, concurrency) };
  return {
    waiting: async (lane) => (await sides.main.waiting(lane)) + (await sides.variants.waiting(lane)),
    run: (kind, input, signal) => sides[sideFor(input)].run(kind, input, signal),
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
