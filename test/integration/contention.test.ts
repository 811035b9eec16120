import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { readAsJob } from "../support/job.ts";
import { fragment, Lake, VARIANTS } from "../support/lake.ts";
import { sortRows } from "../support/python.ts";

let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start();
});
afterAll(() => lake.stop());

const range = (length: number) => Array.from({ length }, (_, index) => index);
const SCHEMA = { schema: "id int, n int" };

describe.each(VARIANTS)("$name", (variant) => {
  test("16 writers on their own rows of shared files, and one shared counter: no abort, no lost update", async () => {
    const [writers, rounds, counter] = [range(16), range(3), -1];
    // Writer w owns the ids w, w + 100 and so on. Each file holds rows of every writer.
    const files = range(4).map((file) => writers.map((writer) => [writer + 100 * file, 0]));
    const table = await lake.table(variant, [[[counter, 0], ...files[0]], ...files.slice(1)], SCHEMA);
    await Promise.all(
      writers.map(async (writer) => {
        for (const round of rounds) {
          await table.update(`id = ${writer}`, { n: "n + 1" });
          await table.delete(`id = ${writer + 100 * (round + 1)}`);
          await table.merge([
            [writer + 1000, round],
            [writer + 2000 + 100 * round, 7],
          ]);
          await table.update(`id = ${counter}`, { n: "n + 1" });
        }
      }),
    );
    const own = writers.flatMap((writer) => [
      [writer, 3],
      [writer + 1000, 2],
      ...rounds.map((round) => [writer + 2000 + 100 * round, 7]),
    ]);
    expect(await table.rows()).toEqual(sortRows([[counter, 48], ...own]));
    expect(await lake.metric("lakegate_conflicts_total", { table: table.name })).toBe(0);
  });

  test("8 jobs that each rewrite one file for a row of their own all commit", async () => {
    const table = await lake.table(variant, [range(8).map((id) => [id, 0])], SCHEMA);
    const [file] = await readAsJob(table, 1n);
    const replies = await Promise.all(
      range(8).map(async (id) => {
        const rewritten = await table.writeFile(file.rows.map(({ row }) => (row[0] === id ? [id, 1] : row)));
        return table.commit({
          readVersion: 1n,
          readSet: { predicates: [`id = ${id}`] },
          fragments: [fragment.rewrite(file.path, [rewritten])],
        });
      }),
    );
    expect(await table.rows()).toEqual(range(8).map((id) => [id, 1]));
    expect(replies.filter(({ rebased, unusedFiles }) => rebased && unusedFiles.length === 1)).toHaveLength(7);
    expect(await lake.metric("lakegate_conflicts_avoided_total", { table: table.name, tier: "row" })).toBe(7);
  });

  test("two coordinators on one warehouse lose no update", async () => {
    const table = await lake.table(variant, [[[0, 0]]], SCHEMA);
    const other = await Lake.start({ warehouse: lake.warehouse });
    try {
      await Promise.all(
        [table, table.through(other)].map(async (each) => {
          for (const _ of range(8)) await each.update("id = 0", { n: "n + 1" });
        }),
      );
    } finally {
      await other.stop();
    }
    expect(await table.rows()).toEqual([[0, 16]]);
  });
});
