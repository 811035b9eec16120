import { expect, test } from "vitest";
import { entryCodec } from "./avro-schemas.ts";
import { entriesOf, PlainChunk } from "./chunk.ts";
import { PackedChunk } from "./packed-chunk.ts";

const columns = [{ id: 1000, name: "p", type: { kind: "decimal", precision: 2, scale: 0 } }];
const spec = { columns, model: { id: 0 } };
const format = { spec, codec: entryCodec(spec)(3) };

/** Every member that a manifest's row has for a file is set. */
function entryOf(number: number, value: bigint) {
  const [count, bytes] = [BigInt(number), Buffer.of(number)];
  const counts = ["column_sizes", "value_counts", "null_value_counts", "nan_value_counts"];
  const file = {
    ...Object.fromEntries(counts.map((name, key) => [name, [{ key, value: count }]])),
    content: 0,
    file_path: `/t/é${number}`,
    file_format: "PARQUET",
    partition: { p1000: Buffer.of(Number(value)) },
    record_count: count,
    file_size_in_bytes: 2n ** 60n,
    lower_bounds: [{ key: 1, value: bytes }],
    upper_bounds: [{ key: 2, value: bytes }],
    key_metadata: bytes,
    split_offsets: [4n],
    equality_ids: [1],
    sort_order_id: 3,
    referenced_data_file: "other",
    first_row_id: 10n * count,
    content_offset: 5n,
    content_size_in_bytes: 6n,
  };
  const numbers = { snapshotId: -(2n ** 62n), sequenceNumber: count, fileSequenceNumber: undefined };
  return { path: `é${number}`, file, spec, partition: [value], firstRowId: 10n * count, ...numbers };
}

test("packing loses nothing, and a chunk's sums follow the entries that stay", () => {
  const entries = [1, 2, 3, 4].map((number) => entryOf(number, 7n));
  const rest = PackedChunk.of(format, entries).without(new Set([0, 2]));
  expect(entriesOf(rest)).toEqual([entries[1], entries[3]]);
  expect(rest).toMatchObject({ size: 2, rows: 6n, minSequenceNumber: 2n, lacksRowIds: false });
});

test("an entry that would not come back as it is stays an object", () => {
  const unwritable = { ...entryOf(1, 7n), snapshotId: undefined, sequenceNumber: "1" };
  for (const entry of [entryOf(1, 200n), unwritable])
    expect(PackedChunk.of(format, [entry])).toBeInstanceOf(PlainChunk);
});
