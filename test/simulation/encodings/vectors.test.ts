import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeVectorFile } from "../../../lib/delta/deletes/vector-file.ts";
import { decodeZ85, encodeZ85 } from "../../../lib/delta/deletes/z85.ts";
import { encodePuffinVectors } from "../../../lib/iceberg/deletes/puffin.ts";
import { MAX_POSITION, parsePositions, positionsOf, toArray } from "../../../lib/table/positions.ts";
import { decodeVector, encodeVector, FRAME_BYTES } from "../../../lib/table/vector.ts";
import { SEED } from "../../support/expressions.ts";
import { python } from "../../support/python.ts";
import { vectorAt } from "../checker/vectors.ts";

/** Short and long stretches, dense and sparse, so that every kind of Roaring container occurs. */
const positionSets = (highest: number) =>
  fc
    .array(
      fc.record({
        start: fc.oneof(fc.nat(200_000), fc.nat(highest)),
        length: fc.constantFrom(1, 2, 40, 4_200),
        step: fc.constantFrom(1, 3),
      }),
      { maxLength: 5 },
    )
    .map((stretches) => {
      const all = stretches.flatMap(({ start, length, step }) =>
        Array.from({ length }, (_, index) => Math.min(start + index * step, highest)),
      );
      return [...new Set(all)].sort((left, right) => left - right);
    });

const base64 = (bytes: Uint8Array) => Buffer.from(bytes).toString("base64");

test("each vector of a Delta vector file is found at its offset, here and by another decoder", () => {
  const property = fc.property(fc.array(positionSets(MAX_POSITION), { maxLength: 3 }), (sets) => {
    const { bytes, vectors } = encodeVectorFile(sets.map(positionsOf));
    const frames = vectors.map(({ offset, sizeBytes }) =>
      bytes.subarray(offset, offset + sizeBytes + FRAME_BYTES),
    );
    expect(frames.map((frame) => toArray(decodeVector(frame, "v")).join())).toEqual(sets.map(String));
    expect(vectors.map(({ offset }) => vectorAt(Buffer.from(bytes), offset).join())).toEqual(
      sets.map(String),
    );
  });
  fc.assert(property, { seed: SEED, numRuns: 60 });
});

test("PyIceberg reads each vector of a Puffin file under its data file", async () => {
  const uris = fc.string({ unit: "grapheme", maxLength: 12 });
  const vectors = fc.dictionary(
    uris,
    positionSets(2 ** 31 - 1).filter(({ length }) => length > 0),
    { maxKeys: 3, noNullPrototype: true },
  );
  const files = fc.sample(vectors, { seed: SEED, numRuns: 25 });
  const encoded = files.map((file) =>
    encodePuffinVectors(Object.entries(file).map(([uri, set]) => ({ uri, positions: positionsOf(set) }))),
  );
  const code = `
    import base64
    from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file as vectors
    from pyiceberg.table.puffin import PuffinFile
    result = [
        {each.referenced_data_file: each.to_vector().to_pylist() for each in vectors(PuffinFile(base64.b64decode(file)))}
        for file in args
    ]`;
  expect(
    await python.run(
      code,
      encoded.map(({ bytes }) => base64(bytes)),
    ),
  ).toEqual(files);
});

test("a bitmap that pyroaring wrote is read, with runs or without", async () => {
  const sets = fc.sample(positionSets(MAX_POSITION), { seed: SEED, numRuns: 30 });
  const code = `
    import base64, pyroaring
    result = [
        base64.b64encode(pyroaring.BitMap(each, optimize=index % 2 == 0).serialize()).decode()
        for index, each in enumerate(args)
    ]`;
  const read = (await python.run<string[]>(code, sets)).map((text) =>
    parsePositions(Buffer.from(text, "base64")),
  );
  expect(read.map((positions) => positions && toArray(positions).join())).toEqual(sets.map(String));
});

test("a vector with a wrong bit, or cut short, is refused", () => {
  const property = fc.property(positionSets(MAX_POSITION), fc.nat(), fc.nat(7), (set, place, bit) => {
    const bytes = Buffer.from(encodeVector(positionsOf(set)));
    expect(() => decodeVector(bytes.subarray(0, place % bytes.length), "v")).toThrow(/^TABLE_CORRUPT/);
    bytes[place % bytes.length] ^= 1 << bit;
    expect(() => decodeVector(bytes, "v")).toThrow(/^TABLE_CORRUPT/);
  });
  fc.assert(property, { seed: SEED });
});

test("a caller's damaged bitmap is refused, or is a valid set", () => {
  const property = fc.property(positionSets(MAX_POSITION), fc.nat(60), fc.nat(255), (set, place, byte) => {
    const bytes = Buffer.from(positionsOf(set));
    bytes[place % bytes.length] = byte;
    const positions = parsePositions(bytes);
    const values = positions ? toArray(positions) : [];
    expect(values.every((value, index) => index === 0 || value > values[index - 1])).toBe(true);
  });
  fc.assert(property, { seed: SEED, numRuns: 300 });
});

test("Z85 gives back what it was given", () => {
  const property = fc.property(fc.uint32Array(), (words) => {
    const bytes = Buffer.from(words.buffer);
    expect(decodeZ85(encodeZ85(bytes))).toEqual(bytes);
  });
  fc.assert(property, { seed: SEED });
});
