import { corrupt } from "../metadata/lookup.ts";
import { entryCodec } from "./avro-schemas.ts";
import { type Chunk, entriesOf, PlainChunk } from "./chunk.ts";
import type { Entry } from "./entry.ts";
import { EntryList } from "./entry-list.ts";
import { PackedChunk } from "./packed-chunk.ts";
import { ADDED, DATA, DELETED, EXISTING, type ListedManifest, type ManifestRecord } from "./records.ts";

/** The format version that brought row ids. */
const ROW_IDS_VERSION = 3;

export interface Manifest {
  readonly record: ManifestRecord;
  /** The live entries, in the file's order. */
  readonly entries: EntryList;
}

/** Adds up what a manifest list says of a manifest's entries. */
export class EntryCounts {
  readonly #byStatus = new Map([ADDED, EXISTING, DELETED].map((status) => [status, { files: 0, rows: 0n }]));
  #minSequenceNumber: bigint;

  /** `sequenceNumber` is the manifest's own. */
  constructor(sequenceNumber: bigint) {
    this.#minSequenceNumber = sequenceNumber;
  }

  add(status: number, entry: Entry): void {
    this.#count(status, 1, entry.file.record_count, entry.sequenceNumber);
  }

  addExisting({ size, rows, minSequenceNumber }: PackedChunk): void {
    this.#count(EXISTING, size, rows, minSequenceNumber);
  }

  get fields() {
    const [added, existing, deleted] = this.#byStatus.values();
    return {
      min_sequence_number: this.#minSequenceNumber,
      added_files_count: added?.files ?? 0,
      existing_files_count: existing?.files ?? 0,
      deleted_files_count: deleted?.files ?? 0,
      added_rows_count: added?.rows ?? 0n,
      existing_rows_count: existing?.rows ?? 0n,
      deleted_rows_count: deleted?.rows ?? 0n,
    };
  }

  #count(status: number, files: number, rows: bigint, sequenceNumber: bigint): void {
    const sums = this.#byStatus.get(status);
    if (!sums) return;
    sums.files += files;
    sums.rows += rows;
    if (status !== DELETED && sequenceNumber < this.#minSequenceNumber)
      this.#minSequenceNumber = sequenceNumber;
  }
}

/** Data files without a first row id take theirs, in order, from the manifest's. */
export class RowIds {
  /** Undefined if the manifest gives none. */
  next: bigint | undefined;
  /** A file that took no ids, since its entry counts no rows: old imports of Avro files state -1. */
  uncounted: string | undefined;

  constructor({ content = DATA, first_row_id: first }: ListedManifest) {
    this.next = content === DATA ? (first ?? undefined) : undefined;
  }

  assign(entry: Entry): Entry {
    const firstRowId = this.next;
    if (firstRowId === undefined || entry.firstRowId !== undefined) return entry;
    if (entry.file.record_count < 0n) this.uncounted = entry.path;
    this.next = firstRowId + entry.file.record_count;
    return { ...entry, firstRowId };
  }

  assignAll(chunk: Chunk): Chunk {
    if (this.next === undefined || !chunk.lacksRowIds) return chunk;
    const entries = entriesOf(chunk).map((entry) => this.assign(entry));
    if (!(chunk instanceof PackedChunk)) return new PlainChunk(entries);
    // It may have been packed before the table's upgrade, in rows that have no place for an id.
    const { spec } = chunk.format;
    return PackedChunk.of({ spec, codec: entryCodec(spec)(ROW_IDS_VERSION) }, entries);
  }
}

export function manifestOf(
  record: ManifestRecord,
  live: readonly Chunk[],
  rowIds = new RowIds(record),
): Manifest {
  const repeated = ({ path }: Entry): Error => corrupt(`${record.manifest_path} lists ${path} twice`);
  const chunks = live.map((chunk) => rowIds.assignAll(chunk));
  return { record, entries: new EntryList(chunks, repeated) };
}
