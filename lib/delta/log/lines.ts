import { createReadStream } from "node:fs";

/** Small enough that parsing one block holds up no commit for long. */
const BLOCK_BYTES = 2 ** 19;
const NEWLINE = 0x0a;

/** A local file that ends in a line break, in blocks of whole lines. */
export async function* blocksOfLines(path: string): AsyncIterable<Buffer> {
  let rest: Buffer[] = [];
  for await (const chunk of createReadStream(path, { highWaterMark: BLOCK_BYTES }) as AsyncIterable<Buffer>) {
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    if (end > 0) {
      yield Buffer.concat([...rest, chunk.subarray(0, end)]);
      rest = [];
    }
    rest.push(chunk.subarray(end));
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
