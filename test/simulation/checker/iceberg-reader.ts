import { type AvroRecord, readAvro } from "./avro.ts";
import { project } from "./codecs.ts";
import type { Definition } from "./definition.ts";
import type { LiveFile } from "./history.ts";
import { type Folder, type Landing, type LogReader, namesIn, physicalRows } from "./log-reader.ts";
import type { Column, Row } from "./rows.ts";
import { vectorAt } from "./vectors.ts";

export const STATUS = { existing: 0, added: 1, deleted: 2 };
export const CONTENT = { data: 0, positions: 1, equality: 2 };
/** Starts the property by which a commit without a snapshot gives its name. */
export const NAME_PREFIX = "sim.";

export function locationOf(uri: string): string {
  return uri.replace(/^file:(\/\/)?/, "");
}

export function isUnpartitioned({ p, s }: AvroRecord): boolean {
  return p === undefined && s === undefined;
}

export class IcebergReader implements LogReader {
  /** Of the newest version: its manifest list, the manifests in it, and their live entries with nothing inherited. */
  listLocation = "";
  manifests: AvroRecord[] = [];
  entries: AvroRecord[] = [];
  readonly #folder: Folder;
  readonly #cache = new Map<string, unknown>();
  #fileNumber = 0;
  /** By field id. */
  readonly #keys = new Map<number, Column>();
  readonly #named = new Set<string>();
  #schemaId: number | undefined;
  #definition!: Definition;
  #last: Landing | undefined;

  constructor(folder: Folder) {
    this.#folder = folder;
  }

  /** The metadata file that is `ahead` of the newest. */
  metadataLocation(ahead: 0 | 1): string {
    return `${this.#folder.location}/metadata/v${this.#fileNumber + ahead}.metadata.json`;
  }

  landed(location: string): Landing | undefined {
    if (location !== this.metadataLocation(1)) return undefined;
    this.#fileNumber++;
    const metadata = JSON.parse(this.#folder.read(location).toString());
    const snapshot = metadata.snapshots?.findLast(
      (each: AvroRecord) => each["snapshot-id"] === metadata["current-snapshot-id"],
    );
    const [number, last] = [snapshot?.["sequence-number"] ?? 0, this.#last];
    const names = Object.keys(metadata.properties)
      .filter((key) => key.startsWith(NAME_PREFIX) && !this.#named.has(key) && this.#named.add(key))
      .map((key) => key.slice(NAME_PREFIX.length));
    this.#redefine(metadata);
    const definition = this.#definition;
    const isRedefinition = number === last?.number;
    if (isRedefinition && names.length === 0 && definition === last.definition) return undefined;
    if (!isRedefinition && number !== (last?.number ?? -1) + 1)
      throw new Error(`its sequence number is ${number}, after ${last?.number}`);
    if (!isRedefinition && snapshot)
      names.push(
        ...namesIn(JSON.parse(snapshot.summary["lakegate.commit"] ?? "null"), snapshot.summary.outsider),
      );
    const contents = snapshot
      ? this.#contentsOf(snapshot)
      : { files: [], rows: [], needs: new Set<string>() };
    this.#last = { number, definition, names, timestampMs: snapshot?.["timestamp-ms"] ?? 0, ...contents };
    return this.#last;
  }

  #redefine({ schemas, properties, "current-schema-id": schemaId }: AvroRecord): void {
    const watermark = properties["etl.watermark"];
    if (schemaId === this.#schemaId && watermark === this.#definition.watermark) return;
    const { fields } = schemas.find((schema: AvroRecord) => schema["schema-id"] === schemaId);
    const columns = fields.map(({ id, name, type }: AvroRecord) => {
      if (!this.#keys.has(id)) this.#keys.set(id, name);
      const memberIds = type.fields?.map((member: AvroRecord) => member.id);
      return { name, key: this.#keys.get(id), inFile: { name, id, memberIds } };
    });
    // The same files may now give other rows.
    if (schemaId !== this.#schemaId) this.#cache.clear();
    this.#schemaId = schemaId;
    this.#definition = { columns, comment: fields[0].doc, watermark, constraints: {}, protocol: "" };
  }

  #contentsOf(snapshot: AvroRecord) {
    this.listLocation = locationOf(snapshot["manifest-list"]);
    this.manifests = readAvro(this.#folder.read(this.listLocation));
    this.entries = this.manifests.flatMap((manifest) => this.#entriesOf(manifest));
    const data = this.entries.filter(({ data_file }) => data_file.content === CONTENT.data);
    const deletes = this.entries.filter(({ data_file }) => data_file.content !== CONTENT.data);
    const files = data.map((entry) => this.#liveFile(entry, deletes));
    const uris = [
      ...this.manifests.map(({ manifest_path }) => manifest_path),
      ...this.entries.map(({ data_file }) => data_file.file_path),
    ];
    return {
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

  #liveFile({ data_file: file, sequence_number: sequence }: AvroRecord, all: AvroRecord[]): LiveFile {
    let rows = this.#once(file.file_path, (location) =>
      physicalRows(this.#folder, location, this.#definition),
    );
    const { p, s } = file.partition;
    if (rows.some((row) => (p !== undefined && row.p !== Number(p)) || (s !== undefined && row.s !== s)))
      throw new Error(`${file.file_path} has rows of another partition`);
    const applying = all.filter(
      ({ data_file: { content, partition, referenced_data_file: target }, sequence_number }) =>
        (content === CONTENT.positions ? sequence_number >= sequence : sequence_number > sequence) &&
        (isUnpartitioned(partition) || (partition.p === p && partition.s === s)) &&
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
      return ({ position }) =>
        listed.records.some(({ file_path, pos }) => file_path === uri && pos === position);
    const keys = this.#definition.columns.filter(({ inFile }) => deletes.equality_ids.includes(inFile.id));
    const hidden = project(listed, keys);
    return (row: Row) => hidden.some((each) => keys.every(({ key }) => each[key] === row[key]));
  }

  #once<Result>(uri: string, load: (location: string) => Result): Result {
    if (!this.#cache.has(uri)) this.#cache.set(uri, load(locationOf(uri)));
    return this.#cache.get(uri) as Result;
  }
}
