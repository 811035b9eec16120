import type { Extension } from "../tables/extension.ts";
import type { OpenTable } from "../tables/open-table.ts";
import type { OpenTables } from "../tables/open-tables.ts";

export function writerExtensions(_table: OpenTable, _tables: OpenTables): Extension[] {
  return [];
}
