import { afterAll, afterEach, describe, expect, test } from "vitest";
import { Random } from "../simulation/world/random.ts";
import { SEED } from "../support/expressions.ts";
import { Faults, task } from "../support/faults.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  fragment,
  ICEBERG_COPY,
  ICEBERG_VECTORS,
  Lake,
  refusal,
  VARIANTS,
} from "../support/lake.ts";
import { changes, range } from "../support/lifecycle.ts";
import { python, sortRows } from "../support/python.ts";
import { fromTable, preview, step, transact } from "../support/transactions.ts";

const faults = new Faults();
const lake = await Lake.start({}, faults.seams);
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const NUMBERS = { schema: "id int, n int" };
const zeros = (...ids: number[]) => ids.map((id) => [id, 0]);
const countsOf = ({ rowsInserted, rowsUpdated, rowsDeleted }) =>
  [rowsInserted, rowsUpdated, rowsDeleted].map(Number);
const FED = {
  ...DELTA_VECTORS,
  name: "Delta, with a change feed",
  properties: { ...DELTA_VECTORS.properties, "delta.enableChangeDataFeed": "true" },
};

describe.each(VARIANTS)("$name", (variant) => {
  test("each step sees those before it, and all make one version, once for their id", async () => {
    const table = await lake.table(variant, [zeros(1, 2, 3)], NUMBERS);
    const steps = [
      step.update("id = 1", { n: "5" }),
      step.append(zeros(4, 5)),
      step.update("n = 5 OR id = 4", { n: "n + 1" }),
      step.delete("id IN (2, 5)"),
      step.merge([
        [4, 9],
        [6, 9],
      ]),
    ];
    const expected = [
      [1, 6],
      [3, 0],
      [4, 9],
      [6, 9],
    ];
    expect(await preview(table, [[table, steps]])).toEqual(expected);
    expect([await table.version(), (await table.filesOnDisk()).length]).toEqual([1n, 1]);

    const [first, again] = [
      await transact([[table, steps]], { requestId: "r" }),
      await transact([[table, steps]], { requestId: "r" }),
    ];
    expect([first.replayed, first.tables[0].version, countsOf(first.tables[0])]).toEqual([
      false,
      2n,
      [3, 4, 2],
    ]);
    expect(again).toEqual({ ...first, replayed: true });
    expect(await table.rows()).toEqual(expected);
    const held = (await table.files()).flatMap(({ path, deletes }) => [
      path,
      ...deletes.map((each) => each.path),
    ]);
    const [original] = await table.files({ version: 1n });
    expect(await table.filesOnDisk()).toEqual([...new Set([original.path, ...held])].sort());
  });

  test("steps from an older version are repaired, unless a row that any of them read has changed", async () => {
    const table = await lake.table(variant, [zeros(1, 2, 3)], NUMBERS);
    await table.update("id = 3", { n: "3" });
    const steps = (id: number) => [
      step.append(zeros(4)),
      step.update(`id IN (${id}, 4)`, { n: "1" }),
      step.delete("id = 2"),
    ];
    expect(await refusal(transact([[table, steps(3), { readVersion: 1n }]]))).toMatchObject({
      reason: "CONCURRENT_DELETE_DELETE",
    });
    const alsoRead = { readVersion: 1n, readSet: { predicates: ["n = 3"] } };
    expect((await refusal(transact([[table, steps(1), alsoRead]]))).reason).toBe("CONCURRENT_APPEND");
    await transact([[table, steps(1), { readVersion: 1n }]]);
    expect(await table.rows()).toEqual([
      [1, 1],
      [3, 3],
      [4, 1],
    ]);
  });
});

