import { availableParallelism } from "node:os";

export const DEFAULT_MAX_OPEN_TABLES = 1_000;
export const DEFAULT_STREAM_IDLE_SECONDS = 120;

/** Tasks at once in each lane. */
export function defaultConcurrency(): number {
  return Math.max(2, availableParallelism());
}
