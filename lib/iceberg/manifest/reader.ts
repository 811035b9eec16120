import { setImmediate } from "node:timers/promises";
import pLimit from "p-limit";
import { runsOf, sumBy } from "../../collections.ts";
import { hasReason, LakegateError, unsupported } from "../../errors.ts";
import { confine } from "../../storage/location.ts";
import type { Storage } from "../../storage/storage.ts";
import { corrupt, findSchema } from "../metadata/lookup.ts";
import { type ResolvedSpec, resolveSpec } from "../metadata/partition-spec.ts";
import { TablePaths } from "../metadata/paths.ts";
import type { SchemaJson, SnapshotJson, TableMetadata } from "../metadata/shapes.ts";
import { type AvroFile, openAvroFile } from "./avro.ts";
import { entryCodec, typeOfJavaSchema, typeOfSchema } from "./avro-schemas.ts";
import { type Chunk, PlainChunk } from "./chunk.ts";
import type { Entry } from "./entry.ts";
import { EntryCounts, type Manifest, manifestOf, RowIds } from "./manifest.ts";
import { CHUNK_ENTRIES, MAX_PLAIN_ENTRIES, PackedChunk } from "./packed-chunk.ts";
import { ADDED, DATA, DELETED, type EntryRecord, type ListedManifest, partitionKeyOf } from "./records.ts";
import { partitionValueFromAvro } from "./values.ts";

const MAX_PARALLEL_READS = 16;

interface StoredRow {
  readonly record: EntryRecord;
  readonly entry: Entry;
}

export interface StoredManifest extends Manifest {
  /** Every row of the file, deleted entries too. */
  readonly rows: readonly StoredRow[];
}

interface Wanted {
  readonly packs?: boolean;
  /** Gets every row. */
  readonly rows?: StoredRow[];
}

/** Reads the manifest lists and manifests of one table. It opens nothing outside the table. */
export class ManifestReader {
  readonly paths: TablePaths;
  readonly #storage: Storage;
  readonly #metadata: TableMetadata;
  /** Manifests are fetched side by side but decoded one by one, so that few entries are objects at a time. */
  readonly #decoding = pLimit(1);

  constructor(storage: Storage, root: string, metadata: TableMetadata) {
    this.paths = new TablePaths(root, metadata);
    this.#storage = storage;
    this.#metadata = metadata;
  }

