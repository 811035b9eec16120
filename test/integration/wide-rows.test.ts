import { afterAll, beforeAll, describe, test } from "vitest";
import { Data } from "../../bench/data.ts";
import { WIDE } from "../../bench/wide-rows.ts";
import { Lake, VARIANTS } from "../support/lake.ts";
import { WideFiles } from "../support/real-sizes.ts";

let lake: Lake;
let data: Data;
beforeAll(async () => {
  lake = await Lake.start();
  data = await Data.open(lake.warehouse);
});
afterAll(() => lake.stop());

// The same stories as in test/long/real-sizes.test.ts, on 5 MB.
let files: WideFiles;
beforeAll(async () => {
  files = await WideFiles.write(data, WIDE, 4, 5_000);
});

describe.each(VARIANTS)("$name", (variant) => {
  test("merges of different keys with one read version all commit", () =>
    files.expectMergesCommit(lake, variant, 4));

  test("a late merge commits within a budget that its winners' files would pass", () =>
    files.expectLateMergeCommits(lake, variant, 12, { "lakegate.conflict.rowTierMaxBytes": "10000000" }));
});
