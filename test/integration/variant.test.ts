import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { MergeAction, MergeCase } from "../../clients/typescript/index.ts";
import { pathKey, reshape } from "../../lib/parquet/reshape.ts";
import { event } from "../support/change-events.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  fragment,
  ICEBERG_COPY,
  ICEBERG_VECTORS,
  Lake,
  refusal,
  type TestTable,
} from "../support/lake.ts";
import { alter, changes, erase, optimize, range, revert } from "../support/lifecycle.ts";
import { writeOrc } from "../support/orc-avro.ts";
import { duckdb } from "../support/patches.ts";
import { python } from "../support/python.ts";
import { fromTable } from "../support/transactions.ts";
import { appendJson, ICEBERG_3, JSON_VALUES } from "../support/variants.ts";
import { Holder } from "./writer-support.ts";

// test/long/variant-spark.test.ts has Spark write and read these tables.

const lake = await Lake.start();
afterAll(() => lake.stop());

const schema = "id bigint, v variant";
const SHREDDING = { "delta.enableVariantShredding": "true" };
const pathsOf = async (table: TestTable) =>
  (await table.files()).map(({ path }) => join(table.location, path));

async function tableOf(kind = DELTA_COPY, rows: unknown[][] = [], options = {}) {
  const table = await lake.table(kind, [], { schema, ...options });
  if (rows.length > 0) await appendJson(table, rows);
  return table;
}

/** The live files' rows, as DuckDB decodes their variants. */
async function decoded(table: TestTable, columns = "v"): Promise<unknown[]> {
  const rows = await duckdb(
    `SELECT to_json([${columns}])::VARCHAR FROM read_parquet(${JSON.stringify(await pathsOf(table)).replaceAll('"', "'")}) ORDER BY id`,
  );
  return rows.flatMap(([text]) => JSON.parse(String(text)));
}

/** The live files' rows with the bytes of their variants, by pyarrow. */
const storedBytes = async (table: TestTable) =>
  python.run<unknown[][]>(
    `result = sorted([row["id"], row["v"] and [row["v"][part].hex() for part in ("metadata", "value")]]
      for path in args for row in pq.ParquetFile(path, arrow_extensions_enabled=False).read().to_pylist())`,
    await pathsOf(table),
  );

/** Has pyarrow write a file whose variant is a group with these members. Binaries are in hexadecimal. */
async function writeGroups(table: TestTable, name: string, typed: string | undefined, rows: unknown[][]) {
  await python.run(
    `import decimal
def revive(value, key=None):
    if isinstance(value, dict):
        return {name: revive(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [revive(each) for each in value]
    if key in ("metadata", "value") and value is not None:
        return bytes.fromhex(value)
    return decimal.Decimal(value[1:]) if isinstance(value, str) and value.startswith("=") else value
shredded = lambda typed: pa.struct([("value", pa.binary()), ("typed_value", typed)])
members = lambda named: pa.struct([pa.field(name, shredded(typed), False) for name, typed in named.items()])
required = lambda name: pa.field(name, pa.binary(), False)
parts = list(shredded(eval(args["typed"], dict(globals(), **locals())))) if args.get("typed") else [required("value")]
ids, groups = zip(*args["rows"])
pq.write_table(pa.table({"id": ids, "v": pa.array(revive(list(groups)), pa.struct([required("metadata"), *parts]))}), args["path"])`,
    { path: join(table.location, name), typed, rows },
  );
  return name;
}

