import { afterAll, afterEach, expect, test } from "vitest";
import { Faults, fails, PUBLISH } from "../support/faults.ts";
import { DELTA_COPY, ICEBERG_COPY, Lake, type TestTable } from "../support/lake.ts";
import { restClient, restUri, withPyIceberg } from "../support/rest-catalog.ts";
import { SOLE_WRITER, versionsOf } from "../support/transactions.ts";

const faults = new Faults();
const lake = await Lake.start({ logLevel: "silent" }, faults.seams);
const rest = restClient(lake);
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const identifierOf = ({ name }: TestTable) => ({ namespace: ["test"], name: name.split(".")[1] });
const pair = async () => [
  await lake.table(ICEBERG_COPY, [[[1, "a"]]]),
  await lake.table(ICEBERG_COPY, [[[1, "a"]]]),
];
const ids = (...tables: TestTable[]) =>
  Promise.all(tables.map(async (table) => (await table.rows()).map(([id]) => id)));
const setting = (
  table: TestTable,
  updates = [{ action: "set-properties", updates: { k: "v" } }],
  requirements = [],
) => ({
  identifier: identifierOf(table),
  requirements,
  updates,
});
const commit = (...changes: object[]) => rest("POST /transactions/commit", { "table-changes": changes });

/** The commit that PyIceberg would send for an append, whose files it has written. */
async function appending(table: TestTable, id: number): Promise<string> {
  return withPyIceberg(
    restUri(lake),
    `
    from pyiceberg.table import CommitTableRequest, TableIdentifier
    transaction = catalog.load_table(args["name"]).transaction()
    transaction.append(table("id bigint, v string", [[args["id"], "b"]]))
    identifier = TableIdentifier(namespace=["test"], name=args["name"].split(".")[1])
    request = CommitTableRequest(identifier=identifier, requirements=transaction._requirements, updates=transaction._updates)
    result = request.model_dump_json()`,
    { name: table.name, id },
  );
}

async function send(...changes: string[]): Promise<number> {
  const body = `{"table-changes": [${changes}]}`;
  const headers = { "content-type": "application/json" };
  return (await fetch(`${restUri(lake)}/v1/transactions/commit`, { method: "POST", headers, body })).status;
}

test("PyIceberg's appends to two tables land together, once, or not at all", async () => {
  const [a, b] = await pair();
  const [first, stale] = [[await appending(a, 2), await appending(b, 2)], await appending(b, 3)];
  expect([await send(...first), await send(...first)]).toEqual([204, 204]);
  expect([await ids(a, b), await versionsOf(lake, a, b)]).toEqual([
    [
      [1, 2],
      [1, 2],
    ],
    [2n, 2n],
  ]);
  expect(await send(await appending(a, 3), stale)).toBe(409);
  expect(await ids(a, b)).toEqual([
    [1, 2],
    [1, 2],
  ]);
  expect(await send(await appending(a, 3))).toBe(204);
  expect(Object.keys((await a.describe()).properties)).not.toContain("lakegate.lock");
});

test("a part that could not be published is there when its table is next loaded", async () => {
  const [a, b] = await pair();
  const changes = [await appending(a, 2), await appending(b, 2)];
  const ofB = (method: string, location: string) =>
    PUBLISH(method, location) && location.startsWith(`${b.location}/`);
  faults.on(ofB, (real) => real());
  faults.on(ofB, fails, Infinity);
  expect(await send(...changes)).toBe(500);
  faults.clear();
  // Nothing of the first coordinator's is still on its way.
  const other = await Lake.start({ warehouse: lake.warehouse });
  const { metadata } = await restClient(other)(`GET /namespaces/test/tables/${identifierOf(b).name}`);
  await other.stop();
  expect([metadata.snapshots.length, await ids(a, b)]).toEqual([
    2,
    [
      [1, 2],
      [1, 2],
    ],
  ]);
});

test("changes of metadata alone make no version", async () => {
  const [a, b] = await pair();
  expect((await commit(setting(a), setting(b))).status).toBe(204);
  for (const table of [a, b])
    expect(await table.describe()).toMatchObject({ version: 1n, properties: { k: "v" } });
});

test("what cannot be part of one is refused by name, and changes nothing", async () => {
  const [a, b] = await pair();
  await b.append([[2, "b"]]);
  const delta = await lake.table(DELTA_COPY, [], { properties: SOLE_WRITER });
  const [oldest] = (await rest(`GET /namespaces/test/tables/${identifierOf(b).name}`)).metadata.snapshots;
  const back = {
    action: "set-snapshot-ref",
    "ref-name": "main",
    type: "branch",
    "snapshot-id": oldest["snapshot-id"],
  };
  for (const [change, status, message] of [
    [setting(a), 400, "two changes for one table"],
    [setting(delta), 404, delta.name],
    [setting(b, [back]), 400, "moving main"],
    [setting(b, [], [{ type: "assert-create" }]), 400, "creating a table"],
    [setting(b, [{ action: "remove-properties", removals: ["lakegate.lock"] }]), 400, "lakegate.lock"],
  ])
    expect(await commit(setting(a), change)).toMatchObject({
      status,
      error: { message: expect.stringContaining(message) },
    });
  expect((await a.describe()).properties.k).toBeUndefined();
});
