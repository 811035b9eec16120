import type { LifecycleTasks } from "../../../lib/tasks/lifecycle-tasks.ts";
import type { Handlers } from "../handlers.ts";

export const LIFECYCLE_HANDLERS: Handlers<keyof LifecycleTasks> = {};
