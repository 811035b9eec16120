import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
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

test("damaged files are refused as such", async () => {
  for (let seed = 0; seed < 5; seed++)
    expect(await transcoding.fuzz(await transcoding.randomOrc(seed, 100), "orc", seed, 60)).toBeGreaterThan(
      25,
    );
});
