import { afterAll, beforeAll, expect, test } from "vitest";
import { Transcoding } from "../support/transcoding.ts";

let transcoding: Transcoding;
beforeAll(async () => {
  transcoding = await Transcoding.start();
});
afterAll(() => transcoding.stop());

test("random files read as pyarrow reads them, whole and by groups of rows", async () => {
  for (let seed = 0; seed < 400; seed++) {
    const rowCount = seed % 16 === 15 ? 40_000 : [0, 1, 9, 600, 3000, 3000][seed % 6];
    await transcoding.expectAsPyarrow(await transcoding.randomOrc(seed, rowCount), seed);
  }
});

test("damaged files are refused as such, in little memory", async () => {
  const before = process.memoryUsage().rss;
  for (let seed = 0; seed < 40; seed++) {
    const refused = await transcoding.fuzz(await transcoding.randomOrc(seed, 300), "orc", seed, 300);
    expect(refused).toBeGreaterThan(120);
  }
  expect(process.memoryUsage().rss - before).toBeLessThan(256 * 2 ** 20);
});