describe.each([DELTA_VECTORS, ICEBERG_3])("$name", (kind) => {
  test("every value outlasts updates, a rebase and compaction, at any depth", async () => {
    const nested = `${schema}, s struct<x: variant>, a array<variant>, m map<string, variant>`;
    const rows = [...JSON_VALUES, null].map((text, id) => [
      id,
      text,
      id === 3 ? null : { x: text },
      [text, null],
      [["k", text]],
    ]);
    const table = await tableOf(kind, rows, { schema: nested });
    const stale = { readVersion: await table.version() };
    await table.update("id % 2 = 0", { id: "id + 100" });
    await optimize(table, { purgeDeletes: true });
    await table.update("id % 2 = 1 AND id < 100", { id: "id + 100" }, stale);
    await optimize(table, { purgeDeletes: true });
    expect(await table.scan()).toEqual(rows.map(([id, ...rest]) => [Number(id) + 100, ...rest]));
    expect(await decoded(table, "v, s.x, a[1], m['k']")).toEqual(
      rows.flatMap(([id, text]) =>
        [text, id === 3 ? null : text, text, text].map((each) => JSON.parse(String(each))),
      ),
    );
  });

  test.each([
    ["1", "1.0"],
    ["null", null],
  ])("a change from %j to %j is a change", async (before, after) => {
    const table = await tableOf(kind, [
      [1, before],
      [2, "2"],
    ]);
    const stale = { readVersion: await table.version() };
    await table.update("id = 2", { v: "parse_json('3')" });
    // This one is rebased, and must not cancel on its way.
    const { version } = await table.update(
      "id = 1",
      { v: after === null ? "NULL" : `parse_json('${after}')` },
      stale,
    );
    await lake.restart();
    const error = await refusal(table.delete("id = 1", stale));
    expect([error.reason, error.metadata.row]).toEqual([
      "CONCURRENT_DELETE_DELETE",
      `{"id":1,"v":${before}}`,
    ]);
    expect(await changes(table, { startVersion: version })).toEqual(
      expect.arrayContaining([
        [Number(version), "delete", 1, before],
        [Number(version), "insert", 1, after],
      ]),
    );
    await revert(table, version);
    expect(await table.scan()).toEqual([
      [1, before],
      [2, "3"],
    ]);
  });
});

