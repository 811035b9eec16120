import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Isolation, LakegateRpcError } from "../../clients/typescript/index.ts";
import { readAsJob } from "../support/job.ts";
import { fragment, Lake, type TestTable, VARIANTS } from "../support/lake.ts";
import { sortRows } from "../support/python.ts";
import { type ModelRow, type ModelTransaction, RowModel } from "./row-model.ts";

const SEED = Number(process.env.LAKEGATE_SEED ?? 1);
const RUNS = Number(process.env.LAKEGATE_RUNS ?? 8);

let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start();
});
afterAll(() => lake.stop());

const id = fc.nat(15);
const row = fc.tuple(id, fc.nat(2));
const predicate = fc.oneof(
  { weight: 5, arbitrary: id.map((k) => ({ sql: `id = ${k}`, test: ([each]: ModelRow) => each === k })) },
  {
    weight: 2,
    arbitrary: id.map((k) => ({
      sql: `id BETWEEN ${k} AND ${k + 2}`,
      test: ([each]: ModelRow) => each >= k && each <= k + 2,
    })),
  },
  {
    weight: 1,
    arbitrary: fc.nat(3).map((k) => ({
      sql: `id % 4 = ${k} AND v = 1`,
      test: ([each, v]: ModelRow) => each % 4 === k && v === 1,
    })),
  },
);
const step = fc.record({
  kind: fc.constantFrom(
    "delete",
    "update",
    "upsert",
    "append",
    "deleteRows",
    "rewriteFile",
    "addFile",
    "compact",
  ),
  versionsBack: fc.nat(4),
  isolation: fc.constantFrom(
    Isolation.SERIALIZABLE,
    Isolation.SERIALIZABLE,
    Isolation.WRITE_SERIALIZABLE,
    Isolation.SNAPSHOT,
  ),
  where: predicate,
  rows: fc.uniqueArray(row, { minLength: 1, maxLength: 2, selector: ([key]) => key }),
  value: fc.nat(2),
  pick: fc.nat(1000),
});
type Step = typeof step extends fc.Arbitrary<infer Each> ? Each : never;
type Attempt = Pick<ModelTransaction, "reads" | "removed" | "added"> & {
  send(): Promise<{ version: bigint }>;
};

/** What the step does to the rows that it read, and the request that does it. */
async function attempt(
  table: TestTable,
  readVersion: bigint,
  before: ModelRow[],
  step: Step,
): Promise<Attempt> {
  const { kind, where, rows, value, pick, isolation } = step;
  const at = { readVersion, isolation };
  const matching = before.filter(where.test);
  const none = { reads: () => false, removed: [], added: [] };
  if (kind === "append") return { ...none, added: rows, send: () => table.append(rows, at) };
  if (kind === "delete")
    return { ...none, reads: where.test, removed: matching, send: () => table.delete(where.sql, at) };
  if (kind === "update") {
    const added = matching.map(([key]): ModelRow => [key, value]);
    return {
      reads: where.test,
      removed: matching,
      added,
      send: () => table.update(where.sql, { v: String(value) }, at),
    };
  }
  if (kind === "upsert") {
    const reads = ([key]: ModelRow) => rows.some(([each]) => each === key);
    const added = rows.flatMap((each) =>
      Array(Math.max(1, before.filter(([key]) => key === each[0]).length)).fill(each),
    );
    return { reads, removed: before.filter(reads), added, send: () => table.merge(rows, at) };
  }

  const files = await readAsJob(table, readVersion);
  const file = files[pick % files.length];
  const commit = (...fragments: object[]) =>
    table.commit({ ...at, readSet: { predicates: [where.sql] }, fragments });
  const reads = where.test;
  if (kind === "addFile" || !file) {
    return {
      reads,
      removed: [],
      added: rows,
      send: async () => commit(fragment.add(await table.writeFile(rows))),
    };
  }
  const chosen = file.rows[pick % file.rows.length];
  const removed = [chosen.row as ModelRow];
  if (kind === "deleteRows") {
    return {
      reads,
      removed,
      added: [],
      send: () => commit(fragment.deleteRows(file.path, [chosen.position])),
    };
  }
  if (kind === "rewriteFile") {
    const changed: ModelRow = [removed[0][0], value];
    const content = file.rows.map((each) => (each === chosen ? changed : each.row));
    return {
      reads,
      removed,
      added: [changed],
      send: async () => commit(fragment.rewrite(file.path, [await table.writeFile(content)])),
    };
  }
  const [first, ...others] = files.slice(0, 3);
  const merged = await table.writeFile([first, ...others].flatMap((each) => each.rows.map(({ row }) => row)));
  const rewrite = fragment.rewrite(first.path, [merged], {
    additionalPaths: others.map(({ path }) => path),
    dataChange: false,
  });
  return { ...none, send: () => table.commit({ ...at, fragments: [rewrite] }) };
}

test.each(VARIANTS)(
  "$name: transactions that share read versions end as the row model says",
  { timeout: 60_000 * RUNS },
  async (variant) => {
    const seen = new Map<string, number>();
    const tally = (what: string) => seen.set(what, (seen.get(what) ?? 0) + 1);
    const files = fc.array(fc.array(row, { minLength: 4, maxLength: 10 }), { minLength: 2, maxLength: 3 });
    const property = fc.asyncProperty(
      files,
      fc.array(step, { minLength: 20, maxLength: 20 }),
      async (initial, steps) => {
        const table = await lake.table(variant, initial, { schema: "id int, v int" });
        const model = new RowModel(await table.version(), initial.flat());
        for (const each of steps) {
          const read = model.versions.at(-1 - Math.min(each.versionsBack, model.versions.length - 1));
          const made = await attempt(table, read.version, read.rows, each);
          const transaction = {
            ...made,
            readVersion: read.version,
            isolation: each.isolation,
            isBlind: each.kind === "append",
          };
          const outcome = await made
            .send()
            .catch((error) => (error instanceof LakegateRpcError ? error : Promise.reject(error)));
          const refused = outcome instanceof LakegateRpcError;
          const verdict = refused
            ? { reason: outcome.reason, winningVersion: outcome.metadata.winningVersion }
            : undefined;
          expect(verdict, refused ? outcome.message : each.kind).toEqual(model.conflictOf(transaction));
          if (!refused) model.apply(outcome.version, transaction);
          tally(verdict?.reason ?? ("rebased" in outcome && outcome.rebased ? "rebased" : "committed"));
        }
        expect(await table.rows()).toEqual(sortRows(model.rows));
        for (const { version, rows } of model.versions.filter((_, index) => index % 4 === 2)) {
          expect(await table.scan({ version })).toEqual(sortRows(rows));
        }
      },
    );
    await fc.assert(property, { seed: SEED, numRuns: RUNS, endOnFailure: true });
    expect([...seen.keys()].sort()).toEqual([
      "CONCURRENT_APPEND",
      "CONCURRENT_DELETE_DELETE",
      "CONCURRENT_DELETE_READ",
      "committed",
      "rebased",
    ]);
  },
);
