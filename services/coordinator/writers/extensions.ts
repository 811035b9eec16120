import type { Extension } from "../tables/extension.ts";
import type { OpenTable } from "../tables/open-table.ts";
import type { OpenTables } from "../tables/open-tables.ts";
import { writersOf } from "./table-writers.ts";

export function writerExtensions(table: OpenTable, _tables: OpenTables): Extension[] {
  return [writersOf(table)];
}
