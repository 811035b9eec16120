import { sleep } from "../../environment.ts";
import { confine, isAbsolute, joinLocation } from "../../storage/location.ts";
import { callForEach } from "../../storage/parallel.ts";
import { withoutPaths } from "../../table/commit-record.ts";
import {
  type Erasure,
  type Forgetting,
  type Naming,
  NO_VERSION,
  unusedFilesIn,
} from "../../table/erasure.ts";
import type { Snapshot } from "../../table/snapshot.ts";
import { TRIM_DELAY_MS } from "../catalog/chain-trimmer.ts";
import {
  isMetadataFile,
  isOfChain,
  listChain,
  listMetadataFiles,
  METADATA_FOLDER,
  readMetadataFile,
  VERSION_HINT,
} from "../catalog/metadata-files.ts";
import { versionOf } from "../metadata/lookup.ts";
import type { TablePaths } from "../metadata/paths.ts";
import type { SnapshotJson, TableMetadata } from "../metadata/shapes.ts";
import { asIceberg } from "../snapshot/snapshot.ts";
import { describeCommit, RECORD_KEY } from "../snapshot/summary.ts";
import { ARCHIVE_FOLDER } from "./archive.ts";
import { avroRowsIn } from "./avro-data.ts";
import { DEPARTURES_FOLDER, DepartureRecords } from "./departures.ts";
import { Inventory } from "./inventory.ts";
import type { Removal } from "./retention.ts";
import { deleteManifests, type Place } from "./sweep.ts";

/** Some writers sum up a snapshot for each partition, under its values. */
const PARTITION_SUMMARY = "partitions.";

export class IcebergErasure implements Erasure {
  readonly #place: Place;

  constructor(place: Place) {
    this.#place = place;
  }

