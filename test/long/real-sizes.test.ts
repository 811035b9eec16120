import { afterAll, beforeAll, describe, test } from "vitest";
import { Data } from "../../bench/data.ts";
import { VERY_WIDE, WIDE } from "../../bench/wide-rows.ts";
import { Lake, VARIANTS } from "../support/lake.ts";
import { WideFiles } from "../support/real-sizes.ts";

let lake: Lake;
let data: Data;
beforeAll(async () => {
  lake = await Lake.start();
  data = await Data.open(lake.warehouse);
});
afterAll(() => lake.stop());

describe.each([
  ["eight merges into two files of 500,000 rows", WIDE, 500_000, 8],
  ["two merges into a table of 1,200 columns", VERY_WIDE, 10_000, 2],
])("%s, with one read version and default settings, all commit", (_, shape, rowsEach, merges) => {
  let files: WideFiles;
  beforeAll(async () => {
    files = await WideFiles.write(data, shape, 2, rowsEach);
  });
  test.each(VARIANTS)("$name", (variant) => files.expectMergesCommit(lake, variant, merges));
});

describe("a one-row merge 200 winners behind on 1 GB, with default settings, commits", () => {
  let files: WideFiles;
  beforeAll(async () => {
    files = await WideFiles.write(data, WIDE, 8, 500_000);
  });
  test.each(VARIANTS)("$name", (variant) => files.expectLateMergeCommits(lake, variant, 200));
});
