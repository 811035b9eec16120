// Applies a change log exactly once. A second run, after a crash or not, goes on where the first one stopped.
import { Lakegate } from "lakegate";

const LOG = [
  { op: "c", id: 1, name: "kettle" },
  { op: "c", id: 2, name: "lamp" },
  { op: "u", id: 1, name: "steel kettle" },
  { op: "d", id: 2 },
];
const CHANGES_PER_EPOCH = 2;

const schema = "id bigint, name string";
const items = await new Lakegate().createTable("node.items", { schema, ifNotExists: true });
const writer = await items.openWriter("item-log", { keyColumns: ["id"] });
while (Number(writer.state) < LOG.length) {
  const start = Number(writer.state);
  const rows = LOG.slice(start, start + CHANGES_PER_EPOCH);
  await writer.write({ rows, operationColumn: "op", state: String(start + rows.length) });
}
console.log(`Epoch ${writer.status.committedEpoch}:`, await items.rows());
