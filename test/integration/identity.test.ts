import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, afterEach, describe, expect, onTestFinished, test } from "vitest";
import { Lakegate, MergeAction, MergeCase } from "../../clients/typescript/index.ts";
import { deferred } from "../../lib/deferred.ts";
import { event, UNAVAILABLE } from "../support/change-events.ts";
import { runCli } from "../support/cli.ts";
import { Faults, losesReply, PUBLISH, task } from "../support/faults.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  fragment,
  ICEBERG_COPY,
  Lake,
  refusal,
  TestTable,
} from "../support/lake.ts";
import { alter, optimize, range, restore, revert } from "../support/lifecycle.ts";
import { python } from "../support/python.ts";
import { fromTable, preview, SOLE_WRITER, step, transact } from "../support/transactions.ts";
import { deltaActions, Holder } from "./writer-support.ts";

const faults = new Faults();
const lake = await Lake.start({ logLevel: "silent" }, faults.seams);
const other = await Lake.start({ warehouse: lake.warehouse });
afterEach(() => faults.clear());
afterAll(async () => {
  await other.stop();
  await lake.stop();
});

const GIVEN = "id bigint, v string";

/** A table of `id, v`, whose helpers send only `v`. */
async function numbered(clause = "always as identity", variant = DELTA_COPY, properties = {}) {
  const made = await lake.table(variant, [], {
    schema: `id bigint generated ${clause}, v string`,
    properties,
  });
  return new TestTable(lake, variant, made.name, made.location, "v string");
}
const give = async (table: TestTable, rows) => table.append([], { rows: await table.input(rows, GIVEN) });
const idsOf = async (table: TestTable) => (await table.rows()).map(([id]) => id);

/** As delta-rs finds it in the schema, with every digit. */
const markOf = ({ location }: TestTable) =>
  python.run(
    `
    import deltalake, json
    column = json.loads(deltalake.DeltaTable(args).schema().to_json())["fields"][0]
    result = str(column["metadata"].get("delta.identity.highWaterMark"))`,
    location,
  );

describe.each([DELTA_COPY, DELTA_VECTORS])("$name", (variant) => {
  test("new rows follow the start and the step, and keep their values through every change", async () => {
    const table = await numbered("always as identity (start with 100 increment by -5)", variant);
    await table.append([["a"], ["b"]]);
    await table.append([["c"]]);
    await table.update("v = 'a'", { v: "'A'" });
    await table.delete("v = 'c'");
    await table.merge([["d"], ["b"]], { on: ["v"] });
    await optimize(table);
    expect(await table.rows()).toEqual([
      [85, "d"],
      [95, "b"],
      [100, "A"],
    ]);
    await table.overwrite([["e"]]);
    expect([await table.rows(), await markOf(table)]).toEqual([[[75, "e"]], "75"]);
  });

  test("inserts of every kind, through two coordinators and from one read version, all commit", async () => {
    const table = await numbered("always as identity (start with 10 increment by 3)", variant);
    await table.append([["first"]]);
    const readVersion = await table.version();
    await Promise.all(
      range(24).map((n) => {
        const [through, rows] = [table.through(n % 2 ? lake : other), [[`${n}a`], [`${n}b`]]];
        if (n % 3 === 0) return through.append(rows);
        return through.merge(rows, { on: ["v"], ...(n % 3 === 1 && { readVersion }) });
      }),
    );
    expect(await idsOf(table)).toEqual(range(49).map((n) => 10 + 3 * n));
  });
});

test("inserts that wait together take their values in one version", async () => {
  const table = await numbered();
  const rows = await table.input([["a"], ["b"]]);
  const paused = faults.pause(PUBLISH);
  const described = deferred();
  let count = 0;
  faults.on(task("describe"), (real) => real().finally(() => ++count === 20 && described.resolve()), 20);
  const appends = Promise.all(
    range(20).map(() => lake.client.statements.append({ table: table.name, rows })),
  );
  await Promise.all([paused.reached, described.promise]);
  paused.resume();
  await appends;
  expect(await idsOf(table)).toEqual(range(40, 1));
  const operations = await python.run(
    "import deltalake; result = [each['operation'] for each in deltalake.DeltaTable(args).history()]",
    table.location,
  );
  expect(operations.filter((each) => each === "CHANGE COLUMN").length).toBeLessThanOrEqual(2);
});

