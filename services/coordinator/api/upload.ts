import { createHash } from "node:crypto";
import { assertWithin, LIMITS } from "../../../lib/config/limits.ts";
import { LakegateError } from "../../../lib/errors.ts";
import type { UploadRequest } from "../../../lib/gen/lakegate/v1/statement_pb.ts";
import type { UploadEpochRequest } from "../../../lib/gen/lakegate/v1/writer_pb.ts";
import { joinLocation } from "../../../lib/storage/location.ts";
import type { Context } from "../engine/context.ts";
import type { RawRows, Upload } from "../operations/input.ts";

/** Stages the rows of a request and the chunks that continue them, for as long as `use` runs. */
export async function withUpload<Result>(
  { storage, stagingFolder, environment }: Context,
  first: RawRows,
  chunks: AsyncIterable<Uint8Array>,
  use: (upload: Upload) => Promise<Result>,
): Promise<Result> {
  if (!("part" in first) || first.part.kind !== "inline")
    throw new LakegateError("BAD_REQUEST", "an upload's rows are parquet or arrowIpc");
  const { part } = first;
  const hash = createHash("sha256").update(part.bytes);
  let sizeBytes = part.bytes.length;
  async function* content(start: Uint8Array): AsyncIterable<Uint8Array> {
    yield start;
    for await (const chunk of chunks) {
      sizeBytes += chunk.length;
      assertWithin(sizeBytes, LIMITS.uploadBytes, "bytes in the upload");
      hash.update(chunk);
      yield chunk;
    }
  }
  const location = joinLocation(stagingFolder, environment.uuid());
  try {
    await storage.put(location, content(part.bytes));
    return await use({ raw: { ...first, part: { kind: "staged", location } }, hash: hash.digest("hex") });
  } finally {
    await storage.delete(location).catch(() => {});
  }
}

/** The messages of an upload after its first. */
export async function* chunksOf(
  messages: AsyncIterator<UploadRequest | UploadEpochRequest>,
): AsyncIterable<Uint8Array> {
  for await (const { part } of { [Symbol.asyncIterator]: () => messages }) {
    if (part.case !== "chunk") throw new LakegateError("BAD_REQUEST", "an upload has only one request");
    yield part.value;
  }
}
