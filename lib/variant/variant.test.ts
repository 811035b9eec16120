import fc from "fast-check";
import { expect, test } from "vitest";
import { SEED, useDatabase } from "../../test/support/expressions.ts";
import { JSON_VALUES } from "../../test/support/variants.ts";
import { LIMITS } from "../config/limits.ts";
import { LakegateError } from "../errors.ts";
import { Builder } from "./builder.ts";
import type { Variant } from "./encoding.ts";
import { JsonWriter } from "./format-json.ts";
import { identityOf } from "./identity.ts";
import { parseJson } from "./parse-json.ts";
import { writeDecimal, writePrimitive, writeWhole } from "./primitives.ts";
import { Reader } from "./reader.ts";

const query = useDatabase();
const parse = (text: string) => parseJson(Buffer.from(text), "BAD_EXPRESSION");
const json = (variant: Variant, ...path: string[]) => {
  const reader = Reader.of(variant);
  return new JsonWriter("exact").format(reader, reader.find(path)).toString();
};
const bytes = (metadata: string, value: string): Variant => ({
  metadata: Buffer.from(metadata.replaceAll(" ", ""), "hex"),
  value: Buffer.from(value.replaceAll(" ", ""), "hex"),
});
const bare = (value: string) => bytes("01 00 00", value);
const identity = (variant: Variant, numbers: "form" | "amount" = "form") =>
  identityOf(variant, numbers).toString("hex");

test("JSON comes back as it went in, and no two of the values are the same", () => {
  expect(JSON_VALUES.map((text) => json(parse(text)))).toEqual(JSON_VALUES);
  expect(new Set(JSON_VALUES.map((text) => identity(parse(text)))).size).toBe(JSON_VALUES.length);
});

test("DuckDB decodes what is encoded here", async () => {
  const values = [
    ...fc.sample(fc.jsonValue({ stringUnit: "binary" }), { seed: SEED, numRuns: 300 }),
    ["x".repeat(70_000), 1],
  ];
  // It reads a variant null as NULL, at the top only.
  const texts = values.map((value) => JSON.stringify([value]));
  const rows = texts
    .map(parse)
    .map(
      ({ metadata, value }, at) => `(${at}, unhex('${Buffer.concat([metadata, value]).toString("hex")}'))`,
    );
  const result = await query(
    `SELECT variant_bytes_to_variant(b)::JSON FROM (VALUES ${rows}) t(n, b) ORDER BY n`,
  );
  expect(result.getRows().map(([text]) => JSON.parse(String(text)))).toEqual(
    texts.map((text) => JSON.parse(text)),
  );
});

test.each([
  ["127", "0c 7f"],
  ["-129", "10 7f ff"],
  ["2147483648", "18 00 00 00 80 00 00 00 00"],
  ["-1.50", "20 02 6a ff ff ff"],
  ["0.0000000001", "24 0a 01 00 00 00 00 00 00 00"],
  ["9223372036854775808", `28 00 ${"00".repeat(7)} 80 ${"00".repeat(8)}`],
  ["1e0", "1c 00 00 00 00 00 00 f0 3f"],
  ['"é"', "09 c3 a9"],
  ["[true,null]", "03 02 00 01 02 04 00"],
])("%s is encoded as the specification says", (text, value) => expect(parse(text)).toEqual(bare(value)));

test.each([
  [" [ 1 ,\n\t2 ]\r", "[1,2]"],
  ['"\\ud83d\\ude00\\/"', '"😀/"'],
  ["-0", "0"],
  ["0e999", "0.0E0"],
  ["5e-324", "5.0E-324"],
  ["1.00000000000000000001e2", "100.000000000000000001"],
  [`1${"0".repeat(50)}`, "1.0E50"],
  // By their bytes, unlike JavaScript's order.
  ['{"😀":1,"\uffff":2}', '{"\uffff":2,"😀":1}'],
])("%s is read as %s", (text, expected) => expect(json(parse(text))).toBe(expected));

