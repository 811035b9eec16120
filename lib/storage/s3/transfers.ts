import { open } from "node:fs/promises";
import type { S3 } from "@aws-sdk/client-s3";
import pLimit from "p-limit";
import { allFinished } from "../../collections.ts";
import type { ObjectVersion } from "../file-cache.ts";
import type { Piece } from "../storage.ts";
import type { UploadPart } from "./parts.ts";
import { type Address, getBytes, rangeHeader } from "./requests.ts";

/** With S3's most parts this allows a stream of 78 GiB. */
export const PART_BYTES = 8 * 2 ** 20;
export const MAX_PARTS = 10_000;
const PARTS_OF_ONE_OBJECT = 4;
const PARTS_IN_FLIGHT = 16;

type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** Uploads one part, and gives its tag. */
type Sender = (
  request: Address & { UploadId: string | undefined; PartNumber: number },
) => Promise<string | undefined>;

/** Moves large objects in parts, a few at a time, so that memory is bounded and a failure repeats one part. */
export class Transfers {
  readonly #client: S3;
  readonly #inTurn = pLimit(PARTS_IN_FLIGHT);

  constructor(client: S3) {
    this.#client = client;
  }

  /** Gives the new object's tag. `sizeBytes`, if known, lets the parts grow to fit a very large object. */
  async upload(address: Address, chunks: Chunks, sizeBytes = 0): Promise<string | undefined> {
    const partBytes = Math.max(PART_BYTES, Math.ceil(sizeBytes / MAX_PARTS));
    const parts = inParts(chunks, partBytes);
    try {
      const { value: first = new Uint8Array() } = await parts.next();
      if (first.length === partBytes) return await this.#uploadParts(address, this.#sendersOf(first, parts));
      return (await this.#inTurn(() => this.#client.putObject({ ...address, Body: first }))).ETag;
    } finally {
      await parts.return(undefined);
    }
  }

  /** Fails with HTTP 412 if the object is replaced meanwhile, so the file is never a mix of two versions. */
  async download(address: Address, { tag, sizeBytes }: ObjectVersion, path: string): Promise<void> {
    const file = await open(path, "wx");
    let next = 0;
    const copyPart = async (offset: number): Promise<void> => {
      const length = Math.min(PART_BYTES, sizeBytes - offset);
      const range = length < sizeBytes ? { Range: rangeHeader(offset, length) } : {};
      const bytes = await getBytes(this.#client, { ...address, ...range, IfMatch: tag });
      if (bytes.length !== length) throw new Error(`the store sent ${bytes.length} of ${length} bytes`);
      for (let written = 0; written < length; )
        written += (await file.write(bytes, written, length - written, offset + written)).bytesWritten;
    };
    const copyParts = async (): Promise<void> => {
      try {
        while (next < sizeBytes) {
          const offset = next;
          next += PART_BYTES;
          await this.#inTurn(copyPart, offset);
        }
      } finally {
        next = sizeBytes;
      }
    };
    await allFinished(Array.from({ length: PARTS_OF_ONE_OBJECT }, copyParts)).finally(() => file.close());
  }

  /** `read` gives the bytes of a part that is sent. */
  async compose(
    source: Address,
    parts: readonly UploadPart[],
    address: Address,
    read: (pieces: readonly Piece[]) => Promise<Uint8Array>,
  ): Promise<void> {
    const CopySource = `${source.Bucket}/${source.Key}`.split("/").map(encodeURIComponent).join("/");
    const senderOf =
      (part: UploadPart): Sender =>
      async (request) => {
        if ("sent" in part) return this.#senderOf(await read(part.sent))(request);
        const CopySourceRange = rangeHeader(part.copied.offset, part.copied.length);
        return (await this.#client.uploadPartCopy({ ...request, CopySource, CopySourceRange })).CopyPartResult
          ?.ETag;
      };
    await this.#uploadParts(address, parts.map(senderOf));
  }

  #senderOf(Body: Uint8Array): Sender {
    return async (request) => (await this.#client.uploadPart({ ...request, Body })).ETag;
  }

  async *#sendersOf(first: Uint8Array, rest: AsyncIterable<Uint8Array>): AsyncIterable<Sender> {
    yield this.#senderOf(first);
    for await (const part of rest) yield this.#senderOf(part);
  }

  async #uploadParts(
    address: Address,
    senders: Iterable<Sender> | AsyncIterable<Sender>,
  ): Promise<string | undefined> {
    const { UploadId } = await this.#client.createMultipartUpload(address);
    const upload = { ...address, UploadId };
    const sent: Promise<{ PartNumber: number; ETag: string | undefined }>[] = [];
    const send = (sender: Sender): void => {
      const PartNumber = sent.length + 1;
      const part = this.#inTurn(async () => ({ PartNumber, ETag: await sender({ ...upload, PartNumber }) }));
      // Its failure is thrown where it is awaited, below.
      part.catch(() => {});
      sent.push(part);
    };
    try {
      for await (const sender of senders) {
        send(sender);
        await sent.at(-PARTS_OF_ONE_OBJECT);
      }
      const MultipartUpload = { Parts: await Promise.all(sent) };
      return (await this.#client.completeMultipartUpload({ ...upload, MultipartUpload })).ETag;
    } catch (error) {
      // A part still in flight would outlive the abort, and be billed.
      await Promise.allSettled(sent);
      await this.#client.abortMultipartUpload(upload).catch(() => {});
      throw error;
    }
  }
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
