import { existsSync } from "node:fs";
import { readdir, readFile, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { afterEach, beforeEach, expect, test } from "vitest";
import { FileCache } from "./file-cache.ts";

const SIZE = 10_000;
let cache: FileCache;
let fetched: string[];
beforeEach(async () => {
  cache = await FileCache.open(tmpdir(), 2 * SIZE);
  fetched = [];
});
afterEach(async () => {
  await cache.close();
  expect(existsSync(cache.folder)).toBe(false);
});

function borrow(name: string, tag = "1", sizeBytes = SIZE) {
  return cache.borrow(name, { tag, sizeBytes }, async (path) => {
    fetched.push(name);
    await writeFile(path, name + tag);
  });
}
async function use(...names: string[]) {
  for (const name of names) (await borrow(name)).release();
}
const filesAre = (count: number) =>
  expect.poll(() => readdir(cache.folder), { timeout: 30_000 }).toHaveLength(count);

test("those who ask at once share one download", async () => {
  const [first, second] = await Promise.all([borrow("a"), borrow("a")]);
  expect(first.path).toBe(second.path);
  expect(fetched).toEqual(["a"]);
});

test("the least recently used copy makes room", async () => {
  await use("a", "b", "a", "c", "a", "b");
  expect(fetched).toEqual(["a", "b", "c", "b"]);
  expect(await readdir(cache.folder)).toHaveLength(2);
});

test("copies in use stay past the bound, and go when they are released", async () => {
  const copies = await Promise.all(["a", "b", "c", "d"].map((name) => borrow(name)));
  await use("e");
  expect(await Promise.all(copies.map(({ path }) => readFile(path, "utf8")))).toEqual([
    "a1",
    "b1",
    "c1",
    "d1",
  ]);
  for (const copy of copies) copy.release();
  await filesAre(2);
});

test("releasing twice does not take a copy from another user", async () => {
  const [first, second] = [await borrow("a"), await borrow("a")];
  first.release();
  first.release();
  await use("b", "c", "d");
  expect(await readFile(second.path, "utf8")).toBe("a1");
});

test("a new version gets a new file, and the old one lasts as long as it is used", async () => {
  const [older, newer] = [await borrow("a", "1"), await borrow("a", "2")];
  expect([await readFile(older.path, "utf8"), await readFile(newer.path, "utf8")]).toEqual(["a1", "a2"]);
  older.release();
  newer.release();
  await filesAre(1);
  expect((await borrow("a", "2")).path).toBe(newer.path);
});

test("an object larger than the cache is served and not kept", async () => {
  const copy = await borrow("a", "1", 3 * SIZE);
  expect(existsSync(copy.path)).toBe(true);
  copy.release();
  await filesAre(0);
});

test("a failed download leaves nothing, and is tried again", async () => {
  const broken = cache.borrow("a", { tag: "1", sizeBytes: SIZE }, async (path) => {
    await writeFile(path, "half");
    throw new Error("cut off");
  });
  await expect(broken).rejects.toThrow("cut off");
  expect(await readFile((await borrow("a")).path, "utf8")).toBe("a1");
  await filesAre(1);
});
