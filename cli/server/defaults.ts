import { availableParallelism } from "node:os";

export const DEFAULT_MAX_OPEN_TABLES = 1_000;

/** Tasks at once in each lane. */
export function defaultConcurrency(): number {
  return Math.max(2, availableParallelism());
}
