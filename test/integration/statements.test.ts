import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { MergeAction, MergeCase } from "../../clients/typescript/index.ts";
import { fragment, Lake, refusal, VARIANTS } from "../support/lake.ts";
import { python } from "../support/python.ts";

let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start();
});
afterAll(() => lake.stop());

const ABC = [
  [1, "a"],
  [2, "b"],
  [3, "c"],
];
const BY_REGION = { schema: "id bigint, region string", partitionBy: ["region"] };

describe.each(VARIANTS)("$name", (variant) => {
  test("append, update, delete and upsert give their rows and counts", async () => {
    const table = await lake.table(variant);
    expect(await table.append(ABC)).toMatchObject({ version: 1n, rowsInserted: 3n });
    expect(await table.update("id = 1", { v: "v || '!'" })).toMatchObject({ version: 2n, rowsUpdated: 1n });
    expect(await table.delete("id = 2")).toMatchObject({ version: 3n, rowsDeleted: 1n });
    expect(
      await table.merge([
        [3, "x"],
        [4, "d"],
      ]),
    ).toMatchObject({ rowsUpdated: 1n, rowsInserted: 1n });
    const expected = [
      [1, "a!"],
      [3, "x"],
      [4, "d"],
    ];
    expect(await table.rows()).toEqual(expected);
    expect(await table.scan()).toEqual(expected);
    expect(await table.scan({ version: 1n, where: "id > 1", columns: ["V"] })).toEqual([["b"], ["c"]]);
  });

  test("the write mode decides between a rewrite and deletes", async () => {
    const table = await lake.table(variant, [ABC]);
    const [before] = await table.files();
    const reply = await table.delete("id = 2");
    const [after, ...others] = await table.files();
    expect(others).toEqual([]);
    const isCopied = variant.mode === "copy-on-write";
    expect(after.path !== before.path).toBe(isCopied);
    expect(after.deletes).toHaveLength(isCopied ? 0 : 1);
    expect(reply.rewritten?.rows).toBe(isCopied ? 2n : undefined);
  });

  test("a file that loses its last row is removed, and nothing replaces it", async () => {
    const table = await lake.table(variant, [ABC]);
    await table.delete("id = 2");
    expect(await table.delete("id % 2 = 1")).toMatchObject({ rowsDeleted: 2n });
    expect(await table.files()).toEqual([]);
    expect(await table.rows()).toEqual([]);
    expect(await table.scan()).toEqual([]);
  });

  test("a statement that changes nothing makes no version", async () => {
    const table = await lake.table(variant, [ABC]);
    for (const reply of [
      await table.delete("id = 9"),
      await table.update("v = 'bb'", { v: "'x'" }),
      await table.append([]),
    ]) {
      expect(reply).toMatchObject({ version: 1n, rowsInserted: 0n, rowsUpdated: 0n, rowsDeleted: 0n });
    }
  });

  test("a merge applies the first clause that fits each row", async () => {
    const table = await lake.table(variant, [[...ABC, [4, "d"], [null, "n"]]]);
    const rows = await table.input(
      [
        [1, "gone", 0],
        [2, "B", 1],
        [7, "g", 1],
        [8, "h", 0],
      ],
      "id int, v string, keep int",
    );
    const reply = await table.merge([], {
      rows,
      clauses: [
        { when: MergeCase.MATCHED, action: MergeAction.DELETE, condition: "keep = 0" },
        { when: MergeCase.MATCHED, action: MergeAction.UPDATE, set: { v: "target.v || source.v" } },
        { when: MergeCase.NOT_MATCHED, action: MergeAction.INSERT, condition: "keep = 1" },
        { when: MergeCase.NOT_MATCHED_BY_SOURCE, action: MergeAction.DELETE, condition: "id = 3" },
        { when: MergeCase.NOT_MATCHED_BY_SOURCE, action: MergeAction.UPDATE, set: { v: "'old'" } },
      ],
    });
    expect(reply).toMatchObject({ rowsInserted: 1n, rowsUpdated: 3n, rowsDeleted: 2n });
    expect(await table.rows()).toEqual([
      [null, "old"],
      [2, "bB"],
      [4, "old"],
      [7, "g"],
    ]);
  });

  test("rows find their partitions, and an update moves them", async () => {
    const odd = "a/b =%+:é";
    const table = await lake.table(
      variant,
      [
        [
          [1, "eu"],
          [2, "eu"],
          [3, null],
          [4, odd],
        ],
      ],
      BY_REGION,
    );
    await table.update("id = 2", { region: "'us'" });
    expect(await table.rows()).toEqual([
      [1, "eu"],
      [2, "us"],
      [3, null],
      [4, odd],
    ]);
    expect(await table.scan({ where: "region IS NULL OR id = 4" })).toEqual([
      [3, null],
      [4, odd],
    ]);
    expect((await table.files({ where: "region = 'us'" })).map((file) => file.partitionValues)).toEqual([
      { region: "us" },
    ]);
  });

  test("an overwrite replaces the table, a range, or the partitions that it writes", async () => {
    const table = await lake.table(
      variant,
      [
        [
          [1, "eu"],
          [2, "eu"],
          [3, "us"],
          [4, null],
        ],
      ],
      BY_REGION,
    );
    expect(
      await table.overwrite(
        [
          [5, "us"],
          [6, null],
        ],
        { dynamicPartitions: true },
      ),
    ).toMatchObject({ rowsInserted: 2n, rowsDeleted: 2n });
    await table.overwrite([[0, "jp"]], { where: "id < 2" });
    expect(await table.rows()).toEqual([
      [0, "jp"],
      [2, "eu"],
      [5, "us"],
      [6, null],
    ]);
    expect((await refusal(table.overwrite([[9, "jp"]], { where: "id < 2" }))).reason).toBe(
      "CONSTRAINT_VIOLATED",
    );
    expect(await table.overwrite([[7, "eu"]])).toMatchObject({ rowsDeleted: 4n });
    expect(await table.rows()).toEqual([[7, "eu"]]);
  });

  test("every type survives a rewrite", async () => {
    const schema = `id int, b boolean, f float, d double, m decimal(38,10), x binary, day date, at timestamp,
      ntz timestamp_ntz, s struct<a: bigint, l: array<struct<z: double>>>, k map<string, array<int>>`;
    const full = [
      true,
      1.5,
      "-0.0",
      "-1234567890123456789012345678.0123456789",
      "00ff",
      "0001-01-01",
      "9999-12-31T23:59:59.999999Z",
      "1969-12-31T23:59:59.000001",
      { a: "9007199254740993", l: [{ z: "NaN" }, null] },
      [["k", [1, null]]],
    ];
    const table = await lake.table(
      variant,
      [
        [
          [1, ...full],
          [2, ...full],
          [3, ...full.map(() => null)],
          [4, ...full],
        ],
      ],
      { schema },
    );
    await table.delete("id = 2");
    await table.update("id = 4", { "s.a": "7", id: "5" });
    const updated = full.with(8, { a: 7, l: [{ z: "NaN" }, null] });
    const expected = [
      [1, ...full],
      [3, ...full.map(() => null)],
      [5, ...updated],
    ];
    expect(await table.scan()).toEqual(expected);
    expect(await table.rows()).toEqual(expected);
  });

  test("statements that wait together cost one version, and a failing one fails alone", async () => {
    const table = await lake.table(variant, [Array.from({ length: 20 }, (_, id) => [id, 0])], {
      schema: "id int, n int not null",
    });
    const increments = Array.from({ length: 30 }, (_, index) =>
      table.update(`id = ${index % 10}`, { n: "n + 1" }),
    );
    const failures = [
      table.update("id = 3", { n: "NULL" }),
      table.update("id = 4", { n: "n + 2147483647 + 9" }),
      table.delete("1 / (id - 15) > 5"),
    ].map(refusal);
    const versions = new Set((await Promise.all(increments)).map(({ version }) => version));
    expect((await Promise.all(failures)).map(({ reason }) => reason)).toEqual([
      "CONSTRAINT_VIOLATED",
      "BAD_EXPRESSION",
      "BAD_EXPRESSION",
    ]);
    expect(await table.rows()).toEqual(Array.from({ length: 20 }, (_, id) => [id, id < 10 ? 3 : 0]));

    const again = await Promise.all(Array.from({ length: 30 }, () => table.update("id = 0", { n: "n + 1" })));
    expect(new Set(again.map(({ version }) => version)).size).toBeLessThan(10);
    expect(versions.has(again[0].version)).toBe(false);
    expect(await table.scan({ where: "id = 0" })).toEqual([[0, 33]]);
  });

  test("a failed statement leaves no file behind", async () => {
    const table = await lake.table(
      variant,
      [
        [
          [1, "eu"],
          [2, "eu"],
        ],
      ],
      { schema: "id bigint not null, region string", partitionBy: ["region"] },
    );
    const before = await table.filesOnDisk();
    const rows = await table.input(
      [
        [5, "us"],
        [null, "jp"],
      ],
      "id bigint, region string",
    );
    expect((await refusal(table.append([], { rows }))).message).toMatch(
      /^CONSTRAINT_VIOLATED: NOT NULL of id .*"jp"/,
    );
    await table.update("id = 1", { id: "3" });
    const after = await table.filesOnDisk();
    expect((await refusal(table.overwrite([[7, "us"]], { readVersion: 1n }))).code).toBe("ABORTED");
    expect(after).toEqual(expect.arrayContaining(before));
    expect(await table.filesOnDisk()).toEqual(after);
  });
});

