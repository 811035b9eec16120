import type { LifecycleTasks } from "../../../lib/tasks/lifecycle-tasks.ts";
import type { Handlers } from "../handlers.ts";
import { changedRow } from "./changed-row.ts";
import { changes } from "./changes.ts";
import { countMatches } from "./count-matches.ts";
import { findRow } from "./find-row.ts";
import { reorder } from "./reorder.ts";
import { reverse } from "./reverse.ts";
import { sample } from "./sample.ts";

export const LIFECYCLE_HANDLERS: Handlers<keyof LifecycleTasks> = {
  changedRow,
  changes,
  countMatches,
  findRow,
  reverse,
  reorder,
  sample,
};
