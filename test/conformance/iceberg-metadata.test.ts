import { readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { expect, test } from "vitest";
import { decodeMetadata, encodeMetadata } from "../../lib/iceberg/metadata/codec.ts";
import { TestTable } from "../support/iceberg.ts";
import { python } from "../support/python.ts";

const tables = process.env.LAKEGATE_TEST_TABLES;
if (!tables) throw new Error("Set LAKEGATE_TEST_TABLES to the folder of public test tables.");

// The paths inside these tables are relative to this folder.
const collection = join(tables, "iceberg/duckdb-iceberg");
const roots = readdirSync(collection, { recursive: true })
  .filter((path) => basename(path) === "metadata")
  .map(dirname);

const LIVE_DATA_FILES = `
import json
from pyiceberg.avro.file import AvroFile
from pyiceberg.io import load_file_io
from pyiceberg.manifest import MANIFEST_ENTRY_SCHEMAS, read_manifest_list

io = load_file_io()
local = lambda uri: io.new_input(args["collection"] + "/" + uri.removeprefix("file://"))
with open(args["metadata"]) as file:
    metadata = json.load(file)
snapshot = next(each for each in metadata["snapshots"] if each["snapshot-id"] == metadata["current-snapshot-id"])
manifests = snapshot.get("manifests") or [
    each.manifest_path for each in read_manifest_list(local(snapshot["manifest-list"])) if each.content == 0]
result = []
for uri in manifests:
    with AvroFile(local(uri), MANIFEST_ENTRY_SCHEMAS[2]) as entries:
        result += [[entry[4][1], entry[4][4], entry[4][5]] for entry in entries if entry[0] != 2]
`;

test("the collection is there", () => expect(roots.length).toBeGreaterThan(0));

test.each(roots)("%s has the data files that PyIceberg finds in its manifests", async (root) => {
  const { files, metadataLocation } = await (await TestTable.register(join(collection, root))).log.latest();
  const expected = await python.run(LIVE_DATA_FILES, { collection, metadata: metadataLocation });
  expect(expected.length).toBeGreaterThan(0);
  expect([...files.values()].map((file) => [file.uri, file.rowCount, file.sizeBytes]).sort()).toEqual(
    expected.sort(),
  );
});

const examples = join(tables, "iceberg/apache-iceberg");

test.each(readdirSync(examples).filter((name) => name.endsWith(".json")))(
  "%s loses nothing when Lakegate rewrites it",
  async (name) => {
    const original = readFileSync(join(examples, name));
    const [before, after] = await python.run("import json; result = [json.loads(text) for text in args]", [
      String(original),
      String(encodeMetadata(decodeMetadata(original, name))),
    ]);
    if (before["current-snapshot-id"] === -1) delete before["current-snapshot-id"];
    expect(after).toMatchObject(before);
  },
);