test.each(
  [
    ["", "expected a value but found the end (at character 1)"],
    ["{a:1}", "expected a key in double quotes"],
    ["[1,]", 'expected a value but found "]" (at character 4)'],
    ["01", "expected the end"],
    ["1.", "expected the end"],
    ["-", "expected a value"],
    ['["é",é]', 'found "é]" (at character 6)'],
    ["1 2", "expected the end"],
    ["NaN", "expected a value"],
    ['"a\nb"', "expected the end of a string"],
    ['"a\\', "expected the end of a string"],
    ['"\\x"', "an unknown escape"],
    ['"\\ud83d"', "not valid Unicode"],
    ['{"a":1,"\\u0061":1}', 'the key "a" occurs twice'],
    ["1e400", "nor a double holds 1e400"],
    ["1e-400", "nor a double holds"],
    ["1e99999999999", "nor a double holds"],
    ["1".repeat(39), "nor a double holds"],
    ["[".repeat(100_000), "nested deeper than 1000 levels"],
    [`"${"x".repeat(LIMITS.variantBytes)}"`, "bytes of JSON for one variant; the limit is 16777216"],
  ].map(([text, message]) => ({ text, message })),
)("refused: $message", ({ text, message }) => expect(() => parse(text)).toThrow(message));

test("the deepest variant can be read, compared and written", () => {
  const text = `${'{"a":'.repeat(LIMITS.variantDepth)}1${"}".repeat(LIMITS.variantDepth)}`;
  expect(json(parse(text))).toBe(text);
  expect(identity(parse(text))).not.toBe(identity(parse(text.replace("1", "2"))));
});

test("every encoding of a value has one identity", () => {
  const plain = parse('{"a":1,"b":"x"}');
  const others = [
    // A sorted dictionary with a key to spare, and one in another order.
    bytes("11 03 00 01 02 03 61 62 63", "02 02 00 01 00 02 04 0c 01 05 78"),
    bytes("01 02 00 01 02 62 61", "02 02 01 00 00 02 04 0c 01 05 78"),
    // The values in another order.
    bytes("01 02 00 01 02 61 62", "02 02 00 01 02 00 04 05 78 0c 01"),
    // Wide counts, ids and offsets, a long integer and a long string.
    bytes(
      "41 0200 0000 0100 0200 61 62",
      "5a 02000000 0000 0100 000000 090000 0f0000 18 0100000000000000 40 01000000 78",
    ),
  ];
  expect(others.map((each) => json(each))).toEqual(others.map(() => json(plain)));
  expect(others.map((each) => identity(each))).toEqual(others.map(() => identity(plain)));
  expect(others.map((each) => json(each, "b"))).toEqual(others.map(() => '"x"'));
  expect(identity(bare("24 01 0f00000000000000"))).toBe(identity(parse("1.5")));
  expect(identity(bare("1c 010000000000f8ff"))).toBe(identity(bare("1c 000000000000f87f")));
});

test("by their amount, exact numbers are one value whatever their scale, and no double is among them", () => {
  const groups = [
    ["1", "1.0", "1.00"],
    ["10", "10.0"],
    ["0.1", "0.10"],
    ["1e0"],
    ["0", "0.0"],
    ["0e0"],
    ["-0e0"],
  ];
  const identities = groups.map((group) => [
    ...new Set(group.map((text) => identity(parse(`[${text}]`), "amount"))),
  ]);
  expect(identities.map(({ length }) => length)).toEqual(groups.map(() => 1));
  expect(new Set(identities.flat()).size).toBe(groups.length);
});

test.each([
  ["2c 01000000", '"1970-01-02"'],
  ["30 ffffffffffffffff", '"1969-12-31 23:59:59.999999+00:00"'],
  ["34 a086010000000000", '"1970-01-01 00:00:00.1"'],
  ["44 80969800 00000000", '"00:00:10"'],
  ["48 0100000000000000", '"1970-01-01 00:00:00.000000001+00:00"'],
  ["4c 0a00000000000000", '"1970-01-01 00:00:00.00000001"'],
  ["38 cdcc8c3f", "1.1E0"],
  ["3c 02000000 00ff", '"AP8="'],
  ["50 00112233445566778899aabbccddeeff", '"00112233-4455-6677-8899-aabbccddeeff"'],
])("the primitive %s is the JSON %s", (value, expected) => expect(json(bare(value))).toBe(expected));

