import type { Database } from "../../duckdb/database.ts";
import { hasReason, LakegateError } from "../../errors.ts";
import { PackedEntries } from "../checkpoint/packed-entries.ts";
import { CheckpointReader } from "../checkpoint/reader.ts";
import { CATALOG_MANAGED, withoutCatalog } from "../protocol/protocol.ts";
import { MAX_CACHED_FILES } from "../snapshot/file.ts";
import { DeltaSnapshot, type Position } from "../snapshot/snapshot.ts";
import { replay, type State, stateOf } from "../snapshot/state.ts";
import { corrupt } from "./actions.ts";
import { type CommitFile, summarize } from "./commit-file.ts";
import type { Checkpoint, Listing, LogFolder, Outline } from "./folder.ts";
import type { RecentVersions } from "./recent-versions.ts";

/** One way to build a version: a checkpoint or nothing, then every commit after it. */
export interface Segment {
  readonly checkpoint: Checkpoint | undefined;
  readonly version: bigint;
}

/** Cleanup can remove files between a listing and a read. The next listing shows what replaced them. */
const MAX_LISTINGS = 3;
const MAX_CHECKPOINTS_TRIED = 3;
const MAX_REREADS = 10;

/** Builds a version, or the newest, from storage alone. `recent` hears of each version on the way. */
export function loadSnapshot(
  folder: LogFolder,
  database: Database,
  version: bigint | undefined,
  recent?: RecentVersions,
): Promise<DeltaSnapshot> {
  return fromSegment(folder, version, async (segment) => {
    let state = segment.checkpoint ? await loadCheckpoint(folder, database, segment.checkpoint) : stateOf();
    let position: Position | undefined;
    const pass = ({ head, summary }: Outline): void => {
      const previous = position;
      position = { version: summary.version, head, timestampMs: summary.timestampMs };
      recent?.add({ state, position, summary }, previous);
    };
    for await (const file of commitsOf(folder, segment)) {
      state = replay(folder.table, state, file.actions).state;
      pass({ head: file.head, summary: summarize(file) });
    }
    const own = position ? undefined : await folder.readOutline(segment.version);
    if (own) pass(own);
    position ??= { version: segment.version, head: undefined, timestampMs: undefined };
    const snapshot = new DeltaSnapshot(folder.table, state, position);
    if (folder.isManaged || !snapshot.rules.features.has(CATALOG_MANAGED)) return snapshot;
    recent?.clear();
    throw withoutCatalog();
  });
}

/** Runs `build` on the shortest segment, and on longer ones while it finds a file broken or missing. */
export async function fromSegment<Result>(
  folder: LogFolder,
  wanted: bigint | undefined,
  build: (segment: Segment) => Promise<Result>,
): Promise<Result> {
  const failures = new Map<string, LakegateError>();
  for (let attempt = 0; attempt < MAX_LISTINGS; attempt++) {
    const listing = (attempt === 0 ? await listFromHint(folder, wanted) : undefined) ?? (await folder.list());
    for (const segment of segmentsOf(folder, listing, wanted)) {
      const key = `${segment.checkpoint?.names[0]} ${segment.version}`;
      if (failures.has(key)) continue;
      try {
        return await build(segment);
      } catch (error) {
        if (!hasReason(error, "TABLE_CORRUPT", "SNAPSHOT_TOO_OLD")) throw error;
        failures.set(key, error);
      }
    }
  }
  const [first] = failures.values();
  throw wanted === undefined && first?.reason === "SNAPSHOT_TOO_OLD" ? corrupt(first.detail) : first;
}

/** Runs `read` on a listing, and again if it misses a checkpoint that cleanup or an erasure has removed since. */
export async function fromListing<Result>(
  folder: LogFolder,
  read: (listing: Listing) => Promise<Result>,
): Promise<Result> {
  const namesIn = ({ checkpoints }: Listing): string[] => checkpoints.flatMap(({ names }) => names);
  let listing = await folder.list();
  for (let rereads = 0; ; rereads++) {
    try {
      return await read(listing);
    } catch (error) {
      if (!hasReason(error, "TABLE_CORRUPT") || rereads === MAX_REREADS) throw error;
      const before = namesIn(listing);
      listing = await folder.list();
      const left = new Set(namesIn(listing));
      if (before.every((name) => left.has(name))) throw error;
    }
  }
}

export async function* commitsOf(folder: LogFolder, segment: Segment): AsyncGenerator<CommitFile> {
  let next = (segment.checkpoint?.version ?? -1n) + 1n;
  for await (const file of folder.commits(next, segment.version)) {
    yield file;
    next++;
  }
  if (next > segment.version) return;
  throw new LakegateError(
    "SNAPSHOT_TOO_OLD",
    `version ${segment.version} of ${folder.table} cannot be built: its log lacks version ${next}`,
  );
}

/** The end of the log, if the hint leads to a checkpoint that is of use. */
async function listFromHint(folder: LogFolder, wanted: bigint | undefined): Promise<Listing | undefined> {
  const hint = await folder.hint();
  if (hint === undefined || (wanted !== undefined && hint > wanted)) return undefined;
  const listing = await folder.list(hint);
  return listing.checkpoints.some(({ version }) => version <= (wanted ?? version)) ? listing : undefined;
}

function segmentsOf(folder: LogFolder, listing: Listing, wanted: bigint | undefined): Segment[] {
  const { newestVersion, checkpoints } = listing;
  if (newestVersion === undefined) {
    throw new LakegateError("TABLE_NOT_FOUND", `there is no Delta table at ${folder.table}`);
  }
  const version = wanted ?? newestVersion;
  if (version < 0n || version > newestVersion) {
    const detail = `${folder.table} has no version ${version}; its newest is ${newestVersion}`;
    throw new LakegateError("VERSION_NOT_FOUND", detail);
  }
  const usable = checkpoints.filter((checkpoint) => checkpoint.version <= version);
  return [...usable.slice(0, MAX_CHECKPOINTS_TRIED), undefined].map((checkpoint) => ({
    checkpoint,
    version,
  }));
}

async function loadCheckpoint(folder: LogFolder, database: Database, checkpoint: Checkpoint): Promise<State> {
  const reader = await CheckpointReader.open(folder, database, checkpoint);
  const packed = new PackedEntries(folder.table);
  await reader.readLines("add", (lines) => packed.append(lines));
  const entries =
    packed.size > MAX_CACHED_FILES
      ? packed
      : new Map(Array.from(packed.values(), ({ add, path }) => [path, { path, add }]));
  return reader.applyHeader(stateOf(entries));
}
