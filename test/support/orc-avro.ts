import { createWriteStream } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import avro from "avsc";
import { fragment, type TestTable } from "./lake.ts";
import { python } from "./python.ts";

type InputRows = readonly (readonly unknown[])[];

/** By pyarrow, which writes no field ids. `options` are its own. */
export async function writeOrc(path: string, schema: string, rows: InputRows, options = {}): Promise<void> {
  await python.run(
    "import pyarrow.orc; pyarrow.orc.write_table(table(args[1], args[2]), args[0], **args[3])",
    [path, schema, rows, options],
  );
}

/** By avsc. `fields` are Avro's, and each row has a value for each. */
export async function writeAvro(
  path: string,
  fields: readonly { name: string }[],
  rows: InputRows,
  options = {},
) {
  const schema = { type: "record", name: "row", fields };
  const encoder = new avro.streams.BlockEncoder(
    avro.Type.forSchema(schema as avro.Schema, { wrapUnions: "auto" }),
    {
      codec: "deflate",
      // Left to itself, it drops the attributes that it does not know.
      metadata: { "avro.schema": Buffer.from(JSON.stringify(schema)) },
      ...options,
    },
  );
  const records = rows.map((row) => Object.fromEntries(fields.map(({ name }, at) => [name, row[at]])));
  await pipeline(Readable.from(records), encoder, createWriteStream(path));
}

export const AVRO_ID_AND_V = [
  { name: "id", type: "long", "field-id": 1 },
  { name: "v", type: ["null", "string"], "field-id": 2 },
];

/** Writes rows of `id bigint, v string` into the table's folder, in the format that the name ends in. */
export async function writeAs(table: TestTable, path: string, rows: InputRows): Promise<string> {
  const local = join(table.location, path);
  if (path.endsWith(".avro")) await writeAvro(local, AVRO_ID_AND_V, rows, { blockSize: 256 });
  else await writeOrc(local, table.schema, rows, { compression: "zlib", row_index_stride: 10 });
  return path;
}

export async function addAs(table: TestTable, path: string, rows: InputRows) {
  return table.commit({ fragments: [fragment.add(await writeAs(table, path, rows))] });
}
