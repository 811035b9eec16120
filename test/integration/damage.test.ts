import { randomUUID } from "node:crypto";
import { mkdir, readdir, readFile, rm, stat, symlink, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { timestampNow } from "@bufbuild/protobuf/wkt";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { CommitState } from "../../clients/typescript/index.ts";
import { sleep, systemEnvironment } from "../../lib/environment.ts";
import { Faults, fails, PUBLISH } from "../support/faults.ts";
import {
  DELTA_COPY,
  fragment,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  Lake,
  refusal,
  type TestTable,
} from "../support/lake.ts";
import { alter, NOTHING_OLD, vacuum } from "../support/lifecycle.ts";
import { restClient } from "../support/rest-catalog.ts";
import { filesIn, Holder } from "./writer-support.ts";

const faults = new Faults();
let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start({ logLevel: "silent" }, faults.seams);
});
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const [A, B, C] = [
  [1, "a"],
  [2, "b"],
  [3, "c"],
];
const cutShort = async (path: string) => truncate(path, Math.floor((await stat(path)).size / 2));
const cutLastIn = async (folder: string) => cutShort(join(folder, (await readdir(folder)).sort().at(-1)));
const records = (...names: string[]) => join(lake.warehouse, "_lakegate", ...names);
const under = (verb: string, folder: string) => (method: string, location: string) =>
  method === verb && location.includes(folder);
const lastRecordOf = async (table: TestTable, writer: string) =>
  (await filesIn(table, "_lakegate/writers"))
    .filter((path) => path.includes(`/${writer}-`))
    .sort()
    .at(-1);

