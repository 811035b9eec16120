import { CHUNK, CHUNK_METADATA, decodeFooter, FILE, ROW_GROUP } from "./footer.ts";
import { schemaTree, storedColumns } from "./schema.ts";

/** What it takes to read each top-level column of a file. A row group's part of a column is read whole. */
export interface ColumnSizes {
  /** For each row group. */
  readonly rowCounts: readonly number[];
  readonly largestDictionaryBytes: number;
  readonly columns: readonly {
    readonly name: string;
    readonly id: number | undefined;
    /** As stored, for each row group. */
    readonly bytes: readonly number[];
  }[];
}

/** Undefined if the bytes are no footer. */
export function parseColumnSizes(footerBytes: Uint8Array | undefined): ColumnSizes | undefined {
  const footer = decodeFooter(footerBytes);
  if (!footer) return undefined;
  const groups = footer.structs(FILE.rowGroups);
  const columns = storedColumns(schemaTree(footer.structs(FILE.schema))).map(({ name, id }) => ({
    name,
    id,
    bytes: groups.map(() => 0),
  }));
  const bytesByName = new Map(columns.map(({ name, bytes }) => [name, bytes]));
  let largestDictionaryBytes = 0;
  for (const [index, group] of groups.entries()) {
    for (const chunk of group.structs(ROW_GROUP.chunks)) {
      const metadata = chunk.struct(CHUNK_METADATA);
      // Some writers give an offset of 0 for no dictionary.
      const [dictionary, data] = [
        metadata?.number(CHUNK.dictionaryOffset),
        metadata?.number(CHUNK.dataOffset),
      ];
      if (dictionary && data) largestDictionaryBytes = Math.max(largestDictionaryBytes, data - dictionary);
      const [name] = metadata?.list(CHUNK.path) ?? [];
      const bytes = name instanceof Uint8Array ? bytesByName.get(Buffer.from(name).toString()) : undefined;
      if (bytes) bytes[index] = (bytes[index] ?? 0) + (metadata?.number(CHUNK.storedBytes) ?? 0);
    }
  }
  return {
    rowCounts: groups.map((group) => group.number(ROW_GROUP.rowCount) ?? 0),
    largestDictionaryBytes,
    columns,
  };
}
