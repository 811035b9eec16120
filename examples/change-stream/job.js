// Usage: node job.js FOLDER TABLE [HOST:PORT]
// Copies the source in FOLDER into a table, and follows its log until it closes. The job keeps nothing of its
// own: kill it, or the server, at any moment, and start it again.
import { createReadStream } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { Int64, Table, tableToIPC, Utf8, vectorFromArray } from "apache-arrow";
import { connect, WriterPhase } from "lakegate";

const CHUNKS = 8;

const [folder, table, server = "127.0.0.1:50051"] = process.argv.slice(2);
if (!table) {
  console.error("Usage: node job.js FOLDER TABLE [HOST:PORT]");
  process.exit(2);
}
const { writers, close } = connect(server);
const name = { table, writer: "change-stream" };

// Fence any earlier run, and finish the epochs that it left prepared.
const { fence, status: found } = await writers.openWriter({ ...name, keyColumns: ["id"] });
for (const epoch of found.preparedEpochs) await writers.commitPrepared({ ...name, fence, epoch });
const { status } = await writers.getWriter(name);
let epoch = status.committedEpoch;
console.log(`resuming after epoch ${epoch}`);

// A new job follows the log from where it ends now. The backfill brings what came before.
let state = status.state ? JSON.parse(status.state) : { offset: (await readSource()).logBytes };

if (status.phase !== WriterPhase.STREAM) {
  for (let chunk = 0; chunk < CHUNKS; chunk++) {
    if (status.backfillChunks.includes(`${chunk}`)) continue;
    await copyChunk(chunk);
    await followLog({ overlapContinues: true });
  }
  // This epoch reaches past the moment at which the last chunk was read, so it ends the overlap.
  await followLog({ evenIfIdle: true });
}
while (!(await followLog()).isClosed) await setTimeout(100);
console.log("done");
close();

async function readSource() {
  return JSON.parse(await readFile(join(folder, "table.json"), "utf8"));
}

/** A chunk replaces the rows with its keys, so it is read after the changes that have been committed. */
async function copyChunk(chunk) {
  const { rows } = await readSource();
  const changes = rows.filter(([id]) => id % CHUNKS === chunk).map(([id, item]) => ({ op: "c", id, item }));
  await write(`chunk ${chunk}`, changes, state, { backfillChunk: `${chunk}` });
}

async function followLog({ overlapContinues = false, evenIfIdle = false } = {}) {
  const source = await readSource();
  const range = { start: state.offset, end: source.logBytes - 1 };
  const log =
    range.end < range.start ? "" : await text(createReadStream(join(folder, "changes.jsonl"), range));
  const changes = log
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));
  if (changes.length > 0 || evenIfIdle) {
    await write(`${changes.length} changes`, changes, { offset: source.logBytes }, { overlapContinues });
  }
  return source;
}

/** The rows and the state that follows them commit together, or not at all. */
async function write(what, changes, nextState, options) {
  const call = { ...name, fence, epoch: ++epoch };
  const rows = changes.length > 0 && { rows: toRows(changes), operationColumn: "op" };
  await writers.prepare({ ...call, ...options, ...rows, state: JSON.stringify(nextState) });
  const { version } = await writers.commitPrepared(call);
  state = nextState;
  console.log(`epoch ${epoch}, version ${version}: ${what}`);
}

function toRows(changes) {
  const columns = new Table({
    op: vectorFromArray(
      changes.map(({ op }) => op),
      new Utf8(),
    ),
    id: vectorFromArray(
      changes.map(({ id }) => BigInt(id)),
      new Int64(),
    ),
    item: vectorFromArray(
      changes.map(({ item }) => item),
      new Utf8(),
    ),
  });
  return { source: { case: "arrowIpc", value: tableToIPC(columns) } };
}
