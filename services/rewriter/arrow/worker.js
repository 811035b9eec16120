// JavaScript, because Node 20 starts a thread only from a file that it can run as it stands.
import { closeSync, openSync, readSync, writeFileSync } from "node:fs";
import { parentPort } from "node:worker_threads";
import { Compression, Table, WriterPropertiesBuilder, writeParquet } from "parquet-wasm";
import { needsOtherTypes, withWritableTypes } from "./writable-types.js";

/** Small enough that a reader can spread one file over its threads. */
const ROW_GROUP_ROWS = 122_880;

// Replies with why the data was refused, or with nothing. A fault of the disk is thrown, to end the thread.
parentPort?.on("message", (/** @type {import("./converter.ts").Job} */ job) => {
  const stream = gather(job);
  let parquet;
  try {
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
    let offset = 0;
    for (const { bytes, start, length } of messages) {
      if (bytes) stream.set(bytes, offset);
      else if (readSync(file, stream, offset, length, start) !== length) throw new Error(`${source} shrank`);
      offset += length;
    }
    return stream;
  } finally {
    closeSync(file);
  }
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
