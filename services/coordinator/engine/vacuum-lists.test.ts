import { expect, test } from "vitest";
import { systemEnvironment } from "../../../lib/environment.ts";
import { DeltaTable } from "../../../test/support/delta.ts";
import { VacuumLists } from "./vacuum-lists.ts";

test("a file that another coordinator's vacuum has let go is refused once at most", async () => {
  const { storage, location } = await DeltaTable.create("id bigint");
  const [here, there] = [0, 1].map(
    () => new VacuumLists({ storage, environment: systemEnvironment }, location),
  );
  const isRefused = (path) => here.ready().then(() => here.refusalOf([path]) !== undefined);
  const list = await there.add(["spared", "unused"]);
  expect(await isRefused("other")).toBe(false);
  await there.narrow(list, ["unused"]);
  expect([await isRefused("spared"), await isRefused("spared"), await isRefused("unused")]).toEqual([
    true,
    false,
    true,
  ]);
});
