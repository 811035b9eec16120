import { crc32 } from "node:zlib";

const VECTOR_MAGIC = 1681511377;
const COOKIE_WITH_RUNS = 12347;
const Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
const MAX_ARRAY_VALUES = 4096;

/** The positions in the deletion vector that starts at `offset`, decoded from the specifications alone. */
export function vectorAt(file: Buffer, offset: number): number[] {
  const data = file.subarray(offset + 4, offset + 4 + file.readUInt32BE(offset));
  if (data.readUInt32LE(0) !== VECTOR_MAGIC || crc32(data) !== file.readUInt32BE(offset + 4 + data.length))
    throw new Error("a deletion vector is damaged");
  return positionsIn(data);
}

/** Of a vector without its length and checksum. */
export function positionsIn(data: Buffer): number[] {
  return data.readUInt32LE(4) === 0 ? [] : roaringValues(data.subarray(16));
}

function roaringValues(bytes: Buffer): number[] {
  const hasRuns = bytes.readUInt16LE(0) === COOKIE_WITH_RUNS;
  const count = hasRuns ? bytes.readUInt16LE(2) + 1 : bytes.readUInt32LE(4);
  const headers = hasRuns ? 4 + Math.ceil(count / 8) : 8;
  let at = headers + count * (hasRuns && count < 4 ? 4 : 8);
  const next = () => {
    at += 2;
    return bytes.readUInt16LE(at - 2);
  };
  const values: number[] = [];
  for (let index = 0; index < count; index++) {
    const base = bytes.readUInt16LE(headers + index * 4) * 2 ** 16;
    const size = bytes.readUInt16LE(headers + index * 4 + 2) + 1;
    if (hasRuns && (bytes[4 + (index >> 3)] >> (index & 7)) & 1) {
      for (let runs = next(); runs > 0; runs--) {
        const [start, more] = [next(), next()];
        for (let step = 0; step <= more; step++) values.push(base + start + step);
      }
    } else if (size <= MAX_ARRAY_VALUES) {
      for (let left = size; left > 0; left--) values.push(base + next());
    } else {
      for (let bit = 0; bit < 2 ** 16; bit++)
        if ((bytes[at + (bit >> 3)] >> (bit & 7)) & 1) values.push(base + bit);
      at += 2 ** 13;
    }
  }
  return values;
}

/** The file that a Delta vector of storage type `u` lies in. */
export function vectorFileOf(encodedUuid: string): string {
  const words = (encodedUuid.match(/.{5}/g) ?? []).map((group) =>
    [...group].reduce((word, character) => word * 85 + Z85.indexOf(character), 0),
  );
  const hex = words.map((word) => word.toString(16).padStart(8, "0")).join("");
  return `deletion_vector_${hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-")}.bin`;
}
