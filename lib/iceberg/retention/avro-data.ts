import { readHeader } from "../../avro/container.ts";
import { parseSchema } from "../../avro/schema.ts";
import { Damage } from "../../codecs/damage.js";
import { hasReason } from "../../errors.ts";
import { confine } from "../../storage/location.ts";
import type { Storage } from "../../storage/storage.ts";
import type { AvroRows } from "../../table/format.ts";

/** Holds the schema of a table with thousands of columns. */
const MAX_HEADER_BYTES = 2 ** 20;
/** Every manifest has the first field, every manifest list the second, and partition statistics the third. */
const METADATA_FIELD = /"name"\s*:\s*"(data_file|manifest_path|data_record_count)"/;

/** Undefined unless the file's own header proves that it is Avro, and none of Iceberg's metadata. */
export async function avroRowsIn(
  storage: Storage,
  root: string,
  path: string,
): Promise<AvroRows | undefined> {
  const schema = await schemaOf(storage, root, path);
  if (schema === undefined || METADATA_FIELD.test(schema)) return undefined;
  try {
    return parseSchema(schema).children.every(({ id }) => id !== undefined) ? "a table's" : "anyone's";
  } catch (error) {
    if (error instanceof Damage || hasReason(error, "UNSUPPORTED_FEATURE")) return "anyone's";
    throw error;
  }
}

async function schemaOf(storage: Storage, root: string, path: string): Promise<string | undefined> {
  try {
    const { location } = await confine(storage, root, path);
    const start = Buffer.from((await storage.read(location, { offset: 0, length: MAX_HEADER_BYTES })) ?? []);
    const { properties } = readHeader({
      sizeBytes: start.length,
      read: (offset, length) => start.subarray(offset, offset + length),
    });
    return properties.get("avro.schema");
  } catch (error) {
    if (error instanceof Damage || hasReason(error, "PATH_OUTSIDE_TABLE")) return undefined;
    throw error;
  }
}