describe.each([DELTA_COPY, ICEBERG_COPY])("a record that is cut short, on $name", (variant) => {
  test("of the registry: only that name suffers, and it can be dropped and registered again", async () => {
    const [table, other] = [await lake.table(variant, [[A]]), await lake.table(variant, [[B]])];
    await cutLastIn(records("registry", "tables", table.name));
    await lake.restart();
    const { tables } = lake.client;
    expect((await tables.listTables({})).tables.map(({ name }) => name)).toContain(other.name);
    expect((await restClient(lake)("GET /namespaces/test/tables")).status).toBe(200);
    expect((await refusal(table.describe())).message).toMatch(/^TABLE_CORRUPT: .*; drop test\./);
    expect((await refusal(tables.dropTable({ table: table.name, purge: true }))).reason).toBe(
      "TABLE_CORRUPT",
    );
    await tables.dropTable({ table: table.name });
    await tables.registerTable({ table: table.name, location: table.location });
    expect(await table.rows()).toEqual([A]);
  });

  test("of a writer: its holder is fenced, the table and other writers go on, and opening it mends it", async () => {
    const table = await lake.table(variant);
    const [job, other] = [await Holder.open(table, ["id"]), await Holder.open(table, [], "other")];
    await job.write(1, [A]);
    await job.write(2, [[1, "x"]]);
    await job.prepareRows(3, [[9, "never"]]);
    await cutShort(await lastRecordOf(table, "job"));
    expect((await refusal(job.commit(3))).reason).toBe("WRITER_FENCED");
    await other.write(1, [B]);
    await vacuum(table, { ...NOTHING_OLD, dryRun: true });
    await alter(table, [{ setProperty: { key: "owner", value: "me" } }]);
    const { writers } = await lake.client.writers.listWriters({ table: table.name });
    expect(writers).toMatchObject([
      { writer: "job", committedEpoch: 2n, state: "after 2" },
      { writer: "other" },
    ]);

    const next = await Holder.open(table);
    expect(next.fence).toBeGreaterThan(job.fence);
    await next.write(3, [[1, "y"]]);
    expect(await table.rows()).toEqual([[1, "y"], B]);
  });

  test.each([0, 1])(
    "of a writer with %i epochs: vacuum, a forced drop of it, and a drop of the table all work",
    async (epochs) => {
      const table = await lake.table(variant, [[A]]);
      const job = await Holder.open(table);
      if (epochs > 0) await job.write(1, [B]);
      await cutShort(await lastRecordOf(table, "job"));
      await lake.restart();
      await vacuum(table, NOTHING_OLD);
      await job.drop(true);
      await (await Holder.open(table)).write(1, [C]);
      expect(await table.rows()).toEqual(epochs > 0 ? [A, B, C] : [A, C]);
      await cutShort(await lastRecordOf(table, "job"));
      await lake.client.tables.dropTable({ table: table.name, purge: true });
    },
  );

  test("of an epoch: its holder is fenced, and the next one prepares it again", async () => {
    const table = await lake.table(variant, [[A]]);
    const job = await Holder.open(table);
    await job.prepare(1, { statement: { case: "delete", value: { where: "id = 1" } } });
    await cutShort((await filesIn(table, "_lakegate/epochs"))[0]);
    await lake.restart();
    await table.append([B]);
    await vacuum(table, NOTHING_OLD);
    expect((await refusal(job.commit(1))).message).toMatch(
      /^WRITER_FENCED: .*content of its epoch 1 is lost/,
    );
    expect((await refusal(job.prepare(2))).reason).toBe("WRITER_FENCED");
    const next = await Holder.open(table);
    expect((await next.status()).preparedEpochs).toEqual([]);
    await next.write(1, [C]);
    expect(await table.rows()).toEqual([A, B, C]);
  });

  test("of a part: Prepare names it, and vacuum goes on", async () => {
    const table = await lake.table(variant);
    const job = await Holder.open(table);
    await job.calls.contribute({
      ...job.at(1),
      part: "p",
      fragments: [fragment.add(await table.writeFile([A]))],
    });
    await cutShort((await filesIn(table, "_lakegate/epochs"))[0]);
    await vacuum(table);
    expect((await refusal(job.prepare(1, { parts: ["p"] }))).message).toMatch(/no part p/);
    await job.abort(1);
    await job.write(1, [B]);
    expect(await table.rows()).toEqual([B]);
  });

  test("of the request journal: the ids are taken from the log", async () => {
    const table = await lake.table(variant);
    for (const row of [A, B]) await table.append([row], { requestId: `r${row[0]}` });
    await cutShort((await filesIn(table, "_lakegate/requests")).sort()[0]);
    await lake.restart();
    expect(await table.append([A], { requestId: "r1", firstSentAt: timestampNow() })).toMatchObject({
      replayed: true,
      version: 1n,
    });
    await table.append([C], { requestId: "r3" });
    await vacuum(table, NOTHING_OLD);
    await lake.restart();
    expect((await lake.client.commits.getCommitStatus({ table: table.name, requestId: "r1" })).state).toBe(
      CommitState.COMMITTED,
    );
    expect(await table.rows()).toEqual([A, B, C]);
  });

  test("of a vacuum: commits go on, none brings a deleted file, and the next vacuum drops the list", async () => {
    const table = await lake.table(variant, [[A]]);
    const path = await table.writeFile([B]);
    await vacuum(table, NOTHING_OLD);
    await cutLastIn(join(table.location, "_lakegate", "vacuum"));
    await lake.restart();
    await table.append([C]);
    expect((await refusal(table.commit({ fragments: [fragment.add(path)] }))).reason).toBe("BAD_FILE");
    await vacuum(table);
    expect(await filesIn(table, "_lakegate/vacuum")).toEqual([]);
    expect(await table.rows()).toEqual([A, C]);
  });
});

test("a lakegate.2pc property that is cut short is written again by the next epoch", async () => {
  const table = await lake.table(ICEBERG_COPY);
  const job = await Holder.open(table);
  await job.write(1, [A]);
  const { metadataLocation, properties } = await table.describe();
  const whole = JSON.stringify(properties["lakegate.2pc"]);
  const text = await readFile(metadataLocation, "utf8");
  expect(text).toContain(whole);
  await writeFile(metadataLocation, text.replace(whole, JSON.stringify('{"formatVersion":1,"wri')));
  await lake.restart();
  await table.append([B]);
  const next = await Holder.open(table);
  expect(await next.status()).toMatchObject({ committedEpoch: 1n, state: "after 1" });
  await next.write(2, [C]);
  expect(JSON.parse((await table.describe()).properties["lakegate.2pc"]).writers).toMatchObject([
    { epoch: 2 },
  ]);
  expect(await table.rows()).toEqual([A, B, C]);
});

