import { once } from "node:events";
import { readdir, writeFile } from "node:fs/promises";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Page } from "playwright-core";
import { afterAll, afterEach, expect, onTestFinished, test } from "vitest";
import { RedirectState } from "../../clients/typescript/index.ts";
import { Holder } from "../integration/writer-support.ts";
import { eventually, hold, rowsOf, startBrowser, textOf } from "../support/browser.ts";
import { spawnCli } from "../support/cli.ts";
import { Faults, fails, task } from "../support/faults.ts";
import { bearer, clientOf } from "../support/headers.ts";
import { DELTA_COPY, DELTA_VECTORS, ICEBERG_COPY, Lake, refusal } from "../support/lake.ts";
import { alter, range, restore } from "../support/lifecycle.ts";
import { temporaryFolder } from "../support/processes.ts";

const open = await startBrowser();
const faults = new Faults();
const lake = await Lake.start({ logLevel: "silent" }, faults.seams);
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const urlOf = ({ server }: Lake, hash = "") => `http://${server.httpAddress}/#/${hash}`;
const openTable = (table, tab = "") => open(urlOf(table.lake, `tables/${table.name}/${tab}`));
const card = (page: Page, name: string) => page.getByRole("region", { name, exact: true });
const press = (within, name: string | RegExp) => within.getByRole("button", { name, exact: true }).click();
const follow = (within, name: string | RegExp) => within.getByRole("link", { name, exact: true }).click();
const anything = expect.any(String);

test("tables are searched, paged and opened by keyboard alone, and each view has its link", async () => {
  const own = await Lake.start();
  onTestFinished(() => own.stop());
  const page = await open(urlOf(own));
  await textOf(card(page, "Tables")).toContain("There are no tables");

  await Promise.all(
    range(26, 10).map((index) =>
      own.client.tables.createTable({ table: `idle.t${index}`, schema: "id int" }),
    ),
  );
  const worn = await own.table(DELTA_VECTORS, [
    [
      [1, "a"],
      [2, "b"],
    ],
  ]);
  await worn.delete("id = 1");
  await page.reload();
  await rowsOf(card(page, "Tables")).toHaveLength(25);
  await follow(page, "Next page");
  await rowsOf(card(page, "Tables")).toEqual([
    ["idle.t35", "Delta", "Healthy", "0", "0 B", "0", "0", "0", "0 B", "0", "0"],
    [worn.name, "Delta", "Needs optimize", "1", anything, "1", "1", "1", "0 B", "2", "0"],
  ]);
  await follow(page, "In need of care");
  await rowsOf(card(page, "Tables")).toEqual([expect.arrayContaining([worn.name])]);
  await follow(page, "All");

  // Enter waits for what was typed, and so never leads to a table of the list before.
  await rowsOf(card(page, "Tables")).toHaveLength(25);
  const searching = await hold(page, "ListTables");
  await page.keyboard.type("/T3\n");
  await eventually(() => searching.calls).toContainEqual(expect.objectContaining({ search: "T3" }));
  searching.release();
  await textOf(page.locator(":focus")).toBe("idle.t30");
  await rowsOf(card(page, "Tables")).toHaveLength(6);
  await rowsOf(card(await open(page.url()), "Tables")).toHaveLength(6);
  for (const key of ["j", "j", "k", "Enter"]) await page.keyboard.press(key);
  await textOf(page.getByRole("heading", { level: 1 })).toBe("idle.t31");
  for (const [key, text] of [
    ["2", "No conflicts"],
    ["4", "Version 0 has no rows"],
    ["5", "id int"],
    ["6", "no two-phase writers"],
    ["w", "Nothing is running"],
  ]) {
    await page.keyboard.press(key);
    await textOf(page.getByRole("main")).toContain(text);
  }
  await page.goBack();
  await eventually(() => page.title()).toBe("Writers of idle.t31 · Lakegate");
  await page.keyboard.press("?");
  await textOf(page.getByRole("dialog")).toContain("Next and previous row");
  await page.keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });

  // A search for those in need of care ends when it is left, so the next page does not wait for it.
  await page.reload();
  const examining = await hold(page, "GetTableHealth");
  await page.goto(urlOf(own, "?care"));
  await eventually(() => examining.calls).toHaveLength(2);
  await page.goto(urlOf(own, "?search=t35"));
  await rowsOf(card(page, "Tables")).toHaveLength(1);
  examining.release();
  await textOf(card(page, "Tables")).toContain("Healthy");
  expect(examining.calls).toHaveLength(3);
});

