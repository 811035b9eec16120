import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { writeOrc } from "../../test/support/orc-avro.ts";
import { python } from "../../test/support/python.ts";
import { Transcoding } from "../../test/support/transcoding.ts";

let transcoding: Transcoding;
beforeAll(async () => {
  transcoding = await Transcoding.start();
});
afterAll(() => transcoding.stop());

test("random files read as pyarrow reads them, whole and by groups of rows", async () => {
  for (let seed = 0; seed < 18; seed++)
    await transcoding.expectAsPyarrow(await transcoding.randomOrc(seed, 1500), seed);
});

test("lists that are longer than a batch, and strings that fill several pages, stay in their rows", async () => {
  const path = join(transcoding.folder, "long.orc");
  await python.run(
    `
    import pyarrow.orc
    lists = [[None, "a" * 700_000] * 3, None, [str(each) for each in range(40_000)], [], ["z"]]
    pyarrow.orc.write_table(pa.table({"lists": lists}), args, compression="lz4")`,
    path,
  );
  await transcoding.expectAsPyarrow(path, 0);
});

test("a changed integer, which decodes well, is told by the footer's sum", async () => {
  const path = join(transcoding.folder, "sum.orc");
  await writeOrc(path, "id bigint", [[0x1111], [0x3333], [0x2222]]);
  const bytes = await readFile(path);
  // Zigzag doubles it.
  bytes[bytes.indexOf(Buffer.from([0x66, 0x66]))] = 0x64;
  await writeFile(path, bytes);
  await expect(transcoding.read(path, "orc")).rejects.toThrow("a column does not match its statistics");
});

test.each([0, 1])("a string that is not UTF-8 is refused (dictionary: %d)", async (threshold) => {
  const path = join(transcoding.folder, "text.orc");
  await python.run(
    `
    import pyarrow.orc
    halves = pa.array([bytes([0xC3]), bytes([0xA9])]).view(pa.string())
    pyarrow.orc.write_table(pa.table({"v": halves}), args[0], dictionary_key_size_threshold=args[1])`,
    [path, threshold],
  );
  await expect(transcoding.read(path, "orc")).rejects.toThrow(/invalid string encoding/i);
});

test("damaged files are refused as such", async () => {
  for (let seed = 0; seed < 5; seed++)
    expect(await transcoding.fuzz(await transcoding.randomOrc(seed, 100), "orc", seed, 60)).toBeGreaterThan(
      25,
    );
});