describe("other writers' files", () => {
  const OBJECT = { metadata: "01020001026162", value: "020200010002040c010578" };
  const SAME_OBJECT = { metadata: "01020001026261", value: "0202010002000405780c01" };

  test("a rewrite keeps their bytes, and a row that is only encoded otherwise cancels", async () => {
    const table = await tableOf(DELTA_COPY, [], { properties: { "delta.enableChangeDataFeed": "true" } });
    const wide = { metadata: "010000", value: "180100000000000000" };
    const first = await writeGroups(table, "a.parquet", undefined, [
      [1, OBJECT],
      [2, wide],
      [3, null],
      [4, wide],
    ]);
    const { version: readVersion } = await table.commit({ fragments: [fragment.add(first)] });
    const second = await writeGroups(table, "b.parquet", undefined, [
      [1, SAME_OBJECT],
      [2, wide],
      [3, null],
    ]);
    const { version } = await table.commit({ readVersion, fragments: [fragment.rewrite(first, [second])] });
    expect(await changes(table, { startVersion: version })).toEqual([[Number(version), "delete", 4, "1"]]);

    await table.update("v:b::string = 'x'", { id: "5" }, { readVersion });
    expect(await storedBytes(table)).toEqual([
      [2, Object.values(wide)],
      [3, null],
      [5, Object.values(OBJECT)],
    ]);
    // delta-rs gives a variant as its binaries.
    expect(await table.rows()).toEqual([
      [2, wide],
      [3, null],
      [5, OBJECT],
    ]);
  });

  test("shredded values are put together, and a number whose scale shredding changed cancels", async () => {
    const table = await tableOf(
      DELTA_COPY,
      [
        [1, '{"":["\ufeffx",null],"N":true,"n":1,"rest":2}'],
        [2, "{}"],
        [3, "null"],
        [4, null],
        [5, "5"],
      ],
      { properties: SHREDDING },
    );
    const stale = { readVersion: await table.version() };
    const metadata = "010400000102064e6e72657374";
    const group = (value: string | null, typed_value: unknown) => ({ metadata, value, typed_value });
    const typed = (typed_value: unknown) => ({ typed_value });
    const shredded = await writeGroups(
      table,
      "shredded.parquet",
      'members({"": pa.list_(pa.field("element", shredded(pa.string()), False)), "N": pa.bool_(), "n": pa.decimal128(9, 2)})',
      [
        [
          1,
          group("02010300020c02", {
            "": typed([typed("\ufeffx"), { value: "00" }]),
            N: typed(true),
            n: typed("=1.00"),
          }),
        ],
        [2, group(null, { "": {}, N: {}, n: {} })],
        [3, group(null, null)],
        [4, null],
      ],
    );
    const [{ path }] = await table.files();
    await table.commit({ ...stale, fragments: [fragment.rewrite(path, [shredded])] });
    expect(await table.scan({ columns: ["id"] })).toEqual([[1], [2], [3], [4]]);
    expect(await table.scan()).toEqual([
      [1, '{"":["\ufeffx",null],"N":true,"n":1.00,"rest":2}'],
      [2, "{}"],
      [3, "null"],
      [4, null],
    ]);

    await table.delete("v:n::int = 1", stale);
    expect((await refusal(table.delete("id = 5", stale))).reason).toBe("CONCURRENT_DELETE_DELETE");
    expect(await table.scan()).toEqual([
      [2, "{}"],
      [3, "null"],
      [4, null],
    ]);
  });

  test("DuckDB's shredded variants are taken as rows and as a file, with types that JSON lacks", async () => {
    const table = await tableOf(DELTA_COPY, [], { properties: SHREDDING });
    const path = join(table.location, "duck.parquet");
    await duckdb(`COPY (
      SELECT range AS id, {d: DATE '2020-01-02', b: '\\x00\\xFF'::BLOB, n: 12.50::DECIMAL(20,2), u: UUID '00112233-4455-6677-8899-aabbccddeeff',
        t: TIMESTAMP '2020-01-02 03:04:05.678', l: [range, NULL]}::VARIANT AS v FROM range(2)) TO '${path}'`);
    expect(
      await duckdb(`SELECT count(*) > 3 FROM parquet_schema('${path}') WHERE name = 'typed_value'`),
    ).toEqual([[true]]);
    await table.commit({ fragments: [fragment.add("duck.parquet")] });
    const copy = await tableOf(ICEBERG_3);
    await lake.client.statements.append({
      table: copy.name,
      rows: { source: { case: "parquet", value: await readFile(path) } },
    });
    await lake.client.statements.append({ table: copy.name, rows: fromTable(table) });
    const describe =
      "SELECT DISTINCT id, v::VARCHAR, variant_typeof(v.d), variant_typeof(v.b), variant_typeof(v.u), variant_typeof(v.t)";
    const sorted = (text: unknown) => [...String(text)].sort().join("");
    const read = async (file: string) =>
      (await duckdb(`${describe} FROM '${file}' ORDER BY id`)).map(([id, text, ...types]) => [
        id,
        sorted(text),
        types,
      ]);
    const paths = await pathsOf(copy);
    expect(await Promise.all(paths.map(read))).toEqual([await read(path), await read(path)]);
  });

  test("an ORC file's variants keep their bytes in Parquet", async () => {
    const table = await tableOf(ICEBERG_3);
    const rows = [
      [1, OBJECT],
      [2, null],
      [3, null],
    ];
    await writeOrc(
      join(table.location, "a.orc"),
      "id bigint, v struct<metadata: binary, value: binary>",
      rows,
    );
    await table.commit({ fragments: [fragment.add("a.orc")] });
    await table.delete("id = 3 AND v:a IS NULL");
    expect(await storedBytes(table)).toEqual([
      [1, Object.values(OBJECT)],
      [2, null],
    ]);
  });

  test("a key that is shredded, and left among the rest too, is as its own column says", async () => {
    const table = await tableOf(DELTA_COPY, [], { properties: SHREDDING });
    const rows = [{ typed_value: 5 }, {}].map((a, id) => [id, { ...OBJECT, typed_value: { a } }]);
    await table.commit({
      fragments: [fragment.add(await writeGroups(table, "a.parquet", 'members({"a": pa.int8()})', rows))],
    });
    expect(await table.scan()).toEqual([
      [0, '{"a":5,"b":"x"}'],
      [1, '{"b":"x"}'],
    ]);
  });

  test("a column named typed_value does not hide a change of scale from the row check", async () => {
    const table = await tableOf(DELTA_COPY, [[1, "1", 0]], { schema: `${schema}, typed_value int` });
    const stale = { readVersion: await table.version() };
    await table.update("id = 1", { v: "parse_json('1.0')" });
    await lake.restart();
    expect((await refusal(table.update("id = 1", { id: "2" }, stale))).reason).toBe(
      "CONCURRENT_DELETE_DELETE",
    );
  });

  test.each([
    ["010000", "20c801000000", "a decimal has the scale 200"],
    ["010000", "05ff", "a string is not UTF-8"],
    ["01010001ff", "020100000100", "a key is not UTF-8"],
    ["010000", "030100ff00", "it is cut short"],
  ])("%s %s gets into no table: %s", async (metadata, value, problem) => {
    const table = await tableOf();
    const name = await writeGroups(table, "a.parquet", undefined, [[1, { metadata, value }]]);
    const path = join(table.location, name);
    const variants = new Set([pathKey(["v"])]);
    await duckdb(
      `COPY (SELECT 1 AS id, {metadata: unhex('${metadata}'), value: unhex('${value}')} AS v) TO '${path}.plain' (FORMAT parquet)`,
    );
    const shape = { variants, required: new Map(), fixedLengths: new Map(), unbounded: new Set() };
    await reshape(`${path}.plain`, `${path}.marked`, shape, new AbortController().signal);
    const rows = { source: { case: "parquet", value: await readFile(`${path}.marked`) } };
    for (const call of [
      () => table.commit({ fragments: [fragment.add(name)] }),
      () => lake.client.statements.append({ table: table.name, rows }),
      () => lake.client.statements.merge({ table: table.name, on: ["id"], rows }),
    ])
      expect((await refusal(call())).message).toContain(`BAD_FILE: a variant is damaged: ${problem}`);
  });

  test("a file that some reader would fail on is refused", async () => {
    const table = await tableOf();
    const problemOf = async (to: TestTable, typed: string | undefined, group: object) => {
      const name = await writeGroups(to, `${crypto.randomUUID()}.parquet`, typed, [[1, group]]);
      return (await refusal(to.commit({ fragments: [fragment.add(name)] }))).message;
    };
    expect(await problemOf(table, "pa.int64()", OBJECT)).toContain(
      "shredded, which needs delta.enableVariantShredding",
    );
    expect(await problemOf(table, undefined, { ...OBJECT, value: "0202" })).toMatch(
      /^BAD_FILE: a variant is damaged/,
    );
    const iceberg = await tableOf(ICEBERG_3);
    expect(await problemOf(iceberg, undefined, OBJECT)).toContain("without the logical type VARIANT");
  });
});