test("a conflict shows who lost to whom, the predicate, the row and the remedy, after a restart too", async () => {
  const table = await lake.table(ICEBERG_COPY, [
    [
      [1, "a"],
      [2, "b"],
      [3, "c"],
    ],
  ]);
  await table.update("id < 3", { v: "'paid'" }, { writer: "billing" });
  for (const [writer, id] of [
    ["refunds", 1],
    ["refunds", 1],
    ["audit", 2],
  ])
    await refusal(table.delete(`id = ${id}`, { readVersion: 1n, writer }));
  await table.delete("id = 3", { readVersion: 1n });

  const page = await openTable(table);
  await textOf(card(page, "Activity")).toMatch(/Commits 3 Conflicts 3 Conflicts avoided 1$/);
  const redPixels = (canvas: HTMLCanvasElement) =>
    new Uint32Array(
      canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer,
    ).filter((pixel) => pixel === 0xff2f37c8).length;
  await eventually(() =>
    page.getByRole("img", { name: /^Conflicts over time/ }).evaluate(redPixels),
  ).toBeGreaterThan(50);
  await rowsOf(card(page, "Who lost to whom")).toEqual([
    ["refunds lost to billing", "2", anything],
    ["audit lost to billing", "1", anything],
  ]);
  await follow(page, "audit lost to billing");
  await rowsOf(card(page, "Conflicts")).toEqual([[anything, "audit", "billing", "id = 2"]]);
  await textOf(card(page, "What happened")).toMatch(
    /In version 2, billing changed .* id = 2 Row \{"id":2,"v":"b"\} What to do Both writers/,
  );
  await follow(page, "to this conflict");
  await page.waitForURL(/\?id=/);
  const { hash } = new URL(page.url());

  await lake.restart();
  const shared = await open(urlOf(lake, hash.slice(2)));
  await textOf(card(shared, "What happened")).toMatch(/Predicate id = \? .* Row \{"id":2,"v":"b"\}/);
  await follow(card(shared, "What happened"), "version 2");
  await rowsOf(card(shared, "History")).toEqual([
    ["2", anything, "update", "billing", "", "2", "", "+1 −1", anything],
    ["1", anything, "append", "unnamed", "3", "", "", "+1 −0", anything],
  ]);
  await follow(card(shared, "History"), "2");
  await rowsOf(card(shared, "Changed rows")).toEqual(
    expect.arrayContaining([
      ["delete", "2", "b"],
      ["insert", "2", "paid"],
    ]),
  );
});

test("each action shows its dry run, and changes the table only once it is confirmed", async () => {
  const table = await lake.table(DELTA_COPY, [[[1, "a"]], [[2, "a"]], [[3, "b"]], [[4, "b"]]], {
    partitionBy: ["v"],
  });
  const page = await openTable(table);
  const dialog = page.getByRole("dialog");
  const dryRun = card(page, "Dry run");

  await press(page, "Optimize…");
  await textOf(dryRun).toMatch(/would rewrite 4 files .* as about 2 files/);
  await press(dialog, "Cancel");
  expect(await table.version()).toBe(4n);
  await press(page, "Optimize…");
  const bin = faults.pause(task("rewrite"));
  await press(dialog, "Optimize");
  await textOf(dialog).toContain("1 of 2 bins rewritten");
  await rowsOf(card(await open(urlOf(lake, "work")), "Running work")).toEqual([
    [table.name, "Optimize", "", anything, "1 of 2 bins rewritten"],
  ]);
  bin.resume();
  await textOf(dialog).toMatch(/Rewrote 4 files .* as 2 files/);
  await press(dialog, "Close");
  await textOf(card(page, "Health")).toContain("No step would help");

  await follow(page, "History");
  await press(page, "Revert version 2");
  await textOf(dryRun).toContain("bring back 0 rows and take away 1 row");
  expect(await table.rows()).toHaveLength(4);
  await press(dialog, "Revert");
  await textOf(dialog).toContain("at version 7");
  expect(await table.rows()).toEqual([
    [1, "a"],
    [3, "b"],
    [4, "b"],
  ]);
  await press(dialog, "Close");
  await press(page, "Revert version 2");
  await textOf(dryRun).toContain("cannot be reverted");
  expect(await dialog.getByRole("button", { name: "Revert" }).isDisabled()).toBe(true);
  await page.keyboard.press("Escape");

  await press(page, "Restore version 2");
  await textOf(dryRun).toContain("from 3 to 2 rows");
  expect(await table.version()).toBe(7n);
  await press(dialog, "Restore");
  await textOf(dialog).toContain("Version 8 is the table as it was at version 2");
  expect(await table.rows()).toEqual([
    [1, "a"],
    [2, "a"],
  ]);
  await press(dialog, "Close");

  await follow(page, "Overview");
  await press(page, "Vacuum…");
  await textOf(dryRun).toContain("nothing to do");
  await dialog.getByRole("combobox").selectOption("only the newest version");
  await textOf(dryRun).toContain("under the table's own");
  await dialog.getByRole("checkbox").check();
  await textOf(dryRun).toContain("would delete 5 files");
  expect(await table.filesOnDisk()).toHaveLength(7);
  await press(dialog, "Vacuum");
  await textOf(dialog).toContain("Deleted 5 files");
  expect([(await table.filesOnDisk()).length, await table.rows()]).toEqual([
    2,
    [
      [1, "a"],
      [2, "a"],
    ],
  ]);
});

