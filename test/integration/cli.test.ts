import { once } from "node:events";
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { type AddressInfo, connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { startEmbedded } from "../../cli/embedded.ts";
import { type CliOptions, runCli, spawnCli } from "../support/cli.ts";
import { Lake } from "../support/lake.ts";
import { python } from "../support/python.ts";
import { projectPath } from "../support/worker.ts";

const folder = await mkdtemp(join(tmpdir(), "lakegate-cli-test-"));
const scratch = join(folder, "scratch");
await mkdir(scratch);
const anyPort = "127.0.0.1:0";
const server = await startEmbedded({
  warehouse: join(folder, "warehouse"),
  listen: anyPort,
  http: anyPort,
  logLevel: "silent",
});
const defaults = { cwd: folder, env: { LAKEGATE_SERVER: server.address, TMPDIR: scratch } };
afterAll(async () => {
  await server.close();
  await rm(folder, { recursive: true });
});

/** Words are split at spaces, except inside double quotes. */
const words = (line: string) => [...line.matchAll(/"([^"]*)"|\S+/g)].map(([word, quoted]) => quoted ?? word);
const attempt = (line: string, input?: CliOptions["input"]) => runCli(words(line), { ...defaults, input });

async function lakegate(line: string, input?: CliOptions["input"]) {
  const { code, stdout, stderr } = await attempt(line, input);
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  return stdout;
}

const json = async (line: string, input?: CliOptions["input"]) =>
  JSON.parse(await lakegate(`${line} --json`, input));

async function rowsOf(name: string) {
  const { table } = await json(`describe ${name}`);
  return table.metadataLocation
    ? python.icebergRows(table.metadataLocation)
    : python.deltaRows(table.location);
}

async function listen(onConnection: Parameters<typeof createServer>[1]) {
  const listener = createServer(onConnection).listen(0, "127.0.0.1");
  await once(listener, "listening");
  return { listener, address: `127.0.0.1:${(listener.address() as AddressInfo).port}` };
}

describe.each(["delta", "iceberg"])("on %s", (format) => {
  test("a table is created, changed by every statement, and read", async () => {
    const table = `${format}.orders`;
    await writeFile(join(folder, "orders.csv"), "id,code,qty\n1,007,10\n2,008,20\n3,009,30\n");
    expect(await lakegate(`create ${table} --from orders.csv --format ${format}`)).toMatch(
      /^Created .* \(id bigint, code string, qty bigint\).*\nCommitted version 1: 3 rows inserted\.\n$/,
    );
    await lakegate(`append ${table} -`, '{"id":9007199254740993,"code":"=1"}\n');
    expect(await json(`update ${table} --set qty=qty+1 --set code='a,b' --where id=1`)).toMatchObject({
      version: "3",
      rowsUpdated: "1",
      rowsDeleted: "0",
    });
    await lakegate(`delete ${table} --where "id = 2"`);
    expect(await lakegate(`delete ${table} --where "id = 2"`)).toBe(
      "No rows changed. The table is at version 4.\n",
    );
    await lakegate(`merge ${table} - --on id`, "id,qty\n3,31\n4,40\n");
    const clauses = [
      "matched and source.op = 'd' then delete",
      "matched then update set qty = target.qty + source.qty",
      "not matched then insert",
    ].map((clause) => `--when "${clause}"`);
    expect(
      await lakegate(`merge ${table} - --on id ${clauses.join(" ")}`, "id,qty,op\n3,1,u\n4,,d\n5,50,c\n"),
    ).toBe("Committed version 6: 1 row inserted, 1 row updated, 1 row deleted.\n");
    const rows = [
      [1, "a,b", 11],
      [3, "009", 32],
      [5, null, 50],
      ["9007199254740993", "=1", null],
    ];
    expect(await rowsOf(table)).toEqual(rows);

    expect(await python.parquetRows((await attempt(`scan ${table} --output parquet`)).bytes)).toEqual(rows);
    expect(await lakegate(`scan ${table} --where id>5 --output csv`)).toBe(
      "id,code,qty\n9007199254740993,'=1,\n",
    );
    expect(await lakegate(`scan ${table} --where id>5 --json`)).toBe(
      '{"id":9007199254740993,"code":"=1","qty":null}\n',
    );
    expect(await lakegate(`scan ${table} --at-version 1 --where id=2 --columns code,qty`)).toBe(
      "code  qty\n----  ---\n008    20\n(1 row at version 1)\n",
    );
    expect((await json(`history ${table} --limit 2`)).commits).toMatchObject([
      { version: "6" },
      { version: "5" },
    ]);
    expect(await lakegate(`history ${table}`)).toMatch(
      /^version +time \(UTC\) +operation.*\n[- ]+\n +6 +\d{4}-/,
    );
  });

  test("partitions are planned and overwritten", async () => {
    const table = `${format}.days`;
    await lakegate(
      `create ${table} --format ${format} --schema "day date, n int" --partition-by day --property a.b=c=d`,
    );
    expect(await lakegate(`describe ${table}`)).toMatch(/partitioned by +day\n(.*\n)* {2}a\.b = c=d\n/);
    await lakegate(
      `append ${table} -`,
      await python.arrowBytes("day date, n int", [
        ["2026-03-01", 1],
        ["2026-03-02", 2],
      ]),
    );
    expect(await lakegate(`plan ${table} --where "day = DATE '2026-03-01'"`)).toMatch(
      /day=2026-03-01\n\(1 file at version 1\)/,
    );
    await lakegate(`overwrite ${table} - --dynamic-partitions`, "day,n\n2026-03-01,10\n");
    await lakegate(`overwrite ${table} - --where n=2`, "day,n\n2026-03-03,2\n");
    expect(await rowsOf(table)).toEqual([
      ["2026-03-01", 10],
      ["2026-03-03", 2],
    ]);
  });
});

test("a job's own file is committed once, and its status is known", async () => {
  const { table } = await json(`create jobs.files --schema "id bigint"`);
  await python.writeParquet(join(table.location, "new.parquet"), "id bigint", [[1]]);
  const request = JSON.stringify({
    table: "jobs.files",
    requestId: "job-7",
    fragments: [{ addFile: { path: "new.parquet" } }],
  });
  await writeFile(join(folder, "request.json"), request);
  expect(await lakegate("status jobs.files job-7")).toMatch(/^Not committed/);
  expect(await lakegate("commit request.json")).toBe("Committed version 1.\n");
  expect(await json("commit", request)).toMatchObject({ version: "1", replayed: true });
  expect(await json("status jobs.files job-7")).toEqual({ state: "COMMIT_STATE_COMMITTED", version: "1" });
  expect(await attempt("commit", '{"tabel":"x"}')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("tabel"),
  });
  expect(await rowsOf("jobs.files")).toEqual([[1]]);
});

