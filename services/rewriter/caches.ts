import { LRUCache } from "lru-cache";
import type { Environment } from "../../lib/environment.ts";
import type { Contents } from "../../lib/parquet/contents.ts";
import type { ColumnSizes } from "../../lib/parquet/sizes.ts";
import type { Positions } from "../../lib/table/positions.ts";
import type { Footer } from "./read/stored-field.ts";

const MAX_FILES = 50_000;
const MAX_SCHEMAS = 1_000;
const MAX_COLUMN_SIZES_BYTES = 16 * 2 ** 20;
const MAX_FORMS_BYTES = 16 * 2 ** 20;
/** A decoded footer takes about this many times its bytes, and keeps the read that it came from. */
const DECODED = { growth: 25, readBytes: 16 * 1024 };
const MAX_POSITIONS_BYTES = 32 * 2 ** 20;
/** What a cache entry and its typed array take, whatever they hold. */
const ENTRY_BYTES = 400;
/** Nothing tells a rewriter that a file has left its table, so what is not asked for is dropped in time. */
const UNUSED_MS = 10 * 60_000;
const SWEEP_EVERY_MS = 60_000;

/** Facts about committed files, which never change. They only save time. */
export class Caches {
  readonly footerByFile: LRUCache<string, Footer>;
  readonly footerBySignature = new LRUCache<string, Footer>({ max: MAX_SCHEMAS });
  readonly columnSizes: LRUCache<string, ColumnSizes>;
  /** The columns as Lakegate declares them, by the fields that a table's files store. */
  readonly forms: LRUCache<string, Contents>;
  readonly deleted: LRUCache<string, Positions>;
  readonly #environment: Environment;
  #sweptMs = 0;

  constructor(environment: Environment) {
    this.#environment = environment;
    const whileUsed = { ttl: UNUSED_MS, ttlResolution: 0, updateAgeOnGet: true, perf: environment };
    this.footerByFile = new LRUCache({ ...whileUsed, max: MAX_FILES });
    this.columnSizes = new LRUCache({
      ...whileUsed,
      maxSize: MAX_COLUMN_SIZES_BYTES,
      sizeCalculation: ({ columns, rowCounts }) => (columns.length + 1) * (8 * rowCounts.length + 128),
    });
    this.forms = new LRUCache({
      ...whileUsed,
      maxSize: MAX_FORMS_BYTES,
      sizeCalculation: ({ footerBytes }: Contents, key: string) =>
        DECODED.growth * footerBytes + DECODED.readBytes + key.length,
    });
    this.deleted = new LRUCache({
      ...whileUsed,
      maxSize: MAX_POSITIONS_BYTES,
      sizeCalculation: (positions) => positions.length + ENTRY_BYTES,
    });
  }

  dropUnused(): void {
    const nowMs = this.#environment.now();
    if (Math.abs(nowMs - this.#sweptMs) < SWEEP_EVERY_MS) return;
    this.#sweptMs = nowMs;
    for (const cache of [this.footerByFile, this.columnSizes, this.forms, this.deleted]) cache.purgeStale();
  }
}
