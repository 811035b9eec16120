import type { Extension } from "../tables/extension.ts";
import type { OpenTable } from "../tables/open-table.ts";
import type { OpenTables } from "../tables/open-tables.ts";
import { vacuumListsOf } from "./vacuum-lists.ts";

export function lifecycleExtensions(table: OpenTable, _tables: OpenTables): Extension[] {
  return [vacuumListsOf(table)];
}
