import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { tableFromArrays } from "apache-arrow";
import { afterAll, expect, test } from "vitest";
import { Lakegate } from "../../clients/typescript/index.ts";
import { runCli } from "../support/cli.ts";
import { temporaryFolder } from "../support/iceberg.ts";
import { DELTA_COPY, ICEBERG_COPY, Lake } from "../support/lake.ts";
import { SOLE_WRITER } from "../support/transactions.ts";

const lake = await Lake.start();
const client = new Lakegate(lake.server.address);
afterAll(async () => {
  client.close();
  await lake.stop();
});

const run = (args: string[], input?: string) =>
  runCli(args, { input, env: { LAKEGATE_SERVER: lake.server.address } });
const pair = async () => [
  await lake.table(DELTA_COPY, [[[1, "a"]]], { properties: SOLE_WRITER }),
  await lake.table(ICEBERG_COPY, [[[1, "a"]]]),
];

test("a body reads its own statements and files, and a stream of its rows is read once", async () => {
  const actual = await lake.table(DELTA_COPY, [[[1, "a"]]]);
  const table = await client.table(actual.name);
  const long = randomBytes(1_500_000).toString("hex");
  async function* stream() {
    yield* tableFromArrays({ id: [2n], v: [long] }).batches;
  }
  const result = await table.transaction(async (transaction) => {
    transaction.append(stream());
    const seen = [await transaction.rows({ where: "id > 1", columns: ["id"] })];
    transaction.addFile(await actual.writeFile([[3, "c"]]));
    transaction.update({ where: "true", set: { v: "cast(length(v) AS string)" } });
    return [...seen, await transaction.rows({ where: "id = 3" })];
  });
  expect(result).toMatchObject({ version: 2n, value: [[{ id: 2n }], [{ id: 3n, v: "1" }]] });
  expect(await actual.rows()).toEqual([
    [1, "1"],
    [2, "3000000"],
    [3, "1"],
  ]);
});

test("a body may fill its rows again, but not its file", async () => {
  const actual = await lake.table(DELTA_COPY);
  const table = await client.table(actual.name);
  await table.transaction((transaction) => {
    const rows = [{ id: 0 }];
    for (rows[0].id of [1, 2]) transaction.append(rows);
  });
  const rewrite = async (transaction) => {
    for (const rows of [[[3, "c"]], [[4, "longer"]]])
      transaction.append({ file: join(actual.location, await actual.writeFile(rows, "rows.parquet")) });
  };
  await expect(table.transaction(rewrite)).rejects.toThrow("was changed");
  expect(await actual.rows()).toEqual([
    [1, null],
    [2, null],
  ]);
});

test("a body on two tables runs again when a row that it read in either has changed, and once for its id", async () => {
  const [a, b] = await pair();
  const rivals = ["'b'"];
  const move = async (from, to) => {
    const rows = await from.rows({ where: "id = 1" });
    for (const v of rivals.splice(0)) await a.update("id = 1", { v });
    to.append(rows);
    from.delete({ where: "id = 1" });
    return [(await from.rows()).length, (await to.rows()).length];
  };
  const tables = [a.name, await client.table(b.name)];
  const versions = [4n, 2n];
  expect(await client.transaction(tables, move, { requestId: "r" })).toEqual({
    value: [0, 2],
    version: 4n,
    versions,
    replayed: false,
    attempts: 2,
  });
  expect(await client.transaction(tables, move, { requestId: "r" })).toMatchObject({
    versions,
    replayed: true,
    attempts: 0,
  });
  expect([await a.rows(), await b.rows(), await client.getVersions(tables)]).toEqual([
    [],
    [
      [1, "a"],
      [1, "b"],
    ],
    versions,
  ]);
  await expect(client.transaction([a.name, a.name], move)).rejects.toThrow("each once");
});

test("transact keeps the order of statements across tables", async () => {
  const [a, b] = await pair();
  const reply = await client.transact([
    { table: a.name, kind: "append", rows: [{ id: 2, v: "b" }] },
    { table: b.name, kind: "overwrite", rows: { fromTable: a.name } },
    { table: a.name, kind: "delete", where: "id = 1" },
  ]);
  expect(reply.tables).toMatchObject([
    { table: a.name, rowsInserted: 1n, rowsDeleted: 1n },
    { table: b.name, rowsInserted: 2n },
  ]);
  expect([await a.rows(), await b.rows()]).toEqual([
    [[2, "b"]],
    [
      [1, "a"],
      [2, "b"],
    ],
  ]);
});

test("the command previews and runs a transaction from a file, with rows in it and beside it", async () => {
  const [a, b] = await pair();
  const folder = await temporaryFolder();
  const path = join(folder, "move.json");
  await writeFile(join(folder, "more.csv"), "ID;v\r\n3;c\r\n");
  await writeFile(
    path,
    `{ "requestId": "r", "tables": [
      { "table": "${a.name}", "readVersion": 1, "steps": [
        { "append": { "rows": [{ "id": 9007199254740993, "v": "b" }] } }, { "delete": { "where": "id = 1" } }] },
      { "table": "${b.name}", "steps": [{ "merge": { "rows": { "file": "more.csv" }, "on": ["id"] } }] }] }`,
  );
  expect((await run(["transact", path, "--preview", a.name])).stdout).toMatch(
    /9007199254740993 +b\n\(1 row, not committed\)/,
  );
  expect((await run(["transact", path])).stdout).toBe(
    `${a.name}: Committed version 3: 1 row inserted, 1 row deleted.\n${b.name}: Committed version 2: 1 row inserted.\n`,
  );
  expect(JSON.parse((await run(["transact", path, "--json"])).stdout).replayed).toBe(true);
  expect((await run(["versions", a.name, b.name])).stdout).toMatch(new RegExp(`${a.name} +3\\n${b.name} +2`));
  expect([(await a.rows()).map(([, v]) => v), await b.rows()]).toEqual([
    ["b"],
    [
      [1, "a"],
      [3, "c"],
    ],
  ]);
  await run(["transact"], `{"tables": [{"table": "${a.name}", "steps": [{"overwrite": {"rows": []}}]}]}`);
  expect(await a.rows()).toEqual([]);
  expect((await run(["transact"], '{"tables": [{"step": []}]}')).stderr).toMatch(
    /standard input is not a transaction.*"step"/,
  );
});
