import { expect, test } from "vitest";
import type { Storage } from "../../../lib/storage/storage.ts";
import { DELTA_COPY, ICEBERG_COPY } from "../../support/lake.ts";
import { erase } from "../../support/lifecycle.ts";
import type { TestStore } from "./store.ts";
import { lakeOn } from "./suites.ts";

/** A store as its own client sees it. Paths start below the store's root. */
export interface Folders {
  /** Every file and folder. */
  namesBelow(path: string): Promise<string[]>;
  /** Leaves what other engines, or a killed process, leave of a folder there. */
  litter(path: string, storage: Storage): Promise<unknown>;
}

export function erasureSuite(store: () => Pick<TestStore, "root" | "env">, folders: Folders): void {
  test.each([DELTA_COPY, ICEBERG_COPY])("$name: an erased partition's folders go", async (variant) => {
    const { lake, storage } = await lakeOn(store());
    const rows = [
      [1, "secret", 0],
      [2, "secret", 0],
      [2, "b", 0],
    ];
    const table = await lake.table(variant, [rows], {
      schema: "id bigint, v string, n bigint",
      partitionBy: ["v", "id"],
    });
    const path = table.location.split("/").slice(3).join("/");
    const data = variant.format === "delta" ? path : `${path}/data`;
    for (const folder of ["v=secret", "v=secret/id=1", "v=secret/id=3", "v=b"])
      await folders.litter(`${data}/${folder}`, storage);
    const named = async (text: string) =>
      (await folders.namesBelow(path)).filter((name) => name.includes(text));
    const others = (await named("v=b")).filter((name) => !name.includes(".lakegate-tmp-"));
    expect((await named("secret")).length).toBeGreaterThan(4);

    const { remaining } = await erase(table, "v = 'secret'");
    // The emulators cannot say whether they keep what is deleted.
    expect(remaining.filter(({ why }) => !why.includes("deleted objects are kept"))).toEqual([]);
    expect([await named("secret"), await named("v=b")]).toEqual([[], others]);
    await table.append([rows[0]]);
    expect(await table.scan()).toEqual([rows[0], rows[2]]);
  });
}

/** For a store with real folders. `deleting` is the request that deletes one. */
export function folderRaceTest(store: () => TestStore, deleting: RegExp): void {
  test("a folder that gets a file just before it is removed stays, with the file", async () => {
    const { lake, storage } = await lakeOn(store());
    const file = `${lake.warehouse}/t/a=1/b=2/file`;
    await storage.put(file, Buffer.from("old"));
    await storage.delete(file);
    store().front.once(deleting, async () => void (await storage.put(file, Buffer.from("new"))));
    await storage.removeEmptyFolders(`${lake.warehouse}/t`, () => true);
    expect(String(await storage.read(file))).toBe("new");
  });
}