test("a patch copies a variant's chunks, and writes them anew when it is set", async () => {
  const texts = range(4000).map((id) => JSON.stringify({ h: range(3).map(() => crypto.randomUUID()), id }));
  const table = await tableOf(
    DELTA_COPY,
    texts.map((text, id) => [id, text]),
  );
  const chunk = async () => {
    const [path] = await pathsOf(table);
    const [[start, length]] =
      await duckdb(`SELECT coalesce(dictionary_page_offset, data_page_offset), total_compressed_size
      FROM parquet_metadata('${path}') WHERE path_in_schema = 'v, value'`);
    return (await readFile(path)).subarray(Number(start), Number(start) + Number(length));
  };
  const before = await chunk();
  await table.update("id = 0", { id: "9000" });
  // A rewrite would have moved the row to the end.
  expect((await chunk()).equals(before)).toBe(true);
  await table.update("id = 1", { v: "v:h[0]" });
  const values = texts.map((text) => JSON.parse(text));
  expect(await decoded(table)).toEqual([values[1].h[0], ...values.slice(2), values[0]]);
});

test("a table without variants takes parts of a caller's, and of parsed text", async () => {
  const table = await lake.table(DELTA_COPY, [], { schema: "id int, n int" });
  const path = join(table.location, "source");
  await duckdb(
    `COPY (SELECT range AS id, 0 AS n, {n: range + 5}::VARIANT AS v FROM range(2)) TO '${path}' (FORMAT parquet)`,
  );
  await lake.client.statements.merge({
    table: table.name,
    on: ["id"],
    rows: { source: { case: "parquet", value: await readFile(path) } },
    clauses: [
      {
        when: MergeCase.NOT_MATCHED,
        action: MergeAction.INSERT,
        set: { id: "source.id", n: "source.v:n::int" },
      },
    ],
  });
  await table.update("id = 1", { n: "parse_json(concat('[', CAST(n AS string), '0]')):[0]::int" });
  expect(await table.rows()).toEqual([
    [0, 5],
    [1, 60],
  ]);
});

