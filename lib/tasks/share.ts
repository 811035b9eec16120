import pLimit from "p-limit";
import { QUICK_TASKS, type TaskRunner } from "./tasks.ts";

/** How many tasks of each lane one table may have running or queued among those of all tables. */
export const TASKS_PER_TABLE = 16;

/** One table's way to the rewriters. Its backlog waits here, where it holds up no other table. */
export function tableShare(runner: TaskRunner): TaskRunner {
  const [quick, slow] = [pLimit(TASKS_PER_TABLE), pLimit(TASKS_PER_TABLE)];
  return {
    run: (kind, input, signal) =>
      (QUICK_TASKS.has(kind) ? quick : slow)(() => {
        signal.throwIfAborted();
        return runner.run(kind, input, signal);
      }),
  };
}
