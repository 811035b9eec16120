import { open } from "node:fs/promises";
import pLimit, { type LimitFunction } from "p-limit";
import { allFinished } from "../../collections.ts";
import type { ObjectVersion } from "../file-cache.ts";
import type { Range } from "../storage.ts";
import type { RemoteStore } from "./store.ts";

const MEBIBYTE = 2 ** 20;
/** With the most parts this allows a stream of 78 GiB. */
export const PART_BYTES = 8 * MEBIBYTE;
/** S3's bound, which is the lowest. */
export const MAX_PARTS = 10_000;
const PARTS_OF_ONE_OBJECT = 4;
const PARTS_IN_FLIGHT = 16;

type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** The object was replaced or deleted between two requests for it. */
export class ObjectChanged extends Error {
  constructor() {
    super("it kept changing while it was read");
  }
}

/** Moves large objects in parts, a few at a time, so that memory is bounded and a failure repeats one part. */
export class Transfers {
  readonly inTurn = pLimit(PARTS_IN_FLIGHT);
  readonly #store: RemoteStore;

  constructor(store: RemoteStore) {
    this.#store = store;
  }

  /** Gives the new object's tag. `sizeBytes`, if known, lets the parts grow to fit a very large object. */
  async upload(location: string, chunks: Chunks, sizeBytes = 0): Promise<string | undefined> {
    const partBytes = Math.max(PART_BYTES, Math.ceil(sizeBytes / MAX_PARTS / MEBIBYTE) * MEBIBYTE);
    const parts = inParts(chunks, partBytes);
    try {
      const { value: first = new Uint8Array() } = await parts.next();
      if (first.length < partBytes) return await this.inTurn(() => this.#store.put(location, first));
      return await this.#store.putParts(location, preceded(first, parts), this.inTurn);
    } finally {
      await parts.return(undefined);
    }
  }

  /** Throws `ObjectChanged` if the object is replaced meanwhile, so the file is never a mix of two versions. */
  async download(location: string, { tag, sizeBytes }: ObjectVersion, path: string): Promise<void> {
    const file = await open(path, "wx");
    let next = 0;
    const copyPart = async (offset: number): Promise<void> => {
      const length = Math.min(PART_BYTES, sizeBytes - offset);
      const bytes = await this.partOf(location, tag, length < sizeBytes ? { offset, length } : undefined);
      if (bytes.length !== length) throw new Error(`the store sent ${bytes.length} of ${length} bytes`);
      for (let written = 0; written < length; )
        written += (await file.write(bytes, written, length - written, offset + written)).bytesWritten;
    };
    const copyParts = async (): Promise<void> => {
      try {
        while (next < sizeBytes) {
          const offset = next;
          next += PART_BYTES;
          await this.inTurn(copyPart, offset);
        }
      } finally {
        next = sizeBytes;
      }
    };
    await allFinished(Array.from({ length: PARTS_OF_ONE_OBJECT }, copyParts)).finally(() => file.close());
  }

  async partOf(location: string, tag: string, range: Range | undefined): Promise<Uint8Array> {
    const bytes = await this.#store.get(location, range, tag);
    if (!bytes) throw new ObjectChanged();
    return bytes;
  }
}

/** Sends the parts of one object, a few at once. None is in flight any more when this ends. */
export async function sendParts<Part, Receipt>(
  parts: Iterable<Part> | AsyncIterable<Part>,
  inTurn: LimitFunction,
  send: (part: Part, index: number) => Promise<Receipt>,
): Promise<Receipt[]> {
  const sent: Promise<Receipt>[] = [];
  try {
    for await (const part of parts) {
      const receipt = inTurn(send, part, sent.length);
      // Its failure is thrown where it is awaited, below.
      receipt.catch(() => {});
      sent.push(receipt);
      await sent.at(-PARTS_OF_ONE_OBJECT);
    }
    return await Promise.all(sent);
  } finally {
    await Promise.allSettled(sent);
  }
}

async function* preceded(first: Uint8Array, rest: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
  yield first;
  yield* rest;
}

/** The same bytes in parts of one size, but for the last. */
async function* inParts(chunks: Chunks, partBytes: number): AsyncGenerator<Uint8Array, undefined> {
  let pieces: Uint8Array[] = [];
  let room = partBytes;
  for await (let chunk of chunks) {
    while (chunk.length >= room) {
      const part = Buffer.concat([...pieces, chunk.subarray(0, room)]);
      chunk = chunk.subarray(room);
      pieces = [];
      room = partBytes;
      yield part;
    }
    // Copied, because the source may use its buffer again.
    if (chunk.length > 0) pieces.push(Buffer.from(chunk));
    room -= chunk.length;
  }
  if (pieces.length > 0) yield Buffer.concat(pieces);
}
