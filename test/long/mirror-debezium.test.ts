import { readFile } from "node:fs/promises";
import { expect, onTestFinished, test } from "vitest";
import { keyedRows } from "../integration/writer-support.ts";
import { runCli } from "../support/cli.ts";
import { startDebezium, startPostgres } from "../support/debezium.ts";
import { Lake, VARIANTS } from "../support/lake.ts";
import { eventually } from "../support/processes.ts";

const LARGE = 3_000;
const UUID = "81e2ed8d-362c-4177-94c6-954d8de2bb58";

/** For each column: its type in PostgreSQL, a value there, its type in the mirror, and that value as a reader gives it. */
const COLUMNS: Record<string, [string, string, string, unknown]> = {
  huge: ["bigint", "-9223372036854775807", "bigint", "-9223372036854775807"],
  small: ["smallint", "-3", "int", -3],
  flag: ["boolean", "true", "boolean", true],
  ratio: ["float8", "'NaN'", "double", "NaN"],
  single: ["real", "0.1", "float", Math.fround(0.1)],
  price: ["numeric(10,2)", "-12.5", "decimal(10,2)", "-12.50"],
  free: ["numeric", "1.234", "decimal(20,5)", "1.23400"],
  day: ["date", "'1969-12-31'", "date", "1969-12-31"],
  millis: ["timestamp(3)", "'2020-01-02 03:04:05.678'", "timestamp_ntz", "2020-01-02T03:04:05.678000"],
  micros: ["timestamp", "'1960-01-02 03:04:05.679'", "timestamp_ntz", "1960-01-02T03:04:05.679000"],
  zoned: ["timestamptz", "'2020-01-02 03:04:05.678901+02'", "timestamp", "2020-01-02T01:04:05.678901Z"],
  clock: ["time", "'01:02:03.456'", "time", "01:02:03.456000"],
  bytes: ["bytea", "'\\xcafe'", "binary", "cafe"],
  tag: ["uuid", `'${UUID}'`, "string", UUID],
  prices: ["numeric(5,1)[]", "'{1.5,null}'", "array<decimal(5,1)>", ["1.5", null]],
  big_text: ["text", `repeat('é', ${LARGE})`, "string", "é".repeat(LARGE)],
  big_json: ["jsonb", `to_jsonb(repeat('x', ${LARGE}))`, "string", `"${"x".repeat(LARGE)}"`],
  big_ints: ["int[]", `array_fill(7, array[${LARGE}])`, "array<int>", Array(LARGE).fill(7)],
  big_texts: ["text[]", `array_fill('a'::text, array[${LARGE}])`, "array<string>", Array(LARGE).fill("a")],
  big_uuids: ["uuid[]", `array_fill('${UUID}'::uuid, array[300])`, "array<string>", Array(300).fill(UUID)],
  big_bytes: ["bytea", `repeat('x', ${LARGE})::bytea`, "binary", "78".repeat(LARGE)],
};

const connector = (decimals: string, binary: string, times: string, ...units: string[]) => ({
  settings: {
    "decimal.handling.mode": decimals,
    "binary.handling.mode": binary,
    "time.precision.mode": times,
  },
  flags: ["--decimal-handling-mode", decimals, "--binary-handling-mode", binary],
  units: units.flatMap((unit) => ["--time-unit", unit]),
});

const CONNECTORS = [
  connector("precise", "bytes", "adaptive", "millis=ms", "us"),
  connector("string", "hex", "isostring"),
  connector("double", "base64", "structured"),
  connector("precise", "base64-url-safe", "connect", "ms"),
  connector("string", "bytes", "nanoseconds", "ns"),
];

test("what Debezium captures from PostgreSQL, in each of its modes, gives the source's rows", async () => {
  const [postgres, lake] = [await startPostgres(), await Lake.start()];
  onTestFinished(() => lake.stop());
  const columns = Object.entries(COLUMNS);
  const insert = (id: number) =>
    `insert into t values (${id}, 'new', ${columns.map(([, [, value]]) => value).join(", ")})`;
  await postgres.sql(
    `create table t (id bigint primary key, v text, ${columns.map(([name, [type]]) => `${name} ${type}`).join(", ")})`,
  );
  for (const [name] of columns)
    if (name.startsWith("big_")) await postgres.sql(`alter table t alter ${name} set storage external`);
  await postgres.sql(insert(9));
  const chatty = { "provide.transaction.metadata": "true", "heartbeat.interval.ms": "1000" };
  const files = await startDebezium(
    postgres,
    [true, false].flatMap((hasSchema) =>
      CONNECTORS.map(({ settings }) => ({
        ...settings,
        ...chatty,
        "converter.schemas.enable": String(hasSchema),
      })),
    ),
  );
  const tables = [];
  for (const index of files.keys()) {
    const variant = VARIANTS[(index + Math.floor(index / VARIANTS.length)) % VARIANTS.length];
    // Delta has no type for a time of day, and Debezium sends NULL for an unchanged large bytea in its base64 modes.
    const { settings } = CONNECTORS[index % CONNECTORS.length];
    const left = [
      variant.format === "delta" && "clock",
      settings["binary.handling.mode"].startsWith("base64") && "big_bytes",
    ];
    const kept = columns.filter(([name]) => !left.includes(name));
    const schema = `id bigint, v string, ${kept.map(([name, [, , type]]) => `${name} ${type}`).join(", ")}`;
    tables.push({
      table: await lake.table(variant, [], { schema }),
      values: kept.map(([, [, , , value]]) => value),
    });
  }
  const mirrorUpTo = async (mark: string): Promise<void> => {
    for (const [index, file] of files.entries()) {
      await eventually(async () => expect((await readFile(file, "utf8")).includes(mark)).toBe(true));
      const { flags, units } = CONNECTORS[index % CONNECTORS.length];
      const args = [
        tables[index].table.name,
        file,
        "--key",
        "id",
        "--server",
        lake.server.address,
        ...flags,
        ...(index < CONNECTORS.length ? [] : units),
      ];
      expect(await runCli(["mirror", ...args])).toMatchObject({ code: 0 });
    }
  };

  for (const statement of [
    "truncate t",
    insert(1),
    insert(2),
    insert(3),
    insert(4),
    "update t set v = 'first part' where id = 4",
  ])
    await postgres.sql(statement);
  await mirrorUpTo("first part");
  for (const statement of [
    "update t set v = 'updated' where id = 1",
    "update t set id = 20 where id = 2",
    "delete from t where id = 3",
    "alter table t add column note text",
    "update t set note = 'second part' where id = 4",
  ])
    await postgres.sql(statement);
  await mirrorUpTo("second part");

  for (const [index, { table, values }] of tables.entries()) {
    expect(await readFile(files[index], "utf8")).toContain("__debezium_unavailable_value");
    const rows = (await keyedRows(table)).map((row) => [...row.slice(0, values.length + 2), row.at(-1)]);
    expect(rows, `connector ${index}`).toEqual([
      [1, "updated", ...values, null],
      [4, "first part", ...values, "second part"],
      [20, "new", ...values, null],
    ]);
  }
});
