import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import { LakegateError } from "../../../lib/errors.ts";
import type { TableLog } from "../../../lib/table/format.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { Context } from "../engine/context.ts";
import { Table } from "../engine/table.ts";
import type { TableEntry } from "./registry.ts";

/** A table in memory under its name. */
export class OpenTable extends Table {
  readonly entry: TableEntry;

  constructor(context: Context, name: string, entry: TableEntry, log: TableLog, head: Snapshot) {
    super(context, name, log, head);
    this.entry = entry;
  }

  /** Like `snapshotAt`, for a reader, to whom an earlier version has the columns that it was committed with. */
  async snapshotToRead(version: bigint | undefined): Promise<Snapshot> {
    const snapshot = await this.snapshotAt(version);
    const isEarlier = version !== undefined && version !== this.head.version;
    return isEarlier ? this.log.past.asCommitted(snapshot) : snapshot;
  }

  async versionNamed(name: string): Promise<bigint> {
    const named = this.log.past.versionNamed?.(await this.sequencer.newest(), name);
    if (named !== undefined || /^\d{1,19}$/.test(name)) return named ?? BigInt(name);
    throw new LakegateError("VERSION_NOT_FOUND", `the table has no version named ${name.slice(0, 200)}`);
  }

  /** The snapshot at a version, at a time, or the newest. `find` gives the one of a version. */
  async snapshotFor(
    { version, timestamp }: { version?: bigint | undefined; timestamp?: Timestamp | undefined },
    find = (wanted: bigint): Promise<Snapshot> => this.snapshotToRead(wanted),
  ): Promise<Snapshot> {
    const newest = await this.sequencer.newest();
    if (newest.redirect?.state === "ready") {
      const { destination } = newest.redirect;
      throw new LakegateError("TABLE_REDIRECTED", `the table has moved to ${destination}`, {
        metadata: { destination },
      });
    }
    if (!timestamp) return version === undefined ? newest : find(version);
    if (version !== undefined)
      throw new LakegateError("BAD_REQUEST", "give a version or a timestamp, not both");
    const then = await this.log.past.asOf(newest, timestampMs(timestamp));
    if (then) return then;
    throw new LakegateError("VERSION_NOT_FOUND", "the table's history does not reach back to that time");
  }
}
