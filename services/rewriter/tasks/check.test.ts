import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { positionsOf, toArray } from "../../../lib/table/positions.ts";
import { NO_ROWS } from "../../../lib/tasks/rows.ts";
import { SEED } from "../../../test/support/expressions.ts";
import { TaskBench } from "../../../test/support/tasks.ts";
import { MAX_FEW_ROWS } from "../netting/few.ts";

const ALL = { maxBytes: Number.MAX_SAFE_INTEGER };
const survives = (count: number) =>
  Array.from({ length: count }, (_, index) => ({ index, checksReads: true }));

describe("against a model", () => {
  const bench = new TaskBench("id bigint, x double, s struct<a: double, l: array<string>>");
  // No two of these are the same value, and many are nearly so.
  const TAILS = [
    ["0.0", "NULL"],
    ["'-0.0'", "NULL"],
    ["'NaN'", "{a: NULL, l: NULL}"],
    ["'NaN'", "NULL"],
    ["NULL", "{a: 0.0, l: ['', NULL]}"],
    ["NULL", "{a: '-0.0'::DOUBLE, l: ['', NULL]}"],
  ];
  const row = fc
    .tuple(fc.constantFrom(1, 2, 3, "NULL"), fc.constantFrom(...TAILS))
    .map(([id, tail]) => [id, ...tail]);
  const rows = (maxLength: number) => fc.array(row, { maxLength });
  const FILE_ROWS = 5;
  const POSITIONS = [...Array(FILE_ROWS).keys()];
  const files = fc.array(fc.array(row, { minLength: FILE_ROWS, maxLength: FILE_ROWS }), {
    minLength: 3,
    maxLength: 3,
  });
  const someFile = fc.nat(2);
  const mask = fc.subarray(POSITIONS);
  const live = (content, deleted) => content.filter((_, position) => !deleted.includes(position));
  const write = (contents) => Promise.all(contents.map((content) => bench.file(content)));

  /** The rows whose weights do not cancel, with their sums. */
  function sums(removed, added) {
    const all = new Map([...removed, ...added].map((each) => [String(each), each]));
    const count = (side, key) => side.filter((each) => String(each) === key).length;
    return [...all]
      .map(([key, row]) => ({ row, sum: count(added, key) - count(removed, key) }))
      .filter(({ sum }) => sum !== 0);
  }

  const READS = [
    { make: () => bench.predicate("id = 1"), matches: ([id]) => id === 1 },
    { make: () => bench.predicate("id IN (2, 7)"), matches: ([id]) => id === 2 },
    { make: () => bench.predicate("id > 7"), matches: () => false },
    { make: () => bench.predicate("CAST(x AS string) = '-0.0'"), matches: ([, x]) => x === "'-0.0'" },
    {
      make: () => bench.predicate("s IS NOT NULL AND id IS NULL"),
      matches: ([id, , s]) => id === "NULL" && s !== "NULL",
    },
    { make: () => bench.keys([[3], [8], ["NULL"]], ["id"]), matches: ([id]) => id === 3 },
    { make: () => bench.keys([["NULL"]], ["id"], true), matches: ([id]) => id === "NULL" },
    {
      make: () =>
        bench.keys(
          [
            [1, "'NaN'"],
            [2, "0.0"],
          ],
          ["id", "x"],
        ),
      matches: ([id, x]) => (id === 1 && x === "'NaN'") || (id === 2 && x.includes("0.0")),
    },
  ];

  test("check gives each transaction the gravest finding of its earliest winner", async () => {
    const pair = fc.record({
      file: someFile,
      kind: fc.constantFrom("before", "after", "both"),
      before: mask,
      after: mask,
    });
    const winner = fc.record({
      pairs: fc.uniqueArray(pair, { selector: ({ file }) => file, maxLength: 3 }),
      isKnown: fc.boolean(),
    });
    const transaction = fc.record({
      reads: fc.array(fc.constantFrom(...READS), { maxLength: 2 }),
      own: rows(2),
      roles: fc.array(fc.constantFrom("passed", "own rows", "reads", "reads"), {
        minLength: 4,
        maxLength: 4,
      }),
    });
    const outcomes = new Set();
    const property = async (contents, winners, transactions) => {
      const stored = await write(contents);
      const imageOf = ({ file, kind, ...masks }, side) =>
        kind === side || kind === "both" ? live(contents[file], masks[side]) : [];
      const sideOf = ({ pairs }, side) => pairs.flatMap((each) => imageOf(each, side));
      const changed = winners.map((each) => sums(sideOf(each, "before"), sideOf(each, "after")));
      const copies = (at, sign) =>
        changed[at].flatMap(({ row, sum }) => Array(Math.max(0, sum * sign)).fill(row));
      const input = { ...ALL, winners: [], transactions: [] };
      for (const [at, { pairs, isKnown }] of winners.entries()) {
        const changes = pairs.map(({ file, kind, before, after }) => ({
          before: kind === "after" ? undefined : bench.masked(stored[file], before),
          after: kind === "before" ? undefined : bench.masked(stored[file], after),
        }));
        const known = isKnown && {
          removed: await bench.carried(copies(at, -1)),
          added: await bench.carried(copies(at, 1)),
        };
        input.winners.push({ changes, known: known || undefined });
      }
      for (const { reads, own, roles } of transactions) {
        input.transactions.push({
          reads: await Promise.all(reads.map(({ make }) => make())),
          ownRows: await bench.carried(own),
          winners: winners.flatMap((_, index) =>
            roles[index] === "passed" ? [] : { index, checksReads: roles[index] === "reads" },
          ),
        });
      }
      const findings = await bench.run("check", input);

      for (const [at, { reads, own }] of transactions.entries()) {
        const expected = input.transactions[at].winners.flatMap(({ index, checksReads }) => {
          const isRead = (row) => checksReads && reads.some(({ matches }) => matches(row));
          const kinds = {
            "own-row-removed": ({ row, sum }) => sum < 0 && own.map(String).includes(String(row)),
            removed: ({ row, sum }) => sum < 0 && isRead(row),
            added: ({ row, sum }) => sum > 0 && isRead(row),
          };
          return Object.entries(kinds)
            .map(([change, applies]) => ({
              winner: index,
              change,
              rows: changed[index].filter(applies).map(({ row }) => row),
            }))
            .filter(({ rows }) => rows.length > 0);
        })[0];
        const found = findings[at];
        outcomes.add(found?.change);
        expect([found?.winner, found?.change]).toEqual([expected?.winner, expected?.change]);
        if (!found) continue;
        const named = expected.rows.filter(
          ([id]) => id === (JSON.parse(found.row.replaceAll("NaN", "0")).id ?? "NULL"),
        );
        expect(named).not.toEqual([]);
        if (found.change !== "own-row-removed") expect(named.some(reads[found.read].matches)).toBe(true);
        const inFile = contents[stored.findIndex(({ path }) => path === found.path)].map(String);
        expect(expected.rows.some((row) => inFile.includes(String(row)))).toBe(true);
      }
    };
    await fc.assert(
      fc.asyncProperty(
        files,
        fc.array(winner, { minLength: 1, maxLength: 4 }),
        fc.array(transaction, { minLength: 1, maxLength: 4 }),
        property,
      ),
      { seed: SEED, numRuns: 60 },
    );
    expect(outcomes).toEqual(new Set([undefined, "own-row-removed", "removed", "added"]));
  });

  test("net gives each transaction what is left when equal rows cancel", async () => {
    const transaction = fc.record({
      removed: fc.uniqueArray(fc.record({ file: someFile, positions: fc.option(mask), deleted: mask }), {
        selector: ({ file }) => file,
      }),
      added: fc.uniqueArray(someFile),
      carried: rows(3),
    });
    // With so many rows beside them, the transactions are netted by DuckDB.
    const large = await bench.fileOf(`SELECT range AS id FROM range(${MAX_FEW_ROWS})`);
    const ballast = { removed: [{ file: large }], added: [large], rows: NO_ROWS };
    const property = async (contents, transactions, isLarge) => {
      const stored = await write(contents);
      const given = [];
      for (const { removed, added, carried } of transactions) {
        given.push({
          removed: removed.map(({ file, positions, deleted }) => ({
            file: bench.masked(stored[file], deleted),
            positions: positions ? positionsOf(positions) : undefined,
          })),
          added: added.map((file) => stored[file]),
          rows: await bench.carried(carried),
        });
      }
      const changes = await bench.run("net", { transactions: isLarge ? [...given, ballast] : given });
      for (const [at, { removed, added, carried }] of transactions.entries()) {
        const gone = removed.flatMap(
          ({ file, positions, deleted }) =>
            positions?.map((each) => contents[file][each]) ?? live(contents[file], deleted),
        );
        const offered = [...added.flatMap((file) => contents[file]), ...carried];
        for (const [side, sign] of [
          [changes[at].removed, -1],
          [changes[at].added, 1],
        ]) {
          const left = sums(gone, offered).flatMap(({ row, sum }) =>
            Array(Math.max(0, sum * sign)).fill(row),
          );
          expect([side.rowCount, await bench.texts(side)]).toEqual([left.length, await bench.texts(left)]);
        }
        expect(changes[at].cancelledRows).toBe(offered.length - changes[at].added.rowCount);
      }
    };
    await fc.assert(
      fc.asyncProperty(files, fc.array(transaction, { minLength: 1, maxLength: 4 }), fc.boolean(), property),
      { seed: SEED, numRuns: 30 },
    );
  });

  test("locate finds one live copy of each row, or says that there are too few", async () => {
    const bystanders = await bench.fileOf(`
      SELECT (hash(range) >> 1)::BIGINT AS id, 0.0::DOUBLE AS x, NULL::STRUCT(a DOUBLE, l VARCHAR[]) AS s FROM range(20000)`);
    const nested = await bench.fileOf(
      "SELECT 9::BIGINT AS id, 0.0::DOUBLE AS x, {a: 0.0::DOUBLE, l: [md5(range::VARCHAR)]} AS s FROM range(20000)",
    );
    const outcomes = new Set();
    const property = async (contents, masks, wanted, others) => {
      const stored = (await write(contents)).map((file, at) => bench.masked(file, masks[at]));
      const found = await bench.run("locate", {
        rows: await bench.carried(wanted),
        files: [...stored, ...others],
      });
      const there = contents.flatMap((content, at) => live(content, masks[at]));
      outcomes.add(found !== undefined && wanted.length > 0);
      expect(found === undefined).toBe(sums(wanted, there).some(({ sum }) => sum < 0));
      if (!found) return;
      const picked = stored.flatMap(({ path }, at) =>
        [...(found.has(path) ? toArray(found.get(path)) : [])].map(
          (position) => !masks[at].includes(position) && contents[at][position],
        ),
      );
      expect(picked.map(String).sort()).toEqual(wanted.map(String).sort());
    };
    const masks = fc.array(fc.subarray(POSITIONS, { maxLength: 2 }), { minLength: 3, maxLength: 3 });
    const others = fc.constantFrom([], [bystanders], [nested]);
    await fc.assert(fc.asyncProperty(files, masks, rows(2), others, property), { seed: SEED, numRuns: 60 });
    expect(outcomes.size).toBe(2);
  });
});

