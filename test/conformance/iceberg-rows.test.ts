import { readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { refusal } from "../support/lake.ts";
import { python } from "../support/python.ts";
import { type Spark, startSpark } from "../support/spark.ts";
import { PUBLIC_TABLES, useScanner } from "./public-tables.ts";

// The paths inside these tables are relative to this folder.
const collection = join(PUBLIC_TABLES, "iceberg/duckdb-iceberg");
const roots = readdirSync(collection, { recursive: true })
  .filter((path) => basename(path) === "metadata")
  .map(dirname);
const scan = useScanner();

let spark: Spark;
beforeAll(async () => {
  spark = await startSpark({ conf: { "spark.sql.caseSensitive": "true" } });
});
afterAll(() => spark.stop());

const BY_PYICEBERG = `
import os
os.chdir(args["collection"])
result = iceberg_rows(args["metadata"])`;

// Neither engine fills in a required column of these types from the partition, so that step is done here.
const BY_PYICEBERG_PLAN = `
import os
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.table import StaticTable
os.chdir(args["collection"])
source = StaticTable.from_metadata(args["metadata"])
schema = schema_to_pyarrow(source.schema())
parts = []
for task in source.scan().plan_files():
    data = pq.ParquetFile(task.file.file_path).read()
    constant = pa.array([task.file.partition[0]] * len(data), schema.field("partition_col").type)
    parts.append(data.append_column("partition_col", constant).select(schema.names))
result = rows(pa.concat_tables(parts))`;

// Spark cannot parse the metadata of two tables, so the specification's rule is applied to their manifests here.
const BY_MANIFESTS = `
import json, os
from pyiceberg.avro.file import AvroFile
from pyiceberg.io import load_file_io
os.chdir(args["collection"])

def records(path):
    with AvroFile(load_file_io().new_input(path)) as file:
        named = lambda record, struct: {
            field.name: named(record[at], field.field_type) if field.name == "data_file" else record[at]
            for at, field in enumerate(struct.fields)}
        return [named(record, file.schema) for record in file]

with open(args["metadata"]) as file:
    metadata = json.load(file)
current = next(each for each in metadata["snapshots"] if each["snapshot-id"] == metadata["current-snapshot-id"])
names = {field["id"]: field["name"] for field in metadata["schemas"][-1]["fields"]}
files = [
    {**entry["data_file"], "age": entry["sequence_number"] or manifest["sequence_number"]}
    for manifest in records(current["manifest-list"]) for entry in records(manifest["manifest_path"]) if entry["status"] != 2]
read = lambda file: pq.ParquetFile(file["file_path"]).read().to_pylist()
hides = lambda deletes, data, row: (
    deletes["age"] > data["age"] and (len(deletes["partition"]) == 0 or deletes["partition"] == data["partition"])
    and any(all(key[names[each]] == row[names[each]] for each in deletes["equality_ids"]) for key in read(deletes)))
result = sorted(
    [row[name] for name in names.values()] for data in files if data["content"] == 0 for row in read(data)
    if not any(hides(deletes, data, row) for deletes in files if deletes["content"] == 2))`;

const BY_SPARK = `
jvm = spark._jvm
files = jvm.org.apache.hadoop.fs.FileSystem.getLocal(spark._jsc.hadoopConfiguration())
files.setWorkingDirectory(jvm.org.apache.hadoop.fs.Path(args["collection"]))
result = rows(spark.read.format("iceberg").load(args["metadata"]))`;

test("the collection is there", () => expect(roots).toHaveLength(30));

function pythonReaderFor(root: string): string {
  if (root.includes("equality_delete_")) return BY_MANIFESTS;
  return /partition_(fixed|time)/.test(root) ? BY_PYICEBERG_PLAN : BY_PYICEBERG;
}

const OUTSIDE = "data/persistent/column_mapping/warehouse/default.db/my_table";

test("a table whose data lies outside its folder is refused", async () => {
  expect((await refusal(scan(join(collection, OUTSIDE)))).reason).toBe("PATH_OUTSIDE_TABLE");
});

test.each(roots.filter((root) => root !== OUTSIDE))(
  "%s scans to the rows that another engine reads",
  async (root) => {
    const { parts, metadataLocation } = await scan(join(collection, root));
    const args = { collection, metadata: metadataLocation };
    // PyIceberg reads no equality deletes, and no snapshot without a manifest list.
    const expected = /equality_deletes|v1_deprecated/.test(root)
      ? await spark.run(BY_SPARK, args)
      : await python.run(pythonReaderFor(root), args);
    expect(await python.parquetRows(parts)).toEqual(expected);
  },
);