test.each([
  [bytes("02 00 00", "00"), "variant encoding version 2 is not supported"],
  [bare("fc"), "variant primitive type 63 is not supported"],
  [bare("18 01"), "cut short"],
  [bare("13 ffffffff"), "cut short"],
  [bare(`13 01127a00 ${"00".repeat(8_000_003)}`), "8000001 or more members and elements in one variant"],
  [bare("02 01 00 00 01 00"), "a key is not in its dictionary"],
  [bytes("01 02 00 01 02 61 61", "02 02 00 01 00 01 02 00 00"), "a key twice"],
  // Each array has the next one twice, so these bytes would stand for 2^60 values.
  [bare(`${"03 02 00 00 01".repeat(60)} 00`), "its parts overlap"],
  [bytes("01 03 00 02 00 02 61 62", "02 01 00 00 01 00"), "a key lies outside its dictionary"],
  [bare("03 01 00 00 00"), "a part lies outside its object or array"],
])("a variant that cannot be read is refused, and equals only itself: %#", (variant, message) => {
  expect(() => json(variant)).toThrow(message);
  expect(identity(variant)).not.toBe(
    identity({ ...variant, value: Buffer.concat([variant.value, Buffer.from([0])]) }),
  );
});

test("a time before midnight is damage", () =>
  expect(() => json(bare("44 ffffffffffffffff"))).toThrow("a time lies outside the day"));

test("a long key in many objects, which would spell a vast text, is neither read nor written", () => {
  const [key, count] = ["k".repeat(2 ** 20), 60_000];
  const message = "or more bytes in the keys of one variant's members";
  const { metadata, value: object } = parse(`{"${key}":null}`);
  const head = Buffer.alloc(5 + 4 * (count + 1), "1f", "hex");
  head.writeUInt32LE(count, 1);
  for (let at = 0; at <= count; at++) head.writeUInt32LE(at * object.length, 5 + 4 * at);
  expect(() => json({ metadata, value: Buffer.concat([head, ...Array(count).fill(object)]) })).toThrow(
    message,
  );

  const builder = new Builder();
  const addAll = () => {
    builder.open();
    for (let at = 0; at < count; at++) builder.copy(Reader.of({ metadata, value: object }), 0);
    builder.closeArray();
  };
  expect(() => builder.buildNew(addAll)).toThrow(message);
});

test("a short number is encoded and compared as a long one is", () => {
  const edges = [0, 127, 128, 32_767, 32_768, 999_999_999, 1_000_000_000, 2 ** 31 - 1, 2 ** 31];
  for (const whole of edges.flatMap((edge) => [BigInt(edge), BigInt(-edge), BigInt(-edge - 1)])) {
    const asLong = { ...bare(""), value: writePrimitive(whole, { kind: "long" }) };
    const parsed = parse(String(whole));
    expect([parsed.value, json(parsed)]).toEqual([writeWhole(whole), String(whole)]);
    for (const numbers of ["form", "amount"])
      expect(identity(parsed, numbers)).toBe(identity(asLong, numbers));
    expect(parse(`${whole}.0`).value).toEqual(writeDecimal(whole * 10n, 1));
  }
});

test("damage gives a value or an error of ours", () => {
  const sound = JSON_VALUES.slice(0, -2).map(parse);
  const edits = fc.array(fc.tuple(fc.constantFrom("metadata", "value"), fc.nat(), fc.nat(255)), {
    minLength: 1,
    maxLength: 3,
  });
  fc.assert(
    fc.property(fc.constantFrom(...sound), edits, ({ metadata, value }, changes) => {
      const variant = { metadata: Buffer.from(metadata), value: Buffer.from(value) };
      for (const [part, at, byte] of changes) variant[part][at % variant[part].length] = byte;
      try {
        JSON.parse(json(variant));
      } catch (error) {
        expect(error).toBeInstanceOf(LakegateError);
      }
    }),
    { seed: SEED, numRuns: 3000 },
  );
});