test("objects, a CSV file and rows from a table may leave out an identity column, even a NOT NULL one", async () => {
  const table = await numbered("always as identity not null");
  const client = new Lakegate(lake.server.address);
  onTestFinished(() => client.close());
  await (await client.table(table.name)).append([{ v: "a" }]);
  expect(
    await runCli(["append", table.name, "-", "--server", lake.server.address], { input: "v\nb\n" }),
  ).toMatchObject({ code: 0 });
  await table.append([], { rows: fromTable(table, { columns: ["v"], where: "id = 1" }) });
  expect(await table.rows()).toEqual([
    [1, "a"],
    [2, "b"],
    [3, "a"],
  ]);
});

test("ALWAYS takes no value from a writer, and no identity is updated", async () => {
  const table = await numbered();
  await table.append([["a"]]);
  const version = await table.version();
  const rows = await table.input([[7, "x"]], GIVEN);
  const setsId = [{ when: MergeCase.MATCHED, action: MergeAction.UPDATE, set: { id: "source.id" } }];
  const file = await table.writeFile([[7, "x"]], "own.parquet", GIVEN);
  for (const [call, message] of [
    [() => give(table, [[7, "x"]]), /SCHEMA_MISMATCH: id is GENERATED ALWAYS/],
    [() => table.merge([], { rows }), /id is GENERATED ALWAYS/],
    [() => table.update("true", { id: "9" }), /id is an identity column, which cannot be updated/],
    [() => table.merge([], { rows, clauses: setsId }), /cannot be updated/],
    [() => table.commit({ fragments: [fragment.add(file)] }), /UNSUPPORTED_FEATURE: identityColumns/],
  ] as const)
    expect((await refusal(call())).message).toMatch(message);
  expect(await table.version()).toBe(version);

  const copies = [{ when: MergeCase.MATCHED, action: MergeAction.UPDATE }];
  await table.merge([], { rows: await table.input([[1, "A"]], GIVEN), clauses: copies });
  expect(await table.rows()).toEqual([[1, "A"]]);
});

test("a job's files may carry over the values of ALWAYS, but not double one", async () => {
  const made = await lake.table(DELTA_COPY, [], {
    schema: "id bigint generated always as identity, v string, p int",
    partitionBy: ["p"],
  });
  const table = new TestTable(lake, DELTA_COPY, made.name, made.location, "v string, p int");
  const { version: readVersion } = await table.append([
    ["a", 0],
    ["b", 0],
  ]);
  const [{ path }] = await table.files();
  const replacing = async (id: number) => {
    const file = await table.writeFile([[id, "A"]], `p=0/${id}.parquet`, GIVEN);
    return table.commit({ readVersion, fragments: [fragment.deleteRows(path, [0]), fragment.add(file)] });
  };
  expect((await refusal(replacing(2))).message).toMatch(/identityColumns take no new values of id/);
  await replacing(1);
  expect(await table.rows()).toEqual([
    [1, "A", 0],
    [2, "b", 0],
  ]);
});

test("BY DEFAULT takes a writer's values, and generates past them", async () => {
  const table = await numbered("by default as identity (increment by 10)");
  await give(table, [
    [-1, "unknown"],
    [25, "given"],
  ]);
  await table.append([["a"]]);
  await table.commit({
    fragments: [fragment.add(await table.writeFile([[51, "job"]], "own.parquet", GIVEN))],
  });
  await table.append([["b"]]);
  expect(await idsOf(table)).toEqual([-1, 25, 31, 51, 61]);
  expect((await refusal(give(table, [[null, "x"]]))).message).toMatch(/leave it out rather than NULL/);

  await give(table, [["9223372036854775807", "placeholder"]]);
  expect(await markOf(table)).toBe("61");
});

