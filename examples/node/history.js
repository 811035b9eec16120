// Keeps every state that a customer has had: a slowly changing dimension of type 2. No row leaves the server.
import { Lakegate } from "lakegate";

const lake = new Lakegate();
const create = (name, schema) => lake.createTable(name, { schema, ifNotExists: true });
const COLUMNS = "id bigint, name string, city string";
const customers = await create("scd.customers", COLUMNS);
const history = await create("scd.history", `${COLUMNS}, hash string, valid_from date, valid_to date`);

async function record(day) {
  const hash = "md5(concat_ws('|', coalesce(hex(name), '-'), coalesce(hex(city), '-'))) AS hash";
  const rows = { fromTable: "scd.customers", columns: ["*", hash, `DATE '${day}' AS valid_from`] };
  const open = { on: ["id"], onCondition: "target.valid_to IS NULL" };
  const close = { action: "update", set: { valid_to: `DATE '${day}'` } };
  await history.transaction((transaction) => {
    transaction.merge(rows, {
      ...open,
      clauses: [
        { when: "matched", condition: "target.hash <> source.hash", ...close },
        // Leave this one out if the source holds only the customers that changed.
        { when: "not matched by source", condition: "target.valid_to IS NULL", ...close },
      ],
    });
    transaction.merge(rows, { ...open, clauses: [{ when: "not matched", action: "insert" }] });
  });
}

await history.delete({ where: "true" });
await customers.overwrite([
  { id: 1, name: "Ada", city: "London" },
  { id: 2, name: "Bo", city: null },
  { id: 3, name: "Cy", city: "Rome" },
]);
await record("2026-03-01");

await customers.update({ where: "id = 1", set: { city: "'Paris'" } });
await customers.delete({ where: "id = 3" });
await customers.append([{ id: 4, name: "Di", city: "Oslo" }]);
await record("2026-03-02");
// Nothing has changed, so this makes no version.
await record("2026-03-03");

console.log(`${(await history.rows()).length} rows of history`);
