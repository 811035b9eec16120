import { expect, test } from "vitest";
import { column } from "../../lib/expression/build.ts";
import { TaskBench } from "../../test/support/tasks.ts";

const bench = new TaskBench("id bigint, n bigint");

test("a series runs on from one part of a caller's rows to the next", async () => {
  const sets = await Promise.all(
    [
      [
        [0, 1],
        [0, 2],
      ],
      [[0, 3]],
      [[0, 4]],
    ].map((rows) => bench.keys(rows, ["n"])),
  );
  const [id, n] = bench.fields;
  const series = { ...id, id: 99 };
  const rows = {
    parts: sets.flatMap((each) => each.rows.parts),
    fields: [id, n, series],
    rowCount: 4,
    series: [{ first: 10n, step: -3n }],
  };
  const set = [
    { column: [id], value: column([series], "source") },
    { column: [n], value: column([n], "source") },
  ];
  const clauses = [{ when: "source-only", condition: bench.predicate("true").cover, action: "insert", set }];
  const statements = [{ source: { ...sets[0], rows }, clauses }];
  const outcome = await bench.run("evaluate", { checks: [], files: [], statements, needsWholeRows: true });
  expect(await bench.texts(outcome.rows)).toEqual(
    await bench.texts([
      [10, 1],
      [7, 2],
      [4, 3],
      [1, 4],
    ]),
  );
});
