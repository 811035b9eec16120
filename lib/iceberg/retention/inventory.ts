import { hasReason } from "../../errors.ts";
import { joinLocation } from "../../storage/location.ts";
import { callForEach } from "../../storage/parallel.ts";
import { type Naming, NO_VERSION } from "../../table/erasure.ts";
import { METADATA_FOLDER } from "../catalog/metadata-files.ts";
import { contentOf, type Entry } from "../manifest/entry.ts";
import { ManifestReader } from "../manifest/reader.ts";
import { DATA, DELETE_MANIFEST, EQUALITY_DELETES, type ListedManifest } from "../manifest/records.ts";
import { versionOf } from "../metadata/lookup.ts";
import type { SnapshotJson, TableMetadata } from "../metadata/shapes.ts";
import { IcebergFile } from "../snapshot/data-file.ts";
import { Archives } from "./archive.ts";
import { ifSwept } from "./departures.ts";
import { stagedIds, usersReferences } from "./expiry.ts";
import { guardedThrough } from "./guard-tags.ts";
import type { Place } from "./sweep.ts";

/** A snapshot, with the version that must be given up to be rid of it, or else what keeps it. */
export type Held = Pick<Naming, "version" | "keptBy"> & { readonly json: SnapshotJson };

/** A manifest, with the newest version that lists it and all that keeps it. */
interface Use {
  readonly listed: ListedManifest;
  version: bigint;
  readonly keepers: Set<string>;
}

/** The manifests and lists in a table's folder, and the snapshots that they belong to. */
export class Inventory {
  readonly reader: ManifestReader;
  readonly archives: Archives;
  readonly #metadata: TableMetadata;
  readonly #others: readonly TableMetadata[];
  readonly #avroPaths: readonly string[];

  private constructor(
    place: Place,
    metadata: TableMetadata,
    others: readonly TableMetadata[],
    paths: string[],
  ) {
    this.reader = new ManifestReader(place.storage, place.root, metadata);
    this.archives = new Archives(place.storage, place.root, metadata);
    this.#metadata = metadata;
    this.#others = others;
    this.#avroPaths = paths;
  }

  /** The folder is listed first, so a file that no snapshot uses is at most one of a commit that is still on its way. */
  static async take(place: Place): Promise<Inventory> {
    const objects = await place.storage.list(joinLocation(place.root, METADATA_FOLDER));
    const paths = objects.flatMap(({ name }) => (name.endsWith(".avro") ? `${METADATA_FOLDER}/${name}` : []));
    const state = await place.catalog.load();
    return new Inventory(place, state.metadata, await place.catalog.otherHeads(state), paths);
  }

  get heads(): { metadata: TableMetadata; others: readonly TableMetadata[] } {
    return { metadata: this.#metadata, others: this.#others };
  }

  /** Those that an archive holds and the table does not. */
  async archived(): Promise<SnapshotJson[]> {
    const byId = new Map<bigint, SnapshotJson>();
    for (const entry of await this.archives.list())
      for (const json of (await this.archives.read(entry)).snapshots) byId.set(json["snapshot-id"], json);
    for (const json of this.#metadata.snapshots) byId.delete(json["snapshot-id"]);
    return [...byId.values()];
  }

  async snapshots(): Promise<Held[]> {
    const references = usersReferences(this.#metadata).filter(([name]) => name !== "main");
    const staged = new Set(stagedIds(this.#metadata));
    const inTable = this.#metadata.snapshots.flatMap((json): Held[] => {
      const id = json["snapshot-id"];
      if (staged.has(id)) return [{ json, version: NO_VERSION, keptBy: `the staged snapshot ${id}` }];
      const kept = references
        .filter(([, reference]) => reference["snapshot-id"] === id)
        .map(([name, { type }]) => ({ json, version: NO_VERSION, keptBy: `the ${type} ${name}` }));
      const isFree = kept.length === 0 || id === this.#metadata["current-snapshot-id"];
      return isFree ? [...kept, { json, version: guardedThrough(this.#metadata, json) }] : kept;
    });
    const keptBy = "metadata of the table that its catalog does not know";
    return [
      ...inTable,
      ...(await this.archived()).map((json) => ({ json, version: versionOf(json) })),
      ...this.#others.flatMap(({ snapshots }) =>
        snapshots.map((json) => ({ json, version: NO_VERSION, keptBy })),
      ),
    ];
  }

  /** By path. `readable` are the snapshots that still have their lists. */
  async manifestsOf(snapshots: readonly Held[], signal: AbortSignal) {
    const uses = new Map<string, Use>();
    const readable: Held[] = [];
    await callForEach(snapshots, signal, async (held) => {
      const list = await this.reader.list(held.json).catch(ifSwept(undefined));
      if (list) readable.push(held);
      for (const listed of list ?? []) {
        const path = this.reader.paths.pathOf(listed.manifest_path);
        const use = uses.get(path) ?? { listed, version: NO_VERSION, keepers: new Set() };
        uses.set(path, use);
        if (held.version > use.version) use.version = held.version;
        if (held.keptBy) use.keepers.add(held.keptBy);
      }
    });
    return { uses, readable };
  }

  /** The files that lost races, crashes and other engines' expiry have left. */
  unusedBeside(snapshots: readonly Held[], uses: ReadonlyMap<string, Use>): string[] {
    const lists = new Set(
      snapshots.map(({ json }) => this.reader.paths.pathOf(json["manifest-list"] ?? "/")),
    );
    return this.#avroPaths.filter((path) => !uses.has(path) && !lists.has(path));
  }

  /** Deleted ones too. */
  async entriesOf(listed: ListedManifest): Promise<Entry[]> {
    const { rows } = await this.reader.manifest(listed).catch(ifSwept({ rows: [] }));
    return rows.map(({ entry }) => entry);
  }

  /** Undefined if the file is no manifest. Without a list, nothing says what kind it holds. */
  async entriesOfUnused(path: string): Promise<Entry[] | undefined> {
    const read = (content: number) =>
      this.entriesOf({ manifest_path: this.reader.paths.uriOf(path), content }).catch(ifUnreadable);
    return (await read(DATA)) ?? read(DELETE_MANIFEST);
  }

  /** Undefined if the file is no manifest list. */
  manifestsOfUnused(path: string): Promise<ListedManifest[] | undefined> {
    return this.reader
      .list({ "manifest-list": this.reader.paths.uriOf(path) } as SnapshotJson)
      .catch(ifUnreadable);
  }

  namingOf(entry: Entry): Omit<Naming, "version"> {
    const { path } = entry;
    const content = contentOf(entry);
    if (content === DATA || content === EQUALITY_DELETES)
      return { path, kind: content === DATA ? "rows" : "keys", file: new IcebergFile(entry, []) };
    const uri = entry.file.referenced_data_file;
    return { path, kind: "positions", refersTo: uri ? this.reader.paths.pathOf(uri) : undefined };
  }
}

function ifUnreadable(error: unknown): undefined {
  if (hasReason(error, "TABLE_CORRUPT")) return undefined;
  throw error;
}
