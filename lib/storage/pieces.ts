import { open } from "node:fs/promises";
import { runsOf } from "../collections.ts";
import { LakegateError } from "../errors.ts";
import type { Piece, Range, Storage } from "./storage.ts";

/** The most that one read asks for. */
const MAX_READ_BYTES = 8 * 2 ** 20;
const LOCAL_READ_BYTES = 2 * 2 ** 20;
const READS_IN_FLIGHT = 8;

export type ReadRange = (offset: number, length: number) => Promise<Uint8Array | undefined>;

export function isOfSource(piece: Piece): piece is Range {
  return !(piece instanceof Uint8Array) && piece.localPath === undefined;
}

export function rangesOf(storage: Storage, location: string): ReadRange {
  return (offset, length) => storage.read(location, { offset, length });
}

export function localRangesOf(path: string): ReadRange {
  return async (offset, length) => {
    const file = await open(path);
    try {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, offset);
      return buffer.subarray(0, bytesRead);
    } finally {
      await file.close();
    }
  };
}

/** The same bytes, with each run of adjacent ranges as one. */
export function joined(pieces: readonly Piece[]): Piece[] {
  const runs: Piece[] = [];
  for (const piece of pieces) {
    const last = runs.at(-1);
    const areRanges = last && !(last instanceof Uint8Array) && !(piece instanceof Uint8Array);
    if (areRanges && last.localPath === piece.localPath && last.offset + last.length === piece.offset)
      runs[runs.length - 1] = { ...last, length: last.length + piece.length };
    else if (piece.length > 0) runs.push(piece);
  }
  return runs;
}

/** A piece in as few and as equal parts as stay within `maxBytes`. */
export function divided<Each extends Piece>(piece: Each, maxBytes: number): Each[] {
  const count = Math.ceil(piece.length / maxBytes);
  const end = (index: number): number => Math.floor((piece.length * index) / count);
  return Array.from({ length: count }, (_, index) => partOf(piece, end(index), end(index + 1)));
}

export function partOf<Each extends Piece>(piece: Each, from: number, to: number): Each {
  return (
    piece instanceof Uint8Array
      ? piece.subarray(from, to)
      : { ...(piece as Range), offset: piece.offset + from, length: to - from }
  ) as Each;
}

/** The pieces' bytes in order. Some are read at once, within a bound on their bytes. */
export async function* bytesOf(pieces: readonly Piece[], source: ReadRange): AsyncGenerator<Uint8Array> {
  const read = async (piece: Piece): Promise<Uint8Array> => {
    if (piece instanceof Uint8Array) return piece;
    const { offset, length, localPath } = piece;
    const bytes = await (localPath === undefined ? source : localRangesOf(localPath))(offset, length);
    if (bytes?.length === length) return bytes;
    throw cutShort();
  };
  const share = ({ length }: Piece): number => Math.max(length, MAX_READ_BYTES / READS_IN_FLIGHT);
  const parts = pieces.flatMap((piece) => divided(piece, MAX_READ_BYTES));
  for (const run of runsOf(parts, 2 * MAX_READ_BYTES, share)) yield* await Promise.all(run.map(read));
}

/** The same, if the source is on this machine. Each chunk is good until the next, since fresh memory costs more than the copy. */
export async function* localBytesOf(pieces: readonly Piece[], source: string): AsyncGenerator<Uint8Array> {
  const buffer = Buffer.allocUnsafe(LOCAL_READ_BYTES);
  for (const piece of pieces) {
    if (piece instanceof Uint8Array) {
      yield piece;
      continue;
    }
    const file = await open(piece.localPath ?? source);
    try {
      for (const { offset, length } of divided(piece, buffer.length)) {
        if ((await file.read(buffer, 0, length, offset)).bytesRead < length) throw cutShort();
        yield buffer.subarray(0, length);
      }
    } finally {
      await file.close();
    }
  }
}

function cutShort(): LakegateError {
  return new LakegateError("STORAGE_UNAVAILABLE", "a file was removed or cut short while it was read");
}

/** Writes an object from pieces, in whichever way the store is best at. */
export function compose(
  storage: Storage,
  source: string,
  pieces: readonly Piece[],
  location: string,
): Promise<void> {
  return (
    storage.compose?.(source, pieces, location) ??
    storage.put(location, bytesOf(pieces, rangesOf(storage, source)))
  );
}
