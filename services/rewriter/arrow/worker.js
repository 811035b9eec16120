// JavaScript, because Node 20 starts a thread only from a file that it can run as it stands.
import { closeSync, openSync, readSync, writeFileSync } from "node:fs";
import { parentPort } from "node:worker_threads";
import { Compression, Table, WriterPropertiesBuilder, writeParquet } from "parquet-wasm";
import { loadCodec } from "../../../lib/codecs/decompress.js";
import { needsOtherTypes, withWritableTypes } from "./writable-types.js";

/** Small enough that a reader can spread one file over its threads. */
const ROW_GROUP_ROWS = 122_880;

// Replies with why the data was refused, or with nothing. A fault of the disk is thrown, to end the thread.
parentPort?.on("message", async (/** @type {import("./converter.ts").Job} */ job) => {
  const { stream, compressed } = gather(job);
  let parquet;
  try {
    for (const { codec, stored, target } of compressed) await inflate(codec, stored, target);
    parquet = toParquet(stream);
  } catch (error) {
    const isTrap = error instanceof Error && error.name === "RuntimeError";
    const cause = error instanceof Error ? error.message : String(error);
    parentPort?.postMessage(isTrap ? "it is corrupt, or has a type that Parquet cannot hold" : cause);
    return;
  }
  writeFileSync(job.target, parquet);
  parentPort?.postMessage(undefined);
});

/** @param {import("./converter.ts").Job} job */
function gather({ source, messages }) {
  const stream = new Uint8Array(messages.reduce((sum, message) => sum + message.length, 0));
  const file = openSync(source, "r");
  try {
    /** @param {Uint8Array} into @param {number} start */
    const read = (into, start) => {
      if (readSync(file, into, 0, into.length, start) !== into.length) throw new Error(`${source} shrank`);
      return into;
    };
    const compressed = [];
    let offset = 0;
    for (const { bytes, pieces = [], start, length } of messages) {
      if (bytes) stream.set(bytes, offset);
      else read(stream.subarray(offset, offset + length), start);
      const body = stream.subarray(offset + (bytes?.length ?? 0));
      for (const piece of pieces) {
        const target = body.subarray(piece.offset, piece.offset + piece.length);
        if (piece.codec === "none") read(target, piece.start);
        else
          compressed.push({
            codec: piece.codec,
            stored: read(new Uint8Array(piece.storedLength), piece.start),
            target,
          });
      }
      offset += length;
    }
    return { stream, compressed };
  } finally {
    closeSync(file);
  }
}

/** @param {"lz4-frame" | "zstd"} codec @param {Uint8Array} stored @param {Uint8Array} target */
async function inflate(codec, stored, target) {
  const plain = (await loadCodec(codec))(stored, target.length);
  if (plain.length !== target.length)
    throw new Error("a compressed buffer has not the length that it states");
  target.set(plain);
}

/** @param {Uint8Array} stream */
function toParquet(stream) {
  // This checks the whole stream, so Arrow's JavaScript library, which checks nothing, sees only good data.
  let table = Table.fromIPCStream(stream);
  if (needsOtherTypes(table.schema.intoIPCStream())) {
    table = Table.fromIPCStream(withWritableTypes(table.intoIPCStream()));
  }
  const properties = new WriterPropertiesBuilder()
    .setCompression(Compression.SNAPPY)
    .setMaxRowGroupSize(ROW_GROUP_ROWS)
    .build();
  // Takes over both arguments, and frees them.
  return writeParquet(table, properties);
}
