import { unsupported } from "../../errors.ts";
import type { ColumnStatistics, DataFile, Deletes, Encoding } from "../../table/file.ts";
import type { Partition } from "../../table/partition.ts";
import { type ColumnPath, isFloating, isPrimitive, leafOf, type PrimitiveType } from "../../table/schema.ts";
import { FRAME_BYTES } from "../../table/vector.ts";
import { contentOf, type Entry, entryKey, isVector } from "../manifest/entry.ts";
import { readMetrics } from "../manifest/metrics.ts";
import { EQUALITY_DELETES, POSITION_DELETES } from "../manifest/records.ts";
import { corrupt } from "../metadata/lookup.ts";
import { memoize } from "../metadata/memo.ts";

const ENCODINGS = ["parquet", "orc", "avro"] as const;

export class IcebergFile implements DataFile {
  readonly path: string;
  readonly sizeBytes: number;
  readonly rowCount: number | undefined;
  readonly partition: Partition;
  readonly deletes: readonly Deletes[];
  readonly encoding: Encoding;
  readonly uri: string;
  readonly firstRowId: bigint | undefined;
  readonly rowVersion: bigint | undefined;
  readonly #entry: Entry;
  readonly #deleteEntries: readonly Entry[];

  constructor(entry: Entry, deleteEntries: readonly Entry[]) {
    const { file, spec } = entry;
    this.path = entry.path;
    this.sizeBytes = Number(file.file_size_in_bytes);
    // Imports of Avro files once wrote −1 for a count that they did not know.
    this.rowCount = file.record_count < 0n ? undefined : Number(file.record_count);
    this.partition = { spec: spec.model, values: entry.partition.filter((_, at) => spec.columns[at]?.field) };
    this.deletes = deleteEntries.map(describeDeletes);
    this.encoding = encodingOf(entry);
    this.uri = file.file_path;
    this.firstRowId = entry.firstRowId;
    this.rowVersion = entry.firstRowId === undefined ? undefined : entry.sequenceNumber;
    this.#entry = entry;
    this.#deleteEntries = deleteEntries;
  }

  get entry(): Entry {
    return this.#entry;
  }

  get deleteEntries(): readonly Entry[] {
    return this.#deleteEntries;
  }

  statistics(column: ColumnPath): ColumnStatistics | undefined {
    const { id, type } = leafOf(column);
    if (!isPrimitive(type)) return undefined;
    const stated = readMetrics(this.#entry.file, id, type);
    const metrics = this.encoding === "orc" ? withOrcMargins(stated, type) : stated;
    // Writers count a nested float's NULLs apart from Parquet's, and not all include a NULL struct above it.
    // ORC's statistics never do.
    const isCountedApart = isFloating(type) || this.encoding !== "parquet";
    return column.length > 1 && isCountedApart ? { ...metrics, nullCount: undefined } : metrics;
  }
}

/** Bounds that came from an ORC footer may be of padded strings, and of timestamps cut to milliseconds. */
function withOrcMargins(stated: ColumnStatistics, { kind }: PrimitiveType): ColumnStatistics {
  const { min, max } = stated;
  if (kind === "string" && typeof min === "string") return { ...stated, min: min.replace(/(?<! ) +$/, "") };
  if (!kind.startsWith("timestamp") || typeof max !== "bigint") return stated;
  const millisecond = kind.endsWith("_ns") ? 1_000_000n : 1_000n;
  return max % millisecond === 0n ? { ...stated, max: max + millisecond - 1n } : stated;
}

function encodingOf({ file }: Entry): Encoding {
  const encoding = ENCODINGS.find((each) => each === file.file_format.toLowerCase());
  if (!encoding) throw unsupported(`the file format ${file.file_format}`);
  return encoding;
}

const describeDeletes = memoize((entry: Entry): Deletes => {
  const { path, file } = entry;
  const stored = { id: entryKey(entry), path, fileSizeBytes: Number(file.file_size_in_bytes) };
  if (contentOf(entry) === EQUALITY_DELETES) {
    if (!file.equality_ids?.length) throw corrupt(`the equality deletes in ${path} name no column`);
    return {
      kind: "equality",
      ...stored,
      encoding: encodingOf(entry),
      fieldIds: file.equality_ids.map(Number),
    };
  }
  if (contentOf(entry) !== POSITION_DELETES) throw unsupported(`delete files of content ${file.content}`);
  if (!isVector(entry)) return { kind: "positions", ...stored, encoding: encodingOf(entry) };
  if (typeof file.content_offset !== "bigint" || typeof file.content_size_in_bytes !== "bigint") {
    throw corrupt(`a deletion vector in ${path} has no offset or size`);
  }
  return {
    kind: "vector",
    ...stored,
    offset: Number(file.content_offset),
    sizeBytes: Number(file.content_size_in_bytes) - FRAME_BYTES,
    rowCount: Number(file.record_count),
  };
});
