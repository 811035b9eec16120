import { LakegateError } from "../../errors.ts";
import { joinLocation } from "../../storage/location.ts";
import { putIfAbsent } from "../../storage/put-if-absent.ts";
import type { Range, Storage } from "../../storage/storage.ts";
import type { CommitSummary } from "../../table/change.ts";
import { type Action, corrupt, parseActions } from "./actions.ts";
import { type CommitFile, HEAD_BYTES, headOf, skim, statedTimeMs, summarize } from "./commit-file.ts";
import { isPlaceholder } from "./placeholder.ts";

export const LOG_FOLDER = "_delta_log";
export const HINT_NAME = "_last_checkpoint";
export const SIDECAR_FOLDER = "_sidecars";
const MAX_PARALLEL_READS = 16;
const COMMIT = /^(\d{20})\.json$/;
const CHECKPOINT =
  /^(\d{20})\.checkpoint\.(?:parquet|\d{10}\.(\d{10})\.parquet|[0-9a-f-]{36}\.(?:json|parquet))$/i;

/** A checkpoint that has all of its parts. */
export interface Checkpoint {
  readonly version: bigint;
  readonly names: readonly string[];
}

export interface Listing {
  /** Undefined if nothing was listed. */
  readonly newestVersion: bigint | undefined;
  /** Oldest first. */
  readonly commits: readonly bigint[];
  /** Newest first. */
  readonly checkpoints: readonly Checkpoint[];
}

export interface Outline {
  readonly head: string;
  readonly summary: CommitSummary;
}

type IfErased = "gone" | "throw";

function padded(version: bigint): string {
  return String(version).padStart(20, "0");
}

export function commitName(version: bigint): string {
  return `${padded(version)}.json`;
}

export function checkpointName(version: bigint): string {
  return `${padded(version)}.checkpoint.parquet`;
}

/** The files in a table's `_delta_log`. An erased version counts as gone, although it is listed. */
export class LogFolder {
  readonly storage: Storage;
  readonly table: string;
  /** Whether it asks the table's catalog which versions count. */
  readonly isManaged: boolean = false;

  constructor(storage: Storage, table: string) {
    this.storage = storage;
    this.table = table;
  }

  locate(...names: string[]): string {
    return joinLocation(this.table, LOG_FOLDER, ...names);
  }

  /** Lists `first` and the versions after it. */
  async list(first = 0n): Promise<Listing> {
    const objects = await this.storage.list(this.locate(), { after: padded(first) });
    const groups = new Map<string, { version: bigint; parts: number; names: string[] }>();
    const commits: bigint[] = [];
    for (const { name, sizeBytes } of objects) {
      const [, committed] = COMMIT.exec(name) ?? [];
      if (committed) commits.push(BigInt(committed));
      const [, version, parts] = CHECKPOINT.exec(name) ?? [];
      if (!version || sizeBytes === 0) continue;
      const key = parts ? `${version}.${parts}` : name;
      const group = groups.get(key) ?? { version: BigInt(version), parts: Number(parts ?? 1), names: [] };
      group.names.push(name);
      groups.set(key, group);
    }
    const checkpoints = [...groups.values()].filter((group) => group.names.length === group.parts).reverse();
    const newestCommit = commits.at(-1) ?? -1n;
    const newestCheckpoint = checkpoints[0]?.version ?? -1n;
    const newest = newestCommit > newestCheckpoint ? newestCommit : newestCheckpoint;
    return { newestVersion: newest < 0n ? undefined : newest, commits, checkpoints };
  }

  /** The version in `_last_checkpoint`, which says only where a listing might start. */
  async hint(): Promise<bigint | undefined> {
    const bytes = await this.storage.read(this.locate(HINT_NAME));
    try {
      const { version } = JSON.parse(new TextDecoder().decode(bytes));
      return Number.isSafeInteger(version) && version >= 0 ? BigInt(version) : undefined;
    } catch {
      return undefined;
    }
  }

  /** Whether the version's file is in place and starts as it did. Undefined if it is gone. One small read. */
  async startsWith(version: bigint, head: string): Promise<boolean | undefined> {
    const found = await this.head(version);
    return found === undefined ? undefined : found === head;
  }

