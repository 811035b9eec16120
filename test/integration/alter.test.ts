import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { Faults, task } from "../support/faults.ts";
import { DELTA_COPY, DELTA_VECTORS, ICEBERG_COPY, Lake, refusal } from "../support/lake.ts";
import { alter } from "../support/lifecycle.ts";

const faults = new Faults();
let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start({}, faults.seams);
});
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const MAPPED = {
  ...DELTA_COPY,
  name: "Delta, column mapping",
  properties: { "delta.columnMapping.mode": "name" },
};
const [A, B] = [
  [1, "a"],
  [2, "b"],
];
const POSITIVE = [{ addConstraint: { name: "positive", condition: "id > 0" } }];

describe.each([MAPPED, ICEBERG_COPY])("$name", (variant) => {
  test("alterations apply in order, in one version, and old files follow them", async () => {
    const table = await lake.table(variant, [[[1, "a", { x: 5 }]]], {
      schema: "id int, v string, at struct<x: int>",
    });
    const altered = await alter(table, [
      { dropColumn: { column: "V" } },
      { addColumn: { definition: "v string, `a note` string" } },
      { addColumn: { parent: "at", definition: "y int" } },
      { renameColumn: { column: "at.x", newName: "left" } },
      { renameColumn: { column: "`a note`", newName: "note" } },
      { setComment: { column: "note", comment: "free text" } },
      { setProperty: { key: "owner.team", value: "shop" } },
    ]);
    const schema = "id int, at struct<left: int, y: int>, v string, note string";
    expect(altered).toMatchObject({ version: 2n, schema, properties: { "owner.team": "shop" } });
    const row = [2, { left: 6, y: 7 }, "b", "new"];
    await table.append([], { rows: await table.input([row], schema) });
    expect(await table.rows()).toEqual([[1, { left: 5, y: null }, null, null], row]);
    expect((await alter(table, [{ unsetProperty: { key: "owner.team" } }])).properties).not.toHaveProperty([
      "owner.team",
    ]);
  });

  test("a widened column takes larger values, and old files are still found by their bounds", async () => {
    const table = await lake.table(variant, [[[1, "1.50"]]], { schema: "id int, price decimal(5,2)" });
    await alter(table, [
      { widenColumn: { column: "id", type: "bigint" } },
      { widenColumn: { column: "price", type: "decimal(12,2)" } },
    ]);
    const large = [2 ** 40, "1234567890.12"];
    await table.append([], { rows: await table.input([large], "id bigint, price decimal(12,2)") });
    expect(await table.scan()).toEqual([[1, "1.50"], large]);
    expect(await table.files({ where: "id = 1 AND price = 1.5" })).toHaveLength(1);
  });

  test("a transaction that read the old columns is refused, and so is an alteration that expects them", async () => {
    const table = await lake.table(variant, [[A]]);
    const addition = [{ addColumn: { definition: "n int" } }];
    for (const _ of ["sent", "resent"])
      expect((await alter(table, addition, { requestId: "add-n" })).version).toBe(2n);
    expect((await refusal(table.delete("id = 1", { readVersion: 1n }))).reason).toBe("METADATA_CHANGED");
    expect((await refusal(alter(table, [{ dropColumn: { column: "v" } }], { readVersion: 1n }))).reason).toBe(
      "METADATA_CHANGED",
    );
  });

  test("concurrent alterations all land", async () => {
    const table = await lake.table(variant, [[A]]);
    const names = Array.from({ length: 16 }, (_, index) => `n${index}`);
    await Promise.all(names.map((name) => alter(table, [{ addColumn: { definition: `${name} int` } }])));
    expect(await table.rows()).toEqual([[...A, ...names.map(() => null)]]);
  });

  test("a request with one bad alteration changes nothing", async () => {
    const table = await lake.table(variant, [[[1, "a", 1]]], {
      schema: "id bigint, v string, n int",
      partitionBy: ["v"],
    });
    for (const [bad, message] of [
      [{ addColumn: { definition: "ID int" } }, /ID|id/],
      [{ addColumn: { definition: "m int not null" } }, /null/i],
      [{ addColumn: { definition: "m whole" } }, /unknown type whole/],
      [{ addColumn: { parent: "id", definition: "m int" } }, /struct/],
      [{ renameColumn: { column: "n", newName: "id" } }, /id/],
      [{ renameColumn: { column: "n", newName: "" } }, /empty/],
      [{ dropColumn: { column: "missing" } }, /missing/],
      [{ dropColumn: { column: "v" } }, /partition/],
      [{ widenColumn: { column: "id", type: "int" } }, /int/],
      [{ setProperty: { key: "lakegate.2pc", value: "{}" } }, /can be set/],
      [{ unsetProperty: { key: "lakegate.2pc" } }, /can be removed/],
      [{ setProperty: { key: "lakegate.conflict.tier", value: "deep" } }, /partition, statistics, row/],
      [POSITIVE[0], /changes none/],
    ]) {
      const error = await refusal(alter(table, [{ addColumn: { definition: "fine int" } }, bad]));
      expect([error.code, error.message]).toEqual([
        expect.stringMatching(/INVALID_ARGUMENT|FAILED_PRECONDITION/),
        expect.stringMatching(message),
      ]);
    }
    expect((await refusal(alter(table, []))).reason).toBe("BAD_REQUEST");
    expect(await table.version()).toBe(1n);
  });

  test("a prepared epoch stops an alteration", async () => {
    const table = await lake.table(variant, [[A]]);
    const { fence } = await lake.client.writers.openWriter({ table: table.name, writer: "job" });
    const epoch = { table: table.name, writer: "job", fence, epoch: 1n };
    await lake.client.writers.prepare({ ...epoch, rows: await table.input([B]) });
    expect((await refusal(alter(table, [{ dropColumn: { column: "v" } }]))).reason).toBe("WRITER_PREPARED");
    await lake.client.writers.commitPrepared(epoch);
    expect(await table.rows()).toEqual([A, B]);
  });
});

