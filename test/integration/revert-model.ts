import fc from "fast-check";
import { expect } from "vitest";
import { type Lake, refusal, type TestTable, type Variant } from "../support/lake.ts";
import { optimize, revert } from "../support/lifecycle.ts";
import { sortRows } from "../support/python.ts";
import type { ModelRow } from "./row-model.ts";

const KINDS = ["append", "update", "delete", "overwrite", "optimize", "revert", "revert", "revert"];
const step = fc.record({ kind: fc.constantFrom(...KINDS), id: fc.nat(7), n: fc.nat(2), back: fc.nat(5) });

const copies = (rows: ModelRow[], row: ModelRow) =>
  rows.filter((each) => String(each) === String(row)).length;
/** What is left of `rows` when each of `others` takes one copy. */
const minus = (rows: ModelRow[], others: ModelRow[]) =>
  rows.filter((row, at) => copies(rows.slice(0, at + 1), row) > copies(others, row));

/** Sends a statement, and gives the rows that it should leave. */
async function send(table: TestTable, rows: ModelRow[], { kind, id, n }): Promise<ModelRow[]> {
  const others = rows.filter((row) => row[0] !== id);
  if (kind === "append") return table.append([[id, n]]).then(() => [...rows, [id, n]]);
  if (kind === "delete") return table.delete(`id = ${id}`).then(() => others);
  if (kind === "optimize") return optimize(table, { purgeDeletes: true }).then(() => rows);
  if (kind === "overwrite")
    return table.overwrite([[id, n]], { where: `id = ${id}` }).then(() => [...others, [id, n]]);
  await table.update(`id IN (${id}, ${id + 1})`, { n: String(n) });
  return rows.map((row) => (row[0] === id || row[0] === id + 1 ? [row[0], n] : row));
}

/** Random statements and reverts do to a table what they do to a list of rows. */
export async function expectRevertsFitModel(lake: Lake, variant: Variant, seed: number, numRuns: number) {
  const outcomes = new Set<string>();
  for (const [run, steps] of fc
    .sample(fc.array(step, { minLength: 24, maxLength: 24 }), { seed, numRuns })
    .entries()) {
    const first: ModelRow[] = [0, 1, 1, 2, 3, 4, 5, 6].map((id) => [id, 0]);
    const partitionBy = (seed + run) % 2 === 0 ? ["n"] : [];
    const table = await lake.table(variant, [first], { schema: "id int, n int", partitionBy });
    const versions: { rows: ModelRow[]; reverts?: number }[] = [{ rows: [] }, { rows: first }];
    const isReverted = (version: number) =>
      versions.some(({ reverts }, at) => reverts === version && !isReverted(at));

    for (const each of steps) {
      const { rows } = versions[versions.length - 1];
      if (each.kind !== "revert") {
        const after = await send(table, rows, each);
        while (versions.length <= (await table.version())) versions.push({ rows: after });
        continue;
      }
      const version = Math.max(1, versions.length - 1 - each.back);
      const [before, after] = [versions[version - 1].rows, versions[version].rows];
      const [added, removed] = [minus(after, before), minus(before, after)];
      const changed = [
        ...added.filter((row) => copies(rows, row) < copies(after, row)),
        ...removed.filter((row) => copies(rows, row) > copies(after, row)),
      ];
      if (changed.length > 0 || isReverted(version)) {
        const { code, metadata } = await refusal(revert(table, BigInt(version)));
        expect(code).toBe("ABORTED");
        outcomes.add("refused");
        if (changed.length === 0) continue;
        const row = Object.values(JSON.parse(metadata.row)) as ModelRow;
        expect(changed).toContainEqual(row);
        const by = Number(metadata.winningVersion);
        expect(by).toBeGreaterThan(version);
        expect(copies(versions[by].rows, row)).not.toBe(copies(versions[by - 1].rows, row));
        continue;
      }
      if (added.length + removed.length > 0)
        versions.push({ rows: [...minus(rows, added), ...removed], reverts: version });
      expect(await revert(table, BigInt(version))).toMatchObject({
        version: BigInt(versions.length - 1),
        rowsInserted: BigInt(removed.length),
        rowsDeleted: BigInt(added.length),
      });
      expect(await table.rows()).toEqual(sortRows(versions[versions.length - 1].rows));
      outcomes.add("reverted");
    }
  }
  expect([...outcomes].sort()).toEqual(["refused", "reverted"]);
}
