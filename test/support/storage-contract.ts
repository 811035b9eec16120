import { createHash, randomBytes, randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdtemp, readFile, realpath, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { LakegateError } from "../../lib/errors.ts";
import { absoluteLocation, openStorage } from "../../lib/storage/open.ts";
import type { Storage } from "../../lib/storage/storage.ts";

const bytes = (text: string) => Buffer.from(text);
const digest = (content?: Uint8Array) => content && createHash("sha256").update(content).digest("hex");
/** Three parts of a transfer, the last one short. */
const LARGE = randomBytes(17 * 2 ** 20 + 5);

/** What every `Storage` must do. `place` gives an empty warehouse, and the variables that reach it. */
export function storageContract(name: string, place: (folder: string) => { warehouse: string; env: object }) {
  describe(`the storage contract ${name}`, () => {
    let storage: Storage;
    let close: () => Promise<void>;
    let [scratch, warehouse, root] = ["", "", ""];

    beforeAll(async () => {
      scratch = await realpath(await mkdtemp(join(tmpdir(), "lakegate-test-")));
      const where = place(scratch);
      ({ storage, close } = await openStorage({ ...where, locations: [], scratchFolder: scratch }));
      warehouse = await storage.canonical(absoluteLocation(where.warehouse));
    });
    beforeEach(() => {
      root = `${warehouse}/${randomUUID()}`;
    });
    afterAll(async () => {
      await close();
      await rm(scratch, { recursive: true });
    });

    const text = async (...args: Parameters<Storage["read"]>) => {
      const found = await storage.read(...args);
      return found && Buffer.from(found).toString();
    };
    const names = async (...args: Parameters<Storage["list"]>) =>
      (await storage.list(...args)).map((object) => object.name);
    const putAll = (paths: string[]) =>
      Promise.all(paths.map((path) => storage.put(`${root}/${path}`, bytes(path))));
    async function borrowed(location: string) {
      const copy = await storage.borrow(location);
      return copy && readFile(copy.path).finally(copy.release);
    }

    test("the probe leaves no object behind", async () => {
      expect(await names(`${warehouse}/_lakegate`, { recursive: true })).toEqual([]);
    });

    test("a missing object, a folder and a path through an object are all absent", async () => {
      await putAll(["folder/object"]);
      for (const location of [`${root}/missing`, `${root}/folder`, `${root}/folder/object/below`]) {
        expect(await storage.read(location)).toBeUndefined();
        expect(await storage.read(location, { offset: 0, length: 1 })).toBeUndefined();
        expect(await storage.read(location, { offset: 0, length: 0 })).toBeUndefined();
        expect(await storage.stat(location)).toBeUndefined();
        expect(await storage.borrow(location)).toBeUndefined();
        await storage.delete(location);
      }
      expect(await names(`${root}/missing`)).toEqual([]);
      expect(await names(root, { recursive: true })).toEqual(["folder/object"]);
    });

    test("put replaces, and stat and list give the same size and time", async () => {
      await storage.put(`${root}/a`, bytes("first"));
      await storage.put(`${root}/a`, bytes("the second"));
      expect(await text(`${root}/a`)).toBe("the second");
      const info = await storage.stat(`${root}/a`);
      expect(info?.sizeBytes).toBe(10);
      expect(Math.abs(Date.now() - (info?.modifiedMs ?? 0))).toBeLessThan(600_000);
      expect(await storage.list(root)).toEqual([{ name: "a", ...info }]);
    });

    test("an empty object exists", async () => {
      await storage.put(`${root}/a`, (async function* () {})());
      expect(await storage.create(`${root}/b`, new Uint8Array())).toBe("created");
      expect(await names(root)).toEqual(["a", "b"]);
      expect(await text(`${root}/a`)).toBe("");
      expect(await text(`${root}/b`, { offset: 0, length: 4 })).toBe("");
      expect(await borrowed(`${root}/a`)).toHaveLength(0);
    });

    test.each([
      [0, 3, "012"],
      [4, 1, "4"],
      [0, 10, "0123456789"],
      [8, 100, "89"],
      [3, 0, ""],
      [10, 5, ""],
      [500, 5, ""],
    ])("a range from %i of %i bytes is %j", async (offset, length, expected) => {
      await storage.put(`${root}/a`, bytes("0123456789"));
      expect(await text(`${root}/a`, { offset, length })).toBe(expected);
    });

    test.each([10, 2 ** 20, 5 * 2 ** 20])("create of %i bytes keeps what is there", async (size) => {
      expect(await storage.create(`${root}/a`, bytes("first"))).toBe("created");
      expect(await storage.create(`${root}/a`, Buffer.alloc(size))).toBe("exists");
      expect(await text(`${root}/a`)).toBe("first");
      await storage.delete(`${root}/a`);
      expect(await storage.create(`${root}/a`, bytes("again"))).toBe("created");
      expect(await names(root)).toEqual(["a"]);
    });

    test("of many who create one object at once, exactly one wins", async () => {
      for (let round = 0; round < 10; round++) {
        const location = `${root}/${round}/log`;
        const outcomes = await Promise.all(
          Array.from({ length: 16 }, (_, writer) => storage.create(location, bytes(String(writer)))),
        );
        expect(outcomes.filter((outcome) => outcome === "created")).toHaveLength(1);
        expect(await text(location)).toBe(String(outcomes.indexOf("created")));
      }
    });

    test("a listing is in UTF-8 order, and stays in its folder", async () => {
      await putAll(["t/b", "t/a/x", "t/a-1", "t/a/y/z", "t/\u{1F600}", "t/\uFF5E", "t/Z", "t2/other", "t.x"]);
      const last = ["b", "\uFF5E", "\u{1F600}"];
      expect(await names(`${root}/t`)).toEqual(["Z", "a-1", ...last]);
      expect(await names(`${root}/t`, { recursive: true })).toEqual(["Z", "a-1", "a/x", "a/y/z", ...last]);
      expect(await names(`${root}/t`, { after: "a-1" })).toEqual(last);
      expect(await names(`${root}/t`, { after: "a/x", recursive: true })).toEqual(["a/y/z", ...last]);
      expect(await names(`${root}/t`, { after: "\uFF5E" })).toEqual(["\u{1F600}"]);
      expect(await names(`${root}/t`, { after: "\u{1F600}" })).toEqual([]);
      expect(await names(`${root}/t`, { prefix: "a" })).toEqual(["a-1"]);
    });

    test("a name is never escaped or unescaped", async () => {
      const odd = [
        " lead",
        "a b",
        "a%20b",
        "a&<b>",
        "a+b",
        "a?b#c",
        "d=2026-03-01 09%3A00/é",
        "q\"'*(",
        "tail ",
      ];
      await putAll(odd);
      expect(await names(root, { recursive: true })).toEqual(odd);
      expect(await names(root, { recursive: true, after: "a+b" })).toEqual(odd.slice(5));
      for (const path of odd) expect(await text(`${root}/${path}`)).toBe(path);
      await storage.deleteFolder(root);
      expect(await names(root, { recursive: true })).toEqual([]);
    });

    test("more than a page of objects is listed and deleted, and the neighbours stay", async () => {
      const many = Array.from({ length: 1005 }, (_, index) => String(index).padStart(4, "0"));
      await putAll([...many.map((each) => `t/${each}`), "t2/kept"]);
      expect(await names(`${root}/t`)).toEqual(many);
      expect(await names(`${root}/t`, { after: "0002" })).toEqual(many.slice(3));
      await storage.deleteFolder(`${root}/t`);
      await storage.deleteFolder(`${root}/missing`);
      expect(await names(root, { recursive: true })).toEqual(["t2/kept"]);
    });

    test.each([100, 16 * 2 ** 20, LARGE.length])("a stream of %i bytes arrives whole", async (size) => {
      async function* throughOneBuffer() {
        const buffer = Buffer.alloc(1_000_003);
        for (let at = 0; at < size; at += buffer.length)
          yield buffer.subarray(0, LARGE.copy(buffer, 0, at, size));
      }
      await storage.put(`${root}/a`, throughOneBuffer());
      expect(digest(await storage.read(`${root}/a`))).toBe(digest(LARGE.subarray(0, size)));
      expect(digest(await borrowed(`${root}/a`))).toBe(digest(LARGE.subarray(0, size)));
    });

    test.each([100, LARGE.length])("a stream that fails after %i bytes changes nothing", async (size) => {
      await storage.put(`${root}/a`, bytes("before"));
      const failure = new LakegateError("LIMIT_EXCEEDED", "too much");
      async function* failing() {
        yield LARGE.subarray(0, size);
        throw failure;
      }
      await expect(storage.put(`${root}/a`, failing())).rejects.toBe(failure);
      expect(await text(`${root}/a`)).toBe("before");
      expect(await names(root)).toEqual(["a"]);
    });

    test("borrow gives what the object holds now", async () => {
      await storage.put(`${root}/a`, bytes("one"));
      expect(String(await borrowed(`${root}/a`))).toBe("one");
      await storage.put(`${root}/a`, bytes("two"));
      expect(String(await borrowed(`${root}/a`))).toBe("two");
      await storage.delete(`${root}/a`);
      expect(await borrowed(`${root}/a`)).toBeUndefined();
    });

    test.each([0, 100, LARGE.length])("adopt moves a file of %i bytes", async (size) => {
      const local = join(scratch, randomUUID());
      await writeFile(local, LARGE.subarray(0, size));
      await storage.adopt(local, `${root}/new/a`);
      expect(existsSync(local)).toBe(false);
      expect(digest(await storage.read(`${root}/new/a`))).toBe(digest(LARGE.subarray(0, size)));
      expect(digest(await borrowed(`${root}/new/a`))).toBe(digest(LARGE.subarray(0, size)));
      await expect(storage.adopt(local, `${root}/b`)).rejects.toMatchObject({
        reason: "STORAGE_UNAVAILABLE",
      });
    });

    test("an object is made from pieces of another", async () => {
      await storage.put(`${root}/a`, LARGE);
      const pieces = [bytes("new"), { offset: 5, length: LARGE.length - 5 }, { offset: 1, length: 2 }];
      await storage.compose(`${root}/a`, pieces, `${root}/b`);
      const expected = Buffer.concat([bytes("new"), LARGE.subarray(5), LARGE.subarray(1, 3)]);
      expect(digest(await storage.read(`${root}/b`))).toBe(digest(expected));
    });

    test("a location without links is its own canonical form, whether it exists or not", async () => {
      await putAll(["a"]);
      for (const location of [root, `${root}/a`, `${root}/no/such`])
        expect(await storage.canonical(location)).toBe(location);
    });
  });
}