test("a dropped table is registered again, and listed", async () => {
  const { table } = await json("create moving.old --from -", await python.arrowBytes("id int", [[1]]));
  await lakegate("drop moving.old");
  expect(await lakegate("tables moving")).toBe("No tables.\n");
  expect(await lakegate(`register moving.new "${table.location}"`)).toBe(
    "Registered moving.new (delta) at version 1.\n",
  );
  expect(await lakegate("tables moving")).toMatch(
    /^table +format +location\n[- ]+\nmoving\.new +delta +\S+\n$/,
  );
  expect(await rowsOf("moving.new")).toEqual([[1]]);
});

test("a conflict is explained in plain words", async () => {
  await lakegate("create race.accounts --from -", "id,n\n1,0\n2,0\n");
  const update = (id: number, writer: string) =>
    `update race.accounts --set n=n+1 --where "id = ${id}" --read-version 1 --writer ${writer}`;
  await lakegate(update(1, "billing"));
  await lakegate(update(2, "other"));
  const { code, stderr } = await attempt(update(1, "late"));
  expect(code).toBe(1);
  expect(stderr).toMatch(
    /^error: CONCURRENT_DELETE_\w+: .*\n {2}Version 2, by billing, changed or deleted a row/,
  );
  expect(JSON.parse((await attempt(`${update(1, "late")} --json`)).stderr).error).toMatchObject({
    code: "ABORTED",
    metadata: { winningVersion: "2", winningWriter: "billing" },
  });
  expect(await lakegate("conflicts race.accounts --limit 1")).toMatch(
    /late .*read version 1\n {2}Version 2, by billing/,
  );
  expect(await rowsOf("race.accounts")).toEqual([
    [1, 1],
    [2, 1],
  ]);
});

