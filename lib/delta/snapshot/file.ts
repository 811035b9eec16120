import type { ColumnStatistics, DataFile, Deletes } from "../../table/file.ts";
import type { FileSource } from "../../table/file-index.ts";
import type { Partition } from "../../table/partition.ts";
import { type ColumnPath, type Field, leafOf } from "../../table/schema.ts";
import type { Segment } from "../../table/segment.ts";
import { deletesOf } from "../deletes/vector-descriptor.ts";
import type { Add } from "../log/actions.ts";
import { parsePartition } from "../schema/partition-values.ts";
import { readStatistics, rowCountOf } from "../statistics/reader.ts";
import type { Rules } from "./rules.ts";

/** A live file as the log states it. It does not depend on the schema, so it outlives changes of metadata. */
export interface FileEntry {
  /** Decoded, as a `DataFile` holds it. */
  readonly path: string;
  readonly add: Add;
  /** Only of a file that has neither a vector nor row ids. It spares a listing the parsing of `add`. */
  readonly summary?: Summary;
}

export interface Summary extends Pick<Add, "partitionValues" | "size"> {
  readonly rowCount: number;
}

/** Up to this many files, a table keeps each file's typed form and parsed statistics between uses. */
export const MAX_CACHED_FILES = 20_000;
const NO_DELETES: readonly Deletes[] = [];

/** An entry, read under one schema. */
export class DeltaFile implements DataFile {
  readonly path: string;
  readonly sizeBytes: number;
  readonly rowCount: number | undefined;
  readonly partition: Partition;
  readonly deletes: readonly Deletes[];
  readonly firstRowId: bigint | undefined;
  readonly rowVersion: bigint | undefined;
  readonly #entry: FileEntry;
  readonly #rules: Rules;
  #columns: Map<Field, ColumnStatistics | undefined> | undefined;

  constructor(entry: FileEntry, rules: Rules) {
    const { location, spec, lineage } = rules.layout;
    const { partitionValues, size } = entry.summary ?? entry.add;
    const add = entry.summary ? undefined : entry.add;
    this.#entry = entry;
    this.#rules = rules;
    this.path = entry.path;
    this.sizeBytes = size;
    this.rowCount = entry.summary?.rowCount ?? rowCountOf(add?.stats);
    this.partition = parsePartition(spec, partitionValues);
    this.deletes = add?.deletionVector ? [deletesOf(location, add.deletionVector)] : NO_DELETES;
    this.firstRowId = lineage && add?.baseRowId !== undefined ? BigInt(add.baseRowId) : undefined;
    this.rowVersion =
      lineage && add?.defaultRowCommitVersion !== undefined ? BigInt(add.defaultRowCommitVersion) : undefined;
  }

  statistics(column: ColumnPath): ColumnStatistics | undefined {
    const field = leafOf(column);
    this.#columns ??= new Map();
    if (!this.#columns.has(field)) {
      // A caller that parses the schema anew for each question must not make the map grow for ever.
      if (this.#columns.size >= this.#rules.schema.metadata.size) this.#columns.clear();
      this.#columns.set(field, readStatistics(this.#entry.add, column, this.#rules));
    }
    return this.#columns.get(field);
  }
}

const cachesByRules = new WeakMap<Rules, WeakMap<FileEntry, DeltaFile>>();

/** A snapshot's entries as data files, each made when it is asked for. */
export class DeltaFiles implements FileSource<DataFile> {
  readonly size: number;
  readonly #entries: FileSource<FileEntry>;
  readonly #rules: Rules;
  readonly #cache: WeakMap<FileEntry, DeltaFile> | undefined;

  constructor(entries: FileSource<FileEntry>, rules: Rules) {
    this.size = entries.size;
    this.#entries = entries;
    this.#rules = rules;
    if (entries.size > MAX_CACHED_FILES) return;
    this.#cache = cachesByRules.get(rules) ?? new WeakMap();
    cachesByRules.set(rules, this.#cache);
  }

  get(path: string): DataFile | undefined {
    const entry = this.#entries.get(path);
    return entry && this.#fileOf(entry);
  }

  keys(): Iterable<string> {
    return this.#entries.keys();
  }

  *values(): Iterable<DataFile> {
    for (const entry of this.#entries.values()) yield this.#fileOf(entry);
  }

  segments(): Segment<DataFile>[] {
    return this.#entries.segments().map((segment) => ({
      ...segment,
      reading: this.#rules.readingKey,
      stored: (slot) => this.#fileOf(segment.stored(slot)),
      live: (slot) => {
        const entry = segment.live(slot);
        return entry && this.#fileOf(entry);
      },
    }));
  }

  #fileOf(entry: FileEntry): DeltaFile {
    const cached = this.#cache?.get(entry);
    if (cached) return cached;
    const file = new DeltaFile(entry, this.#rules);
    this.#cache?.set(entry, file);
    return file;
  }
}