describe("the byte budget", () => {
  const bench = new TaskBench("id bigint, text string");
  const ROWS = 40_960;
  const query = `SELECT (hash(range) >> 1)::BIGINT AS id, sha256(range::VARCHAR) || sha256(id::VARCHAR) AS text FROM range(${ROWS})`;
  const inTenGroups = () => bench.fileOf(query, ROWS / 10);
  const rowAt = (position: number) => bench.fileOf(`${query} WHERE range = ${position}`);
  /** Each deletes one more row of the file, all over it. */
  const deleters = (file, count: number) => {
    const after = (done: number) =>
      bench.masked(
        file,
        Array.from({ length: done }, (_, at) => at * 200),
      );
    return Array.from({ length: count }, (_, at) => ({
      changes: [{ before: after(at), after: after(at + 1) }],
    }));
  };

  test("200 vectors of one file cost one read of its key, and of the one row group that holds a match", async () => {
    const file = await inTenGroups();
    const check = async (position: number, share: number) => {
      const transactions = [
        {
          reads: [await bench.keys(await rowAt(position), ["id"])],
          ownRows: NO_ROWS,
          winners: survives(200),
        },
      ];
      return bench.run("check", {
        winners: deleters(file, 200),
        transactions,
        maxBytes: file.sizeBytes * share,
      });
    };
    expect(await check(601, 0.03)).toBe("over_budget");
    expect(await check(601, 0.1)).toEqual([undefined]);
    expect(await check(600, 0.1)).toBe("over_budget");
    expect(await check(600, 0.2)).toMatchObject([{ winner: 3, change: "removed", read: 0, path: file.path }]);
  });

  test("own rows that were not read are looked for by a small column too", async () => {
    const file = await inTenGroups();
    const transactions = [];
    for (const position of [601, 600])
      transactions.push({
        reads: [],
        ownRows: await bench.carried(await rowAt(position)),
        winners: survives(200),
      });
    const found = await bench.run("check", {
      winners: deleters(file, 200),
      transactions,
      maxBytes: file.sizeBytes * 0.2,
    });
    expect(found).toMatchObject([undefined, { winner: 3, change: "own-row-removed", read: undefined }]);
  });

  test("a known change costs nothing, and its finding stands where no budget is left to name the file", async () => {
    const [file, other, row] = [await inTenGroups(), await rowAt(0), await rowAt(7)];
    const winners = [
      {
        changes: [{ before: file }, { before: other }],
        known: { removed: await bench.carried(row), added: NO_ROWS },
      },
    ];
    const transactions = [{ reads: [await bench.keys(row, ["id"])], ownRows: NO_ROWS, winners: survives(1) }];
    expect(await bench.run("check", { winners, transactions, maxBytes: 1 })).toMatchObject([
      { change: "removed", path: "" },
    ]);
    expect(await bench.run("check", { winners, transactions, ...ALL })).toMatchObject([
      { change: "removed", path: file.path },
    ]);
  });
});

