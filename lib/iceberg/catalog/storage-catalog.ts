import { isDeepStrictEqual } from "node:util";
import { LOST, type PendingWrite, settleOnce } from "../../catalog/committer.ts";
import type { Environment } from "../../environment.ts";
import { LakegateError } from "../../errors.ts";
import { joinLocation } from "../../storage/location.ts";
import { putIfAbsent } from "../../storage/put-if-absent.ts";
import type { ObjectInfo, Storage } from "../../storage/storage.ts";
import type { TableAddress } from "../../table/format.ts";
import { decodeMetadata } from "../metadata/codec.ts";
import { currentSnapshot, versionOf } from "../metadata/lookup.ts";
import type { TableMetadata } from "../metadata/shapes.ts";
import { ancestryWithArchives } from "../retention/archive.ts";
import { logPrevious } from "../update/apply.ts";
import { addedSnapshots } from "../update/request.ts";
import {
  type Catalog,
  type CatalogOutcome,
  type NewState,
  type Proposal,
  pastTelling,
  type TableState,
  traceOf,
} from "./catalog.ts";
import { ChainTrimmer, TRIM_DELAY_MS } from "./chain-trimmer.ts";
import {
  chainName,
  encodeMetadataFile,
  fileNumber,
  isOfOtherTable,
  listChain,
  listMetadataFiles,
  METADATA_FOLDER,
  VERSION_HINT,
  wantsGzip,
} from "./metadata-files.ts";
import { diverged, Neighbours } from "./neighbours.ts";
import { type Origin, takeoverOf } from "./takeover.ts";

/** For this long after a state was proved the newest, a missing successor cannot be a trimmed one. */
const TRUST_MS = TRIM_DELAY_MS / 4;
/** A listed file can be trimmed before it is read. */
const MAX_LOAD_ATTEMPTS = 5;

interface FileState extends TableState {
  readonly metadataLocation: string;
  readonly number: number;
  /**
   * Tells the file from a later one of its name. Trimming goes oldest first, so while this file stands, its
   * successor's name has never been freed. Undefined where that does not follow, as outside the chain.
   */
  readonly stamp: string | undefined;
}

/** Lakegate's own catalog: whoever creates `metadata/v<N+1>.metadata.json` has committed. */
export class StorageCatalog implements Catalog {
  readonly #storage: Storage;
  readonly #environment: Environment;
  readonly #root: string;
  readonly #origin: Origin | undefined;
  readonly #tableId: string | undefined;
  readonly #neighbours: Neighbours;
  readonly #trimmer: ChainTrimmer;
  #proved: { state: TableState; atMs: number } | undefined;
  #hintIsOurs = false;

