import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { CommitState, Isolation } from "../../clients/typescript/index.ts";
import { Faults, fails, isSentTwice, losesReply, PUBLISH, task } from "../support/faults.ts";
import { readAsJob } from "../support/job.ts";
import { DELTA_COPY, fragment, ICEBERG_COPY, Lake, refusal, VARIANTS } from "../support/lake.ts";
import { python } from "../support/python.ts";

// Most of these races were reported against another system. The report is named beside its test.

const faults = new Faults();
let lake: Lake;
let other: Lake;
beforeAll(async () => {
  lake = await Lake.start({}, faults.seams);
  other = await Lake.start({ warehouse: lake.warehouse });
});
afterEach(() => faults.clear());
afterAll(async () => {
  await other.stop();
  await lake.stop();
});

const ABC = [
  [1, "a"],
  [2, "b"],
  [3, "c"],
];
const READ_1 = { readVersion: 1n };
const range = (length: number) => Array.from({ length }, (_, index) => index);

describe.each(VARIANTS)("$name", (variant) => {
  // apache/iceberg 13091
  test("upserts of different keys both commit", async () => {
    const table = await lake.table(variant, [
      [
        [10, "0"],
        [20, "0"],
      ],
    ]);
    await table.merge(
      [
        [10, "a"],
        [11, "a"],
      ],
      READ_1,
    );
    await table.merge(
      [
        [20, "b"],
        [21, "b"],
      ],
      READ_1,
    );
    expect(await table.rows()).toEqual([
      [10, "a"],
      [11, "a"],
      [20, "b"],
      [21, "b"],
    ]);
  });

  test("two inserts of one new key do not both commit", async () => {
    const table = await lake.table(variant, [ABC]);
    await table.merge([[7, "first"]], { ...READ_1, writer: "job-a" });
    const error = await refusal(table.merge([[7, "second"]], READ_1));
    expect(error).toMatchObject({ code: "ABORTED", reason: "CONCURRENT_APPEND" });
    expect(error.metadata).toMatchObject({
      winningVersion: "2",
      winningWriter: "job-a",
      tier: "row",
      row: '{"id":7,"v":"first"}',
    });
  });

  // delta-io/delta 7057
  test("an update and a delete of different rows in one file both commit", async () => {
    const table = await lake.table(variant, [ABC]);
    await table.update("id = 1", { v: "'x'" }, READ_1);
    await table.delete("id = 3", READ_1);
    expect(await table.rows()).toEqual([
      [1, "x"],
      [2, "b"],
    ]);
  });

  // delta-io/delta-rs 2407
  test("a key that a merge's source has twice is an error that names it", async () => {
    const table = await lake.table(variant, [[[4, "old"]]]);
    const error = await refusal(
      table.merge([
        [4, "x"],
        [4, "y"],
      ]),
    );
    expect(error).toMatchObject({
      reason: "DUPLICATE_SOURCE_KEY",
      message: expect.stringContaining("id = 4"),
    });
    expect(await table.version()).toBe(1n);
  });

  // apache/iceberg-go 976
  test("an append that loses the race for a version takes the next", async () => {
    const table = await lake.table(variant);
    const publish = faults.pause(PUBLISH);
    const late = table.append([[2, "b"]]);
    await publish.reached;
    await table.through(other).append([[1, "a"]]);
    publish.resume();
    expect((await late).version).toBe(2n);
    expect(await table.rows()).toEqual([
      [1, "a"],
      [2, "b"],
    ]);
  });

  // trinodb/trino 14104
  test("a write that lands while its reply is lost is found by its request id, and nothing is deleted", async () => {
    const table = await lake.table(variant);
    faults.on(PUBLISH, (real) => {
      faults.on(
        (method, location) => method !== "delete" && location.startsWith(table.location),
        fails,
        Infinity,
      );
      return losesReply(real);
    });
    expect(await refusal(table.append(ABC, { requestId: "a" }))).toMatchObject({
      code: "UNAVAILABLE",
      reason: "OUTCOME_UNKNOWN",
    });
    faults.clear();
    const status = await lake.client.commits.getCommitStatus({ table: table.name, requestId: "a" });
    expect(status).toMatchObject({ state: CommitState.COMMITTED, version: 1n });
    expect(await table.append(ABC, { requestId: "a" })).toMatchObject({
      version: 1n,
      replayed: true,
      rowsInserted: 3n,
    });
    expect(await table.rows()).toEqual(ABC);
  });

  // apache/iceberg 14583
  test.each([
    ["is silently sent again and hears that it exists", isSentTwice],
    ["loses its reply once", losesReply],
    ["fails once", fails],
  ])("a write that %s is a success, and one version", async (_, fault) => {
    const table = await lake.table(variant);
    faults.on(PUBLISH, fault);
    expect(await table.append(ABC)).toMatchObject({ version: 1n, replayed: false });
    expect(await table.version()).toBe(1n);
    expect(await table.rows()).toEqual(ABC);
  });

  // apache/iceberg 4996
  test("a compaction lands although a row is updated during each of its steps, and every update survives", async () => {
    const table = await lake.table(
      variant,
      [
        [
          [1, 0],
          [2, 0],
        ],
        [[3, 0]],
      ],
      { schema: "id int, n int" },
    );
    const [first, second] = await readAsJob(table, 2n);
    const merged = await table.writeFile([...first.rows, ...second.rows].map(({ row }) => row));
    const tick = () => table.update("id = 1", { n: "n + 1" });
    for (const _ of range(5)) await tick();
    let isCompacted = false;
    const compaction = table
      .commit({
        readVersion: 2n,
        fragments: [
          fragment.rewrite(first.path, [merged], { additionalPaths: [second.path], dataChange: false }),
        ],
      })
      .finally(() => {
        isCompacted = true;
      });
    let ticks = 5;
    for (; !isCompacted; ticks++) await tick();
    const { version } = await compaction;
    const paths = (await table.files({ version })).map(({ path }) => path);
    expect(paths.filter((path) => path === first.path || path === second.path)).toEqual([]);
    expect(await table.rows()).toEqual([
      [1, ticks],
      [2, 0],
      [3, 0],
    ]);
  });

  // delta-io/delta 1305
  test("a transaction that read two files commits after they were compacted", async () => {
    const table = await lake.table(variant, [[[1, "a"]], [[2, "b"]]]);
    const [first, second] = await table.files();
    const merged = await table.writeFile([
      [1, "a"],
      [2, "b"],
    ]);
    await table.commit({
      readVersion: 2n,
      fragments: [
        fragment.rewrite(first.path, [merged], { additionalPaths: [second.path], dataChange: false }),
      ],
    });
    await table.commit({
      readVersion: 2n,
      readSet: { wholeTable: true },
      fragments: [fragment.add(await table.writeFile([[3, "c"]]))],
    });
    expect(await table.rows()).toEqual(ABC);
  });

  // hyparam/hyparquet-writer 38
  test.each(["decimal(7,2)", "decimal(38,10)"])("another engine's filter finds every %s", async (type) => {
    const table = await lake.table(variant, [[["-3.10"], ["19.99"]]], { schema: `price ${type}` });
    await table.commit({ fragments: [fragment.add(await table.writeFile([["-3.10"], ["19.99"]]))] });
    const where = "price < 20";
    const rows =
      variant.format === "delta"
        ? await python.deltaRows(table.location, { where })
        : await python.icebergRows((await table.describe()).metadataLocation, { where });
    expect(rows.map(Number)).toEqual([-3.1, -3.1, 19.99, 19.99]);
  });

  test("a row deleted by position stays gone after an upsert moved an identical row", async () => {
    const table = await lake.table(variant, [ABC]);
    const [file] = await table.files();
    await table.merge([[2, "b"]], READ_1);
    const reply = await table.commit({
      ...READ_1,
      readSet: { predicates: ["id = 2"] },
      fragments: [fragment.deleteRows(file.path, [1])],
    });
    expect(reply.rebased).toBe(true);
    expect(await table.rows()).toEqual([
      [1, "a"],
      [3, "c"],
    ]);
  });

  test("write skew in one file is refused, unless the isolation is snapshot", async () => {
    const table = await lake.table(variant, [ABC]);
    const [file] = await table.files();
    const deleteIfExists = (position: number, id: number, isolation = Isolation.SERIALIZABLE) =>
      table.commit({
        ...READ_1,
        isolation,
        readSet: { predicates: [`id = ${id}`] },
        fragments: [fragment.deleteRows(file.path, [position])],
      });
    await deleteIfExists(0, 2);
    expect((await refusal(deleteIfExists(1, 1))).message).toMatch(
      /^CONCURRENT_DELETE_READ: version 2 .* matching id = 1/,
    );
    await deleteIfExists(1, 1, Isolation.SNAPSHOT);
    expect(await table.rows()).toEqual([[3, "c"]]);
  });

  test("a statement is refused for a change to a row that its caller read", async () => {
    const table = await lake.table(variant, [ABC]);
    const having = (predicate: string) => ({ ...READ_1, readSet: { predicates: [predicate] } });
    await table.delete("id = 1", having("id = 2"));
    expect((await refusal(table.delete("id = 2", having("id = 1")))).reason).toBe("CONCURRENT_DELETE_READ");
    expect((await refusal(table.append([[4, "d"]], having("id = 1")))).reason).toBe("CONCURRENT_DELETE_READ");
    await table.append([[5, "e"]], having("id = 3"));
    const { commits } = await lake.client.tables.listHistory({ table: table.name });
    expect(commits[0]).toMatchObject({ version: 3n, blindAppend: false });
  });

  test("values compare exactly: NULL and NaN equal themselves, and -0.0 is not 0.0", async () => {
    const rows = [
      [1, "NaN", [0]],
      [2, null, null],
      [3, 0, [0]],
      [4, 1, [0]],
      [5, 1, [1]],
    ];
    const table = await lake.table(variant, [rows], { schema: "id int, x double, l array<double>" });
    const reader = async (id: number) =>
      table.commit({
        ...READ_1,
        readSet: { predicates: [`id = ${id}`] },
        fragments: [fragment.add(await table.writeFile([[9, 9, []]]))],
      });
    await table.merge([
      [1, "NaN", [0]],
      [2, null, null],
      [3, "-0.0", [0]],
      [4, 1, ["-0.0"]],
    ]);
    for (const id of [1, 2, 5]) await reader(id);
    for (const id of [3, 4]) expect((await refusal(reader(id))).reason).toBe("CONCURRENT_DELETE_READ");
  });

  test("a slow row check holds up no other commit", async () => {
    const table = await lake.table(variant, [ABC]);
    await table.delete("id = 1");
    const check = faults.pause(task("check"));
    const slow = table.delete("id = 2", READ_1);
    await check.reached;
    expect((await table.update("id = 3", { v: "'x'" })).version).toBe(3n);
    check.resume();
    expect((await slow).version).toBe(4n);
    expect(await table.rows()).toEqual([[3, "x"]]);
  });
});

// Appends are the same in both write modes.
describe.each([DELTA_COPY, ICEBERG_COPY])("$name", (variant) => {
  // delta-io/delta-rs 3166, apache/iceberg-python 1084, lakekeeper/lakekeeper 949
  test("50 writers that append 20 rows each, one a commit, from an empty table", async () => {
    const table = await lake.table(variant);
    await python.run(
      "for i in range(1000): write_parquet(f'{args}/{i}.parquet', 'id bigint, v string', [[i, 'x']])",
      table.location,
    );
    await Promise.all(
      range(50).map(async (writer) => {
        for (const index of range(20))
          await table.commit({ fragments: [fragment.add(`${writer * 20 + index}.parquet`)] });
      }),
    );
    expect(await table.rows()).toEqual(range(1000).map((id) => [id, "x"]));
    const { commits } = await lake.client.tables.listHistory({ table: table.name });
    const versions = commits.map(({ version }) => Number(version)).filter((version) => version > 0);
    expect(versions).toEqual(range(versions.length).map((index) => Number(commits[0].version) - index));
  });
});