  commitBytes(version: bigint, range?: Range): Promise<Uint8Array | undefined> {
    return this.storage.read(this.locate(commitName(version)), range);
  }

  async head(version: bigint): Promise<string | undefined> {
    const bytes = await this.commitBytes(version, { offset: 0, length: HEAD_BYTES });
    return bytes && !isPlaceholder(bytes) ? headOf(bytes) : undefined;
  }

  /** Whether the version's file holds these bytes afterwards. */
  async createCommit(version: bigint, bytes: Uint8Array): Promise<boolean> {
    const location = this.locate(commitName(version));
    const holder = await putIfAbsent(this.storage, location, bytes);
    if (holder === "gone" || (holder === "theirs" && (await this.head(version)) === undefined))
      throw new LakegateError("OUTCOME_UNKNOWN", `${location} was there, and now is not`);
    return holder === "ours";
  }

  async readCommit(version: bigint, ifErased: IfErased = "gone"): Promise<CommitFile | undefined> {
    const bytes = await this.#bytesOf(version, ifErased);
    return bytes && this.#dated(version, bytes, parseActions(bytes, this.locate(commitName(version))));
  }

  /** What a commit says of itself. However large it is, its actions are never all in the heap. */
  async readOutline(version: bigint): Promise<Outline | undefined> {
    const bytes = await this.#bytesOf(version, "gone");
    if (!bytes) return undefined;
    const { actions, moreAdds } = await skim(bytes, this.locate(commitName(version)));
    const file = await this.#dated(version, bytes, actions);
    if (!file) return undefined;
    const summary = summarize(file);
    return { head: file.head, summary: { ...summary, filesAdded: summary.filesAdded + moreAdds } };
  }

  /** Commits from `first` to `last`, in either direction, until one is missing. */
  commits(first: bigint, last: bigint, stride: 1n | -1n = 1n): AsyncGenerator<CommitFile> {
    // On the way forward, an erased version must not pass for the end of the log.
    return readAhead(first, last, stride, (version) =>
      this.readCommit(version, stride > 0n ? "throw" : "gone"),
    );
  }

  /** From `newest` back, until one is missing. */
  outlines(newest: bigint): AsyncGenerator<Outline> {
    return readAhead(newest, 0n, -1n, (version) => this.readOutline(version));
  }

  async #bytesOf(version: bigint, ifErased: IfErased): Promise<Uint8Array | undefined> {
    const location = this.locate(commitName(version));
    const bytes = await this.commitBytes(version);
    // A writer that is not atomic may still be filling it, so it must not pass for a version that did nothing.
    if (bytes?.length === 0) throw corrupt(`${location} is empty`);
    if (!bytes || !isPlaceholder(bytes)) return bytes;
    if (ifErased === "gone") return undefined;
    throw new LakegateError(
      "SNAPSHOT_TOO_OLD",
      `an erasure has given up version ${version} of ${this.table}`,
    );
  }

  async #dated(
    version: bigint,
    bytes: Uint8Array,
    actions: readonly Action[],
  ): Promise<CommitFile | undefined> {
    const timestampMs =
      statedTimeMs(actions) ?? (await this.storage.stat(this.locate(commitName(version))))?.modifiedMs;
    return timestampMs === undefined ? undefined : { version, actions, head: headOf(bytes), timestampMs };
  }
}

/** It reads further ahead the more it finds, so that finding nothing costs one read. */
async function* readAhead<Found>(
  first: bigint,
  last: bigint,
  stride: 1n | -1n,
  read: (version: bigint) => Promise<Found | undefined>,
): AsyncGenerator<Found> {
  let next = first;
  for (let width = 1; (last - next) * stride >= 0n; width = Math.min(width * 2, MAX_PARALLEL_READS)) {
    const reads: Promise<Found | undefined>[] = [];
    for (; reads.length < width && (last - next) * stride >= 0n; next += stride) reads.push(read(next));
    for (const outcome of await Promise.allSettled(reads)) {
      if (outcome.status === "rejected") throw outcome.reason;
      if (!outcome.value) return;
      yield outcome.value;
    }
  }
}
