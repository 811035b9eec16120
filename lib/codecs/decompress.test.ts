import { describe, expect, test } from "vitest";
import { python } from "../../test/support/python.ts";
import { Damage } from "./damage.js";
import { loadCodec } from "./decompress.js";

const hexOf = (bytes: Uint8Array) => Buffer.from(bytes).toString("hex");

describe.each([
  ["snappy", "snappy"],
  ["lz4", "lz4_raw"],
  ["lz4-frame", "lz4_frame"],
  ["zstd", "zstd"],
] as const)("%s", (codec, name) => {
  test("what pyarrow compressed comes back, unless it is over the limit", async () => {
    const decompress = await loadCodec(codec);
    const [plain, stored] = await python.run(
      `
      import random
      plain = b"".join(b"row %d," % n for n in range(60_000)) + random.Random(1).randbytes(140_000)
      result = [plain.hex(), pa.compress(plain, args, asbytes=True).hex()]`,
      name,
    );
    expect(hexOf(decompress(Buffer.from(stored, "hex"), 2 ** 28))).toBe(plain);
    expect(hexOf(decompress(Buffer.from(stored, "hex"), plain.length / 2))).toBe(plain);
    expect(() => decompress(Buffer.from(stored, "hex"), plain.length / 2 - 1)).toThrow(Damage);
  });

  test("a block that is cut or changed is refused, or gives what pyarrow gives", async () => {
    const decompress = await loadCodec(codec);
    const { size, cases } = await python.run(
      `
      plain = b"".join(b"row %d," % (n * n) for n in range(80))
      stored = pa.compress(plain, args, asbytes=True)
      # The header of an LZ4 frame has a checksum, which is passed over.
      places = range(7 if args == "lz4_frame" else 0, len(stored))
      changed = [stored[:at] + bytes([stored[at] ^ flip]) + stored[at + 1:] for at in places for flip in (1, 16, 128)]
      def verdict(block):
          try:
              return pa.decompress(block, len(plain), args, asbytes=True).hex()
          except (OSError, ValueError):
              return None
      result = {"size": len(plain), "cases": [[each.hex(), verdict(each)] for each in changed + [stored[:at] for at in places]]}`,
      name,
    );
    const whole = (block: string) => {
      try {
        const plain = decompress(Buffer.from(block, "hex"), size);
        return plain.length === size ? hexOf(plain) : null;
      } catch (error) {
        expect(error).toBeInstanceOf(Damage);
        return null;
      }
    };
    expect(cases.filter(([block, theirs]) => ![null, theirs].includes(whole(block)))).toEqual([]);
    expect(cases.filter(([, theirs]) => theirs === null).length).toBeGreaterThan(100);
  });
});

test("an LZ4 frame may state its size, and have checksums", async () => {
  // By `lz4 -BX --content-size`.
  const frame =
    "04224d187c402b00000000000000a9180000009e6f6e6520726f772c20090034616e64160050206d6f7265569689c30000000018cc29dc";
  const plain = (await loadCodec("lz4-frame"))(Buffer.from(frame, "hex"), 100);
  expect(String(plain)).toBe("one row, one row, one row, and one row more");
});