describe("input", () => {
  const [variant] = VARIANTS;

  test("Arrow, another column order, another case and a missing column are all taken", async () => {
    const table = await lake.table(variant, [], { schema: "id bigint, v string, n double" });
    const value = await python.arrowBytes("V string, ID int", [["a", 1]]);
    await table.append([], { rows: { source: { case: "arrowIpc", value } } });
    await table.append([], {
      rows: { source: { case: "stagedPath", value: await table.writeFile([[2, "b", 0.5]]) } },
    });
    expect(await table.rows()).toEqual([
      [1, "a", null],
      [2, "b", 0.5],
    ]);
  });

  test("rows larger than a message stream in, and come back in small messages", async () => {
    const table = await lake.table(variant);
    const bytes = await python.parquetBytes(
      "id bigint, v string",
      Array.from({ length: 3000 }, (_, id) => [
        id,
        crypto.getRandomValues(Buffer.alloc(3000)).toString("base64"),
      ]),
    );
    const upload = (chunkBytes: number) =>
      lake.client.statements.upload([
        {
          part: {
            case: "append",
            value: {
              table: table.name,
              requestId: "big",
              rows: { source: { case: "parquet", value: bytes.subarray(0, 10) } },
            },
          },
        },
        ...Array.from({ length: Math.ceil(bytes.length / chunkBytes) }, (_, index) => ({
          part: {
            case: "chunk",
            value: bytes.subarray(10 + index * chunkBytes, 10 + (index + 1) * chunkBytes),
          } as const,
        })),
      ]);
    expect(await upload(1 << 20)).toMatchObject({ rowsInserted: 3000n, replayed: false });
    expect(await upload(3 << 20)).toMatchObject({ rowsInserted: 3000n, replayed: true });
    const parts = [];
    for await (const { parquet } of lake.client.tables.scan({ table: table.name })) parts.push(parquet);
    expect(Math.max(...parts.map((part) => part.length))).toBeLessThan(4 << 20);
    expect(await python.parquetRows(parts)).toEqual(await python.parquetRows(bytes));
  });

  test.each([
    ["a fraction for an integer", "id double, v string", [1.5, "a"], /cannot hold the value 1.5/],
    ["a number out of range", "id decimal(30,0), v string", ["9".repeat(25), "a"], /cannot hold/],
    ["text for a number", "id string, v string", ["1", "a"], /the column id/],
    ["an unknown column", "id bigint, w string", [1, "a"], /no column w/],
  ])("%s is a schema mismatch", async (_, schema, row, message) => {
    const table = await lake.table(variant);
    const rows = await table.input([row], schema);
    for (const error of [
      await refusal(table.append([], { rows })),
      await refusal(table.merge([], { rows })),
    ]) {
      expect(error).toMatchObject({
        code: "INVALID_ARGUMENT",
        reason: "SCHEMA_MISMATCH",
        message: expect.stringMatching(message),
      });
    }
    expect(await table.version()).toBe(0n);
  });

  test("CHECK constraints and appendOnly are enforced", async () => {
    const properties = { "delta.constraints.positive": "id > 0", "delta.appendOnly": "true" };
    const table = await lake.table(variant, [ABC], { properties });
    for (const call of [
      () => table.append([[0, "z"]]),
      () => table.append([[null, "z"]]),
      () => table.delete("id = 1"),
      () => table.merge([[1, "z"]]),
    ]) {
      expect((await refusal(call())).reason).toBe("CONSTRAINT_VIOLATED");
    }
    expect(await table.rows()).toEqual(ABC);
  });
});

test.each([
  ["keeps the dictionary of a column that has one", 10_000, true],
  ["makes none for a column of unique values", 1_000_000, false],
])("the rewrite of a large file %s", async (_, distinct, hasDictionary) => {
  const table = await lake.table(VARIANTS[0]);
  await python.run(
    `
    import hashlib
    texts = [hashlib.sha256(str(n % args[1]).encode()).hexdigest() for n in range(600_000)]
    pq.write_table(pa.table({"id": range(600_000), "v": texts}), args[0], use_dictionary=["v"] if args[2] else False, compression="none")`,
    [`${table.location}/large.parquet`, distinct, hasDictionary],
  );
  await table.commit({ fragments: [fragment.add("large.parquet")] });
  expect(await table.delete("id % 100 = 0")).toMatchObject({ rowsDeleted: 6_000n });
  const [{ path }] = await table.files();
  const found = await python.run(
    `
    file = pq.ParquetFile(args)
    ids = file.read(["id"])["id"].to_pylist()
    result = [file.metadata.row_group(0).column(1).has_dictionary_page, sorted(ids) == [n for n in range(600_000) if n % 100]]`,
    `${table.location}/${path}`,
  );
  expect(found).toEqual([hasDictionary, true]);
});