test("a merge takes JSON, and source rows that spell one value otherwise count as one", async () => {
  const table = await tableOf(ICEBERG_VECTORS, [[1, '{"n":1}']]);
  const merge = async (rows: unknown[][], more = {}) =>
    lake.client.statements.merge({
      table: table.name,
      on: ["id"],
      rows: await table.input(rows, "id bigint, v string"),
      ...more,
    });
  await merge([
    [1, '{"a":1,"b":2}'],
    [1, '{ "b":2, "a":1 }'],
    [2, "null"],
  ]);
  expect(await table.scan()).toEqual([
    [1, '{"a":1,"b":2}'],
    [2, "null"],
  ]);
  expect(
    (
      await refusal(
        merge([
          [1, "1"],
          [1, "1.0"],
        ]),
      )
    ).reason,
  ).toBe("DUPLICATE_SOURCE_KEY");
  await merge([[7, '{"a":1}']], { on: [], onCondition: "target.v:a::int = parse_json(source.v):a::int" });
  expect(await table.scan()).toEqual([
    [2, "null"],
    [7, '{"a":1}'],
  ]);
});

test.each([DELTA_COPY, ICEBERG_3])(
  "$name: a writer's epochs keep unchanged variants, and take change events",
  async (kind) => {
    const table = await tableOf(kind, [[1, "1.0", "null"]], { schema: `${schema}, big variant` });
    const job = await Holder.open(table, ["id"]);
    const rows = await table.input(
      [["u", ["big"], 1, "[1.50]", null]],
      "op string, same array<string>, id bigint, v string, big string",
    );
    await job.prepare(1, { rows, operationColumn: "op", unchangedColumn: "same" });
    await job.commit(1);
    for (const v of ["{", '"\ud800"']) {
      const debeziumEvents = [
        event("c", { id: 2, v: "1" }),
        event("c", { id: 3, v }),
        event("c", { id: 3, v: "1" }),
      ];
      expect(await refusal(job.prepare(2, { debeziumEvents }))).toMatchObject({
        reason: "SCHEMA_MISMATCH",
        metadata: { event: "2", column: "v" },
      });
    }
    await job.prepare(2, {
      debeziumEvents: [event("c", { id: 2, v: '{"a": 1.10}', big: { n: 2n ** 60n } })],
    });
    await job.commit(2);
    expect(await table.scan()).toEqual([
      [1, "[1.50]", "null"],
      [2, '{"a":1.10}', `{"n":${2n ** 60n}}`],
    ]);
  },
);

test("an erasure leaves no trace of a variant's keys or values", async () => {
  const table = await tableOf(DELTA_VECTORS, [
    [1, '{"key-of-ann":"ann@example.org"}'],
    [2, '{"b":2}'],
  ]);
  expect(await python.traces(table.location, "ann@example.org")).not.toEqual([]);
  await erase(table, "v:['key-of-ann'] IS NOT NULL");
  expect([
    await python.traces(table.location, "ann@example.org"),
    await python.traces(table.location, "key-of-ann"),
  ]).toEqual([[], []]);
  expect(await decoded(table)).toEqual([{ b: 2 }]);
});

test.each([DELTA_COPY, ICEBERG_3])(
  "$name: partitions, sorting, NOT NULL and a wider sibling leave variants as they are",
  async (kind) => {
    const table = await tableOf(kind, [], {
      schema: `${schema}, part int, s struct<n: int, x: variant not null>`,
      partitionBy: ["part"],
      properties:
        kind.format === "delta"
          ? { "delta.enableTypeWidening": "true", "delta.columnMapping.mode": "name" }
          : {},
    });
    const rows = [
      [1, null, 1, null],
      [2, "null", 2, { n: 1, x: "null" }],
      [3, "3", 1, { n: 2, x: "[]" }],
    ];
    await appendJson(table, rows);
    expect((await refusal(appendJson(table, [[4, "4", 1, { n: 1, x: null }]]))).message).toContain(
      'NOT NULL of s fails for the row {"id":4,"v":4,',
    );
    await alter(table, [{ widenColumn: { column: "s", type: "struct<n: bigint, x: variant>" } }]);
    await optimize(table, { zorderBy: ["id", "s.n"] });
    expect(await table.scan()).toEqual(rows);
    const [path] = await pathsOf(table);
    expect(
      await duckdb(
        `SELECT DISTINCT repetition_type FROM parquet_schema('${path}') WHERE name IN ('metadata', 'value')`,
      ),
    ).toEqual([["REQUIRED"]]);
  },
);