test("values keep all 64 bits, and those that would overflow are refused", async () => {
  const table = await numbered("always as identity (start with 9223372036854775805)");
  await table.append([["a"], ["b"]]);
  await alter(table, [{ renameColumn: { column: "id", newName: "key" } }]);
  expect((await refusal(table.append([["c"], ["d"]]))).message).toMatch(/key has run out of values/);
  await table.append([["c"]]);
  expect(await table.scan({ where: "key = 9223372036854775807", columns: ["v"] })).toEqual([["c"]]);
  expect(await markOf(table)).toBe("9223372036854775807");
});

test("a restore and a revert never give a value out again", async () => {
  const table = await numbered();
  const { version } = await table.append([["a"]]);
  await revert(table, (await table.append([["b"]])).version);
  await table.append([["c"]]);
  await restore(table, { version });
  await table.append([["d"]]);
  expect(await table.rows()).toEqual([
    [1, "a"],
    [4, "d"],
  ]);
});

test("a resent request adds its rows once, also when the fate of its values was unknown", async () => {
  const table = await numbered();
  faults.on(PUBLISH, losesReply);
  for (const _ of range(2)) await table.append([["a"]], { requestId: "once" });
  expect(await table.rows()).toEqual([[1, "a"]]);
});

test("a prepared epoch keeps its values across other inserts and a restart", async () => {
  const table = await numbered();
  const holder = await Holder.open(table);
  await holder.prepareRows(1, [["epoch"]]);
  await table.append([["later"]]);
  await lake.restart();
  await holder.commit(1);
  expect(await table.rows()).toEqual([
    [1, "epoch"],
    [2, "later"],
  ]);
});

async function keyed(insertsAreNew = false) {
  const schema = "id bigint generated always as identity, k int, v string";
  const made = await lake.table(DELTA_COPY, [], { schema });
  const table = new TestTable(lake, DELTA_COPY, made.name, made.location, "k int, v string");
  const opening = { table: table.name, writer: "job", keyColumns: ["k"], insertsAreNew };
  const { fence } = await lake.client.writers.openWriter(opening);
  return { made, holder: new Holder(table, "job", fence) };
}

test("a keyed writer's row keeps the identity of the row that it replaces", async () => {
  const { made, holder } = await keyed();
  await holder.write(1, [
    [7, "a"],
    [8, "b"],
  ]);
  await holder.write(2, [
    [9, "c"],
    [7, "A"],
  ]);
  expect(await made.rows()).toEqual([
    [1, 7, "A"],
    [2, 8, "b"],
    [3, 9, "c"],
  ]);
});

test("an insert that replaces no row does not share the identity of one with its key", async () => {
  const { made, holder } = await keyed(true);
  await holder.write(1, [
    [7, "a"],
    [8, "b"],
    [9, "c"],
  ]);
  const changes = [
    ["u", 7, "A"],
    ["c", 7, "again"],
    ["c", 8, "again"],
    ["u", 9, "C"],
  ];
  const rows = await made.input(changes, "op string, k int, v string");
  await holder.prepare(2, { rows, operationColumn: "op" });
  await holder.commit(2);
  expect(await made.rows()).toEqual([
    [1, 7, "A"],
    [2, 8, "b"],
    [3, 9, "C"],
    [5, 7, "again"],
    [6, 8, "again"],
  ]);
});

