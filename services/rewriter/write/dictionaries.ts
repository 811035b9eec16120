import type { FileReference } from "../../../lib/table/file.ts";
import type { Layout } from "../../../lib/table/snapshot.ts";
import { columnSizes } from "../read/sizes.ts";
import type { Workspace } from "../workspace.ts";

/** Below this size, asking costs more than it saves. */
const MIN_FILE_BYTES = 512 * 1024;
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
  const { largestDictionaryBytes } = await columnSizes(workspace, layout, file);
  // Even compressed, an entry takes about a byte.
  return largestDictionaryBytes * 2 <= SMALL_DICTIONARY_ENTRIES ? SMALL_DICTIONARY_ENTRIES : undefined;
}