test("a large nested value, whose page is compressed in pieces, is read back", async () => {
  const value = range(60_000).map((n) => `${n * 7919}-${n % 13}`);
  const table = await tableOf(
    DELTA_COPY,
    [
      [1, { x: JSON.stringify(value) }],
      [2, null],
    ],
    { schema: "id bigint, s struct<x: variant>" },
  );
  expect(
    await duckdb(`SELECT DISTINCT compression FROM parquet_metadata('${(await pathsOf(table))[0]}')`),
  ).toEqual([["SNAPPY"]]);
  expect(await decoded(table, "s.x")).toEqual([value, null]);
});

test("a column's pages keep the table's codec, and a constraint may look into a variant", async () => {
  const table = await tableOf(
    DELTA_COPY,
    [
      [1, '{"n":1}'],
      [2, null],
    ],
    {
      properties: {
        "delta.parquet.compression.codec": "zstd",
        "delta.constraints.small": "coalesce(v:n::int, 0) < 10",
      },
    },
  );
  const [path] = await pathsOf(table);
  expect(await duckdb(`SELECT DISTINCT compression FROM parquet_metadata('${path}')`)).toEqual([["ZSTD"]]);
  expect((await refusal(appendJson(table, [[3, '{"n":10}']]))).reason).toBe("CONSTRAINT_VIOLATED");
});

test("the type comes with its Delta feature, and needs Iceberg's version 3", async () => {
  const table = await lake.table(DELTA_COPY, [[[1, "a"]]]);
  await alter(table, [{ addColumn: { definition: "more array<variant>" } }]);
  const protocol =
    "from deltalake import DeltaTable\nfound = DeltaTable(args).protocol()\nresult = [found.reader_features, 'variantType' in found.writer_features]";
  expect(await python.run(protocol, table.location)).toEqual([["variantType"], true]);
  expect(await table.scan()).toEqual([[1, "a", null]]);
  expect((await refusal(lake.table(ICEBERG_COPY, [], { schema }))).message).toContain(
    "the type variant of v needs format-version 3",
  );
});

test("what would compare variants is refused, and so is text that is not JSON", async () => {
  const table = await tableOf(DELTA_COPY, [[1, '"x"']]);
  const rows = await table.input([[1, "1"]], "id bigint, v string");
  const calls: [() => Promise<unknown>, RegExp][] = [
    [() => tableOf(DELTA_COPY, [], { partitionBy: ["v"] }), /cannot partition by v.*variant/],
    [() => tableOf(DELTA_COPY, [], { schema: "m map<variant, int>" }), /a map's key cannot be a variant/],
    [() => lake.client.statements.merge({ table: table.name, on: ["v"], rows }), /v cannot be a key/],
    [() => Holder.open(table, ["v"]), /variant/],
    [() => optimize(table, { zorderBy: ["v"] }), /its type is variant/],
    [() => table.delete("v = parse_json('1')"), /^BAD_EXPRESSION.*a variant has no order/],
    [() => table.delete("v::int = 1"), /^BAD_EXPRESSION: the variant "x" cannot be cast to int/],
    [() => table.delete(`parse_json('"}\u2028"')::int = 1`), /^BAD_EXPRESSION: the variant "}\u2028" cannot/],
    [() => table.update("true", { v: "parse_json('{')" }), /^BAD_EXPRESSION: not JSON/],
    [
      () => appendJson(table, [[2, "plain"]]),
      /^SCHEMA_MISMATCH: the column v: not JSON.* found "plain" \(at character 1\)/,
    ],
    [() => appendJson(table, [[2, '{"a":1,"a":2}']]), /^SCHEMA_MISMATCH.*the key "a" occurs twice/],
    [
      () => appendJson(table, [[2, `${"[".repeat(1001)}${"]".repeat(1001)}`]]),
      /^LIMIT_EXCEEDED.*1000 levels/,
    ],
    [
      () =>
        table.update("true", {
          v: `to_variant_object(array(parse_json('${"[".repeat(1000)}${"]".repeat(1000)}')))`,
        }),
      /^LIMIT_EXCEEDED.*1000 levels/,
    ],
  ];
  for (const [call, message] of calls) expect((await refusal(call())).message).toMatch(message);
  expect(await table.scan()).toEqual([[1, '"x"']]);
});