test("an action that would now do more than its dry run showed shows that, and asks again", async () => {
  const table = await lake.table(DELTA_COPY, [[[1, "a"]], [[2, "b"]]]);
  await alter(table, [{ addColumn: { definition: "w string" } }]);
  const page = await openTable(table, "history");
  const dialog = page.getByRole("dialog");
  const dryRun = card(page, "Dry run");

  await press(page, "Restore version 1");
  await dialog.getByRole("checkbox").check();
  await textOf(dryRun).toContain("from 2 to 1 row");
  await textOf(dryRun).toMatch(/columns have changed .* id bigint, v string$/);
  const job = await Holder.open(table, [], "stream");
  await job.write(1, [[3, "c"]]);
  await press(dialog, "Restore");
  await textOf(dialog).toMatch(/has changed.* from 3 to 1 row.* fence these writers: stream/);
  expect(await table.version()).toBe(4n);

  // Whoever cancels while it looks again has confirmed nothing.
  await press(dialog, "Cancel");
  await press(page, "Restore version 2");
  await dialog.getByRole("checkbox").check();
  await textOf(dryRun).toContain("from 3 to 2 rows");
  const restoring = await hold(page, "Restore");
  await press(dialog, "Restore");
  await textOf(dryRun).toContain("Working out");
  await press(dialog, "Cancel");
  restoring.release();

  await follow(page, "Overview");
  await table.delete("id = 1");
  await press(page, "Vacuum…");
  await dialog.getByRole("combobox").selectOption("only the newest version");
  await dialog.getByRole("checkbox").check();
  await textOf(dryRun).toContain("would delete 1 file");
  await table.delete("id = 2");
  await press(dialog, "Vacuum");
  await textOf(dialog).toMatch(/has changed.* would delete 2 files/);
  expect(await table.filesOnDisk()).toHaveLength(3);
  await press(dialog, "Vacuum");
  await textOf(dialog).toContain("Deleted 2 files");
  expect(restoring.calls).toMatchObject([{ dryRun: true }]);
  expect(await table.rows()).toEqual([[3, "c", null]]);
});

test("history shows no count that was not recorded, not even a zero", async () => {
  const table = await lake.table(DELTA_VECTORS, [range(2).map((id) => [id, "a"])]);
  await table.delete("id = 1");
  // It only takes a deletion vector away, so no file comes or goes.
  await restore(table, { version: 1n });
  await alter(table, [{ addColumn: { definition: "w string" } }]);
  const counts = (version: string, ...rows: string[]) => [
    version,
    ...Array(3).fill(anything),
    ...rows,
    anything,
    anything,
  ];
  await rowsOf(card(await openTable(table, "history"), "History")).toEqual([
    counts("4", "", "", ""),
    counts("3", "?", "?", "?"),
    counts("2", "", "", "1"),
    counts("1", "2", "", ""),
    counts("0", "", "", ""),
  ]);
});