test("input larger than a message is uploaded, and scanned back", async () => {
  const write = `
    import os
    pq.write_table(pa.table({'id': range(70_000), 'v': [os.urandom(1000) for _ in range(70_000)]}), args)`;
  await python.run(write, join(folder, "large.parquet"));
  expect(await lakegate("create bulk.large --from large.parquet")).toContain("70,000 rows inserted");
  await lakegate("scan bulk.large --file back.parquet");
  const compare =
    "result = pq.read_table(args[0]).sort_by('id').to_pydict() == pq.read_table(args[1]).to_pydict()";
  expect(await python.run(compare, [join(folder, "back.parquet"), join(folder, "large.parquet")])).toBe(true);
  expect((await lakegate("scan bulk.large --limit 3 --json")).match(/\n/g)).toHaveLength(3);

  const head = spawnCli(words("scan bulk.large --output csv"), defaults);
  head.stdout.once("data", () => head.stdout.destroy());
  expect(await Promise.all([text(head.stderr), once(head, "close")])).toEqual(["", [0, null]]);
  expect(await readdir(scratch)).toEqual([]);
});

test("a write whose reply is lost is sent again, and commits once", async () => {
  await lakegate("create flaky.counter --from -", "id,n\n1,0\n");
  let lostReplies = 0;
  const { listener, address } = await listen((near) => {
    const far = connect(Number(server.address.split(":")[1]), "127.0.0.1");
    let isWriting = false;
    near.on("data", (bytes) => {
      isWriting ||= lostReplies === 0 && bytes.includes("n+1");
      far.write(bytes);
    });
    far.on("data", (bytes) => {
      // A reply that begins `version: 2`, in its gRPC frame.
      if (!isWriting || !/\0{4}.\cH\cB/s.test(bytes.toString("latin1"))) return near.write(bytes);
      lostReplies++;
      return near.destroy();
    });
    near.on("error", () => {}).on("close", () => far.destroy());
  });
  onTestFinished(() => void listener.close());
  const reply = await json(`update flaky.counter --set n=n+1 --where true --server ${address}`);
  expect({ lostReplies, ...reply }).toMatchObject({ lostReplies: 1, version: "2", replayed: true });
  expect(await rowsOf("flaky.counter")).toEqual([[1, 1]]);
});

test("bad input exits with 1, names its cause and changes nothing", async () => {
  await lakegate("create strict.items --from -", "id\n1\n");
  await python.run(
    "pq.write_table(pa.table({'at': pa.array([1], pa.timestamp('ns'))}), args)",
    join(folder, "ns.parquet"),
  );
  await writeFile(join(folder, "kept.csv"), "kept");
  for (const [line, input, cause] of [
    ["append strict.items -", "id\n2\n2.5\n", "standard input line 3, column id: bigint cannot hold"],
    ["append strict.items missing.csv", "", "missing.csv does not exist"],
    ["create strict.other --from -", "a,b\n1\n", "line 2 has 1 fields"],
    ["create fine.times --from ns.parquet", "", "SCHEMA_MISMATCH"],
    ["delete strict.items --where nope=1", "", "BAD_EXPRESSION"],
    ["scan strict.missing --file kept.csv", "", "TABLE_NOT_FOUND"],
  ]) {
    expect(await attempt(line, input)).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining(cause),
    });
  }
  expect((await json("tables strict")).tables).toHaveLength(1);
  expect(await rowsOf("strict.items")).toEqual([[1]]);
  expect(await readFile(join(folder, "kept.csv"), "utf8")).toBe("kept");
});

test.each([
  "",
  "nonsense",
  "create a.b",
  "create a.b --schema x --from y",
  "delete a.b",
  "delete a.b --where x --where y",
  "update a.b --set x --where true",
  "merge a.b f --on id --when sometimes",
  "scan a.b --at-version -1",
  "scan a.b --output xml",
  "tables --server nowhere",
])("`lakegate %s` is wrong usage", async (line) => {
  expect(await attempt(line)).toMatchObject({
    code: 2,
    stdout: "",
    stderr: expect.stringMatching(/error: |Usage: /),
  });
});

