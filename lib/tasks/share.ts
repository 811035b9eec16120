import { inLanes } from "./lanes.ts";
import type { TaskRunner } from "./tasks.ts";

/** How many tasks of each lane one table may have running or queued among those of all tables. */
export const TASKS_PER_TABLE = 16;

/** One table's way to the rewriters. Its backlog waits here, where it holds up no other table. */
export function tableShare(runner: TaskRunner): TaskRunner {
  return inLanes(runner, TASKS_PER_TABLE);
}
