import { afterAll, beforeAll, expect, test } from "vitest";
import { ICEBERG_COPY, ICEBERG_POSITIONS, Lake, refusal } from "../support/lake.ts";
import { restUri, withPyIceberg } from "../support/rest-catalog.ts";

let lake: Lake;

beforeAll(async () => {
  lake = await Lake.start();
});
afterAll(() => lake.stop());

const inPyIceberg = (table, code, args = {}) =>
  withPyIceberg(restUri(lake), code, { name: table.name, ...args });
const APPEND = `catalog.load_table(args["name"]).append(table("id bigint, v string", args["rows"]))`;
const NO_RETRIES = { "commit.retry.num-retries": "0" };

test("8 writers land 80 of 80 appends without retries on a table that opts in", async () => {
  const properties = { ...NO_RETRIES, "lakegate.rest.rebaseAppends": "true" };
  const table = await lake.table(ICEBERG_COPY, [], { properties });
  await inPyIceberg(
    table,
    `
    from concurrent.futures import ThreadPoolExecutor
    writers = [RestCatalog("writer", uri=args["uri"]).load_table(args["name"]) for _ in range(8)]
    def write(number):
        for step in range(10):
            writers[number].append(table("id bigint, v string", [[number * 10 + step, "v"]]))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))`,
  );
  expect(await table.rows()).toEqual(Array.from({ length: 80 }, (_, id) => [id, "v"]));
  expect(await table.version()).toBe(80n);
  expect(await lake.metric("lakegate_commits_total", { table: table.name })).toBe(80);
});

test("without the opt-in, a stale append gets 409", async () => {
  const table = await lake.table(ICEBERG_COPY, [], { properties: NO_RETRIES });
  const stale = inPyIceberg(
    table,
    `
    for id, writer in enumerate([catalog.load_table(args["name"]) for _ in range(2)]):
        writer.append(table("id bigint, v string", [[id, "v"]]))`,
  );
  await expect(stale).rejects.toThrow(/CommitFailedException.*main has changed/);
  expect(await table.rows()).toEqual([[0, "v"]]);
});

test("PyIceberg creates a table in a transaction, and gRPC finds it", async () => {
  await inPyIceberg(
    { name: "made.here" },
    `
    data = table("id bigint, v string", [[1, "a"], [2, "b"]])
    catalog.create_namespace("made")
    with catalog.create_table_transaction(args["name"], data.schema) as transaction:
        transaction.append(data)`,
  );
  await lake.client.statements.delete({ table: "made.here", where: "id = 1" });
  const scan = `result = rows(catalog.load_table(args["name"]).scan().to_arrow())`;
  expect(await inPyIceberg({ name: "made.here" }, scan)).toEqual([[2, "b"]]);
});

test.each([ICEBERG_COPY, ICEBERG_POSITIONS])(
  "$name: its commits are winners, row by row",
  async (variant) => {
    const table = await lake.table(variant, [
      [
        [1, "a"],
        [2, "b"],
        [3, "c"],
      ],
    ]);
    const read = { readVersion: 1n };
    await inPyIceberg(table, `catalog.load_table(args["name"]).delete("id = 1")\n${APPEND}`, {
      rows: [[2, "again"]],
    });
    expect((await refusal(table.update("id = 1", { v: "'x'" }, read))).reason).toBe(
      "CONCURRENT_DELETE_DELETE",
    );
    expect((await refusal(table.update("id = 2", { v: "'x'" }, read))).reason).toBe("CONCURRENT_APPEND");
    await table.update("id = 3", { v: "'x'" }, read);
    expect(await table.rows()).toEqual([
      [2, "again"],
      [2, "b"],
      [3, "x"],
    ]);
  },
);

test("each isolation-level property rules its own statement", async () => {
  const table = await lake.table(ICEBERG_COPY, [[[1, "a"]]], {
    properties: { "write.delete.isolation-level": "snapshot" },
  });
  await inPyIceberg(table, APPEND, { rows: [[1, "later"]] });
  const read = { readVersion: 1n };
  expect((await refusal(table.update("id = 1", { v: "'x'" }, read))).reason).toBe("CONCURRENT_APPEND");
  expect((await refusal(table.merge([[1, "x"]], read))).reason).toBe("CONCURRENT_APPEND");
  await table.delete("id = 1", read);
  expect(await table.rows()).toEqual([[1, "later"]]);
});

test("a transaction that read what a rollback undid is too old", async () => {
  const table = await lake.table(ICEBERG_COPY, [[[1, "a"]], [[2, "b"]]]);
  await inPyIceberg(
    table,
    `
    t = catalog.load_table(args["name"])
    t.manage_snapshots().rollback_to_snapshot(t.current_snapshot().parent_snapshot_id).commit()`,
  );
  const stale = () => refusal(table.delete("id = 1", { readVersion: 2n }));
  expect((await stale()).reason).toBe("SNAPSHOT_TOO_OLD");
  expect((await table.append([[3, "c"]])).version).toBe(3n);
  expect((await stale()).reason).toBe("SNAPSHOT_TOO_OLD");
  expect(await table.rows()).toEqual([
    [1, "a"],
    [3, "c"],
  ]);
});
