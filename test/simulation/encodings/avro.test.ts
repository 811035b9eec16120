import fc from "fast-check";
import { expect, test } from "vitest";
import { LakegateError } from "../../../lib/errors.ts";
import { encodeAvroFile, openAvroFile } from "../../../lib/iceberg/manifest/avro.ts";
import { listCodec, typeOfSchema } from "../../../lib/iceberg/manifest/avro-schemas.ts";
import { SEED } from "../../support/expressions.ts";
import { readAvro } from "../checker/avro.ts";

const long = fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n });
const manifests = fc.record(
  {
    manifest_path: fc.string({ unit: "grapheme", maxLength: 20 }),
    ...Object.fromEntries(
      ["manifest_length", "sequence_number", "min_sequence_number", "added_snapshot_id"].map((name) => [
        name,
        long,
      ]),
    ),
    partition_spec_id: fc.integer(),
    content: fc.nat(1),
    ...Object.fromEntries(
      ["added", "existing", "deleted"].flatMap((word) => [
        [`${word}_files_count`, fc.nat()],
        [`${word}_rows_count`, long],
      ]),
    ),
    first_row_id: fc.option(long),
  },
  { noNullPrototype: true },
);

/** The long ones are compressed. */
const lists = fc.oneof(
  fc.array(manifests, { maxLength: 3 }),
  fc.array(manifests, { minLength: 120, maxLength: 130 }),
);

function encode(rows: readonly object[]): Buffer {
  const { schemaText, type } = listCodec(3);
  const encoded = rows.map((row) => type.toBuffer(row));
  return encodeAvroFile({ "avro.schema": schemaText }, encoded, "00000000-0000-4000-8000-000000000001");
}

const decode = async (bytes: Uint8Array) => [...(await openAvroFile(bytes, "a list", typeOfSchema)).rows];

test("a manifest list keeps every 64-bit value, here and for another decoder", async () => {
  const property = fc.asyncProperty(lists, async (rows) => {
    expect(await decode(encode(rows))).toMatchObject(rows);
    expect(readAvro(encode(rows))).toMatchObject(rows);
  });
  await fc.assert(property, { seed: SEED, numRuns: 15 });
});

test("a list that is cut inside a block is refused, and damage gives no other kind of error", async () => {
  const files = fc
    .sample(
      lists.filter(({ length }) => length > 0),
      { seed: SEED, numRuns: 6 },
    )
    .map(encode);
  const property = fc.asyncProperty(
    fc.constantFrom(...files),
    fc.nat(),
    fc.nat(255),
    async (file, place, byte) => {
      await expect(decode(file.subarray(0, -1 - (place % 40)))).rejects.toThrow(/^TABLE_CORRUPT/);
      const damaged = Buffer.from(file);
      damaged[place % file.length] = byte;
      try {
        await decode(damaged);
      } catch (error) {
        expect(error).toBeInstanceOf(LakegateError);
      }
    },
  );
  await fc.assert(property, { seed: SEED, numRuns: 150 });
});