  constructor(storage: Storage, environment: Environment, address: TableAddress) {
    this.#storage = storage;
    this.#environment = environment;
    this.#root = address.location;
    const takeover = takeoverOf(address);
    this.#origin = takeover.origin;
    this.#tableId = address.tableId;
    this.#neighbours = new Neighbours(storage, address.location, takeover);
    this.#trimmer = new ChainTrimmer(
      storage,
      environment,
      address.location,
      (takeover.origin?.number ?? -1) + 1,
    );
  }

  /** Throws `ALREADY_EXISTS` if the location holds a table. */
  async create(metadata: TableMetadata): Promise<TableState> {
    const metadataLocation = this.#locate(chainName(1, wantsGzip(metadata)));
    const bytes = encodeMetadataFile(metadata, wantsGzip(metadata));
    const isFree = (await listMetadataFiles(this.#storage, this.#root)).length === 0;
    if (!isFree || (await putIfAbsent(this.#storage, metadataLocation, bytes)) !== "ours") {
      throw new LakegateError("ALREADY_EXISTS", `${this.#root} already holds an Iceberg table`);
    }
    await this.#writeHint(1);
    return { metadata, metadataLocation };
  }

  async load(known?: TableState): Promise<TableState> {
    const atMs = this.#environment.now();
    let state = known as FileState | undefined;
    if (state && !(await this.#storage.stat(this.#successor(state)))) {
      const elapsedMs = this.#environment.now() - (this.#proved?.atMs ?? -Infinity);
      if (this.#proved?.state === state && elapsedMs >= 0 && elapsedMs < TRUST_MS) return state;
    } else if (state) {
      state = await this.#follow(state);
    }
    if (!state || !(await this.#isEnd(state))) state = await this.#loadByListing(state);
    if (state !== known) this.#hintIsOurs = false;
    this.#proved = { state, atMs };
    return state;
  }

  assertUndiverged(state: TableState): Promise<void> {
    return this.#neighbours.assertUndiverged(state);
  }

  otherHeads(state: TableState): Promise<TableMetadata[]> {
    return this.#neighbours.otherHeads(state);
  }

  propose(known: TableState, proposal: Proposal): PendingWrite<NewState> {
    const base = known as FileState;
    const metadata = logPrevious(proposal.metadata, base.metadata, base.metadataLocation);
    const metadataLocation = this.#successor(base);
    const bytes = encodeMetadataFile(metadata, wantsGzip(base.metadata));
    const next = { metadata, metadataLocation, number: base.number + 1 };
    const atMs = this.#environment.now();
    return settleOnce<NewState>(async () => {
      // If the file is gone, it was trimmed, and the base before it. The listing then decides.
      const isOurs = (await putIfAbsent(this.#storage, metadataLocation, bytes)) === "ours";
      const stamp = isOurs ? stampOf(await this.#storage.stat(metadataLocation)) : undefined;
      const state: FileState = { ...next, stamp };
      if (!(await this.#stands(base))) return this.#settleByListing(base, state, proposal, isOurs);
      if (!isOurs) return LOST;
      await this.#writeHint(state.number);
      this.#proved = { state, atMs };
      return { kind: "committed", state };
    });
  }

  trim(known: TableState): Promise<void> {
    return this.#trimmer.trim((known as FileState).number, known.metadata);
  }

  trimReplaced(known: TableState, beforeMs: number): Promise<void> {
    return this.#trimmer.trimReplaced((known as FileState).number, known.metadata, beforeMs);
  }

  #locate(name: string): string {
    return joinLocation(this.#root, METADATA_FOLDER, name);
  }

  /** The base decides the name, so that all who race for the place race for one name. */
  #successor({ number, metadata }: FileState, isGzipped = wantsGzip(metadata)): string {
    return this.#locate(chainName(number + 1, isGzipped));
  }

  async #stands({ stamp, metadataLocation }: FileState): Promise<boolean> {
    return stamp !== undefined && stamp === stampOf(await this.#storage.stat(metadataLocation));
  }

  /** Completes the proof that a state is the newest, once its successor was found missing. */
  async #isEnd(state: FileState): Promise<boolean> {
    const otherName = this.#successor(state, !wantsGzip(state.metadata));
    return !(await this.#storage.stat(otherName)) && (await this.#stands(state));
  }

  /** The end of the chain after a base that has a successor. Undefined if the base no longer vouches for it. */
  async #follow(base: FileState): Promise<FileState | undefined> {
    let number = base.number + 1;
    while (await this.#storage.stat(this.#successor({ ...base, number }))) number++;
    const end = await this.#read(chainName(number, wantsGzip(base.metadata)), number);
    const keepsNaming = end && wantsGzip(end.metadata) === wantsGzip(base.metadata);
    return keepsNaming && (await this.#stands(base)) ? end : undefined;
  }

  async #read(name: string, number: number): Promise<FileState | undefined> {
    const metadataLocation = this.#locate(name);
    const bytes = await this.#storage.read(metadataLocation);
    if (!bytes) return undefined;
    const stamp =
      name === this.#origin?.name ? undefined : stampOf(await this.#storage.stat(metadataLocation));
    const metadata = decodeMetadata(bytes, metadataLocation, this.#proved?.state.metadata);
    // Two tables that came from other catalogs may share a folder, but only one can have its chain.
    if (this.#origin && isOfOtherTable({ uuid: metadata["table-uuid"] }, this.#tableId))
      throw diverged(this.#root, name);
    return { metadata, metadataLocation, number, stamp };
  }

  /** The highest file is always real: only lower names are ever freed. */
  async #loadByListing(known?: FileState): Promise<FileState> {
    for (let attempt = 0; attempt < MAX_LOAD_ATTEMPTS; attempt++) {
      const end = (await listChain(this.#storage, this.#root)).at(-1);
      if (!end || fileNumber(end.name) <= (this.#origin?.number ?? -1)) return this.#loadOrigin(known);
      const state = await this.#read(end.name, fileNumber(end.name));
      if (state && state.stamp === stampOf(end)) return state;
    }
    const detail = `the metadata of ${this.#root} is trimmed faster than it can be read`;
    throw new LakegateError("STORAGE_UNAVAILABLE", detail);
  }

  async #loadOrigin(known: FileState | undefined): Promise<FileState> {
    const origin = this.#origin;
    if (origin && known?.metadataLocation === this.#locate(origin.name)) return known;
    const state = origin && (await this.#read(origin.name, origin.number));
    if (!state) throw new LakegateError("TABLE_NOT_FOUND", `${this.#root} holds no Iceberg table`);
    return state;
  }

  /** The name may have been freed, so holding it proves nothing, and neither does finding it taken. */
  async #settleByListing(
    base: FileState,
    state: FileState,
    proposal: Proposal,
    isOurs: boolean,
  ): Promise<CatalogOutcome> {
    const latest = await this.#loadByListing();
    if (latest.number === state.number) {
      if (!isOurs) return LOST;
      if (!(await this.#isStored(base))) {
        // The folder was put back from a backup, so this file ends the chain and builds on manifests that are gone.
        this.#proved = undefined;
        await this.#storage.delete(state.metadataLocation);
        return LOST;
      }
      await this.#writeHint(state.number);
      return { kind: "committed", state };
    }
    const trace = await this.#trace(proposal, latest.metadata);
    // A file that took a freed name is a stray. Below the end of the chain, no other lacks a successor.
    if (isOurs && (trace === "absent" || (await this.#lacksSuccessor(state))))
      await this.#storage.delete(state.metadataLocation);
    if (trace === "landed") return { kind: "committed", state: { ...state, stamp: undefined } as FileState };
    if (trace === "untraceable") return pastTelling(state.metadataLocation);
    return LOST;
  }

  /** Whether the state's file holds it, whatever its stamp. Trimming spares the file before the last. */
  async #isStored({ metadata, metadataLocation, number }: FileState): Promise<boolean> {
    const bytes = await this.#storage.read(metadataLocation);
    if (!bytes)
      return (await listChain(this.#storage, this.#root)).some(({ name }) => fileNumber(name) > number + 1);
    const identity = (each: TableMetadata) => [
      each["table-uuid"],
      each["last-updated-ms"],
      each["current-snapshot-id"],
    ];
    return isDeepStrictEqual(identity(decodeMetadata(bytes, metadataLocation)), identity(metadata));
  }

  async #lacksSuccessor(state: FileState): Promise<boolean> {
    const names = [true, false].map((isGzipped) => this.#successor(state, isGzipped));
    return (await Promise.all(names.map((name) => this.#storage.stat(name)))).every((info) => !info);
  }

  async #trace(proposal: Proposal, latest: TableMetadata): Promise<ReturnType<typeof traceOf>> {
    const trace = traceOf(proposal, latest);
    const ours = addedSnapshots(proposal).at(-1);
    if (trace !== "untraceable" || !ours || versionOf(ours) === 0n) return trace;
    for await (const each of ancestryWithArchives(
      this.#storage,
      this.#root,
      latest,
      currentSnapshot(latest),
    )) {
      if (versionOf(each) === versionOf(ours))
        return each["snapshot-id"] === ours["snapshot-id"] ? "landed" : "absent";
    }
    return trace;
  }

  /** For engines that start from the table's folder. Lakegate itself never relies on it. */
  async #writeHint(number: number): Promise<void> {
    try {
      // Hadoop refuses a file whose checksum, kept beside it, is of earlier content.
      if (!this.#hintIsOurs) await this.#storage.delete(this.#locate(`.${VERSION_HINT}.crc`));
      await this.#storage.put(this.#locate(VERSION_HINT), Buffer.from(String(number)));
      this.#hintIsOurs = true;
    } catch {
      // The commit stands, and the next one writes the hint again.
    }
  }
}

function stampOf(info: Omit<ObjectInfo, "name"> | undefined): string | undefined {
  return info && `${info.sizeBytes}@${info.modifiedMs}`;
}
