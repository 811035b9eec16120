import { rm } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { formatJson, parseJson } from "../../lib/iceberg/metadata/json.ts";
import { DELTA_COPY, fragment, ICEBERG_COPY, Lake, refusal, VARIANTS } from "../support/lake.ts";
import { restore } from "../support/lifecycle.ts";
import { python } from "../support/python.ts";
import { restClient, restUri, startRestCatalog, withPyIceberg } from "../support/rest-catalog.ts";
import { Holder, keyedRows } from "./writer-support.ts";

let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start({ logLevel: "silent" });
});
afterAll(() => lake.stop());

const [A, B, C] = [
  [1, "a"],
  [2, "b"],
  [3, "c"],
];
const reasonOf = async (call: Promise<unknown>) => (await refusal(call)).reason;

describe.each(VARIANTS)("a writer with keys and no backfill, on $name", (variant) => {
  test("doubles no key, whether it sends rows, an append or its own files", async () => {
    const table = await lake.table(variant, [[A]]);
    const job = await Holder.open(table, ["id"]);
    await job.write(1, [
      [1, "first"],
      [2, "first"],
      [2, "second"],
    ]);
    await job.prepare(2, {
      statement: { case: "append", value: { rows: await table.input([[1, "append"], C]) } },
    });
    await job.prepare(3, {
      fragments: [
        fragment.add(
          await table.writeFile([
            [3, "file"],
            [4, "file"],
          ]),
        ),
      ],
    });
    for (const epoch of [2, 3]) await job.commit(epoch);
    expect(await keyedRows(table)).toEqual([
      [1, "append"],
      [2, "second"],
      [3, "file"],
      [4, "file"],
    ]);
    const twice = fragment.add(
      await table.writeFile([
        [5, "x"],
        [5, "y"],
      ]),
    );
    expect(await reasonOf(job.prepare(4, { fragments: [twice] }))).toBe("DUPLICATE_SOURCE_KEY");
  });

  test("skips the deletes only while its holder promises that inserts are new", async () => {
    const table = await lake.table(variant, [[A]]);
    const { fence } = await lake.client.writers.openWriter({
      table: table.name,
      writer: "job",
      keyColumns: ["id"],
      insertsAreNew: true,
    });
    await new Holder(table, "job", fence).write(1, [[1, "again"]]);
    expect(await table.rows()).toEqual([A, [1, "again"]]);
    expect(await lake.metric("lakegate_deletes_skipped_total", { table: table.name })).toBe(1);
    await (await Holder.open(table)).write(2, [[1, "last"]]);
    expect(await keyedRows(table)).toEqual([[1, "last"]]);
  });
});

test("on an append-only table, an insert that repeats a key is refused", async () => {
  const table = await lake.table(DELTA_COPY, [[A]], { properties: { "delta.appendOnly": "true" } });
  const job = await Holder.open(table, ["id"]);
  await job.write(1, [B]);
  expect(await reasonOf(job.write(2, [[1, "again"]]))).toBe("CONSTRAINT_VIOLATED");
  expect(await table.rows()).toEqual([A, B]);
});

describe.each([DELTA_COPY, ICEBERG_COPY])("$name", (variant) => {
  test("an epoch without a state keeps the one before", async () => {
    const job = await Holder.open(await lake.table(variant));
    await job.write(1, [A], { state: "lsn-100" });
    await job.write(2, [B], { state: "" });
    expect(await job.status()).toMatchObject({ committedEpoch: 2n, state: "lsn-100" });
  });

  test.each([false, true])(
    "losing _lakegate fences the holder and keeps the position (restart: %s)",
    async (restarts) => {
      const table = await lake.table(variant);
      const job = await Holder.open(table, ["id"]);
      for (const epoch of [1, 2, 3]) await job.write(epoch, [[epoch, "old"]], { backfillChunk: `c${epoch}` });
      await job.prepareRows(4, [[4, "never"]]);
      await rm(join(table.location, "_lakegate"), { recursive: true });
      if (restarts) await lake.restart();
      expect(await reasonOf(job.commit(4))).toBe("WRITER_FENCED");
      const standing = {
        committedEpoch: 3n,
        state: "after 3",
        backfillChunks: ["c1", "c2", "c3"],
        keyColumns: ["id"],
        preparedEpochs: [],
      };
      expect(await job.status()).toMatchObject(standing);
      expect(await reasonOf(restore(table, { version: 1n }))).toBe("INVALID_TRANSITION");

      const next = await Holder.open(table);
      expect(await next.status()).toMatchObject(standing);
      expect(await reasonOf(job.prepareRows(4, [[4, "zombie"]]))).toBe("WRITER_FENCED");
      await next.write(4, [A]);
      expect(await table.rows()).toEqual([A, [2, "old"], [3, "old"]]);
    },
  );
});

const ROLL_BACK = `
  t = catalog.load_table(args["name"])
  target = next(s for s in t.snapshots() if s.sequence_number == args["version"])
  try:
      t.manage_snapshots().rollback_to_snapshot(target.snapshot_id).commit()
      result = "done"
  except Exception as error:
      result = str(error)`;