describe("a record of the REST catalog that is cut short", () => {
  test("of a namespace: it loses its properties, and can be changed and dropped", async () => {
    const rest = restClient(lake);
    await rest("POST /namespaces", { namespace: ["cut"], properties: { a: "1" } });
    await cutLastIn(records("registry", "namespaces", "cut"));
    expect((await rest("GET /namespaces")).namespaces).toContainEqual(["cut"]);
    expect(await rest("GET /namespaces/cut")).toMatchObject({ status: 200, properties: {} });
    expect((await rest("DELETE /namespaces/cut")).status).toBe(204);
    expect((await rest("GET /namespaces/cut")).status).toBe(404);
  });

  test("of an answer: the request runs again", async () => {
    const rest = restClient(lake, { "idempotency-key": randomUUID() });
    expect((await rest("POST /namespaces", { namespace: ["keyed"] })).status).toBe(200);
    await cutLastIn(records("rest-answers"));
    expect((await rest("POST /namespaces", { namespace: ["keyed"] })).status).toBe(409);
  });

  test("of a staged table: it is created, in a folder that counts as the caller's", async () => {
    const rest = restClient(lake);
    await rest("POST /namespaces", { namespace: ["marked"] });
    const schema = {
      type: "struct",
      "schema-id": 0,
      fields: [{ id: 1, name: "id", type: "long", required: false }],
    };
    const { metadata } = await rest("POST /namespaces/marked/tables", {
      name: "t",
      schema,
      "stage-create": true,
    });
    await cutShort(join(metadata.location, "_lakegate", "staged.json"));
    const updates = [
      { action: "assign-uuid", uuid: metadata["table-uuid"] },
      { action: "add-schema", schema },
      { action: "set-current-schema", "schema-id": -1 },
      { action: "set-location", location: metadata.location },
    ];
    expect(
      (await rest("POST /namespaces/marked/tables/t", { requirements: [{ type: "assert-create" }], updates }))
        .status,
    ).toBe(200);
    expect((await rest("DELETE /namespaces/marked/tables/t?purgeRequested=true")).status).toBe(400);
  });
});

describe("no failed step is passed over", () => {
  test("vacuum expires no history while request ids are missing from the journal", async () => {
    const table = await lake.table(ICEBERG_COPY);
    faults.on(under("put", "/_lakegate/requests/"), fails, Infinity);
    for (const row of [A, B]) await table.append([row], { requestId: `r${row[0]}` });
    expect((await refusal(vacuum(table, NOTHING_OLD))).message).toMatch(/request ids could not be copied/);
    expect(await table.scan({ version: 1n })).toEqual([A]);
    faults.clear();
    expect((await vacuum(table, NOTHING_OLD)).versionsExpired).toBe(1n);
  });

  test("no commit goes out before the reservations of prepared epochs are back", async () => {
    const table = await lake.table(ICEBERG_COPY, [[A]]);
    const job = await Holder.open(table);
    await job.prepare(1, {
      statement: { case: "update", value: { where: "id = 1", set: { v: "'epoch'" } } },
    });
    await lake.restart();
    faults.on(under("list", "/_lakegate/writers"), fails, Infinity);
    expect((await refusal(table.update("id = 1", { v: "'other'" }))).code).toBe("UNAVAILABLE");
    faults.clear();
    await job.commit(1);
    expect(await table.rows()).toEqual([[1, "epoch"]]);
  });

  test("an abort that cannot delete says so, and its repeat finishes", async () => {
    const table = await lake.table(DELTA_COPY);
    const job = await Holder.open(table);
    await job.prepareRows(1, [A]);
    faults.on(under("delete", ".parquet"), fails);
    expect((await refusal(job.abort(1))).code).toBe("UNAVAILABLE");
    expect(await job.abort(1)).toMatchObject({ replayed: true });
    expect([await table.filesOnDisk(), await filesIn(table, "_lakegate/epochs")]).toEqual([[], []]);
  });

  test("the hold of an alteration that takes minutes does not lapse", async () => {
    let skippedMs = 0;
    const timers = new Set<{ atMs: number; callback(): void }>();
    const now = () => Date.now() + skippedMs;
    const after = (delayMs: number, callback: () => void) => {
      if (delayMs < 10_000) return systemEnvironment.after(delayMs, callback);
      const timer = { atMs: now() + delayMs, callback };
      timers.add(timer);
      return () => void timers.delete(timer);
    };
    const slow = await Lake.start({}, { ...faults.seams, environment: { ...systemEnvironment, now, after } });
    onTestFinished(() => slow.stop());
    const table = await slow.table(ICEBERG_COPY, [[A]]);
    const stalled = faults.pause(PUBLISH);
    const altering = alter(table, [{ dropColumn: { column: "v" } }]);
    await stalled.reached;
    const lapses = async () =>
      (await readdir(join(table.location, "_lakegate", "writer-holds"))).map((name) =>
        Number.parseInt(name, 10),
      );
    for (let step = 0; step < 9; step++) {
      skippedMs += 20_000;
      for (const timer of [...timers]) if (timer.atMs <= now() && timers.delete(timer)) timer.callback();
      // The next renewal is set only when the old hold is gone.
      const areFresh = async () => (await lapses()).map((atMs) => atMs > now() + 50_000);
      await expect.poll(areFresh, { timeout: 30_000 }).toEqual([true]);
      await sleep(systemEnvironment, 50);
    }
    stalled.resume();
    await altering;
    expect(await lapses()).toEqual([]);
  });

  test("an alteration whose hold cannot be written does not go ahead", async () => {
    const table = await lake.table(DELTA_COPY);
    faults.on(under("put", "/writer-holds/"), fails);
    const couldHarmAnEpoch = { addConstraint: { name: "positive", condition: "id > 0" } };
    expect((await refusal(alter(table, [couldHarmAnEpoch]))).code).toBe("UNAVAILABLE");
  });
});

