import type { WriterTasks } from "../../../lib/tasks/writer-tasks.ts";
import type { Handlers } from "../handlers.ts";
import { decodeEvents } from "./debezium/decode-events.ts";
import { findDoubledKey } from "./doubled-key.ts";
import { foldChanges } from "./fold-changes.ts";
import { completeChanges } from "./pending.ts";

export const WRITER_HANDLERS: Handlers<keyof WriterTasks> = {
  completeChanges,
  decodeEvents,
  findDoubledKey,
  foldChanges,
};
