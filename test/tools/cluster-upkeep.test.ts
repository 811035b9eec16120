import { expect, test } from "vitest";
import { testCluster } from "../support/cluster.ts";
import { DELTA_COPY, Lake } from "../support/lake.ts";
import { range } from "../support/lifecycle.ts";
import { eventually, notedIn } from "../support/upkeep.ts";

test("of two coordinators that start on idle tables, one looks after each", async () => {
  const cluster = await testCluster();
  const before = await Lake.start({ warehouse: cluster.warehouse });
  const tables = [];
  for (const _ of range(8)) tables.push(await before.table(DELTA_COPY, [[[1, "a"]]]));
  await before.stop();

  const lakes = await Promise.all([1, 2].map(() => cluster.coordinator({ upkeep: true })));
  const visitsOf = ({ location }) =>
    lakes.flatMap(({ faults }) => faults.calls.filter((call) => call === `list ${location}`)).length;
  await eventually(async () => {
    for (const { name } of tables) {
      const times = lakes.map((lake) =>
        lake.metric("lakegate_table_last_upkeep_timestamp_seconds", { table: name }),
      );
      expect(Math.max(...(await Promise.all(times)))).toBeGreaterThan(0);
    }
  });
  expect(tables.map(visitsOf)).toEqual(tables.map(() => 1));
});

test("a coordinator leaves a table to its owner, although it has had no upkeep", async () => {
  const cluster = await testCluster();
  const owner = await cluster.coordinator();
  const [owned, free] = [
    await owner.table(DELTA_COPY, [[[1, "a"]]]),
    await Lake.start({ warehouse: cluster.warehouse }),
  ];
  const unowned = await free.table(DELTA_COPY);
  await free.client.tables.renameTable({ table: unowned.name, newName: "zone.last" });
  await free.stop();

  const other = await cluster.coordinator({ upkeep: true });
  await eventually(async () =>
    expect(
      await other.metric("lakegate_table_last_upkeep_timestamp_seconds", { table: "zone.last" }),
    ).toBeGreaterThan(0),
  );
  const wasVisited = ({ location }) => other.faults.calls.includes(`list ${location}`);
  expect([unowned, owned].map(wasVisited)).toEqual([true, false]);
  expect(await notedIn(cluster.warehouse)).toEqual(["zone.last"]);
});