test.each(["", "\n", "[]"])("JSON Lines of %j adds nothing, and replaces nothing", async (content) => {
  const table = `empty.length_${content.length}`;
  await lakegate(`create ${table} --from -`, "id\n1\n");
  await writeFile(join(folder, "nothing.jsonl"), content);
  await lakegate(`append ${table} nothing.jsonl`);
  for (const line of [
    `overwrite ${table} nothing.jsonl`,
    `merge ${table} nothing.jsonl --on id --when "not matched by source then delete"`,
  ]) {
    const { code, stderr } = await attempt(line);
    expect(code).toBe(1);
    expect(stderr).toContain("nothing.jsonl is empty");
  }
  expect(await rowsOf(table)).toEqual([[1]]);
});

test("with no server there is a hint, and a write is not in doubt", async () => {
  const { listener, address } = await listen((socket) => socket.destroy());
  onTestFinished(() => void listener.close());
  const { code, stderr } = await attempt(`delete a.b --where true --server ${address}`);
  expect(code).toBe(1);
  expect(stderr).toContain(`No server answers at ${address}. Start one with \`lakegate serve\``);
  expect(stderr).not.toContain("may have committed");
  expect(stderr).not.toContain("Resolution note");
});

test("there is a version, and every client command has examples and a place in the manual", async () => {
  const { version } = JSON.parse(await readFile(projectPath("package.json"), "utf8"));
  expect(await lakegate("--version")).toBe(`${version}\n`);
  const names = [...(await lakegate("--help")).matchAll(/^ {2}(\w+) \[options\]/gm)].map(([, name]) => name);
  expect(names).toEqual(expect.arrayContaining(["serve", "demo", "create", "scan", "status"]));
  const manual = await readFile(projectPath("docs/cli.md"), "utf8");
  const linked = new Set([...manual.matchAll(/\]\(([\w-]+\.md)/g)].map(([, page]) => page));
  const pages = await Promise.all([...linked].map((page) => readFile(projectPath(`docs/${page}`), "utf8")));
  for (const name of names.filter((each) => each !== "serve" && each !== "rewriter")) {
    const help = await lakegate(`${name} --help`);
    expect(help).toContain(`Examples:\n  lakegate ${name}`);
    for (const [, option] of help.matchAll(/^ {2}(--[\w-]+)/gm))
      expect([manual, ...pages].join()).toContain(option);
    expect(manual).toContain(`\`${name}`);
  }
});

test("a client command loads neither DuckDB nor the server", async () => {
  const { code, stderr } = await runCli(["tables"], { env: { ...defaults.env, NODE_DEBUG: "esm" } });
  expect(code).toBe(0);
  expect(stderr).toContain("@grpc/grpc-js");
  expect(
    stderr.match(/node_modules\/(@duckdb|fastify|apache-arrow)|dist\/services\/\S+/)?.[0],
  ).toBeUndefined();
});

test("the demo aborts by partition, never by row, and leaves only a warehouse that is worth a look", async () => {
  const output = await lakegate("demo");
  expect(output).toMatch(/^partition +40 +[1-9]\d* /m);
  expect(output).toMatch(/^row +40 +0 /m);
  expect(output).toMatch(/by writer-1, changed or deleted a row/);
  const [, warehouse] = /lakegate serve --warehouse (\S+)/.exec(output);
  expect(await readdir(scratch)).toEqual([basename(warehouse)]);
  const left = await Lake.start({ warehouse });
  const { insight } = left.client;
  const { rivalries } = await insight.getActivity({ table: "shop.orders" });
  const tables = ["web.clicks", "finance.invoices", "shop.stock"];
  const healths = await Promise.all(tables.map((table) => insight.getTableHealth({ table })));
  await left.stop();
  await rm(warehouse, { recursive: true });
  expect(rivalries[0]).toMatchObject({ loser: "refunds", winner: "billing" });
  expect(healths.map(({ step }) => step)).toEqual(["optimize", "optimize", "vacuum"]);
});
