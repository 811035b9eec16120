import type { Database } from "../../duckdb/database.ts";
import { hasReason } from "../../errors.ts";
import type { ObjectInfo } from "../../storage/storage.ts";
import type { Snapshot } from "../../table/snapshot.ts";
import { CheckpointReader } from "../checkpoint/reader.ts";
import { type Checkpoint, HINT_NAME, type LogFolder, SIDECAR_FOLDER } from "../log/folder.ts";

/** A younger sidecar may belong to a checkpoint that is still being written. */
const SIDECAR_GRACE_MS = 2 * 86_400_000;
/** The files that the protocol names after a version. Any other is someone else's. */
const VERSIONED =
  /^(\d{20})\.(?:json|crc|\d{20}\.compacted\.json|checkpoint(?:\.\d{10}\.\d{10}|\.[\da-f-]{36})?\.(?:parquet|json))$/i;

export interface Cleanup {
  readonly folder: LogFolder;
  readonly database: Database;
  readonly head: Snapshot;
  /** The version that was the newest at this time stays, and all after it. */
  readonly cutoffMs: number;
  readonly nowMs: number;
  readonly dryRun: boolean;
}

/** Removes the log before the newest checkpoint that is old enough. Gives how many versions that is. */
export async function cleanLog(cleanup: Cleanup): Promise<number> {
  const { folder, dryRun } = cleanup;
  const { commits, checkpoints } = await folder.list();
  const first = await firstKeptVersion(cleanup, checkpoints, commits[0] ?? 0n);
  if (first !== undefined && !dryRun) await removeBefore(folder, first);
  if (!dryRun) await removeUnusedSidecars(cleanup);
  return commits.filter((version) => version < (first ?? 0n)).length;
}

async function firstKeptVersion(
  cleanup: Cleanup,
  checkpoints: readonly Checkpoint[],
  oldest: bigint,
): Promise<bigint | undefined> {
  const { folder, head, cutoffMs } = cleanup;
  const old: Checkpoint[] = [];
  // From the old end, so that one writer's slow clock cannot expire the versions before its own.
  for (const checkpoint of checkpoints.toReversed().filter(({ version }) => version <= head.version)) {
    const commit = (await folder.readOutline(checkpoint.version))?.summary;
    if (commit && commit.timestampMs > cutoffMs) break;
    if (commit && checkpoint.version >= oldest) old.unshift(checkpoint);
  }
  for (const checkpoint of old) if (await isSound(cleanup, checkpoint)) return checkpoint.version;
  return undefined;
}

/** It is about to become the only record of what came before, so all of it is read first. */
async function isSound({ folder, database }: Cleanup, checkpoint: Checkpoint): Promise<boolean> {
  try {
    await (await CheckpointReader.open(folder, database, checkpoint)).readFiles("add", () => {});
    return true;
  } catch (error) {
    if (hasReason(error, "TABLE_CORRUPT")) return false;
    throw error;
  }
}

/** One at a time and oldest first: a writer takes its base's commit as proof that no later name was freed. */
async function removeBefore(folder: LogFolder, first: bigint): Promise<void> {
  const { storage } = folder;
  if (((await folder.hint()) ?? first) < first) {
    await storage.delete(folder.locate(`.${HINT_NAME}.crc`));
    await storage.delete(folder.locate(HINT_NAME));
  }
  for (const { name } of await filesBefore(folder, first)) await storage.delete(folder.locate(name));
}

/** The files that the versions from `first` on do without, given its checkpoint. Oldest first. */
export async function filesBefore(
  folder: LogFolder,
  first: bigint,
): Promise<(ObjectInfo & { version: bigint })[]> {
  const files = (await folder.storage.list(folder.locate())).flatMap((object) => {
    const version = versionIn(object.name);
    const limit = object.name.includes(".compacted.") ? first + 1n : first;
    return version !== undefined && version < limit ? [{ ...object, version }] : [];
  });
  return files.sort((left, right) => Number(left.version - right.version));
}

/** Undefined unless the protocol names such a file after a version. */
export function versionIn(name: string): bigint | undefined {
  const [, digits] = VERSIONED.exec(ownerOf(name)) ?? [];
  return digits ? BigInt(digits) : undefined;
}

async function removeUnusedSidecars({ folder, database, nowMs }: Cleanup): Promise<void> {
  const sidecars = await folder.storage.list(folder.locate(SIDECAR_FOLDER));
  const old = sidecars.filter(({ modifiedMs }) => modifiedMs < nowMs - SIDECAR_GRACE_MS);
  if (old.length === 0) return;
  const used = new Set<string>();
  try {
    for (const checkpoint of (await folder.list()).checkpoints) {
      for (const name of (await CheckpointReader.open(folder, database, checkpoint)).sidecars) used.add(name);
    }
  } catch (error) {
    // A checkpoint that cannot be read may name any of them.
    if (hasReason(error, "TABLE_CORRUPT")) return;
    throw error;
  }
  for (const { name } of old) {
    const owner = ownerOf(name);
    if (owner.endsWith(".parquet") && !used.has(owner))
      await folder.storage.delete(folder.locate(SIDECAR_FOLDER, name));
  }
}

/** Hadoop's checksum of a file goes with that file. */
function ownerOf(name: string): string {
  return name.replace(/^\.(.*)\.crc$/, "$1");
}
