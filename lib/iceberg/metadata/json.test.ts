import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { formatJson, parseJson } from "./json.ts";

const parsed = (text: string) => parseJson(text, "TABLE_CORRUPT", "the text");

test("what is parsed is written back as it was", () => {
  const text = String.raw`{"id":9223372036854775807,"x":[1.0,null,{"s":"a \"long\" text: é😀\ud800\n"}],"":""}`;
  expect(formatJson(parsed(text))).toBe(text);
});

test("parsed strings take memory in step with their length", () => {
  setFlagsFromString("--expose-gc");
  const heapBytes = (): number => {
    runInNewContext("gc()");
    return process.memoryUsage().heapUsed;
  };
  const text = JSON.stringify(Array.from({ length: 2_000 }, (_, at) => ({ s: `${at}`.padEnd(500, "x") })));
  const before = heapBytes();
  const kept = parsed(text);
  expect(heapBytes() - before).toBeLessThan(8 * text.length);
  expect(kept).toHaveLength(2_000);
});
