import { expect, test } from "vitest";
import { Locations } from "./allowed-locations.ts";
import { LocalStorage } from "./local.ts";

const locations = new Locations(new LocalStorage(), "/lake", ["hdfs://prod/t", "hdfs://old/t", "s3://b/t"]);

test.each([
  ["hdfs://namenode:9000/t/a/f", ["hdfs://prod/t/a/f", "hdfs://old/t/a/f"]],
  ["viewfs://all/t/f", ["hdfs://prod/t/f", "hdfs://old/t/f"]],
  ["hdfs://prod/elsewhere/f", []],
  ["s3://b/t/f", ["s3://b/t/f"]],
  ["s3://other/t/f", []],
  ["/lake/a/f", ["/lake/a/f"]],
])("%s may mean %j", (file, meanings) => {
  expect(locations.meaningsOf(file)).toEqual(meanings);
});
