// Usage: node mirror.js BROKERS TOPIC TABLE KEY_COLUMNS
// Applies a topic of Debezium's JSON events to a table. The offsets are the writer's state, and commit together with
// the rows: kill it, or the server, at any moment, and start it again.
import { randomUUID } from "node:crypto";
import kafkajs from "kafkajs";
// In a project of your own, this is "lakegate".
import { Lakegate } from "../../dist/clients/typescript/index.js";

/** A change of key is a delete and an insert, which must share an epoch. So a delete waits for the next event. */
const KEY_CHANGE_WAIT_MS = 2_000;

const [brokers, topic, tableName, key] = process.argv.slice(2);
if (!key) {
  console.error("Usage: node mirror.js BROKERS TOPIC TABLE KEY_COLUMNS");
  process.exit(2);
}

// This fences any earlier run, and finishes what it left prepared.
const table = await new Lakegate().table(tableName);
const writer = await table.openWriter(`kafka/${topic}`, { keyColumns: key.split(",") });
/** @type {Record<number, string>} The next offset of each partition. */
const offsets = JSON.parse(writer.state || "{}");
console.log(`resuming at ${JSON.stringify(offsets)}`);

const kafka = new kafkajs.Kafka({ brokers: brokers.split(","), logLevel: kafkajs.logLevel.WARN });
const admin = kafka.admin();
const partitions = await admin.fetchTopicOffsets(topic);
await admin.disconnect();
for (const { partition, low, high } of partitions) {
  const next = BigInt(offsets[partition] ?? low);
  if (next < BigInt(low) || next > BigInt(high))
    fail(
      new Error(
        `partition ${partition} no longer has the offset ${next}; drop the writer and take a new snapshot`,
      ),
    );
}

/** @type {{ partition: number, offset: string, value: Buffer | null }[]} Read, and not yet written. */
const held = [];
let timer;

// A group of its own gets every partition at once. Kafka keeps no offset for it.
const consumer = kafka.consumer({ groupId: `lakegate-${randomUUID()}`, allowAutoTopicCreation: false });
consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || fail(payload.error));
consumer.on(consumer.events.GROUP_JOIN, () => {
  for (const [partition, offset] of Object.entries(offsets))
    consumer.seek({ topic, partition: Number(partition), offset });
});
await consumer.subscribe({ topic, fromBeginning: true });
await consumer.run({ autoCommit: false, eachBatch: ({ batch }) => take(batch).catch(fail) });

async function take({ partition, messages }) {
  clearTimeout(timer);
  for (const { offset, value } of messages) {
    // After a rebalance, a message may come again.
    if (BigInt(offset) < nextOffset(partition)) continue;
    if (partitions.length > 1 && isOperation(value, "t"))
      throw new Error("a truncate has no order among several partitions; give the topic one");
    held.push({ partition, offset, value });
  }
  const last = held.findLastIndex(({ value }) => value !== null);
  await write(isOperation(held[last]?.value, "d") ? last : held.length);
  timer = setTimeout(() => write(held.length).catch(fail), KEY_CHANGE_WAIT_MS);
}

function nextOffset(partition) {
  const last = held.findLast((message) => message.partition === partition);
  return last ? BigInt(last.offset) + 1n : BigInt(offsets[partition] ?? 0);
}

function isOperation(value, operation) {
  const event = value && JSON.parse(value);
  return (event?.payload ?? event)?.op === operation;
}

/** The events and the offsets that follow them commit together, or not at all. */
async function write(count) {
  const messages = held.splice(0, count);
  if (messages.length === 0) return;
  for (const { partition, offset } of messages) offsets[partition] = String(BigInt(offset) + 1n);
  const state = JSON.stringify(offsets);
  const debeziumEvents = messages.map(({ value }) => value);
  const { version } = await writer.write({ debeziumEvents, evolveSchema: true, state });
  console.log(`version ${version}: ${messages.length} events, up to ${state}`);
}

function fail(error) {
  console.error(error.message);
  process.exit(1);
}
