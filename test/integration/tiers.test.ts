import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { Faults, fails, task } from "../support/faults.ts";
import { DELTA_COPY, DELTA_VECTORS, fragment, ICEBERG_COPY, Lake, refusal } from "../support/lake.ts";
import { python } from "../support/python.ts";

const faults = new Faults();
let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start({ logLevel: "silent" }, faults.seams);
});
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const READ_1 = { readVersion: 1n };

describe.each([DELTA_COPY, ICEBERG_COPY])("$name", (variant) => {
  /** A winner has added ids 10 and 20 to the partition `a`. */
  async function afterAppend(properties = {}) {
    const table = await lake.table(
      variant,
      [
        [[1, "b"]],
        [
          [10, "a"],
          [20, "a"],
        ],
      ],
      { partitionBy: ["v"], properties },
    );
    const read = async (predicate: string) =>
      table.commit({
        ...READ_1,
        readSet: { predicates: [predicate] },
        fragments: [fragment.add(await table.writeFile([[0, "z"]]))],
      });
    return { table, read };
  }

  test.each([
    ["partition", ["v = 'b'"], "id = 99"],
    ["statistics", ["v = 'b'", "id = 99"], "id = 15"],
    ["row", ["v = 'b'", "id = 99", "id = 15"], "id = 20"],
  ])("the %s tier clears what it can prove harmless, and no more", async (tier, harmless, refused) => {
    const { table, read } = await afterAppend({ "lakegate.conflict.tier": tier });
    const error = await refusal(read(refused));
    expect(error).toMatchObject({
      reason: "CONCURRENT_APPEND",
      metadata: { tier, predicate: refused, winningVersion: "2" },
    });
    expect(error.metadata.fallback).toBe(tier === "row" ? undefined : "disabled");
    await read(harmless.at(-1));
    for (const predicate of harmless.slice(0, -1)) await read(predicate);
    expect(
      await lake.metric("lakegate_conflicts_total", { table: table.name, tier, reason: "CONCURRENT_APPEND" }),
    ).toBe(1);
    expect(await lake.metric("lakegate_conflicts_avoided_total", { table: table.name, tier })).toBe(1);
    const { conflicts } = await lake.client.commits.listConflicts({ table: table.name });
    expect(conflicts).toMatchObject([
      { reason: "CONCURRENT_APPEND", tier, winningVersion: 2n, readVersion: 1n },
    ]);
  });

  test.each([
    ["error", {}, fails],
    ["over_budget", { "lakegate.conflict.rowTierMaxBytes": "10" }, undefined],
    [
      "timeout",
      { "lakegate.conflict.rowTierTimeoutMs": "1" },
      (real) => new Promise((resolve) => setTimeout(resolve, 50)).then(real),
    ],
  ])("doubt is a conflict: %s", async (fallback, properties, fault) => {
    const { table, read } = await afterAppend(properties);
    if (fault) faults.on(task("check"), fault);
    expect(await refusal(read("id = 15"))).toMatchObject({
      reason: "CONCURRENT_APPEND",
      metadata: { tier: "statistics", fallback },
    });
    expect(
      await lake.metric("lakegate_row_tier_fallbacks_total", { table: table.name, cause: fallback }),
    ).toBe(1);
  });

  test("a key set is read like a predicate", async () => {
    const table = await lake.table(variant, [
      [[1, "a"]],
      [
        [10, "a"],
        [null, "c"],
        [20, "b"],
      ],
    ]);
    const read = async (keys: unknown[][]) =>
      table.commit({
        ...READ_1,
        readSet: { keySets: [{ columns: ["id", "v"], rows: await table.input(keys) }] },
        fragments: [fragment.add(await table.writeFile([[0, "z"]]))],
      });
    await read([
      [10, "b"],
      [20, "a"],
    ]);
    await read(Array.from({ length: 2000 }, (_, id) => [id + 1, "c"]));
    expect((await refusal(read([[20, "b"]]))).reason).toBe("CONCURRENT_APPEND");
    expect((await refusal(read([[null, "c"]]))).reason).toBe("CONCURRENT_APPEND");
  });

  test("a transaction that removes rows and gives no read set has read the whole table", async () => {
    const table = await lake.table(variant, [[[1, "a"]], [[2, "b"]]]);
    const [file] = await table.files({ version: 1n });
    const error = await refusal(table.commit({ ...READ_1, fragments: [fragment.remove(file.path)] }));
    expect(error).toMatchObject({ reason: "CONCURRENT_APPEND", metadata: { predicate: "true" } });
  });
});

describe("delta-rs as the winner", () => {
  const deltaRs = (location: string, code: string) =>
    python.run(
      `from deltalake import DeltaTable, write_deltalake\ndelta = DeltaTable(args)\n${code}\nresult = None`,
      location,
    );
  const ROWS = [
    [1, "a"],
    [2, "b"],
    [3, "c"],
  ];

  test("its rewrite is judged by the rows that it changed", async () => {
    const table = await lake.table(DELTA_COPY, [ROWS]);
    await deltaRs(table.location, `delta.update(predicate="id = 1", updates={"v": "'rs'"})`);
    const error = await refusal(table.delete("id = 1", READ_1));
    expect(error).toMatchObject({
      reason: "CONCURRENT_DELETE_DELETE",
      metadata: { winningWriter: expect.stringContaining("delta-rs") },
    });
    await table.delete("id = 3", READ_1);
    await deltaRs(
      table.location,
      `write_deltalake(delta, table("id bigint, v string", [[4, "d"]]), mode="append")`,
    );
    expect(await table.update("id = 4", { v: "'seen'" })).toMatchObject({ rowsUpdated: 1n });
    expect(await table.rows()).toEqual([
      [1, "rs"],
      [2, "b"],
      [4, "seen"],
    ]);
  });

  test("a restore that revives a row refuses those who looked for it", async () => {
    const table = await lake.table(DELTA_VECTORS, [ROWS]);
    await table.delete("id = 1");
    await table.delete("id = 2");
    await deltaRs(table.location, "delta.restore(2)");
    expect((await refusal(table.delete("id = 2", { readVersion: 3n }))).reason).toBe("CONCURRENT_APPEND");
    await table.delete("id IN (1, 3)", { readVersion: 3n });
    expect(await table.rows()).toEqual([[2, "b"]]);
  });

  test("its change of the table's definition refuses a transaction, but not a statement or a blind append", async () => {
    const table = await lake.table(DELTA_COPY, [ROWS]);
    await deltaRs(
      table.location,
      `write_deltalake(delta, table("id bigint, w int", [[4, 4]]), mode="append", schema_mode="merge")`,
    );
    await table.append([], { rows: await table.input([[5, 5]], "id bigint, w int") });
    expect(await refusal(table.delete("id = 1", READ_1))).toMatchObject({
      reason: "METADATA_CHANGED",
      metadata: { winningVersion: "2" },
    });
    await deltaRs(table.location, `delta.alter.add_constraint({"small": "id < 100"})`);
    expect((await refusal(table.update("id = 1", { id: "100" }))).reason).toBe("CONSTRAINT_VIOLATED");
    expect((await refusal(table.delete("id = 1", { readVersion: 3n }))).reason).toBe("PROTOCOL_CHANGED");
    expect(await table.delete("w > 0")).toMatchObject({ rowsDeleted: 2n });
  });
});