describe("nothing spins", () => {
  test("an epoch whose file of keys is on a vacuum's list is refused", async () => {
    const table = await lake.table(ICEBERG_POSITIONS, [[A, B]]);
    const before = await table.filesOnDisk();
    const job = await Holder.open(table, ["id"]);
    await job.prepareChanges(1, [["d", 1]]);
    const paths = (await table.filesOnDisk()).filter((path) => !before.includes(path));
    await mkdir(join(table.location, "_lakegate", "vacuum"));
    await writeFile(
      join(table.location, "_lakegate", "vacuum", "list.json"),
      JSON.stringify({ formatVersion: 1, paths }),
    );
    await lake.restart();
    expect((await refusal(job.commit(1))).reason).toBe("FILE_VACUUMED");
    expect(await table.rows()).toEqual([A, B]);
  });

  test("a commit whose place is taken by something that is no commit fails", async () => {
    const table = await lake.table(ICEBERG_COPY);
    await symlink("nowhere", join(table.location, "metadata", "v2.metadata.json"));
    expect((await refusal(table.append([A]))).message).toMatch(/place after version 0 is taken/);
  });
});

describe.each([DELTA_COPY, ICEBERG_COPY])(
  "a file that goes missing before its commit, on $name",
  (variant) => {
    test.each([
      ["removed", rm],
      ["cut short", cutShort],
    ])("%s while it waits, is refused alone", async (_, harm) => {
      const table = await lake.table(variant);
      const [first, bad, good] = [
        await table.writeFile([A]),
        await table.writeFile([B]),
        await table.writeFile([C]),
      ];
      const stalled = faults.pause(PUBLISH);
      const leading = table.commit({ fragments: [fragment.add(first)] });
      await stalled.reached;
      const [refused, landing] = [
        refusal(table.commit({ fragments: [fragment.add(bad)] })),
        table.commit({ fragments: [fragment.add(good)] }),
      ];
      await expect.poll(() => lake.metric("lakegate_commit_queue_depth"), { timeout: 30_000 }).toBe(2);
      await harm(join(table.location, bad));
      stalled.resume();
      await Promise.all([leading, landing]);
      expect(await refused).toMatchObject({ reason: "BAD_FILE", metadata: { file: bad } });
      expect(await table.rows()).toEqual([A, C]);
    });

    test("of a prepared epoch, is refused at the epoch's commit", async () => {
      const table = await lake.table(variant, [[A]]);
      const before = await table.filesOnDisk();
      const job = await Holder.open(table);
      await job.prepareRows(1, [B]);
      await cutShort(
        join(
          table.location,
          (await table.filesOnDisk()).find((path) => !before.includes(path)),
        ),
      );
      expect((await refusal(job.commit(1))).reason).toBe("BAD_FILE");
      await job.abort(1);
      await job.write(1, [B]);
      expect(await table.rows()).toEqual([A, B]);
    });
  },
);
