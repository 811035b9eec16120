import { existsSync } from "node:fs";
import { mkdir, readdir, rename, symlink, utimes, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { RedirectState, TableFormat } from "../../clients/typescript/index.ts";
import { Faults, fails, PUBLISH } from "../support/faults.ts";
import { DELTA_COPY, fragment, ICEBERG_COPY, Lake, refusal, VARIANTS } from "../support/lake.ts";
import { NOTHING_OLD, vacuum } from "../support/lifecycle.ts";

const faults = new Faults();
let lake: Lake;
let other: Lake;
beforeAll(async () => {
  lake = await Lake.start({}, faults.seams);
  other = await Lake.start({ warehouse: lake.warehouse });
});
afterEach(() => faults.clear());
afterAll(async () => {
  await other.stop();
  await lake.stop();
});

const DAY_MS = 86_400_000;
const [A, B, C] = [
  [1, "a"],
  [2, "b"],
  [3, "c"],
];
const WRITE_LIST = (method, location) => method === "put" && location.includes("/_lakegate/vacuum/");
const deleteOf = (path) => (method, location) => method === "delete" && location.endsWith(path);
const add = (table, path, more = {}) => table.commit({ fragments: [fragment.add(path, more)] });
const listsOf = (table) => readdir(join(table.location, "_lakegate", "vacuum")).catch(() => []);

function age(path, days) {
  const then = new Date(Date.now() - days * DAY_MS);
  return utimes(path, then, then);
}

test.each(VARIANTS)(
  "with no retention only the live files stay, and a dry run says so first ($name)",
  async (variant) => {
    const table = await lake.table(variant, [[A, B, C], [[4, "d"]]]);
    for (const id of [1, 2, 4]) await table.delete(`id = ${id}`);
    await table.writeFile([A]);
    const before = await table.filesOnDisk();
    const live = (await table.files()).flatMap((file) => [
      file.path,
      ...file.deletes.map(({ path }) => path),
    ]);
    const unused = before.filter((path) => !live.includes(path));

    expect(await vacuum(table)).toMatchObject({ filesDeleted: 0n, version: 5n });
    const planned = await vacuum(table, { ...NOTHING_OLD, dryRun: true });
    expect(planned.paths).toEqual(expect.arrayContaining(unused));
    expect([await table.filesOnDisk(), await table.version()]).toEqual([before, 5n]);

    expect(await vacuum(table, NOTHING_OLD)).toMatchObject({ paths: planned.paths, version: 6n });
    expect(await table.filesOnDisk()).toEqual(live.sort());
    expect(await table.rows()).toEqual([C]);
    expect((await refusal(table.scan({ version: 2n }))).reason).toBe("SNAPSHOT_TOO_OLD");
  },
);

describe.each([DELTA_COPY, ICEBERG_COPY])("$name", (variant) => {
  test("by default an old orphan goes, but not a young one, nor an old file of a recent version", async () => {
    const table = await lake.table(variant, [[A]]);
    const [{ path: replaced }] = await table.files();
    await table.overwrite([B]);
    const [old, young] = [await table.writeFile([C]), await table.writeFile([C])];
    for (const path of [old, replaced]) await age(join(table.location, path), 40);
    expect((await vacuum(table)).paths).toEqual([old]);
    expect(await table.scan({ version: 1n })).toEqual([A]);
    await add(table, young);
    expect(await table.rows()).toEqual([B, C]);
  });

  test("a listed file is refused by every coordinator, before and after it is deleted", async () => {
    const table = await lake.table(variant, [[A]]);
    await table.through(other).append([B]);
    const path = await table.writeFile([C]);
    const deleting = faults.pause(deleteOf(path));
    const vacuuming = vacuum(table, NOTHING_OLD);
    await deleting.reached;
    for (const coordinator of [lake, other])
      expect(await refusal(add(table.through(coordinator), path))).toMatchObject({
        reason: "FILE_VACUUMED",
        metadata: { file: path },
      });
    deleting.resume();
    await vacuuming;

    await other.restart();
    for (const vouched of [{ sizeBytes: 500n, rowCount: 1n }, {}])
      expect((await refusal(add(table.through(other), path, vouched))).reason).toBe("FILE_VACUUMED");
    expect(await table.rows()).toEqual([A, B]);
  });

  test("a file that is committed between the listing and its announcement is spared", async () => {
    const table = await lake.table(variant, [[A]]);
    const [late, orphan] = [await table.writeFile([B]), await table.writeFile([C])];
    const listing = faults.pause(WRITE_LIST);
    const vacuuming = vacuum(table, NOTHING_OLD);
    await listing.reached;
    await add(table.through(other), late);
    listing.resume();
    expect((await vacuuming).paths).toEqual([orphan]);
    expect(await table.rows()).toEqual([A, B]);

    await table.delete("id = 2");
    await add(table, late);
    expect(await table.rows()).toEqual([A, B]);
  });

  test("a statement whose new file is vacuumed before it commits runs again", async () => {
    const table = await lake.table(variant, [[A]]);
    for (const statement of [() => table.append([B]), () => table.update("id = 1", { v: "'x'" })]) {
      faults.on(
        (method, location) => method === "adopt" && location.endsWith(".parquet"),
        async (real) => {
          await real();
          expect((await vacuum(table.through(other), NOTHING_OLD)).filesDeleted).toBeGreaterThan(0n);
        },
      );
      await statement();
    }
    expect(await table.rows()).toEqual([[1, "x"], B]);
  });

  test("the files of a prepared epoch are kept", async () => {
    const table = await lake.table(variant, [[A]]);
    const writer = { table: table.name, writer: "job" };
    const { fence } = await lake.client.writers.openWriter(writer);
    const fragments = [fragment.add(await table.writeFile([B]))];
    await lake.client.writers.prepare({ ...writer, fence, epoch: 1n, fragments });
    await lake.client.writers.prepare({ ...writer, fence, epoch: 2n, rows: await table.input([C]) });
    const orphan = await table.writeFile([C]);
    expect((await vacuum(table.through(other), NOTHING_OLD)).paths).toEqual([orphan]);
    for (const epoch of [1n, 2n]) await lake.client.writers.commitPrepared({ ...writer, fence, epoch });
    expect(await table.rows()).toEqual([A, B, C]);
  });

  test("links and nested tables are left alone, and so is a live file behind a link", async () => {
    const table = await lake.table(variant);
    const neighbour = await lake.table(variant, [[B]]);
    const [{ path: theirs }] = await neighbour.files();
    await symlink(neighbour.location, join(table.location, "folder-link"));
    await symlink(join(neighbour.location, theirs), join(table.location, "file-link.parquet"));
    await add(table, await table.writeFile([A], "early/a.parquet"));
    await rename(join(table.location, "early"), join(table.location, "moved"));
    await symlink("moved", join(table.location, "early"));
    for (const format of [TableFormat.DELTA, TableFormat.ICEBERG]) {
      const nested = {
        table: `${table.name}_${format}`,
        location: join(table.location, "inner", `t${format}`),
      };
      await lake.client.tables.createTable({ ...nested, format, schema: table.schema });
      await lake.client.statements.append({ table: nested.table, rows: await table.input([C]) });
    }
    const orphan = await table.writeFile([C], "inner/orphan.parquet");
    expect((await vacuum(table, NOTHING_OLD)).paths).toEqual([orphan]);
    expect([await table.rows(), await neighbour.rows()]).toEqual([[A], [B]]);
  });

  test("a request id is remembered after its version has expired", async () => {
    const properties = {
      "delta.logRetentionDuration": "interval 0 seconds",
      "delta.checkpointInterval": "2",
    };
    const table = await lake.table(variant, [], variant.format === "delta" ? { properties } : {});
    await table.append([A], { requestId: "first" });
    for (const row of [B, C, B, C]) await table.overwrite([row]);
    expect((await vacuum(table, NOTHING_OLD)).versionsExpired).toBeGreaterThan(0n);
    const oldVersion = other.client.tables.getTable({ table: table.name, version: 1n });
    expect((await refusal(oldVersion)).reason).toBe("SNAPSHOT_TOO_OLD");
    expect(await table.through(other).append([A], { requestId: "first" })).toMatchObject({
      replayed: true,
      version: 1n,
    });
    expect(await table.rows()).toEqual([C]);
  });
});

test("a vacuum whose list is not announced deletes nothing and claims nothing", async () => {
  const table = await lake.table(DELTA_COPY, [[A]]);
  const path = await table.writeFile([B]);
  faults.on(PUBLISH, fails, Infinity);
  expect((await refusal(vacuum(table, NOTHING_OLD))).reason).toBe("OUTCOME_UNKNOWN");
  faults.clear();
  await add(table, path);
  expect(await table.rows()).toEqual([A, B]);
});

test("ordinary commits do not ask storage for the lists", async () => {
  const table = await lake.table(DELTA_COPY, [[A]]);
  await table.writeFile([B]);
  await vacuum(table, NOTHING_OLD);
  await table.append([B]);
  expect(faults.calls.filter((call) => call.includes("/_lakegate/vacuum"))).not.toEqual([]);
  faults.clear();
  await table.append([C]);
  expect(faults.calls.filter((call) => call.includes("/_lakegate/vacuum"))).toEqual([]);
});

test("an old list is dropped, but only once its files are gone", async () => {
  const table = await lake.table(DELTA_COPY, [[A]]);
  const path = await table.writeFile([B]);
  faults.on(deleteOf(path), fails);
  await refusal(vacuum(table, NOTHING_OLD));
  const [list] = await listsOf(table);
  await age(join(table.location, "_lakegate", "vacuum", list), 2);
  await vacuum(table);
  expect(await listsOf(table)).toEqual([list]);
  expect((await vacuum(table, NOTHING_OLD)).paths).toEqual([path]);
  expect(await listsOf(table)).toEqual([expect.not.stringContaining(list)]);
});

test("staging files go after a day, whatever the retention", async () => {
  const table = await lake.table(DELTA_COPY);
  const staging = join(lake.warehouse, "_lakegate", "staging");
  await mkdir(staging, { recursive: true });
  for (const name of ["old", "young"]) await writeFile(join(staging, name), name);
  await age(join(staging, "old"), 2);
  for (const dryRun of [true, false])
    expect((await vacuum(table, { ...NOTHING_OLD, dryRun })).stagingFilesDeleted).toBe(1n);
  expect(await readdir(staging)).toEqual(["young"]);
});

test("a short retention needs force, and a negative one is refused", async () => {
  const table = await lake.table(DELTA_COPY);
  const path = await table.writeFile([A]);
  expect((await refusal(vacuum(table, { retention: durationFromMs(0) }))).message).toContain(
    "under the table's own 168 hours",
  );
  expect((await refusal(vacuum(table, { retention: durationFromMs(-1000), force: true }))).message).toContain(
    "negative",
  );
  expect(await table.filesOnDisk()).toEqual([path]);
});

test("a folder that both formats describe is refused", async () => {
  const table = await lake.table(ICEBERG_COPY, [[A]]);
  await mkdir(join(table.location, "_delta_log"));
  await writeFile(join(table.location, "_delta_log", "00000000000000000000.json"), "");
  expect((await refusal(vacuum(table, NOTHING_OLD))).reason).toBe("UNSUPPORTED_FEATURE");
});

test("a redirect that begins during a vacuum stops it", async () => {
  const table = await lake.table(DELTA_COPY, [[A]]);
  const path = await table.writeFile([B]);
  const listing = faults.pause(WRITE_LIST);
  const vacuuming = refusal(vacuum(table, NOTHING_OLD));
  await listing.reached;
  const destination = join(lake.warehouse, "moved", basename(table.location));
  await lake.client.tables.setRedirect({
    table: table.name,
    state: RedirectState.ENABLE_IN_PROGRESS,
    destination,
  });
  listing.resume();
  expect((await vacuuming).reason).toBe("REDIRECT_IN_PROGRESS");
  expect((await refusal(vacuum(table, { dryRun: true }))).reason).toBe("REDIRECT_IN_PROGRESS");
  expect(existsSync(join(table.location, path))).toBe(true);
});
