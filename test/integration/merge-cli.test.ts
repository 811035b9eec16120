import { afterAll, expect, test } from "vitest";
import { Lakegate } from "../../clients/typescript/index.ts";
import { runCli } from "../support/cli.ts";
import { DELTA_COPY, ICEBERG_COPY, Lake } from "../support/lake.ts";

const lake = await Lake.start();
afterAll(() => lake.stop());

const run = (args: string[], input?: string) =>
  runCli(args, { input, env: { LAKEGATE_SERVER: lake.server.address } });

test("merge takes rows from a table, NULL keys and a condition", async () => {
  const source = await lake.table(ICEBERG_COPY, [
    [
      [null, "b"],
      [2, "c"],
    ],
  ]);
  const version = await source.version();
  await source.delete("true");
  const table = await lake.table(DELTA_COPY, [
    [
      [null, "a"],
      [1, "a"],
    ],
  ]);
  const from = ["--from-table", source.name, "--from-version", String(version), "--from-where", "v = 'b'"];
  const columns = ["--from-columns", "id, concat_ws('-', v, v) AS v"];
  const merge = ["merge", table.name];
  expect((await run([...merge, ...from, ...columns, "--on", "id", "--null-safe-keys"])).stdout).toContain(
    ": 1 row updated.",
  );
  expect((await run([...merge, "-", "--on-condition", "target.id = old"], "old,id,v\n1,3,d\n")).stderr).toBe(
    "",
  );
  expect(await table.rows()).toEqual([
    [null, "b-b"],
    [3, "d"],
  ]);
});

test.each([
  ["append a.b", "give a file, or --from-table"],
  ["append a.b f --from-table a.c", "not both"],
  ["overwrite a.b f --from-where true", "go with --from-table"],
  ["merge a.b f", "give --on, or --on-condition"],
])("%s is wrong usage", async (line, message) => {
  expect(await run(line.split(" "))).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});

test("the client takes the same, and refuses a mistyped option of a table's rows", async () => {
  const [source, made] = [
    await lake.table(ICEBERG_COPY, [
      [
        [null, "b"],
        [2, "c"],
      ],
    ]),
    await lake.table(DELTA_COPY, [[[null, "a"]]]),
  ];
  const client = new Lakegate(lake.server.address);
  const table = await client.table(made.name);
  await table.merge({ fromTable: source.name, where: "v = 'b'" }, { on: ["id"], nullSafeKeys: true });
  await expect(table.append({ fromTable: source.name, filter: "false" })).rejects.toThrow(
    "Unknown option filter",
  );
  client.close();
  expect(await made.rows()).toEqual([[null, "b"]]);
});
