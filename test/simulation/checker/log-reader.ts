import { type Codec, project } from "./codecs.ts";
import type { Definition } from "./definition.ts";
import type { LiveFile, Version } from "./history.ts";
import type { Row } from "./rows.ts";

/** A table's folder, as a reader of its format needs it. */
export interface Folder {
  readonly location: string;
  readonly codec: Codec;
  exists(location: string): boolean;
  /** Throws if there is no such object. */
  read(location: string): Buffer;
}

export type Landing = Omit<Version, "moment">;

/** Follows one table's log, from its format's specification. */
export interface LogReader {
  /** The version that an object makes by being written, if it makes one. */
  landed(location: string): Landing | undefined;
}

interface CommitRecord {
  members: { operation: string; writer?: string; digest?: string }[];
}

/** A request goes by its `writer`, and an epoch by its id. */
export function namesIn(record: CommitRecord | undefined, outsider: string | undefined): string[] {
  if (outsider) return [outsider];
  return (record?.members ?? []).flatMap(({ operation, writer, digest }) =>
    operation === "withdraw-epoch" ? [] : ((operation === "epoch" ? digest : writer) ?? []),
  );
}

/** All the rows of a data file, with the values of `partition` in place of its own. */
export function physicalRows(
  { codec, read }: Folder,
  location: string,
  { columns }: Definition,
  partition?: Partial<Row>,
): LiveFile["rows"] {
  return project(codec.decode(read(location)), columns).map((row, position) =>
    Object.assign(row, partition, { position }),
  );
}
