import type { Extension } from "../tables/extension.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { AutoOptimize } from "./auto-optimize.ts";
import { vacuumListsOf } from "./vacuum-lists.ts";

export function lifecycleExtensions(table: OpenTable): Extension[] {
  return [vacuumListsOf(table), new AutoOptimize(table)];
}
