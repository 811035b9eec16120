import { type FileReference, isParquet } from "../../../lib/table/file.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { columnSizes } from "../read/sizes.ts";
import type { Workspace } from "../workspace.ts";

/** Below this size, asking costs more than it saves. */
const MIN_FILE_BYTES = 512 * 1024;
const SMALL_DICTIONARY_ENTRIES = 2048;

/**
 * The options of COPY that bound the dictionaries in a rewrite of this file. DuckDB spends a fifth of a rewrite on
 * trying large ones: in vain, if the file's last writer kept none.
 */
export async function dictionaryOptions(
  workspace: Workspace,
  layout: Layout,
  file: FileReference,
): Promise<string[]> {
  // ORC keeps no dictionary of numbers, and Avro none at all, so they say nothing of what would pay.
  if (file.sizeBytes < MIN_FILE_BYTES || !isParquet(file)) return [];
  const { largestDictionaryBytes } = await columnSizes(workspace, layout, file);
  // Even compressed, an entry takes about a byte.
  return largestDictionaryBytes * 2 <= SMALL_DICTIONARY_ENTRIES
    ? [`DICTIONARY_SIZE_LIMIT ${SMALL_DICTIONARY_ENTRIES}`]
    : [];
}
