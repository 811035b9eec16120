import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import avro from "avsc";
import { afterAll, beforeAll, expect, test } from "vitest";
import { writeAvro } from "../../test/support/orc-avro.ts";
import { python } from "../../test/support/python.ts";
import { randomOf, Transcoding } from "../../test/support/transcoding.ts";
import { encodeAvroFile } from "../iceberg/manifest/avro.ts";

let transcoding: Transcoding;
let path: string;
beforeAll(async () => {
  transcoding = await Transcoding.start();
  path = join(transcoding.folder, "a.avro");
});
afterAll(() => transcoding.stop());

const read = async () => python.parquetRows((await transcoding.read(path, "avro")).copy);

/** A schema, and a maker of values: each as avsc takes it, and as the readers of the tests give it. */
interface Shape {
  readonly type: unknown;
  make(): [written: unknown, read: unknown];
}

function randomShape(random: () => number, name: string, depth: number): Shape {
  const below = (limit: number) => Math.floor(random() * limit);
  const same = (type: unknown, make: () => unknown): Shape => ({
    type,
    make: () => Array(2).fill(make()) as never,
  });
  const inner = (suffix: string) => randomShape(random, name + suffix, depth + 1);
  const several = (shape: Shape) => Array.from({ length: below(4) }, shape.make);
  const shapes: (() => Shape)[] = [
    () => same("boolean", () => random() < 0.5),
    () => same("long", () => Math.round((random() - 0.5) * 2 ** below(52)) + 0),
    () => same("double", random),
    () => same("string", () => "é😀".repeat(below(30))),
    () => same({ type: "enum", name, symbols: ["a", "bc"] }, () => ["a", "bc"][below(2)]),
    () => {
      const items = inner("i");
      const make = (made = several(items)) => [0, 1].map((side) => made.map((each) => each[side]));
      return { type: { type: "array", items: items.type }, make: () => make() as never };
    },
    () => {
      const values = inner("v");
      const make = (made = several(values)) =>
        [0, 1].map((side) => made.map((each, at) => [`k${at}`, each[side]]));
      return {
        type: { type: "map", values: values.type },
        make: ([written, pairs] = make()) => [Object.fromEntries(written), pairs],
      };
    },
    () => {
      const members = [inner("a"), inner("b")];
      const fields = members.map(({ type }, at) => ({ name: "ab"[at], type }));
      return {
        type: { type: "record", name, fields },
        make: ([a, b] = members.map((each) => each.make())) =>
          [0, 1].map((side) => ({ a: a[side], b: b[side] })) as never,
      };
    },
  ];
  const shape = shapes[depth === 0 ? 4 + below(4) : below(depth < 3 ? 8 : 5)]();
  if (random() < 0.4) return shape;
  const type = random() < 0.5 ? ["null", shape.type] : [shape.type, "null"];
  return { type, make: () => (random() < 0.3 ? [null, null] : shape.make()) };
}

async function writeRandom(seed: number, codec: string) {
  const random = randomOf(seed);
  const shapes = ["x", "y"].map((name) => ({ name, ...randomShape(random, name, 0) }));
  const made = Array.from({ length: 60 }, () => shapes.map((shape) => shape.make()));
  const [written, expected] = [0, 1].map((side) =>
    made.map((row, id) => [id, ...row.map((each) => each[side])]),
  );
  const fields = [{ name: "id", type: "int" }, ...shapes.map(({ name, type }) => ({ name, type }))];
  await writeAvro(path, fields, written, { codec, blockSize: 512 });
  return expected;
}

test("random nested rows that avsc writes are read, whole and by blocks", async () => {
  for (let seed = 0; seed < 20; seed++) {
    const expected = await writeRandom(seed, seed % 2 ? "null" : "deflate");
    expect(await read(), `seed ${seed}`).toEqual(expected);
    let blocks = 0;
    const wanted = { takesAll: false, tested: [], takes: () => blocks++ % 2 === 0 };
    const { copy, ranges } = await transcoding.read(path, "avro", wanted);
    const taken = ranges.flatMap(({ start, rowCount }) => expected.slice(start, start + rowCount));
    expect(await python.parquetRows(copy), `seed ${seed}`).toEqual(taken);
  }
});

/** A file of one row, whose bytes are given. */
function writeRow(types: unknown[], bytes: Iterable<number>): Promise<void> {
  const fields = types.map((type, at) => ({ name: `c${at}`, type }));
  const schema = JSON.stringify({ type: "record", name: "row", namespace: "space", fields });
  return writeFile(
    path,
    encodeAvroFile({ "avro.schema": schema }, [Buffer.from([...bytes])], "0".repeat(32)),
  );
}

const long = (value: number) => [...avro.Type.forSchema("long").toBuffer(value)];

test("the forms that other writers than Iceberg use", async () => {
  const point = { type: "record", name: "point", fields: [{ name: "x", type: "int" }] };
  const cases = [
    [{ type: "long", logicalType: "timestamp-millis" }, long(-1), "1969-12-31T23:59:59.999000"],
    [{ type: "int", logicalType: "time-millis" }, long(1001), "00:00:01.001000"],
    [{ type: "bytes", logicalType: "decimal", precision: 4, scale: 2 }, [2, 0x80], "-1.28"],
    [{ type: "bytes", logicalType: "decimal", precision: 30 }, [4, 0xff, 0x00], "-256"],
    ["long", [...Array(9).fill(0xff), 1], "-9223372036854775808"],
    [point, long(1), { x: 1 }],
    ["space.point", long(2), { x: 2 }],
    [["point"], [0, ...long(3)], { x: 3 }],
    // Two blocks, of which the first states its size.
    [{ type: "array", items: "int" }, [-2, 2, 1, 2, 1, 3, 0].flatMap(long), [1, 2, 3]],
  ] as const;
  await writeRow(
    [["int", "string"], ...cases.map(([type]) => type)],
    [2, 2, 0x61, ...cases.flatMap(([, bytes]) => bytes)],
  );
  expect(await read()).toEqual([cases.map(([, , value]) => value)]);
});

test.each([
  [{ type: "array", items: "int" }, long(2 ** 30), "it is cut short"],
  [{ type: "array", items: "null" }, long(2 ** 30), "elements that take no bytes"],
  [["null", "row"], [0], "recursive"],
  ["string", long(-1), "it is cut short"],
  ["int", long(2 ** 31), "does not fit"],
  ["int", [0, 0], "more than its rows"],
  ["boolean", [2], "neither true nor false"],
  [["null", "int"], [4], "no such branch"],
])("%j as %j is refused", async (type, bytes, problem) => {
  await writeRow([type], bytes);
  await expect(read()).rejects.toThrow(problem);
});

test("a block whose count has become 0 is refused", async () => {
  const row = [...long(30), ...Buffer.alloc(30, "a")];
  await writeRow(["string"], row);
  const bytes = await readFile(path);
  bytes[bytes.indexOf(Buffer.from(row)) - 2] = 0;
  await writeFile(path, bytes);
  await expect(read()).rejects.toThrow("more than its rows");
});

test("damaged files are refused as such", async () => {
  for (let seed = 0; seed < 4; seed++) {
    await writeRandom(seed, seed % 2 ? "null" : "deflate");
    expect(await transcoding.fuzz(path, "avro", seed, 80)).toBeGreaterThan(40);
  }
});
