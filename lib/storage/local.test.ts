import * as fs from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { LocalStorage } from "./local.ts";
import { openStorage } from "./open.ts";

vi.mock("node:fs/promises", async (original) => {
  const real = await original<typeof fs>();
  return { ...real, link: vi.fn(real.link), rename: vi.fn(real.rename), readdir: vi.fn(real.readdir) };
});
const real = await vi.importActual<typeof fs>("node:fs/promises");

const storage = new LocalStorage();
const failure = (code: string, syscall: string) => Object.assign(new Error(code), { code, syscall });
let root: string;
beforeEach(async () => {
  root = await fs.realpath(await fs.mkdtemp(join(tmpdir(), "lakegate-test-")));
});
afterEach(async () => {
  vi.resetAllMocks();
  await fs.rm(root, { recursive: true });
});

test("links are followed, even to what does not exist yet", async () => {
  await fs.mkdir(`${root}/real`);
  await fs.symlink("real", `${root}/link`);
  await fs.symlink("link/later", `${root}/dangling`);
  expect(await storage.canonical(`${root}/link/a/b`)).toBe(`${root}/real/a/b`);
  expect(await storage.canonical(`${root}/dangling/a`)).toBe(`${root}/real/later/a`);
});

test.each(["loop", "missing/../loop"])("a link to %s is refused as a loop", async (target) => {
  await fs.symlink(target, `${root}/loop`);
  await expect(storage.canonical(`${root}/loop/a`)).rejects.toMatchObject({ reason: "BAD_FILE" });
});

test("a folder that is removed during a listing takes only its own objects along", async () => {
  for (const name of ["a/1", "b/2", "c"]) await storage.put(`${root}/${name}`, Buffer.from(name));
  vi.mocked(fs.readdir).mockImplementationOnce(async (...args) => {
    const entries = await real.readdir(...args);
    await fs.rm(`${root}/a`, { recursive: true });
    return entries;
  });
  expect((await storage.list(root, { recursive: true })).map(({ name }) => name)).toEqual(["b/2", "c"]);
});

test("a write in progress is not listed", async () => {
  async function* listingMeanwhile() {
    yield Buffer.from("half");
    expect(await fs.readdir(`${root}/t`)).toHaveLength(1);
    expect([await storage.list(`${root}/t`), await storage.list(root, { recursive: true })]).toEqual([
      [],
      [],
    ]);
  }
  await storage.put(`${root}/t/a`, listingMeanwhile());
});

test("writes that fail or lose leave no temporary file", async () => {
  await storage.put(`${root}/folder/a`, Buffer.from("a"));
  await expect(storage.put(`${root}/folder`, Buffer.from("b"))).rejects.toThrow(/could not write/);
  expect(await storage.create(`${root}/folder/a`, Buffer.from("c"))).toBe("exists");
  expect(await fs.readdir(root, { recursive: true })).toEqual(["folder", "folder/a"]);
});

test.each([{}, { isTransient: true }])(
  "a file on another file system is adopted by copying: %o",
  async (options) => {
    await fs.writeFile(`${root}/scratch`, "rows");
    vi.mocked(fs.rename).mockImplementation((from, to) =>
      from === `${root}/scratch` ? Promise.reject(failure("EXDEV", "rename")) : real.rename(from, to),
    );
    await storage.adopt(`${root}/scratch`, `${root}/t/a`, options);
    expect(await fs.readdir(root, { recursive: true })).toEqual(["t", "t/a"]);
    expect(await fs.readFile(`${root}/t/a`, "utf8")).toBe("rows");
  },
);

test.each([
  ["has no hard links", () => Promise.reject(failure("EPERM", "link")), /without hard links/],
  ["links by copying", real.copyFile, /replaced an object that it was told to keep/],
])("a warehouse on a file system that %s is refused", async (_, link, cause) => {
  vi.mocked(fs.link).mockImplementation(link);
  await expect(openStorage({ warehouse: root, locations: [], env: {} })).rejects.toMatchObject({
    reason: "UNSUPPORTED_FEATURE",
    message: expect.stringMatching(cause),
  });
  expect(await fs.readdir(`${root}/_lakegate`)).toEqual([]);
});

test("a warehouse that cannot be written is refused with the system's reason", async () => {
  await fs.writeFile(`${root}/file`, "");
  await expect(openStorage({ warehouse: `${root}/file`, locations: [], env: {} })).rejects.toThrow(/ENOTDIR/);
});

test("other schemes are refused by name, and never taken for a relative path", async () => {
  await expect(openStorage({ warehouse: root, locations: ["ftp://host/a"], env: {} })).rejects.toThrow(
    /^UNSUPPORTED_FEATURE: ftp storage/,
  );
  const opened = await openStorage({ warehouse: `file://${root}/`, locations: [], env: {} });
  expect(opened.localFolders).toEqual([]);
  await expect(opened.storage.stat("s3://bucket/a")).rejects.toThrow(/^LOCATION_NOT_ALLOWED/);
  await expect(opened.storage.stat("ftp://box/a")).rejects.toThrow(/^UNSUPPORTED_FEATURE: ftp/);
});
