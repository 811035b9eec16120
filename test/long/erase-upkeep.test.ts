import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, afterEach, describe, expect, test } from "vitest";
import { deferred } from "../../lib/deferred.ts";
import { Faults, task } from "../support/faults.ts";
import { DELTA_COPY, DELTA_VECTORS, ICEBERG_COPY, ICEBERG_POSITIONS, Lake } from "../support/lake.ts";
import { alter, erase, optimize, range, vacuum } from "../support/lifecycle.ts";
import { python } from "../support/python.ts";

const faults = new Faults();
const lake = await Lake.start({ upkeep: true, logLevel: "silent" }, faults.seams);
afterEach(() => faults.clear());
afterAll(() => lake.stop());

const SECRET = "0secret@x.org";
const IS_SECRET = `v = '${SECRET}'`;
const [S, B, C] = [
  [1, SECRET],
  [2, "b"],
  [3, "c"],
];
const tracesIn = (table) => python.traces(table.location, SECRET);
const SHORT_RETENTION = {
  delta: {
    "delta.deletedFileRetentionDuration": "interval 3 seconds",
    "delta.logRetentionDuration": "interval 3 seconds",
  },
  iceberg: { "history.expire.max-snapshot-age-ms": "3000" },
};

describe.each([DELTA_COPY, DELTA_VECTORS, ICEBERG_COPY, ICEBERG_POSITIONS])("$name", (variant) => {
  test("a compaction that has copied the rows does not bring them back", async () => {
    const table = await lake.table(variant, [[S, B], [C]]);
    const [written, resumed] = [deferred(), deferred()];
    faults.on(task("rewrite"), async (real) => {
      const files = await real();
      written.resolve();
      return resumed.promise.then(() => files);
    });
    const compacting = optimize(table);
    await written.promise;
    expect(await erase(table, IS_SECRET).finally(resumed.resolve)).toMatchObject({ remaining: [] });
    await compacting;
    expect([await tracesIn(table), await table.rows()]).toEqual([[], [B, C]]);
  });

  test("beside writers, upkeep and vacuum, the rows go and no others", async () => {
    const properties = { ...SHORT_RETENTION[variant.format], "lakegate.optimize.minFiles": "3" };
    const table = await lake.table(variant, [[B]], { properties });
    let [isDone, count] = [false, 0];
    const meanwhile = async (work) => {
      while (!isDone) await work();
    };
    const others = Promise.all([
      meanwhile(() => table.append([[100 + count++, "a"]])),
      meanwhile(() => vacuum(table, {})),
    ]);
    const remaining = [];
    try {
      for (const _ of range(4)) {
        await table.append([S]);
        const erased = await erase(table, IS_SECRET);
        expect(erased.rowsDeleted).toBe(1n);
        remaining.push(...erased.remaining);
      }
    } finally {
      isDone = true;
      await others;
    }
    await alter(table, [{ setProperty: { key: "lakegate.upkeep", value: "false" } }]);
    const rows = [B, ...range(count, 100).map((id) => [id, "a"])];
    expect([remaining, await tracesIn(table), await table.rows()]).toEqual([[], [], rows]);
  });
});

test("a Delta table stays readable if log cleanup relies on a checkpoint that the erasure removes", async () => {
  const properties = { "delta.checkpointInterval": "4", "lakegate.upkeep": "false" };
  const table = await lake.table(DELTA_COPY, [[S, B]], { properties });
  await table.delete(IS_SECRET);
  for (const id of range(3, 10)) await table.append([[id, "a"]]);
  const log = join(table.location, "_delta_log");
  const relied = `${"4".padStart(20, "0")}.checkpoint.parquet`;
  await expect.poll(() => readdir(log)).toContain(relied);
  let hasCleaned = false;
  faults.on(
    (method, location) => method === "delete" && location === join(log, relied),
    async (real) => {
      await real();
      for (const name of await readdir(log)) if (Number.parseInt(name, 10) < 4) await rm(join(log, name));
      hasCleaned = true;
    },
  );
  expect(await erase(table, IS_SECRET)).toMatchObject({ remaining: [] });
  const rows = [B, ...range(3, 10).map((id) => [id, "a"])];
  expect([hasCleaned, await tracesIn(table), await table.rows()]).toEqual([true, [], rows]);
});
