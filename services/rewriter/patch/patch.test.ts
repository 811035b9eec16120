import { expect, test } from "vitest";
import { parseAssignment } from "../../../lib/expression/parse.ts";
import { positionsOf } from "../../../lib/table/positions.ts";
import { TaskBench } from "../../../test/support/tasks.ts";

const bench = new TaskBench("id bigint, n bigint, pad string");
const { fields } = bench;

test("an update whose row is taken out at the place of an equal row shifts no column against another", async () => {
  const rowsWith = (n: string) =>
    `SELECT if(range = 5, 10, range) AS id, (${n})::BIGINT AS n, sha256(id::VARCHAR) AS pad FROM range(8192)`;
  const file = await bench.fileOf(rowsWith("id"), 4096);
  const set = [{ column: [fields[1]], value: parseAssignment("-1", { target: fields }, fields[1].type) }];
  const clauses = [
    { when: "target-only", condition: bench.predicate("id = 10").cover, action: "update", set },
  ];
  const { rows } = await bench.run("evaluate", {
    checks: [],
    files: [bench.masked(file, [5])],
    statements: [{ clauses }],
  });

  const files = [{ file, without: positionsOf([5]) }];
  const [written] = await bench.run("rewrite", { files, rows, origins: rows.origins });
  const textsOf = async (each) => bench.texts(await bench.carried({ ...each, deletes: [] }));
  expect(await textsOf(written)).toEqual(
    await textsOf(await bench.fileOf(rowsWith("if(range = 5, -1, id)"))),
  );
});