test("a REST client's rollback is refused if it would undo an epoch, and only then", async () => {
  const table = await lake.table(ICEBERG_COPY, [[A]]);
  const job = await Holder.open(table);
  await job.write(1, [B]);
  await table.append([C]);
  const rollBack = (version: number) =>
    withPyIceberg(restUri(lake), ROLL_BACK, { name: table.name, version });
  expect(await rollBack(1)).toMatch(/INVALID_TRANSITION: .*would undo epoch 1 of the writer job/);
  const removal = { requirements: [], updates: [{ action: "remove-snapshot-ref", "ref-name": "main" }] };
  const answer = await restClient(lake)(`POST /namespaces/test/tables/${table.name.split(".")[1]}`, removal);
  expect(answer.error.message).toMatch(/^INVALID_TRANSITION/);
  expect(await rollBack(2)).toBe("done");
  await job.write(2, [[4, "d"]]);
  expect(await table.rows()).toEqual([A, B, [4, "d"]]);
});

test.each([false, true])(
  "a rollback in an outside catalog fences the writer (restart: %s)",
  async (restarts) => {
    const { uri } = await startRestCatalog();
    const own = await Lake.start({ restCatalogUri: uri, logLevel: "silent" });
    try {
      const table = await own.table(ICEBERG_COPY, [[A]]);
      const job = await Holder.open(table);
      await job.write(1, [B]);
      await job.prepareRows(2, [C]);
      const name = table.name.split(".");
      const url = `${uri}/v1/main/namespaces/${name[0]}/tables/${name[1]}`;
      const { metadata } = parseJson(await (await fetch(url)).text(), "INTERNAL", url);
      const update = {
        action: "set-snapshot-ref",
        "ref-name": "main",
        type: "branch",
        "snapshot-id": metadata.snapshots[0]["snapshot-id"],
      };
      const body = formatJson({
        identifier: { namespace: [name[0]], name: name[1] },
        requirements: [],
        updates: [update],
      });
      expect((await fetch(url, { method: "POST", body })).status).toBe(200);
      await table.append([[4, "d"]]);
      if (restarts) await own.restart();
      expect(await reasonOf(job.commit(2))).toBe("WRITER_FENCED");
      await (await Holder.open(table)).commit(2);
      expect(await table.rows()).toEqual([A, C, [4, "d"]]);
    } finally {
      await own.stop();
    }
  },
);

test.each([false, true])(
  "a restore by delta-rs fences the writer if it undoes an epoch (restart: %s)",
  async (restarts) => {
    const table = await lake.table(DELTA_COPY, [[A]]);
    const restoreTo = (version: number) =>
      python.run("import deltalake\ndeltalake.DeltaTable(args[0]).restore(args[1])", [
        table.location,
        version,
      ]);
    const job = await Holder.open(table);
    await job.write(1, [B]);
    await table.append([C]);
    await restoreTo(2);
    await job.write(2, [[4, "d"]]);
    await restoreTo(2);
    if (restarts) await lake.restart();
    expect(await reasonOf(job.write(3, [C]))).toBe("WRITER_FENCED");
    await (await Holder.open(table)).write(3, [C]);
    expect(await table.rows()).toEqual([A, B, C]);
  },
);

test.each(VARIANTS)(
  "$name: an epoch that reads the table is refused if it would double a key",
  async (variant) => {
    const table = await lake.table(variant, [[A, B, [7, "twice"], [7, "already"]]]);
    const job = await Holder.open(table, ["id"]);
    const statement = (kind: string, value: object) => ({ statement: { case: kind, value } });
    const rows = await table.input([C, [3, "again"]]);
    const fragments = [fragment.add(await table.writeFile([[1, "again"]]))];
    for (const content of [
      statement("overwrite", { where: "id = 3", rows }),
      statement("merge", { on: ["id"], rows }),
      statement("merge", { on: ["v"], rows: await table.input([[1, "again"]]) }),
      statement("update", { where: "id = 1", set: { id: "2" } }),
      { readVersion: 1n, readSet: { predicates: ["id = 9"] }, fragments },
    ])
      expect(await reasonOf(job.prepare(1, content))).toBe("DUPLICATE_SOURCE_KEY");
    await job.prepare(1, statement("merge", { on: ["id"], rows: await table.input([[1, "new"], C]) }));
    await job.commit(1);
    expect(await table.rows()).toEqual([[1, "new"], B, C, [7, "already"], [7, "twice"]]);
  },
);

test.each([false, true])("replacing an Iceberg table fences its writer (restart: %s)", async (restarts) => {
  const table = await lake.table(ICEBERG_COPY, [[A]]);
  const job = await Holder.open(table);
  await job.write(1, [B]);
  const [rest, path] = [restClient(lake), `/namespaces/test/tables/${table.name.split(".")[1]}`];
  const [first] = (await rest(`GET ${path}`)).metadata.snapshots;
  const summary = { operation: "append", "added-data-files": "1", "total-data-files": "1" };
  const snapshot = { ...first, "snapshot-id": 5, "sequence-number": 3, "timestamp-ms": Date.now(), summary };
  const updates = [
    { action: "remove-snapshot-ref", "ref-name": "main" },
    { action: "add-snapshot", snapshot },
    { action: "set-snapshot-ref", "ref-name": "main", type: "branch", "snapshot-id": 5 },
  ];
  expect((await rest(`POST ${path}`, { requirements: [], updates })).status).toBe(200);
  if (restarts) await lake.restart();
  expect(await reasonOf(job.write(2, [C]))).toBe("WRITER_FENCED");
  await (await Holder.open(table)).write(2, [C]);
  expect(await table.rows()).toEqual([A, C]);
});
