import { type AvroRecord, readAvro } from "./avro.ts";
import type { LiveFile, Version } from "./history.ts";
import { type Folder, type LogReader, namesIn, physicalRows } from "./log-reader.ts";
import { COLUMNS } from "./rows.ts";
import { vectorAt } from "./vectors.ts";

export const STATUS = { existing: 0, added: 1, deleted: 2 };
export const CONTENT = { data: 0, positions: 1, equality: 2 };

export function locationOf(uri: string): string {
  return uri.replace(/^file:(\/\/)?/, "");
}

export class IcebergReader implements LogReader {
  /** Of the newest version: its manifest list, the manifests in it, and their live entries with nothing inherited. */
  listLocation = "";
  manifests: AvroRecord[] = [];
  entries: AvroRecord[] = [];
  readonly #folder: Folder;
  readonly #cache = new Map<string, unknown>();
  #fileNumber = 0;
  #version = -1;

  constructor(folder: Folder) {
    this.#folder = folder;
  }

  /** The metadata file that is `ahead` of the newest. */
  metadataLocation(ahead: 0 | 1): string {
    return `${this.#folder.location}/metadata/v${this.#fileNumber + ahead}.metadata.json`;
  }

  landed(location: string): Version | undefined {
    if (location !== this.metadataLocation(1)) return undefined;
    this.#fileNumber++;
    const metadata = JSON.parse(this.#folder.read(location).toString());
    const snapshot = metadata.snapshots?.find(
      (each: AvroRecord) => each["snapshot-id"] === metadata["current-snapshot-id"],
    );
    const number = snapshot?.["sequence-number"] ?? 0;
    if (number === this.#version) return undefined;
    if (number !== ++this.#version) throw new Error(`its sequence number is ${number}, not ${this.#version}`);
    if (!snapshot) return { number, timestampMs: 0, names: [], files: [], rows: [], needs: new Set() };

    this.listLocation = locationOf(snapshot["manifest-list"]);
    this.manifests = readAvro(this.#folder.read(this.listLocation));
    this.entries = this.manifests.flatMap((manifest) => this.#entriesOf(manifest));
    const data = this.entries.filter(({ data_file }) => data_file.content === CONTENT.data);
    const files = data.map((entry) => this.#liveFile(entry));
    const uris = [
      ...this.manifests.map(({ manifest_path }) => manifest_path),
      ...this.entries.map(({ data_file }) => data_file.file_path),
    ];
    return {
      number,
      timestampMs: snapshot["timestamp-ms"],
      names: namesIn(JSON.parse(snapshot.summary["lakegate.commit"] ?? "null"), snapshot.summary.outsider),
      files,
      rows: files.flatMap(({ rows }) => rows),
      needs: new Set([this.listLocation, ...uris.map(locationOf)]),
    };
  }

  #entriesOf(manifest: AvroRecord): AvroRecord[] {
    return this.#once(manifest.manifest_path, (location) => {
      let nextRowId = manifest.first_row_id;
      const live = readAvro(this.#folder.read(location)).filter(({ status }) => status !== STATUS.deleted);
      for (const entry of live) {
        entry.snapshot_id ??= manifest.added_snapshot_id;
        entry.sequence_number ??= manifest.sequence_number;
        entry.file_sequence_number ??= manifest.sequence_number;
        if (typeof nextRowId !== "bigint" || entry.data_file.first_row_id !== null) continue;
        entry.data_file.first_row_id = nextRowId;
        nextRowId += entry.data_file.record_count;
      }
      return live;
    });
  }

  #liveFile({ data_file: file, sequence_number: sequence }: AvroRecord): LiveFile {
    let rows = this.#once(file.file_path, (location) => physicalRows(this.#folder, location, {}));
    const { p } = file.partition;
    if (p !== undefined && rows.some((row) => row.p !== Number(p)))
      throw new Error(`${file.file_path} has rows of another partition`);
    const applying = this.entries.filter(
      ({ data_file: { content, partition, referenced_data_file: target }, sequence_number }) =>
        content !== CONTENT.data &&
        (content === CONTENT.positions ? sequence_number >= sequence : sequence_number > sequence) &&
        (!("p" in partition) || partition.p === p) &&
        (target ?? file.file_path) === file.file_path,
    );
    if (applying.filter(({ data_file }) => data_file.content_offset).length > 1)
      throw new Error(`${file.file_path} has two deletion vectors`);
    for (const { data_file: deletes } of applying) {
      const hides = this.#hiddenBy(deletes, file.file_path);
      rows = rows.filter((row) => !hides(row));
    }
    return { path: locationOf(file.file_path).slice(this.#folder.location.length + 1), rows };
  }

  #hiddenBy(deletes: AvroRecord, uri: string): (row: LiveFile["rows"][number]) => boolean {
    const { codec, read } = this.#folder;
    if (deletes.content_offset) {
      const positions = vectorAt(read(locationOf(deletes.file_path)), Number(deletes.content_offset));
      return ({ position }) => positions.includes(position);
    }
    const listed = this.#once(deletes.file_path, (location) => codec.decode(read(location)));
    if (deletes.content === CONTENT.positions)
      return ({ position }) => listed.some(({ file_path, pos }) => file_path === uri && pos === position);
    const keys = COLUMNS.filter((_, index) => deletes.equality_ids.includes(index + 1));
    return (row) => listed.some((each) => keys.every((key) => each[key] === row[key]));
  }

  #once<Result>(uri: string, load: (location: string) => Result): Result {
    if (!this.#cache.has(uri)) this.#cache.set(uri, load(locationOf(uri)));
    return this.#cache.get(uri) as Result;
  }
}