test("what is out of date is asked for again, or marked, and never passes for new", async () => {
  const table = await lake.table(DELTA_COPY, [[[1, "a"]]]);
  const page = await openTable(table, "rows");
  await rowsOf(card(page, "Rows")).toEqual([["1", "a"]]);
  await table.update("id = 1", { v: "'b'" }, { writer: "winner" });
  await press(page, "Show");
  await rowsOf(card(page, "Rows")).toEqual([["1", "b"]]);

  const loser = "a&b=c #%2F+/?é";
  for (const writer of [loser, ""]) await refusal(table.delete("id = 1", { readVersion: 1n, writer }));
  await follow(page, "Conflicts");
  await rowsOf(card(page, "Conflicts")).toHaveLength(2);
  const listing = await hold(page, "ListConflicts");
  await follow(page, `${loser} lost to winner`);
  await card(page, "Conflicts").locator("[aria-busy=true]").waitFor();
  listing.release();
  await rowsOf(card(page, "Conflicts")).toEqual([[anything, loser, "winner", "id = 1"]]);
  await follow(page, "unnamed lost to winner");
  await rowsOf(card(page, "Conflicts")).toEqual([[anything, "unnamed", "winner", "id = 1"]]);

  // If the caller's rights cannot be learnt, the server still decides.
  await page.route("**/GetCaller", (route) => route.abort());
  await follow(page, "History");
  await press(page, "Revert version 2");
  await press(page.getByRole("dialog"), "Revert");
  await textOf(page.getByRole("dialog")).toContain("at version 3");
  await press(page, "Close");
  const sampling = await hold(page, "SampleRows");
  await follow(page, "Rows");
  await textOf(card(page, "Rows")).toContain("Loading");
  sampling.release();
  await rowsOf(card(page, "Rows")).toEqual([["1", "a"]]);

  const destination = `${table.location}-moved`;
  await lake.client.tables.setRedirect({
    table: table.name,
    state: RedirectState.ENABLE_IN_PROGRESS,
    destination,
  });
  await textOf((await openTable(table, "schema")).getByRole("main")).toContain(
    `Frozen for a redirect to ${destination}`,
  );
});

test("markup in a row, a column, a property, a writer or an error stays text", async () => {
  const markup = "<b id=made>bold</b>";
  const table = await lake.table(DELTA_COPY, [[[1, markup]]], {
    properties: { note: markup, "delta.columnMapping.mode": "name" },
  });
  const job = await Holder.open(table, [], "stream");
  await job.write(1, [[2, markup]], { state: markup });
  await job.prepare(2, { state: "next" });
  await refusal(table.delete(`v = '${markup}'`, { readVersion: 1n, writer: markup }));
  await table.append([], {
    evolveSchema: true,
    writer: markup,
    rows: await table.input([[3, "c", "d"]], `id bigint, v string, \`${markup}\` string`),
  });
  const page = await openTable(table);
  for (const tab of ["Overview", "Conflicts", "History", "Schema", "Writers", "Rows"]) {
    await follow(page, tab);
    await page
      .getByRole("link", { name: tab, exact: true })
      .and(page.locator("[aria-current=page]"))
      .waitFor();
    await textOf(page.getByRole("main")).toContain(markup);
    expect(await page.locator("#made").count()).toBe(0);
    if (tab !== "Writers") continue;
    await rowsOf(card(page, "Two-phase writers")).toEqual([
      ["stream", "stream", markup, "1", "2", anything, expect.stringMatching(/^\d+ s$/), "1"],
    ]);
    await rowsOf(card(page, "Prepared epochs")).toEqual([["stream", "2", "next", "", "–", anything]]);
  }
  await page.getByLabel("Condition").fill("`<i id=made>` = 1");
  await page.keyboard.press("Enter");
  await textOf(page.getByRole("alert")).toMatch(/BAD_EXPRESSION .*<i id=made>/);
  expect(await page.locator("#made").count()).toBe(0);
});

test("a table's name may be long and of any script, and leaves room for its health", async () => {
  const table = `Ünï-1.日本_${"x".repeat(180)}`;
  await lake.client.tables.createTable({ table, schema: "id int" });
  const page = await open(urlOf(lake, "?search=日本"));
  const { x, width } = await page.getByText("Healthy").boundingBox();
  expect(x + width).toBeLessThan(page.viewportSize().width);
  await follow(page, table);
  await follow(page, "Schema");
  await rowsOf(card(page, "Columns")).toEqual([["id", "int", ""]]);
});

test("a page says that it is loading, why it failed, and when the server has gone", async () => {
  const own = await Lake.start({ logLevel: "silent" }, faults.seams);
  const table = await own.table(DELTA_COPY, [[[1, null]]]);
  const sampling = faults.pause(task("sample"));
  const page = await openTable(table, "rows");
  await textOf(card(page, "Rows")).toContain("Loading…");
  sampling.resume();
  await rowsOf(card(page, "Rows")).toEqual([["1", "NULL"]]);

  faults.on(task("sample"), fails);
  await page.reload();
  await textOf(page.getByRole("alert")).toContain("STORAGE_UNAVAILABLE an injected fault");
  await press(page, "Try again");
  await rowsOf(card(page, "Rows")).toEqual([["1", "NULL"]]);
  for (const [hash, text] of [
    ["tables/no.such", "Not found TABLE_NOT_FOUND"],
    ["tables/%E0%A4", "is not a table name"],
    ["elsewhere", "no such page"],
    ["work", "Nothing is running"],
  ]) {
    await page.goto(urlOf(own, hash));
    await textOf(page.getByRole("main")).toContain(text);
  }
  await own.stop();
  await textOf(page.getByRole("alert")).toContain("does not answer");
});

