import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { temporaryFolder } from "../../../test/support/iceberg.ts";
import { blocksOfLines } from "./lines.ts";

test.each([[[]], [[5]], [[2 ** 19 - 1, 0, 2 ** 19, 3]], [[7, 3_000_000, 7]]])(
  "a file comes whole, in blocks of whole lines: %j",
  async (lengths) => {
    const path = join(await temporaryFolder(), "lines");
    const text = lengths.map((length, line) => `${String(line).repeat(length)}\n`).join("");
    await writeFile(path, text);
    const blocks = [];
    for await (const block of blocksOfLines(path)) blocks.push(String(block));
    expect([blocks.join("") === text, blocks.every((block) => block.endsWith("\n"))]).toEqual([true, true]);
  },
);
