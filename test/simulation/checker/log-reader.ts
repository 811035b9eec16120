import type { Codec } from "./codecs.ts";
import type { LiveFile, Version } from "./history.ts";
import type { Row } from "./rows.ts";

/** A table's folder, as a reader of its format needs it. */
export interface Folder {
  readonly location: string;
  readonly codec: Codec;
  /** Throws if there is no such object. */
  read(location: string): Buffer;
}

/** Follows one table's log, from its format's specification. */
export interface LogReader {
  /** The version that an object makes by being written, if it makes one. */
  landed(location: string): Version | undefined;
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
export function physicalRows(folder: Folder, location: string, partition: Partial<Row>): LiveFile["rows"] {
  return folder.codec
    .decode(folder.read(location))
    .map(({ id, p, v }, position) => ({ ...({ id, p, v } as Row), ...partition, position }));
}
