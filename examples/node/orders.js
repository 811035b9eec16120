// Creates a table, changes it, and reads it back.
import { Lakegate } from "lakegate";

const schema = "id bigint, status string, total decimal(9,2)";
const orders = await new Lakegate().createTable("node.orders", { schema, ifNotExists: true });
await orders.overwrite([
  { id: 1, status: "open", total: "19.99" },
  { id: 2, status: "open", total: "5.00" },
]);
await orders.update({ where: "id = 1", set: { status: "'paid'" } });
console.log(await orders.rows({ where: "status = 'paid'" }));
