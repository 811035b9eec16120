import { expect, test } from "vitest";
import { NO_POSITIONS } from "../../lib/table/positions.ts";
import { Caches } from "./caches.ts";

test("what nobody has asked for in ten minutes leaves memory", () => {
  let minutes = 1;
  const caches = new Caches({ now: () => minutes * 60_000 });
  for (const key of ["live", "removed"]) {
    caches.deleted.set(key, NO_POSITIONS);
    caches.footerByFile.set(key, { columns: [] });
  }
  minutes += 6;
  for (const cache of [caches.deleted, caches.footerByFile]) cache.get("live");
  minutes += 6;
  caches.dropUnused();
  for (const cache of [caches.deleted, caches.footerByFile])
    expect([cache.size, cache.has("live")]).toEqual([1, true]);
});