test("a token signs in, and each caller sees and may do what the API allows", async () => {
  const folder = await temporaryFolder();
  const grants = { root: { admin: ["*"] }, reader: { read: ["shop.*"] }, writer: { write: ["shop.*"] } };
  const tokenOf = (principal: string) => `secret-token-of-${principal}`;
  const allow = (principals: string[]) =>
    writeFile(
      join(folder, "auth.json"),
      JSON.stringify({
        tokens: principals.map((principal) => ({
          principal,
          token: tokenOf(principal),
          ...grants[principal],
        })),
      }),
    );
  await allow(Object.keys(grants));
  const secured = await Lake.start({ authFile: join(folder, "auth.json"), logLevel: "silent" });
  onTestFinished(() => secured.stop());
  const root = clientOf(secured.server, bearer(tokenOf("root")));
  const rows = await (await lake.table(DELTA_COPY)).input([[1, "private"]]);
  for (const table of ["shop.orders", "staff.pay"]) {
    await root.tables.createTable({ table, schema: "id bigint, v string" });
    await root.statements.append({ table, rows });
    await refusal(root.statements.delete({ table, where: "id = 1", readVersion: 0n }));
  }

  // A proxy that serves it under a path, and changes the Host header.
  const proxy = createServer((incoming, outgoing) => {
    const { httpAddress: host } = secured.server;
    const options = { method: incoming.method, headers: { ...incoming.headers, host }, agent: false };
    const onward = request(`http://${host}${incoming.url.replace(/^\/lake\//, "/")}`, options, (reply) =>
      reply.pipe(
        outgoing.writeHead(incoming.url.startsWith("/lake/") ? reply.statusCode : 404, reply.headers),
      ),
    );
    incoming.pipe(onward).on("error", () => outgoing.destroy());
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  onTestFinished(() => void proxy.close());
  const proxied = (hash: string) => `http://127.0.0.1:${proxy.address().port}/lake/#/${hash}`;

  const page = await open(proxied("tables/shop.orders/conflicts"));
  const signIn = async (principal: string) => {
    await page.getByLabel("Token").fill(tokenOf(principal));
    await page.keyboard.press("Enter");
  };
  await signIn("stranger");
  await textOf(page.getByRole("alert")).toContain("the token is not known");
  await signIn("reader");
  await textOf(card(page, "What happened")).toContain("private");
  expect([
    page.url(),
    await page.context().cookies(),
    await page.evaluate(() => localStorage.length),
  ]).toEqual([proxied("tables/shop.orders/conflicts"), [], 0]);
  await follow(page, "Overview");
  await page.getByTitle("That takes the admin right").and(page.locator(":disabled")).waitFor();
  await page.getByTitle("That takes the write right").and(page.locator(":disabled")).waitFor();
  await follow(page, "Tables");
  await rowsOf(card(page, "Tables")).toEqual([expect.arrayContaining(["shop.orders"])]);

  await press(page, "Sign out");
  const replies: Promise<string>[] = [];
  page.on("response", (reply) => replies.push(reply.text().catch(() => "")));
  await signIn("writer");
  await textOf(card(page, "Tables")).toContain("There are no tables that you may read");
  for (const tab of ["conflicts", "rows"]) {
    await page.goto(proxied(`tables/shop.orders/${tab}`));
    await textOf(page.getByRole("main")).toMatch(/writer has no read right on shop.orders Try again$/);
  }
  expect((await Promise.all(replies)).join()).not.toContain("private");

  await page.goto(proxied("work"));
  await textOf(page.getByRole("main")).toContain("Nothing is running");
  await allow(["root"]);
  await page.getByRole("heading", { name: "Sign in to Lakegate" }).waitFor();
});

test("the demo serves its own console, and leaves nothing when it is ended", async () => {
  const scratch = await temporaryFolder();
  const demo = spawnCli(["demo", "--serve", "--json", "--format", "iceberg"], { env: { TMPDIR: scratch } });
  const ended = once(demo, "close");
  onTestFinished(() => void demo.kill());
  const [line] = await once(createInterface(demo.stdout), "line");
  const told = JSON.parse(line);
  expect(told.races).toMatchObject([{ aborts: 140 }, { aborts: 0 }]);
  const page = await open(told.console, { colorScheme: "dark" });
  await follow(page, "shop.orders");
  await follow(page, "refunds lost to billing");
  await textOf(card(page, "What happened")).toMatch(/id = 280 AND total > 5 Row \{"id":280,/);
  demo.kill("SIGINT");
  expect([await ended, await readdir(scratch)]).toEqual([[0, null], []]);
});
