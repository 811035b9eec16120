import { afterAll, expect, test } from "vitest";
import { Lakegate } from "../../clients/typescript/index.ts";
import { runCli } from "../support/cli.ts";
import { read } from "../support/input.ts";
import { DELTA_COPY, Lake } from "../support/lake.ts";
import { python } from "../support/python.ts";

const lake = await Lake.start();
const client = new Lakegate(lake.server.address);
afterAll(async () => {
  client.close();
  await lake.stop();
});

const schema = "id bigint, v variant, s struct<all: array<variant>>";

test("the client takes a string as JSON text, and makes JSON of any other value", async () => {
  const table = await client.table((await lake.table(DELTA_COPY, [], { schema })).name);
  await table.append([
    {
      id: 1,
      v: {
        big: 2n ** 70n,
        gone: undefined,
        at: new Date(0),
        list: [1.5, "x", null],
        map: new Map([["", true]]),
      },
    },
    { id: 2, v: "null", s: { all: [7, '"text"', null, {}] } },
  ]);
  const rows = await table.rows();
  expect(rows.toSorted((left, right) => Number(left.id) - Number(right.id))).toEqual([
    {
      id: 1n,
      v: `{"at":"1970-01-01T00:00:00.000Z","big":${2n ** 70n},"list":[1.5,"x",null],"map":{"":true}}`,
      s: null,
    },
    { id: 2n, v: "null", s: { all: ["7", '"text"', null, "{}"] } },
  ]);
  await expect(table.append([{ v: [Number.NaN] }])).rejects.toThrow("Column v (variant) cannot hold NaN");
  await expect(table.append([{ v: { bytes: Buffer.from("x") } }])).rejects.toThrow("cannot hold a Buffer");
});

test("Arrow's values of other types become variants of those types", async () => {
  const table = await lake.table(DELTA_COPY, [], { schema });
  const given =
    "id bigint, v struct<d: date, n: decimal(5,2), m: map<string, array<string>>>, s struct<all: array<double>>";
  const value = await python.arrowBytes(given, [
    [1, { d: "2020-01-02", n: "1.50", m: [["\ufeffk", ["x", null]]] }, { all: [0.5] }],
  ]);
  await lake.client.statements.append({ table: table.name, rows: { source: { case: "arrowIpc", value } } });
  expect(await table.scan()).toEqual([
    [1, '{"d":"2020-01-02","m":{"\ufeffk":["x",null]},"n":1.50}', { all: ["0.5E0"] }],
  ]);
  expect(
    await table.scan({ columns: ["v:d::timestamp_ntz", "v:m"], where: "year(v:d::date) = 2020" }),
  ).toEqual([["2020-01-02T00:00:00.000000", '{"\ufeffk":["x",null]}']]);
});

test("the command line reads variants from JSON Lines and CSV, and prints them as JSON", async () => {
  const { name } = await lake.table(DELTA_COPY, [], { schema });
  const cli = async (args: string[], input = "") => {
    const { stdout, stderr, code } = await runCli([...args, "--server", lake.server.address], { input });
    expect([code, code === 0 ? "" : stderr]).toEqual([0, ""]);
    return stdout;
  };
  const lines = [
    '{"id":1,"v":{"__proto__":[1.10,12345678901234567890123],"a":"N/A"},"s":{"all":["NULL",{}]}}',
    '{"id":2,"v":"null","s":null}',
  ];
  await cli(["append", name, "-"], lines.join("\n"));
  expect((await cli(["scan", name, "--output", "jsonl"])).trim().split("\n")).toEqual(lines);
  const csv = await cli(["scan", name, "--output", "csv"]);
  expect(csv.split("\n")[2]).toBe('2,"""null""",');
  expect(await read(schema, csv)).toEqual(await read(schema, lines.join("\n")));
});

test("in CSV, null is a variant null and nothing is NULL; what is not JSON is refused with its line", async () => {
  const rows = await read("id int, v variant", "id,v\n1,null\n2,\n");
  expect(rows.map(([, v]) => v !== null)).toEqual([true, false]);
  await expect(read("id int, v variant", "id,v\n1,1\n2,plain\n")).rejects.toThrow(
    "line 3, column v: not JSON",
  );
});
