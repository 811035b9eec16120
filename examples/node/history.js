// Keeps every state that a customer has had: a slowly changing dimension of type 2. No row leaves the server.
import { Lakegate } from "lakegate";

const lake = new Lakegate();
const create = (name, schema) => lake.createTable(name, { schema, ifNotExists: true });
const COLUMNS = "id bigint, name string, city string";
const customers = await create("scd.customers", COLUMNS);
const staged = await create("scd.staged", `${COLUMNS}, hash string, step string`);
const history = await create("scd.history", `${COLUMNS}, hash string, valid_from date, valid_to date`);

async function record(day) {
  // Each customer is staged twice: to close its old row, and to open a new one.
  const { version } = await customers.describe();
  const hash = "md5(concat_ws('|', coalesce(hex(name), '-'), coalesce(hex(city), '-'))) AS hash";
  const copy = (step) => ({ fromTable: "scd.customers", version, columns: ["*", hash, `'${step}' AS step`] });
  await staged.overwrite(copy("close"));
  await staged.append(copy("open"));

  const close = { action: "update", set: { valid_to: `DATE '${day}'` } };
  await history.merge(
    { fromTable: "scd.staged", columns: ["*", `DATE '${day}' AS valid_from`] },
    {
      onCondition: `target.id = source.id AND target.valid_to IS NULL
        AND (source.step = 'close' OR target.hash = source.hash)`,
      clauses: [
        { when: "matched", condition: "target.hash <> source.hash", ...close },
        { when: "not matched", condition: "source.step = 'open'", action: "insert" },
        // Leave this one out if the source holds only the customers that changed.
        { when: "not matched by source", condition: "target.valid_to IS NULL", ...close },
      ],
    },
  );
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