test.each([...VARIANTS, FED])(
  "random steps leave the rows that a list would hold ($name)",
  async (variant) => {
    const random = new Random(SEED + variant.name.length);
    const schema = "id int, p int, n int";
    let rows = range(12).map((id) => [id, id % 2, 0]);
    const partitionBy = random.chance(0.5) ? ["p"] : [];
    const table = await lake.table(variant, [rows.slice(0, 6), rows.slice(6)], { schema, partitionBy });
    let nextId = 100;
    const fresh = (p = random.below(2)) => [nextId++, p, random.below(3)];
    const kinds = [
      () => {
        const added = [fresh(), fresh()];
        rows = [...rows, ...added];
        return step.append(added);
      },
      (n: number) => {
        rows = rows.filter((row) => row[2] !== n || row[0] % 3 !== 0);
        return step.delete(`n = ${n} AND id % 3 = 0`);
      },
      (n: number) => {
        rows = rows.map(([id, p, own]) =>
          own === n && id % 2 === 0 ? [id, 1 - p, (own + 1) % 3] : [id, p, own],
        );
        return step.update(`n = ${n} AND id % 2 = 0`, { n: "(n + 1) % 3", p: "1 - p" });
      },
      (n: number) => {
        const source = [[random.pick(rows)?.[0] ?? 0, 0, n], fresh()];
        rows = [...rows.filter(([id]) => id !== source[0][0]), ...source];
        return step.merge(source);
      },
      () => {
        const added = [fresh(1), fresh(1)];
        rows = [...rows.filter(([, p]) => p !== 1), ...added];
        return step.overwrite(added, { where: "p = 1" });
      },
      (n: number) => {
        const offset = 100_000 * nextId++;
        const copied = rows.filter(([id, , own]) => own === n && id < 100_000);
        rows = [...rows, ...copied.map(([id, p]) => [id + offset, p, n])];
        return step.append(
          fromTable(table, { where: `n = ${n} AND id < 100000`, columns: ["*", `id + ${offset} AS id`] }),
        );
      },
    ];
    for (const _ of range(Number(process.env.LAKEGATE_TEST_ROUNDS ?? 1) * 3)) {
      const [before, from] = [rows, await table.version()];
      const steps = range(5).map(() => random.pick(kinds)(random.below(3)));
      const { version } = (await transact([[table, steps]])).tables[0];
      expect(await table.rows(), JSON.stringify(steps)).toEqual(sortRows(rows));
      const followed = new Set(before.map(String));
      const feed = version > from ? await changes(table, { startVersion: version }) : [];
      for (const [, type, ...row] of feed)
        if (/delete|preimage/.test(String(type))) expect(followed.delete(String(row))).toBe(true);
      for (const [, type, ...row] of feed)
        if (/insert|postimage/.test(String(type))) followed.add(String(row));
      expect([...followed].sort()).toEqual(rows.map(String).sort());
    }
  },
);

test("neighbouring statements share one task and one rewrite", async () => {
  const table = await lake.table(DELTA_COPY, [zeros(1, 2)], NUMBERS);
  faults.clear();
  await transact([[table, range(50).map(() => step.update("id = 1", { n: "n + 1" }))]]);
  expect(faults.calls.filter((call) => call.startsWith("run "))).toEqual(["run evaluate", "run rewrite"]);
  expect(await table.rows()).toEqual([
    [1, 50],
    [2, 0],
  ]);
});

test("steps without a read version run again when their rows change under them", async () => {
  const table = await lake.table(ICEBERG_COPY, [zeros(1)], NUMBERS);
  const paused = faults.pause(task("rewrite"));
  const adding = transact([[table, [step.append(zeros(2)), step.update("true", { n: "n + 1" })]]]);
  await paused.reached;
  await table.append(zeros(3));
  paused.resume();
  expect(countsOf((await adding).tables[0])).toEqual([1, 3, 0]);
  expect(await table.rows()).toEqual([
    [1, 1],
    [2, 1],
    [3, 1],
  ]);
});

test("fragments that name no operation are serializable, whatever the table says of deletes", async () => {
  const properties = { "write.delete.isolation-level": "snapshot" };
  const table = await lake.table(ICEBERG_COPY, [zeros(1, 2)], { ...NUMBERS, properties });
  const [{ path }] = await table.files();
  await table.delete("id = 2");
  const read = { readVersion: 1n, readSet: { predicates: ["id = 2"] } };
  const error = await refusal(transact([[table, [step.fragments(fragment.deleteRows(path, [0]))], read]]));
  expect(error.reason).toBe("CONCURRENT_DELETE_READ");
});

test("a step that fails is named, and leaves nothing", async () => {
  const table = await lake.table(DELTA_COPY, [zeros(1)], { schema: "id int not null, n int" });
  const files = await table.filesOnDisk();
  for (const [failing, reason] of [
    [step.update("id = 2", { id: "NULL" }), "CONSTRAINT_VIOLATED"],
    [step.delete("nothing = 1"), "BAD_EXPRESSION"],
    [{ case: undefined, value: {} }, "BAD_REQUEST"],
  ]) {
    const error = await refusal(
      transact([[table, [step.append(zeros(2)), step.update("id = 1", { n: "1" }), failing]]]),
    );
    expect(error).toMatchObject({ reason, metadata: { table: table.name, step: "3" } });
  }
  expect([await table.version(), await table.filesOnDisk()]).toEqual([1n, files]);
});