describe("CHECK constraints", () => {
  test("one is added only if every live row meets it, and binds until it is dropped", async () => {
    const table = await lake.table(DELTA_VECTORS, [[A, [-1, "x"], [null, "y"]]]);
    await table.delete("v = 'x'");
    expect((await refusal(alter(table, POSITIVE))).message).toBe(
      'CONSTRAINT_VIOLATED: the constraint positive (id > 0) fails for the row {"id":null,"v":"y"}',
    );
    await table.delete("v = 'y'");
    await alter(table, POSITIVE);
    expect((await refusal(table.append([[0, "z"]]))).reason).toBe("CONSTRAINT_VIOLATED");
    await alter(table, [{ dropConstraint: { name: "positive" } }]);
    await table.append([[0, "z"]]);
    expect(await table.rows()).toEqual([[0, "z"], A]);
  });

  test.each([
    [[3, "c"], "added"],
    [[-3, "c"], "CONSTRAINT_VIOLATED"],
  ])("a row %j that arrives during the check is checked too", async (row, outcome) => {
    const table = await lake.table(DELTA_COPY, [[A, B]]);
    const check = faults.pause(task("findRow"));
    const altering = alter(table, [{ addConstraint: { name: "square", condition: "id * id * id > 0" } }]);
    await check.reached;
    await table.append([row]);
    check.resume();
    expect(
      await altering.then(
        () => "added",
        ({ reason }) => reason,
      ),
    ).toBe(outcome);
  });

  test("a row that was written before the constraint, and would commit after it, is refused", async () => {
    const table = await lake.table(DELTA_COPY, [[A]]);
    const write = faults.pause(task("write"));
    const appending = refusal(table.append([[-1, "x"]]));
    await write.reached;
    await alter(table, POSITIVE);
    write.resume();
    expect((await appending).reason).toBe("CONSTRAINT_VIOLATED");
  });

  test("a property cannot bring one in unchecked, and a format without them says so", async () => {
    const delta = await lake.table(DELTA_COPY, [[A]]);
    await refusal(alter(delta, [{ setProperty: { key: "delta.constraints.negative", value: "id < 0" } }]));
    expect(await delta.version()).toBe(1n);
    expect((await refusal(alter(await lake.table(ICEBERG_COPY), POSITIVE))).reason).toBe(
      "UNSUPPORTED_FEATURE",
    );
  });
});