describe("with less memory than the rows take", () => {
  const bench = new TaskBench("id bigint, n bigint, text string", { memoryLimitBytes: 96 * 2 ** 20 });
  const ROWS = 300_000;
  const version = (changed: string) =>
    bench.fileOf(
      `SELECT range AS id, (${changed})::BIGINT AS n, repeat(md5(range::VARCHAR), 8) AS text FROM range(${ROWS})`,
      8192,
    );

  test("a rewritten file is netted, checked against a read of everything, and searched", async () => {
    const [before, after] = [await version("0"), await version("range = 250000")];
    const [change] = await bench.run("net", {
      transactions: [{ removed: [{ file: before }], added: [after], rows: NO_ROWS }],
    });
    expect([change.removed.rowCount, change.added.rowCount, change.cancelledRows]).toEqual([1, 1, ROWS - 1]);

    const transactions = ["id <> 250000", "true"].map((where) => ({
      reads: [bench.predicate(where)],
      ownRows: NO_ROWS,
      winners: survives(1),
    }));
    const found = await bench.run("check", {
      ...ALL,
      winners: [{ changes: [{ before }, { after }] }],
      transactions,
    });
    expect(found).toMatchObject([
      undefined,
      { change: "removed", path: before.path, row: expect.stringContaining("250000") },
    ]);

    const all = await bench.run("locate", { rows: await bench.carried(before), files: [after, before] });
    expect([toArray(all.get(after.path)).length, [...toArray(all.get(before.path))]]).toEqual([
      ROWS - 1,
      [250_000],
    ]);
  });
});
