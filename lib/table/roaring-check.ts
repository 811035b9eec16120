/** The first two bytes of a portable bitmap in which some containers are runs. */
const COOKIE_WITH_RUNS = 12347;
/** A container with more values than this is a bit set of as many 16-bit words. */
const MAX_ARRAY_SIZE = 4096;
/** With runs and fewer containers than this, the header lists no offsets. */
const MIN_CONTAINERS_FOR_OFFSETS = 4;

/**
 * Whether a portable Roaring bitmap of the right length has ascending values and true counts. The library checks
 * only sizes, and a bitmap that repeats a value would count as more rows than it holds.
 */
export function isOrdered(bitmap: Uint8Array): boolean {
  const bytes = Buffer.from(bitmap.buffer, bitmap.byteOffset, bitmap.length);
  const hasRuns = bytes.readUInt16LE(0) === COOKIE_WITH_RUNS;
  const count = hasRuns ? bytes.readUInt16LE(2) + 1 : bytes.readUInt32LE(4);
  const headers = hasRuns ? 4 + Math.ceil(count / 8) : 8;
  let at = headers + count * (hasRuns && count < MIN_CONTAINERS_FOR_OFFSETS ? 4 : 8);
  const next = (): number => {
    at += 2;
    return bytes.readUInt16LE(at - 2);
  };
  for (let index = 0; index < count; index++) {
    const header = headers + index * 4;
    if (index > 0 && bytes.readUInt16LE(header) <= bytes.readUInt16LE(header - 4)) return false;
    const size = bytes.readUInt16LE(header + 2) + 1;
    const isRuns = hasRuns && ((bytes.readUInt8(4 + (index >> 3)) >> (index & 7)) & 1) === 1;
    const found = isRuns
      ? countAscending(next, next(), next)
      : size > MAX_ARRAY_SIZE
        ? countBits(next)
        : countAscending(next, size, () => 0);
    if (found !== size) return false;
  }
  return true;
}

/** The values in `runs` runs, or −1 unless they ascend. An array is runs of one value each. */
function countAscending(nextStart: () => number, runs: number, nextExtra: () => number): number {
  let [found, last] = [0, -1];
  for (let run = 0; run < runs; run++) {
    const start = nextStart();
    if (start <= last) return -1;
    last = start + nextExtra();
    found += last - start + 1;
  }
  return last > 0xffff ? -1 : found;
}

function countBits(nextWord: () => number): number {
  let found = 0;
  for (let words = 0; words < MAX_ARRAY_SIZE; words++) {
    for (let word = nextWord(); word !== 0; word &= word - 1) found++;
  }
  return found;
}
