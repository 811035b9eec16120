import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { systemEnvironment } from "../../lib/environment.ts";
import { DELTA_VECTORS, ICEBERG_POSITIONS, Lake, TestTable } from "../support/lake.ts";

const archives = readdirSync(import.meta.dirname).filter((name) => name.endsWith(".tar.gz"));

test("there is a warehouse to open", () => expect(archives).not.toEqual([]));

describe.each(archives)("%s, unpacked in another place", (archive) => {
  let lake: Lake;
  beforeAll(async () => {
    const warehouse = await realpath(await mkdtemp(join(tmpdir(), "lakegate-kept-")));
    execFileSync("tar", [
      "--extract",
      "--file",
      join(import.meta.dirname, archive),
      "--directory",
      warehouse,
    ]);
    // The clock goes back to when it was written, since request ids are kept only for a time.
    const journal = join(warehouse, "kept/delta/_lakegate/requests");
    const { entries } = JSON.parse(readFileSync(join(journal, readdirSync(journal)[0]), "utf8"));
    const behindMs = Date.now() - entries[0].timeMs - 60_000;
    lake = await Lake.start(
      { warehouse },
      { environment: { ...systemEnvironment, now: () => Date.now() - behindMs } },
    );
  });
  afterAll(async () => {
    await lake.stop();
    await rm(lake.warehouse, { recursive: true });
  });

  test("the registry has the tables that were not dropped", async () => {
    const { tables } = await lake.client.tables.listTables({});
    expect(tables.map(({ name }) => name)).toEqual(["kept.delta", "kept.iceberg"]);
  });

  test.each([DELTA_VECTORS, ICEBERG_POSITIONS])(
    "$format keeps its rows, request ids and prepared epoch",
    async (variant) => {
      const location = join(lake.warehouse, "kept", variant.format);
      const table = new TestTable(lake, variant, `kept.${variant.format}`, location, "id bigint, v string");
      expect(await table.scan()).toEqual([
        [1, "a"],
        [3, "c"],
        [4, "d"],
      ]);
      expect(await table.delete("id = 2", { requestId: "delete-2" })).toMatchObject({
        replayed: true,
        version: 2n,
        rowsDeleted: 1n,
      });

      const writer = { table: table.name, writer: "stream" };
      const { fence, status } = await lake.client.writers.openWriter(writer);
      expect(status).toMatchObject({
        committedEpoch: 1n,
        state: "one",
        preparedEpochs: [2n],
        dedupInserts: true,
        backfillChunks: ["all"],
      });
      await lake.client.writers.commitPrepared({ ...writer, fence, epoch: 2n });
      expect(await table.scan()).toEqual([
        [1, "a"],
        [3, "c"],
        [4, "D"],
        [5, "e"],
      ]);
    },
  );

  if (archive === "format-1.tar.gz") return;

  test.each([DELTA_VECTORS, ICEBERG_POSITIONS])(
    "$format keeps an epoch's pending rows and new column",
    async (variant) => {
      const table = new TestTable(lake, variant, `kept.${variant.format}`, "", "");
      const writer = { table: table.name, writer: "mirror" };
      const { fence } = await lake.client.writers.openWriter(writer);
      await lake.client.writers.commitPrepared({ ...writer, fence, epoch: 1n });
      expect(await table.scan({ where: "id in (1, 6)" })).toEqual([[6, "a", 7]]);
    },
  );
});
