import { LRUCache } from "lru-cache";
import type { ColumnSizes } from "../../lib/parquet/sizes.ts";
import type { Positions } from "../../lib/table/positions.ts";
import type { Footer } from "./read/stored-field.ts";

const MAX_FILES = 50_000;
const MAX_SCHEMAS = 1_000;
const MAX_COLUMN_SIZES_BYTES = 16 * 2 ** 20;
const MAX_POSITIONS_BYTES = 32 * 2 ** 20;

/** Facts about committed files, which never change. They only save time. */
export class Caches {
  readonly footerByFile = new LRUCache<string, Footer>({ max: MAX_FILES });
  readonly footerBySignature = new LRUCache<string, Footer>({ max: MAX_SCHEMAS });
  readonly columnSizes = new LRUCache<string, ColumnSizes>({
    maxSize: MAX_COLUMN_SIZES_BYTES,
    sizeCalculation: ({ columns, rowCounts }) => (columns.length + 1) * (8 * rowCounts.length + 128),
  });
  readonly deleted = new LRUCache<string, Positions>({
    maxSize: MAX_POSITIONS_BYTES,
    sizeCalculation: (positions, key) => positions.length + 2 * key.length,
  });
}