test("a mirrored row's identity goes with its key, wherever its unchanged values come from", async () => {
  const { made, holder } = await keyed();
  const mirror = async (epoch: number, ...debeziumEvents: string[]) => {
    await holder.prepare(epoch, { debeziumEvents });
    await holder.commit(epoch);
    return made.rows();
  };
  await mirror(1, event("c", { k: 7, v: "a" }), event("c", { k: 8, v: "b" }));
  expect(await mirror(2, event("u", { k: 7, v: "A" }), event("u", { k: 8, v: UNAVAILABLE }))).toEqual([
    [1, 7, "A"],
    [2, 8, "b"],
  ]);
  const moved = await mirror(
    3,
    event("u", { k: 9, v: UNAVAILABLE }, { before: { k: 7 } }),
    event("c", { k: 7, v: "new" }),
  );
  expect(moved).toEqual([
    [1, 7, "new"],
    [2, 8, "b"],
    [expect.toBeOneOf([5, 6]), 9, "A"],
  ]);
});

test("a mapping mode without its table feature does not keep the mark from moving", async () => {
  const table = await numbered();
  const first = join(table.location, "_delta_log", `${"0".repeat(20)}.json`);
  const { metaData } = (await deltaActions(table, 0n)).find((each) => each.metaData);
  const actions = [
    { protocol: { minReaderVersion: 1, minWriterVersion: 7, writerFeatures: ["identityColumns"] } },
    { metaData: { ...metaData, configuration: { "delta.columnMapping.mode": "name" } } },
  ];
  await writeFile(first.replace("0.json", "1.json"), actions.map((each) => JSON.stringify(each)).join("\n"));
  expect(await table.version()).toBe(1n);
  for (const v of ["a", "b"]) await table.append([[v]]);
  expect(await table.scan()).toEqual([
    [1, "a"],
    [2, "b"],
  ]);
});

test("a transaction across tables takes values while it holds the locks", async () => {
  const [orders, archive] = [
    await lake.table(DELTA_COPY, [[[1, "a"]]], { properties: SOLE_WRITER }),
    await numbered("always as identity", DELTA_COPY, SOLE_WRITER),
  ];
  const paused = faults.pause(task("write"));
  const moving = transact([
    [
      archive,
      [
        step.append(fromTable(orders, { columns: ["v"] })),
        step.append(fromTable(orders, { columns: ["v"] })),
      ],
    ],
    [orders, [step.delete("true")]],
  ]);
  await paused.reached;
  // This makes it plan again, with the tables locked first.
  await orders.through(other).append([[2, "b"]]);
  paused.resume();
  await moving;
  await archive.append([["z"]]);
  expect([await idsOf(archive), await orders.rows()]).toEqual([range(5, 3), []]);
});

test("a preview neither takes values nor shows any that the commit would not give", async () => {
  const table = await numbered();
  expect((await refusal(preview(table, [[table, [step.append([["a"]])]]]))).message).toMatch(
    /identityColumns get their values at the commit/,
  );
  expect(await table.version()).toBe(0n);
});

test("a mark that another engine has moved stops no transaction, and is respected", async () => {
  const table = await numbered();
  const { version: readVersion } = await table.append([["a"]]);
  const logFile = (version: number) =>
    join(table.location, "_delta_log", `${String(version).padStart(20, "0")}.json`);
  const metadata = (await readFile(logFile(1), "utf8"))
    .split("\n")
    .find((line) => line.startsWith('{"metaData"'));
  await writeFile(logFile(3), `${metadata?.replace('highWaterMark\\":1', 'highWaterMark\\":500')}\n`);
  await table.merge([["a"], ["b"]], { on: ["v"], readVersion });
  expect(await idsOf(table)).toEqual([1, 502]);
});

test.each([
  [DELTA_COPY, "id int generated always as identity, v int", {}, /must be a bigint/],
  [DELTA_COPY, "id bigint generated always as identity (increment by 0)", {}, /other than 0/],
  [DELTA_COPY, "s struct<id: bigint generated always as identity>", {}, /generated/],
  [DELTA_COPY, "id bigint generated always as identity, v int", { partitionBy: ["id"] }, /cannot partition/],
  [ICEBERG_COPY, "id bigint generated always as identity", {}, /identity columns are not part of Iceberg/],
])("%#: a table that cannot be is refused", async (variant, schema, more, message) => {
  expect((await refusal(lake.table(variant, [], { schema, ...more }))).message).toMatch(message);
});
