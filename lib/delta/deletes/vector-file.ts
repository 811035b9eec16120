import type { Positions } from "../../table/positions.ts";
import { encodeVector, FRAME_BYTES } from "../../table/vector.ts";

const FILE_FORMAT_VERSION = 1;

/** One file that holds all the vectors, and where each lies in it, in the order given. */
export function encodeVectorFile(vectors: readonly Positions[]): {
  bytes: Uint8Array;
  vectors: { offset: number; sizeBytes: number }[];
} {
  const frames = vectors.map(encodeVector);
  let end = 1;
  const places = frames.map((frame) => {
    const offset = end;
    end += frame.length;
    return { offset, sizeBytes: frame.length - FRAME_BYTES };
  });
  return { bytes: Buffer.concat([Uint8Array.of(FILE_FORMAT_VERSION), ...frames]), vectors: places };
}

/** The log stores only the UUID, so readers derive exactly this name from it. */
export function vectorFileName(uuid: string): string {
  return `deletion_vector_${uuid}.bin`;
}