test("steps that change nothing make no version, and steps that cancel each other leave no file", async () => {
  const table = await lake.table(DELTA_COPY, [zeros(1)], NUMBERS);
  const files = await table.filesOnDisk();
  expect((await transact([[table, [step.delete("id = 9"), step.delete("id = 8")]]])).tables[0].version).toBe(
    1n,
  );
  const [result] = (await transact([[table, [step.append(zeros(9)), step.delete("id = 9")]]])).tables;
  expect([countsOf(result), await table.rows(), await table.filesOnDisk()]).toEqual([
    [1, 0, 1],
    zeros(1),
    files,
  ]);
});

test.each([DELTA_COPY, ICEBERG_VECTORS])(
  "a job's files go with statements, unless those changed them first ($name)",
  async (variant) => {
    const table = await lake.table(variant, [zeros(1, 2, 3)], NUMBERS);
    const [[{ path }], own] = [await table.files(), await table.writeFile(zeros(4, 5))];
    const job = step.fragments(fragment.deleteRows(path, [0]), fragment.add(own));
    const read = { readVersion: 1n, readSet: { predicates: ["id = 1"] } };
    const update = step.update("id IN (1, 2, 4)", { n: "1" });
    expect(await refusal(transact([[table, [update, job], read]]))).toMatchObject({
      reason: "BAD_REQUEST",
      message: expect.stringContaining(path),
    });
    await table.delete("id = 3");
    await transact([[table, [job, update], read]]);
    expect(await table.rows()).toEqual([
      [2, 1],
      [4, 1],
      [5, 0],
    ]);
  },
);

test.each([DELTA_COPY, ICEBERG_COPY])("new columns come in the same version ($name)", async (variant) => {
  const table = await lake.table(variant, [zeros(1)], NUMBERS);
  const wider = (name: string, id: number) => table.input([[id, name]], `id int, ${name} string`);
  const evolving = { evolveSchema: true };
  const steps = [
    step.append(await wider("a", 2), evolving),
    step.merge(await wider("b", 1), evolving),
    step.update("true", { a: "coalesce(b, a)" }),
  ];
  expect((await transact([[table, steps]])).tables[0].version).toBe(2n);
  expect(await table.rows()).toEqual([
    [1, 0, "b", "b"],
    [2, null, "a", null],
  ]);
});

test("a row keeps its id through several steps", async () => {
  const table = await lake.table(ICEBERG_VECTORS, [zeros(1, 2)], NUMBERS);
  await transact([
    [table, [step.update("id = 2", { n: "1" }), step.append(zeros(3)), step.update("id > 1", { n: "2" })]],
  ]);
  const ids = await python.run(
    `
    files = [pq.read_table(path) for path in args]
    result = {row["id"]: row["_row_id"] for file in files if "_row_id" in file.schema.names for row in file.to_pylist()}`,
    (await table.files()).map(({ path }) => `${table.location}/${path}`),
  );
  expect(ids).toEqual({ 2: 1, 3: null });
});

test("a request that is malformed or past a limit is refused before any table is opened", async () => {
  const entry = (table: string, more = {}) => ({ table, ...more });
  const deleting = (more = {}) => ({ kind: { case: "delete", value: { where: "true", ...more } } });
  for (const [tables, message] of [
    [[], "names no table"],
    [range(33).map((at) => entry(`no.t${at}`)), "33 tables in the transaction; the limit is 32"],
    [[entry("no.t", { steps: range(1001).map(() => deleting()) })], "1001 steps; the limit is 1000"],
    [[entry("no.t", { steps: [deleting({ readVersion: 0n })] })], "a step cannot have a readVersion"],
    [[entry("no.t", { readSet: {} })], "needs a readVersion"],
    [[entry("no.t"), entry("no.t", { readVersion: 1n })], "only its first entry"],
  ]) {
    expect((await refusal(lake.client.transactions.transact({ tables }))).message).toContain(message);
  }
});
