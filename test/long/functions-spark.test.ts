import { afterAll, expect, test } from "vitest";
import { DELTA_COPY, Lake, refusal } from "../support/lake.ts";
import { startSpark } from "../support/spark.ts";

const [lake, spark] = await Promise.all([Lake.start(), startSpark()]);
afterAll(() => Promise.all([lake.stop(), spark.stop()]));

const TEXTS = [null, "", "a", "a,b,,c", ",", "e\u0301😀,ü", "0aF", "00ff", "fg", " 1", "a\u0000b", "aaa"];
const SHORT_TEXTS = [null, "", ",", "aa", "😀x"];
const NUMBERS = [null, -13, -2, -1, 1, 2, 3, 12];
const DAYS = [
  null,
  "0001-03-31",
  "1582-10-10",
  "1969-12-31",
  "2020-02-29",
  "2021-01-03",
  "2024-12-30",
  "2023-01-31",
];
const rows = TEXTS.flatMap((s) => SHORT_TEXTS.flatMap((p) => NUMBERS.map((n) => [s, p, n]))).map(
  ([s, p, n], id) => [id, s, p, n, DAYS[Math.floor(id / NUMBERS.length) % DAYS.length]],
);
const source = await lake.table(DELTA_COPY, [rows], { schema: "id int, s string, p string, n int, d date" });

test.each([
  ["md5(s)", "md5(CAST(s AS binary))", "md5(NULL)", "md5(X'00ff')"],
  ["sha1(s)", "sha(CAST(s AS binary))", "sha2(s, 256)", "sha2(CAST(s AS binary), 0)"],
  [
    "hex(s)",
    "hex(CAST(s AS binary))",
    "hex(n)",
    "hex(n * 100000000000)",
    "hex(CAST(n AS tinyint))",
    "hex(0)",
    "unhex(s)",
  ],
  ["concat_ws('|', s, p)", "concat_ws('', s, n, d, n > 0, n * 1.50, NULL)", "concat_ws('-')"],
  ["concat_ws('--', array(s, p), s, array(p), array())", "concat_ws(',', if(n > 0, array(s), NULL), p)"],
  ["concat_ws('|', CAST(d AS timestamp), TIMESTAMP '2024-01-02 03:04:05.670', n / 8)"],
  [
    "lpad(s, 5, p)",
    "rpad(s, 5, p)",
    "lpad(s, 2)",
    "rpad(s, 9)",
    "lpad(s, 0, p)",
    "rpad(s, -1, p)",
    "lpad(s, NULL, p)",
  ],
  ["split_part(s, p, n)", "split_part(s, ',', n)"],
  ["nvl2(s, n, 0.5)", "nvl2(NULL, s, p)", "equal_null(s, p)"],
  [
    "quarter(d)",
    "dayofweek(d)",
    "dayofyear(d)",
    "weekofyear(d)",
    "last_day(d)",
    "add_months(d, abs(n))",
    "add_months(DATE '2024-03-31', n)",
  ],
  ["make_date(2024, abs(n) % 12 + 1, 29)", "dateadd(d, n)", "date_diff(d, DATE '2020-01-01')"],
  [
    "md5(cast(concat(coalesce(cast(id as string), '_null_'), '-', coalesce(cast(s as string), '_null_')) as string))",
  ],
])("Spark gives the same values and types for %s and its like", async (...expressions) => {
  const columns = ["id", ...expressions.map((expression, at) => `${expression} AS c${at}`)];
  const table = await lake.table(DELTA_COPY, [], { schema: "id int" });
  await lake.client.statements.append({
    table: table.name,
    rows: { source: { case: "fromTable", value: { table: source.name, columns } } },
    evolveSchema: true,
  });
  const queries = [
    `SELECT * FROM delta.\`${table.location}\``,
    `SELECT ${columns} FROM delta.\`${source.location}\``,
  ];
  const [ours, theirs] = await spark.run<unknown[]>(
    "result = [[rows(each), each.schema.simpleString()] for each in map(spark.sql, args)]",
    queries,
  );
  expect(ours).toEqual(theirs);
});

test.each(["split_part(s, ',', 0)", "make_date(2023, 2, id + 29)"])("both refuse %s", async (expression) => {
  await expect(spark.sql(`SELECT ${expression} FROM delta.\`${source.location}\``)).rejects.toThrow();
  expect((await refusal(source.update("true", { s: expression }))).reason).toBe("BAD_EXPRESSION");
});
