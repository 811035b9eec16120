import { copyFile, readdir, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { fragment, ICEBERG_COPY, Lake, type TestTable } from "../support/lake.ts";
import { erase, NOTHING_OLD, vacuum } from "../support/lifecycle.ts";
import { AVRO_ID_AND_V, addAs, writeAs, writeAvro } from "../support/orc-avro.ts";

let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start();
});
afterAll(() => lake.stop());

const WITHOUT_IDS = AVRO_ID_AND_V.map(({ name, type }) => ({ name, type }));
const avroOf = async (table: TestTable) => (await table.filesOnDisk()).filter((path) => /\.avro$/.test(path));
const leftBy = async (erasure: ReturnType<typeof erase>) =>
  (await erasure).remaining.map(({ what }) => what).sort();

test("an Avro file without field ids is the table's only if a version has held it", async () => {
  const table = await lake.table(ICEBERG_COPY);
  const local = (path: string) => join(table.location, path);
  await writeAvro(local("held.avro"), WITHOUT_IDS, [[1, "a"]]);
  await table.commit({ fragments: [fragment.add("held.avro")] });
  await writeAvro(local("export.avro"), WITHOUT_IDS, [[1, "a"]]);
  await writeAvro(local("unrelated.avro"), [{ name: "invoice", type: "string" }] as never, [["x"]]);
  const theirs = ["export.avro", "unrelated.avro"];

  expect(await leftBy(erase(table, "id = 1"))).toEqual(theirs);
  expect(await avroOf(table)).toEqual(theirs);
  await writeAs(table, "orphan.avro", [[2, "b"]]);
  await vacuum(table, NOTHING_OLD);
  expect(await avroOf(table)).toEqual(theirs);
});

test("metadata outside its folder, and whatever only looks like Avro, stay", async () => {
  const table = await lake.table(ICEBERG_COPY, [[[1, "a"]]]);
  const local = (path: string) => join(table.location, path);
  for (const [index, name] of (await readdir(local("metadata"))).entries())
    if (name.endsWith(".avro")) await copyFile(local(`metadata/${name}`), local(`${index}.avro`));
  const statistics = [
    { name: "spec_id", type: "int", "field-id": 2 },
    { name: "data_record_count", type: "long", "field-id": 3 },
  ];
  await writeAvro(local("partition-stats-1.avro"), statistics, [[0, 1]]);
  await writeFile(local("empty.avro"), "");
  await writeFile(local("text.avro"), "no Avro");
  await writeFile(local("vast.avro"), Buffer.from("4f626a0102feffffffffffffff7f", "hex"));
  await writeAvro(join(lake.warehouse, "outside.avro"), AVRO_ID_AND_V, [[1, "a"]]);
  await symlink(join(lake.warehouse, "outside.avro"), local("link.avro"));
  const before = await avroOf(table);

  await erase(table, "id = 1");
  await vacuum(table, NOTHING_OLD);
  expect(await avroOf(table)).toEqual(before);
  expect(await readdir(lake.warehouse)).toContain("outside.avro");
});

test("an erasure reports the Avro data files that lie among the manifests and hold the row", async () => {
  const table = await lake.table(ICEBERG_COPY, [[[1, "a"]]]);
  await writeAs(table, "metadata/holds.avro", [[1, "a"]]);
  await writeAs(table, "metadata/clean.avro", [[2, "b"]]);
  await addAs(table, "live.avro", [[3, "c"]]);
  expect(await leftBy(erase(table, "id = 1"))).toEqual(["metadata/holds.avro"]);
  expect(await table.scan()).toEqual([[3, "c"]]);
});
