import { countOf, type Positions } from "../../table/positions.ts";
import { encodeVector, FRAME_BYTES } from "../../table/vector.ts";

const MAGIC = Buffer.from("PFA1");
/** The reserved id of the `_pos` column, which a vector is computed for. */
const ROW_POSITION_FIELD_ID = 2147483645;

/**
 * One Puffin file that holds a vector for each data file, and where each lies in it, in the order given.
 * `uri` is the data file's path as table metadata spells it.
 */
export function encodePuffinVectors(vectors: readonly { uri: string; positions: Positions }[]): {
  bytes: Uint8Array;
  vectors: { offset: number; sizeBytes: number }[];
} {
  const frames: Uint8Array[] = [];
  let end = MAGIC.length;
  const blobs = vectors.map(({ uri, positions }) => {
    const frame = encodeVector(positions);
    frames.push(frame);
    end += frame.length;
    return {
      type: "deletion-vector-v1",
      fields: [ROW_POSITION_FIELD_ID],
      "snapshot-id": -1,
      "sequence-number": -1,
      offset: end - frame.length,
      length: frame.length,
      properties: { "referenced-data-file": uri, cardinality: String(countOf(positions)) },
    };
  });
  const payload = Buffer.from(JSON.stringify({ blobs, properties: { "created-by": "Lakegate" } }));
  const sizeAndFlags = Buffer.alloc(8);
  sizeAndFlags.writeInt32LE(payload.length);
  return {
    bytes: Buffer.concat([MAGIC, ...frames, MAGIC, payload, sizeAndFlags, MAGIC]),
    vectors: blobs.map(({ offset, length }) => ({ offset, sizeBytes: length - FRAME_BYTES })),
  };
}
