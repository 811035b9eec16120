import { rm } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { Faults, losesReply, PUBLISH } from "../support/faults.ts";
import { DELTA_COPY, DELTA_VECTORS, ICEBERG_POSITIONS, Lake, refusal, VARIANTS } from "../support/lake.ts";
import { alter, NOTHING_OLD, optimize, restore, vacuum } from "../support/lifecycle.ts";

const faults = new Faults();
let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start({}, faults.seams);
});
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const [A, B, C, D] = [
  [1, "a"],
  [2, "b"],
  [3, "c"],
  [4, "d"],
];

describe.each(VARIANTS)("$name", (variant) => {
  test("each earlier version comes back, and can be written to", async () => {
    const table = await lake.table(variant, [[A, B, C]]);
    await table.delete("id = 1");
    await table.append([D]);
    await optimize(table);
    for (const [version, rows] of [
      [2n, [B, C]],
      [1n, [A, B, C]],
      [4n, [B, C, D]],
      [0n, []],
      [3n, [B, C, D]],
    ]) {
      expect(await restore(table, { version })).toMatchObject({ restoredVersion: version });
      expect(await table.rows()).toEqual(rows);
    }
    await table.delete("id = 2");
    expect(await table.rows()).toEqual([C, D]);
  });

  test("a restore that shrinks or swaps deletes refuses a reader of the revived row, and no other", async () => {
    const table = await lake.table(variant, [[A, B, C]]);
    const { version: withoutA } = await table.delete("id = 1");
    const expectRevived = async (id, version) => {
      const readVersion = await table.version();
      await restore(table, { version });
      expect(await refusal(table.update(`id = ${id}`, { v: "'x'" }, { readVersion }))).toMatchObject({
        reason: "CONCURRENT_APPEND",
        metadata: { tier: "row" },
      });
      return readVersion;
    };
    await expectRevived(1, 1n);
    await table.delete("id = 2");
    const readVersion = await expectRevived(2, withoutA);
    await table.update("id = 3", { v: "'x'" }, { readVersion });
    expect(await table.rows()).toEqual([B, [3, "x"]]);
  });
});

describe.each([DELTA_VECTORS, ICEBERG_POSITIONS])("$name", (variant) => {
  test("by time, with the columns of then and the Lakegate properties of now", async () => {
    const table = await lake.table(variant, [[A]]);
    const [{ timestamp }] = (await lake.client.tables.listHistory({ table: table.name })).commits;
    await table.append([B]);
    await alter(table, [
      { addColumn: { definition: "n int" } },
      { setProperty: { key: "lakegate.conflict.tier", value: "statistics" } },
    ]);
    expect(await restore(table, { timestamp })).toMatchObject({
      version: 4n,
      restoredVersion: 1n,
      filesRestored: 0n,
      filesRemoved: 1n,
    });
    expect(await table.describe()).toMatchObject({
      schema: "id bigint, v string",
      properties: { "lakegate.conflict.tier": "statistics" },
    });
    expect(await table.rows()).toEqual([A]);
  });

  test("a version whose data file or deletes are gone is refused", async () => {
    const table = await lake.table(variant, [[A, B]]);
    await table.delete("id = 1");
    const [file] = await table.files();
    await table.overwrite([C]);
    for (const [version, path] of [
      [2n, file.deletes[0].path],
      [1n, file.path],
    ]) {
      await rm(join(table.location, path));
      expect(await refusal(restore(table, { version }))).toMatchObject({
        reason: "FILE_VACUUMED",
        metadata: { file: path },
      });
    }
    expect(await table.rows()).toEqual([C]);
  });

  test("a vacuum that comes between a restore's check and its commit refuses it", async () => {
    const table = await lake.table(variant, [[A]]);
    const [{ path }] = await table.files();
    await table.overwrite([B]);
    faults.on(
      (method, location) => method === "stat" && location.endsWith(path),
      async (real) => {
        const found = await real();
        await vacuum(table, NOTHING_OLD);
        return found;
      },
    );
    expect((await refusal(restore(table, { version: 1n }))).reason).toBe("FILE_VACUUMED");
    expect(await table.rows()).toEqual([B]);
  });

  test("a restore that comes between a vacuum's listing and its announcement keeps its files", async () => {
    const table = await lake.table(variant, [[A]]);
    await table.overwrite([B]);
    const listing = faults.pause(
      (method, location) => method === "put" && location.includes("/_lakegate/vacuum/"),
    );
    const vacuuming = vacuum(table, NOTHING_OLD);
    await listing.reached;
    await restore(table, { version: 1n });
    listing.resume();
    await vacuuming;
    expect(await table.rows()).toEqual([A]);
  });

  test("a resent restore does not undo what came after it", async () => {
    const table = await lake.table(variant, [[A], [B]]);
    faults.on(PUBLISH, losesReply);
    await restore(table, { version: 1n, requestId: "undo" });
    await table.append([C]);
    expect(await restore(table, { version: 1n, requestId: "undo" })).toMatchObject({
      version: 3n,
      replayed: true,
    });
    expect((await refusal(restore(table, { version: 0n, requestId: "undo" }))).reason).toBe("ALREADY_EXISTS");
    expect(await table.rows()).toEqual([A, C]);
  });

  test("a prepared epoch stops a restore, and a committed one needs force, which fences its writer", async () => {
    const table = await lake.table(variant, [[A]]);
    const { writers } = lake.client;
    const { fence } = await writers.openWriter({ table: table.name, writer: "job" });
    const epoch = { table: table.name, writer: "job", fence, epoch: 1n };
    const rows = await table.input([B]);
    await writers.prepare({ ...epoch, rows });
    expect((await refusal(restore(table, { version: 1n, force: true }))).reason).toBe("WRITER_PREPARED");
    await writers.commitPrepared(epoch);
    expect((await refusal(restore(table, { version: 1n }))).message).toContain("force");
    await restore(table, { version: 1n, force: true });
    expect((await refusal(writers.prepare({ ...epoch, epoch: 2n, rows }))).reason).toBe("WRITER_FENCED");
    expect(await table.rows()).toEqual([A]);
  });
});

test("bad requests change nothing", async () => {
  const table = await lake.table(DELTA_COPY, [[A], [B]], { properties: { "delta.appendOnly": "true" } });
  for (const [request, reason] of [
    [{}, "BAD_REQUEST"],
    [{ version: 1n, timestamp: { seconds: 1n } }, "BAD_REQUEST"],
    [{ version: 3n }, "VERSION_NOT_FOUND"],
    [{ timestamp: { seconds: 1n } }, "VERSION_NOT_FOUND"],
    [{ version: 1n }, "CONSTRAINT_VIOLATED"],
  ])
    expect((await refusal(restore(table, request))).reason).toBe(reason);
  expect(await table.version()).toBe(2n);
});
