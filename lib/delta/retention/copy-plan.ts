import { unsupported } from "../../errors.ts";
import { isAbsolute } from "../../storage/location.ts";
import type { ObjectInfo } from "../../storage/storage.ts";
import type { Snapshot } from "../../table/snapshot.ts";
import { commitName, HINT_NAME, LOG_FOLDER } from "../log/folder.ts";
import { decodeUri } from "../snapshot/paths.ts";
import { asDelta } from "../snapshot/snapshot.ts";

/** A log file's version. A compaction names two, and the later one counts. */
const LOG_VERSION = /^_delta_log\/(?:\d{20}\.)?(\d{20})\./;

/**
 * The objects that a copy of the table as of `version` needs, in stages that must follow one another. The newest
 * commit comes before the older log, so an unfinished copy never opens as an earlier version, nor without its data.
 */
export function copyStages(objects: readonly ObjectInfo[], version: bigint): ObjectInfo[][] {
  const [data, newest, older]: [ObjectInfo[], ObjectInfo[], ObjectInfo[]] = [[], [], []];
  for (const object of objects) {
    const { name } = object;
    const [, digits] = LOG_VERSION.exec(name) ?? [];
    // The hint may name a later checkpoint, and names with a dot are one file system's own checksums.
    if (name === `${LOG_FOLDER}/${HINT_NAME}` || /(^|\/)\.[^/]*\.crc$/.test(name)) continue;
    if (digits === undefined) data.push(object);
    else if (name === `${LOG_FOLDER}/${commitName(version)}`) newest.push(object);
    else if (BigInt(digits) <= version) older.push(object);
  }
  return [data, newest, older];
}

/** A copy of the log would still point at the old place for a file that it names by an absolute path. */
export function assertRelocatable(snapshot: Snapshot): void {
  for (const { add } of asDelta(snapshot).state.entries.values()) {
    const path = decodeUri(add.path);
    if (isAbsolute(path) || path.split("/").includes("..") || add.deletionVector?.storageType === "p") {
      throw unsupported("absolute paths", `cannot be moved: rewrite ${path} first`);
    }
  }
}
