import { open } from "node:fs/promises";
import { invariant } from "../../errors.ts";

/** Small enough that parsing one block holds up no commit for long. */
const BLOCK_BYTES = 2 ** 19;
const NEWLINE = 0x0a;

/** A local file that ends in a line break, in blocks of whole lines. Each is read while the one before is used. */
export async function* blocksOfLines(path: string): AsyncIterable<Buffer> {
  const file = await open(path);
  let next: Promise<Buffer> | undefined;
  try {
    const { size } = await file.stat();
    const linesFrom = async (start: number, length: number): Promise<Buffer> => {
      const wanted = Math.min(length, size - start);
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafeSlow(wanted), 0, wanted, start);
      const end = buffer.subarray(0, bytesRead).lastIndexOf(NEWLINE) + 1;
      if (end > 0 || wanted === 0) return buffer.subarray(0, end);
      invariant(length < size - start, `${path} ends in a line break`);
      return linesFrom(start, 2 * length);
    };
    for (let start = 0, lines = await linesFrom(0, BLOCK_BYTES); lines.length > 0; lines = await next) {
      start += lines.length;
      next = linesFrom(start, BLOCK_BYTES);
      // A failure is thrown when the block is due.
      next.catch(() => {});
      yield lines;
    }
  } finally {
    await Promise.allSettled([next]);
    await file.close();
  }
}

/** The same of bytes in memory, whose last line may lack its break. */
export function* splitAtLines(bytes: Buffer): Iterable<Buffer> {
  for (let start = 0; start < bytes.length; ) {
    const end = bytes.indexOf(NEWLINE, start + BLOCK_BYTES) + 1 || bytes.length;
    yield bytes.subarray(start, end);
    start = end;
  }
}