  async visit(
    _head: Snapshot,
    after: bigint | undefined,
    visitor: (naming: Naming) => void,
    signal: AbortSignal,
  ): Promise<bigint[]> {
    const inventory = await Inventory.take(this.#place);
    const all = await inventory.snapshots();
    const snapshots = all.filter(({ version, keptBy }) => after === undefined || version > after || keptBy);
    const { uses, readable } = await inventory.manifestsOf(snapshots, signal);
    for (const { json, version, keptBy } of readable)
      for (const naming of unusedFilesIn(describeCommit(json).record, version))
        visitor({ ...naming, keptBy });
    await callForEach(uses.values(), signal, async ({ listed, version, keepers }) => {
      for (const entry of await inventory.entriesOf(listed)) {
        const naming = { ...inventory.namingOf(entry), version };
        visitor(naming);
        for (const keptBy of keepers) visitor({ ...naming, keptBy });
      }
    });
    await callForEach(after === undefined ? inventory.unusedBeside(all, uses) : [], signal, async (path) => {
      // `write.data.path` may put data files among the manifests.
      if (await avroRowsIn(this.#place.storage, this.#place.root, path))
        return visitor({ path, kind: "rows", version: NO_VERSION });
      for (const entry of (await inventory.entriesOfUnused(path)) ?? [])
        visitor({ ...inventory.namingOf(entry), version: NO_VERSION });
    });
    return readable.flatMap(({ json, version }) => (version === NO_VERSION ? [] : versionOf(json)));
  }

  async forget(head: Snapshot, { through, commit }: Forgetting): Promise<void> {
    const { storage, root, environment } = this.#place;
    await new DepartureRecords(storage, root).removeBefore(Infinity);
    if (through === NO_VERSION) return;
    const { definition, state } = asIceberg(head);
    await commit({ retainsSinceMs: environment.now(), through } satisfies Removal);
    const inventory = await Inventory.take(this.#place);
    const archived = await inventory.archived();
    const [staying, leaving] = [
      archived.filter((json) => versionOf(json) > through),
      archived.filter((json) => versionOf(json) <= through),
    ];
    await deleteManifests(storage, inventory.reader, inventory.heads, staying, [leaving]);
    const kept = new Set(statisticsOf(inventory.heads.metadata, definition.paths));
    for (const path of statisticsOf(state.metadata, definition.paths))
      if (!kept.has(path)) await this.#remove(path);
  }

  async finish(_head: Snapshot, forgetting: Forgetting): Promise<void> {
    const inventory = await Inventory.take(this.#place);
    await this.#removeUnused(inventory, forgetting);
    if (forgetting.through === NO_VERSION) return;
    const isTelling = (json: SnapshotJson): boolean =>
      versionOf(json) <= forgetting.through && silenced(json) !== json;
    const { archives, heads } = inventory;
    for (const entry of await archives.list()) {
      const archive = await archives.read(entry);
      const snapshots = archive.snapshots.map((json) => (isTelling(json) ? silenced(json) : json));
      if (archive.snapshots.some(isTelling)) await archives.replace(entry, { ...archive, snapshots });
    }
    const kept = new Set(heads.metadata.snapshots.map((json) => json["snapshot-id"]));
    const isPartitioned = heads.metadata["partition-specs"].some(({ fields }) => fields.length > 0);
    if (isPartitioned && heads.others.length === 0)
      await this.#removeMetadataFiles((json) => !kept.has(json["snapshot-id"]) && isTelling(json));
  }

  isMetadata(head: Snapshot, path: string): boolean {
    const { definition, state } = asIceberg(head);
    const [folder, name = "", more] = path.split("/");
    if (
      folder === METADATA_FOLDER &&
      more === undefined &&
      (name === VERSION_HINT || name.endsWith(".avro") || isMetadataFile(name))
    )
      return true;
    return (
      [ARCHIVE_FOLDER, DEPARTURES_FOLDER].includes(`${folder}/${name}`) ||
      statisticsOf(state.metadata, definition.paths).includes(path)
    );
  }

  formerLocations(head: Snapshot): string[] {
    return asIceberg(head).definition.paths.formerRoots;
  }

  /** A commit that is on its way cannot land with such a file, so none of these is needed. */
  async #removeUnused(inventory: Inventory, { paths, signal }: Forgetting): Promise<void> {
    if (paths.size === 0) return;
    const snapshots = await inventory.snapshots();
    const { uses } = await inventory.manifestsOf(snapshots, signal);
    const unused = inventory.unusedBeside(snapshots, uses);
    const lists: string[] = [];
    const { storage, root } = this.#place;
    await callForEach(unused, signal, async (path) => {
      if (await avroRowsIn(storage, root, path)) return;
      const entries = await inventory.entriesOfUnused(path);
      if (!entries) lists.push(path);
      else if (entries.some((entry) => paths.has(entry.path))) await this.#remove(path);
    });
    // A list has the range of each manifest's partitions. A later commit may not have written its manifests yet.
    const last = inventory.heads.metadata["last-sequence-number"];
    await callForEach(lists, signal, async (path) => {
      for (const listed of (await inventory.manifestsOfUnused(path)) ?? []) {
        const manifest = inventory.reader.paths.pathOf(listed.manifest_path);
        if (isAbsolute(manifest) || (listed.sequence_number ?? 0n) > last || uses.has(manifest)) continue;
        if (!(await storage.stat(joinLocation(root, manifest)))) return this.#remove(path);
      }
    });
  }

  /** The chain goes oldest first, after a delay, and keeps its last two files: its readers rely on all three. */
  async #removeMetadataFiles(isTelling: (json: SnapshotJson) => boolean): Promise<void> {
    const { storage, root, environment } = this.#place;
    const tells = async (name: string) =>
      (await readMetadataFile(storage, root, name))?.snapshots.some(isTelling);
    const others = (await listMetadataFiles(storage, root)).filter((name) => !isOfChain(name));
    await callForEach(others, undefined, async (name) => {
      if (await tells(name)) await this.#remove(`${METADATA_FOLDER}/${name}`);
    });
    const chain = (await listChain(storage, root)).slice(0, -2).map(({ name }) => name);
    while (chain.length > 0 && !(await tells(chain.at(-1) ?? ""))) chain.pop();
    if (chain.length > 0) await sleep(environment, TRIM_DELAY_MS);
    for (const name of chain) await this.#remove(`${METADATA_FOLDER}/${name}`);
  }

  async #remove(path: string): Promise<void> {
    const { storage, root } = this.#place;
    const found = isAbsolute(path) ? undefined : await confine(storage, root, path);
    if (found?.path === path) await storage.delete(found.location);
  }
}

function statisticsOf(metadata: TableMetadata, paths: TablePaths): string[] {
  return [...metadata.statistics, ...metadata["partition-statistics"]].map((file) =>
    paths.pathOf(file["statistics-path"]),
  );
}

/** The snapshot without the partitions and paths in its summary. Itself if it has none. */
function silenced(json: SnapshotJson): SnapshotJson {
  const { record } = describeCommit(json);
  const stated = Object.entries(json.summary ?? {});
  const kept = stated.filter(([key]) => !key.startsWith(PARTITION_SUMMARY));
  if (kept.length === stated.length && !record?.members.some(({ unusedFiles }) => unusedFiles)) return json;
  if (record)
    kept.push([RECORD_KEY, JSON.stringify({ ...record, members: record.members.map(withoutPaths) })]);
  return { ...json, summary: Object.fromEntries(kept) };
}
