import type { WriterTasks } from "../../../lib/tasks/writer-tasks.ts";
import type { Handlers } from "../handlers.ts";

export const WRITER_HANDLERS: Handlers<keyof WriterTasks> = {};
