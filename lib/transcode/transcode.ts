import { readSync } from "node:fs";
import { open } from "node:fs/promises";
import { check, Damage } from "../codecs/damage.js";
import { localRangesOf } from "../storage/pieces.ts";
import { PlainFile } from "./plain-file.ts";
import type { LocalFile, Selection, Source } from "./source.ts";
import type { SourceColumn } from "./source-column.ts";

const READERS = {
  orc: async () => (await import("../orc/reader.ts")).OrcReader,
  avro: async () => (await import("../avro/reader.ts")).AvroReader,
};
const NAMES = { orc: "ORC", avro: "Avro" };

export const ALL_ROWS: Selection = { takesAll: true, tested: [], takes: () => true };

/** By its first bytes, since Hive's files have no extension. Undefined if it is neither ORC nor Avro. */
export async function encodingOf(localPath: string): Promise<Source["encoding"] | undefined> {
  const start = Buffer.from((await localRangesOf(localPath)(0, 4)) ?? []).toString("latin1");
  return start.startsWith("ORC") ? "orc" : start === "Obj\x01" ? "avro" : undefined;
}

/** Opens a local file for as long as `use` runs. A `Damage` that comes out says which file it is of. */
export async function withSource<Result>(
  localPath: string,
  encoding: Source["encoding"],
  use: (source: Source) => Result | Promise<Result>,
): Promise<Result> {
  const handle = await open(localPath);
  try {
    const { size } = await handle.stat();
    const file: LocalFile = {
      sizeBytes: size,
      read(offset, length) {
        check(offset >= 0 && offset + length <= size, "it is cut short");
        const bytes = Buffer.allocUnsafe(length);
        check(readSync(handle.fd, bytes, 0, length, offset) === length, "it is cut short");
        return bytes;
      },
    };
    return await use(await (await READERS[encoding]()).open(file));
  } catch (error) {
    if (!(error instanceof Damage)) throw error;
    throw new Damage(`${localPath} is not a readable ${NAMES[encoding]} file: ${error.message}`);
  } finally {
    await handle.close();
  }
}

/** Writes a new Parquet file of the selected rows. Gives how many rows the source has in all. */
export async function transcode(
  source: Source,
  columns: readonly SourceColumn[],
  selection: Selection,
  targetPath: string,
  signal: AbortSignal,
): Promise<number> {
  const handle = await open(targetPath, "w");
  try {
    const target = new PlainFile(handle, columns, signal);
    const rowCount = await source.copy(selection, target);
    await target.end();
    return rowCount;
  } finally {
    await handle.close();
  }
}
