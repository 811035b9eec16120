import { sqlFileList } from "../../../lib/duckdb/sql.ts";
import type { FileReference } from "../../../lib/table/file.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { openParquet } from "../read/slices.ts";
import type { Workspace } from "../workspace.ts";

/** Below this size, asking costs more than it saves. */
const MIN_FILE_BYTES = 4 * 2 ** 20;
const SMALL_DICTIONARY_ENTRIES = 2048;

/**
 * How many entries a dictionary needs at most in a rewrite of this file. Undefined leaves it to DuckDB, which spends
 * a fifth of a rewrite on trying large dictionaries: in vain, if the file's last writer kept none.
 */
export async function dictionaryEntriesFor(
  workspace: Workspace,
  layout: Layout,
  file: FileReference,
): Promise<number | undefined> {
  if (file.sizeBytes < MIN_FILE_BYTES) return undefined;
  const [[largestBytes] = []] = await workspace.rows(`
    SELECT max(data_page_offset - dictionary_page_offset)
    FROM parquet_metadata(${sqlFileList([await openParquet(workspace, layout, file)])})`);
  // Even compressed, an entry takes about a byte.
  return Number(largestBytes) * 2 <= SMALL_DICTIONARY_ENTRIES ? SMALL_DICTIONARY_ENTRIES : undefined;
}
