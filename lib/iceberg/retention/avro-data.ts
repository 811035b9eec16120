import { readHeader } from "../../avro/container.ts";
import type { Storage } from "../../storage/storage.ts";
import { Damage } from "../../transcode/source.ts";

/** Holds the schema of a table with thousands of columns. */
const MAX_HEADER_BYTES = 2 ** 20;
/** Every manifest has the first field, and every manifest list the second. */
const METADATA_FIELD = /"name"\s*:\s*"(data_file|manifest_path)"/;

/** True only if the file's own header proves that it is Avro, and neither a manifest nor a list of them. */
export async function isAvroData(storage: Storage, location: string): Promise<boolean> {
  const start = Buffer.from((await storage.read(location, { offset: 0, length: MAX_HEADER_BYTES })) ?? []);
  try {
    const { properties } = readHeader({
      sizeBytes: start.length,
      read: (offset, length) => start.subarray(offset, offset + length),
    });
    const schema = properties.get("avro.schema");
    return schema !== undefined && !METADATA_FIELD.test(schema);
  } catch (error) {
    if (error instanceof Damage) return false;
    throw error;
  }
}