  async list(snapshot: SnapshotJson): Promise<ListedManifest[]> {
    const { "snapshot-id": id, "manifest-list": uri, manifests } = snapshot;
    if (snapshot["key-id"]) throw unsupported("encryption");
    if (uri === undefined) {
      if (!manifests) throw corrupt(`snapshot ${id} has no manifest list`);
      return manifests.map((path) => ({ manifest_path: path }));
    }
    const file = await openAvroFile<ListedManifest>(await this.#read(uri), uri, typeOfSchema);
    const rows = [...file.rows];
    if (rows.some((row) => typeof row?.manifest_path !== "string"))
      throw corrupt(`${uri} is no manifest list`);
    if (rows.length === 0 && Number(snapshot.summary?.["added-data-files"]) > 0) {
      throw corrupt(`${uri} lists no manifest, although its snapshot added files`);
    }
    return rows;
  }

  /** The manifests of a snapshot. Those among `known` are not read again. */
  async manifests(snapshot: SnapshotJson, known: readonly Manifest[]): Promise<Manifest[]> {
    const knownByKey = new Map(known.map((manifest) => [inheritanceKey(manifest.record), manifest]));
    const schema = findSchema(this.#metadata, snapshot["schema-id"]);
    const limit = pLimit(MAX_PARALLEL_READS);
    const list = await this.list(snapshot);
    const isLarge = sumBy(list, liveCountOf) > MAX_PLAIN_ENTRIES;
    const read = (listed: ListedManifest): Promise<Manifest> =>
      this.#decode(listed, schema, { packs: isLarge && !listed.content });
    return Promise.all(list.map((listed) => knownByKey.get(inheritanceKey(listed)) ?? limit(read, listed)));
  }

  /** `schema` is that of a snapshot that lists it. Default: the current one. */
  async manifest(listed: ListedManifest, schema?: SchemaJson): Promise<StoredManifest> {
    const rows: StoredRow[] = [];
    return { ...(await this.#decode(listed, schema, { rows })), rows };
  }

  /** Nothing in a file says which way its `fixed` values were written, but only one way makes its rows fit their blocks. */
  async #decode(listed: ListedManifest, schema: SchemaJson | undefined, wanted: Wanted): Promise<Manifest> {
    const uri = listed.manifest_path;
    if (listed.key_metadata?.length) throw unsupported("encryption");
    const bytes = await this.#read(uri);
    const decodeWith = async (typeOf: typeof typeOfSchema): Promise<Manifest> => {
      wanted.rows?.splice(0);
      const complete = { ...listed, manifest_length: BigInt(bytes.length) };
      return this.#decoding(async () =>
        this.#manifestIn(await openAvroFile(bytes, uri, typeOf), complete, schema, wanted),
      );
    };
    return decodeWith(typeOfSchema).catch((error: unknown) =>
      decodeWith(typeOfJavaSchema).catch((other: unknown) => {
        throw hasReason(error, "UNSUPPORTED_FEATURE") ? error : other;
      }),
    );
  }

  async #manifestIn(
    file: AvroFile<EntryRecord>,
    listed: ListedManifest & { readonly manifest_length: bigint },
    schema: SchemaJson | undefined,
    { packs, rows }: Wanted,
  ): Promise<Manifest> {
    const specId = listed.partition_spec_id ?? Number(String(file.header["partition-spec-id"] ?? 0));
    const spec = resolveSpec(this.#metadata, specId, schema);
    const canPack = packs && spec.columns.every(({ type }) => type);
    const codec = canPack && entryCodec(spec)(this.#metadata["format-version"]);
    const sequenceNumber = listed.sequence_number ?? 0n;
    const [counts, rowIds] = [new EntryCounts(sequenceNumber), new RowIds(listed)];
    const chunks: Chunk[] = [];
    let addedBy = listed.added_snapshot_id;
    for (const records of runsOf(file.rows, CHUNK_ENTRIES)) {
      if (packs || chunks.length * CHUNK_ENTRIES >= MAX_PLAIN_ENTRIES) await setImmediate();
      const live: Entry[] = [];
      for (const record of records) {
        const entry = this.#entry(record, listed, spec);
        rows?.push({ record, entry });
        counts.add(record.status, entry);
        addedBy ??= entry.snapshotId;
        if (record.status !== DELETED) live.push(rowIds.assign(entry));
      }
      if (live.length > 0) chunks.push(codec ? PackedChunk.of({ codec, spec }, live) : new PlainChunk(live));
    }
    // Avro has no end marker, so only the list can tell that a file lost its last blocks.
    if (sumBy(chunks, ({ size }) => size) < liveCountOf(listed))
      throw corrupt(`${listed.manifest_path} has fewer entries than its manifest list says`);
    const record = {
      ...listed,
      ...counts.fields,
      partition_spec_id: specId,
      content: listed.content ?? DATA,
      sequence_number: sequenceNumber,
      added_snapshot_id: addedBy ?? 0n,
    };
    return manifestOf(record, chunks, rowIds);
  }

  #entry(record: EntryRecord, manifest: ListedManifest, spec: ResolvedSpec): Entry {
    const file = record?.data_file;
    const fault = (problem: string) => corrupt(`${manifest.manifest_path} ${problem}`);
    if (typeof file?.file_path !== "string" || typeof file.record_count !== "bigint" || !file.file_format) {
      throw fault("is no manifest");
    }
    if (file.key_metadata?.length) throw unsupported("encryption");
    if (Boolean(file.content) !== Boolean(manifest.content)) throw fault("mixes data and delete files");
    const inherited = manifest.sequence_number ?? 0n;
    const inherits = record.status === ADDED || inherited === 0n;
    const sequenceNumber =
      record.sequence_number ?? (inherits || record.status === DELETED ? inherited : null);
    if (sequenceNumber === null) throw fault(`gives ${file.file_path} no sequence number`);
    return {
      path: this.paths.pathOf(file.file_path),
      file,
      spec,
      partition: spec.columns.map(({ id, name, type }, index) => {
        const tuple = file.partition ?? {};
        // Early writers numbered a tuple's fields by position, whatever the spec says.
        const datum = partitionKeyOf(id) in tuple ? tuple[partitionKeyOf(id)] : Object.values(tuple)[index];
        if (datum === undefined) throw fault(`lacks the partition field ${name}`);
        return partitionValueFromAvro(datum, type);
      }),
      snapshotId: record.snapshot_id ?? manifest.added_snapshot_id ?? 0n,
      sequenceNumber,
      fileSequenceNumber: record.file_sequence_number ?? (inherits ? inherited : undefined),
      firstRowId: file.first_row_id ?? undefined,
    };
  }

  async #read(uri: string): Promise<Uint8Array> {
    const { location } = await confine(this.#storage, this.paths.root, this.paths.pathOf(uri));
    const bytes = await this.#storage.read(location);
    if (!bytes) throw new LakegateError("TABLE_CORRUPT", `${uri} is missing`, { metadata: { missing: uri } });
    return bytes;
  }
}

/** Equal for two listings whose entries inherit the same values. */
function inheritanceKey(listed: ListedManifest): string {
  return `${listed.sequence_number ?? 0n} ${listed.first_row_id ?? ""} ${listed.manifest_path}`;
}

function liveCountOf(listed: ListedManifest): number {
  return (listed.added_files_count ?? 0) + (listed.existing_files_count ?? 0);
}
