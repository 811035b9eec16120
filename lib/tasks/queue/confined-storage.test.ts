import { mkdir, readdir, symlink, writeFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { temporaryFolder } from "../../../test/support/processes.ts";
import { LocalStorage } from "../../storage/local.ts";
import { confinedStorage } from "./confined-storage.ts";

test("no operation leaves the roots, by its spelling or through a link", async () => {
  const folder = await temporaryFolder();
  const [root, beside] = [`${folder}/lake`, `${folder}/lake-2`];
  await Promise.all([mkdir(root), mkdir(beside)]);
  await Promise.all([
    writeFile(`${beside}/file`, "a"),
    writeFile(`${root}/file`, "b"),
    symlink(beside, `${root}/link`),
  ]);
  const storage = confinedStorage(new LocalStorage(), [root]);
  expect(String(await storage.read(`${root}/file`))).toBe("b");

  for (const location of [
    `${beside}/file`,
    `${root}/../lake-2/file`,
    `${root}/link/file`,
    "s3://lake/file",
  ]) {
    for (const name of Object.keys(storage).filter((name) => name !== "canonical")) {
      const call = name === "adopt" ? storage.adopt(`${root}/file`, location) : storage[name](location);
      await expect(call, `${name} ${location}`).rejects.toThrow("LOCATION_NOT_ALLOWED");
    }
    await expect(storage.compose(`${root}/file`, [], location)).rejects.toThrow("LOCATION_NOT_ALLOWED");
  }
  expect(await readdir(beside)).toEqual(["file"]);
});
