import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { deferred } from "../../lib/deferred.ts";
import { Lake, VARIANTS } from "../support/lake.ts";
import { changes, NOTHING_OLD, optimize, range, restore, vacuum } from "../support/lifecycle.ts";
import { sortRows } from "../support/python.ts";

let lake: Lake;
let other: Lake;
beforeAll(async () => {
  lake = await Lake.start();
  other = await Lake.start({ warehouse: lake.warehouse });
});
afterAll(async () => {
  await other.stop();
  await lake.stop();
});

const [WRITERS, ROUNDS] = [range(3), range(2)];
const SCHEMA = { schema: "id int, n int" };
/** Writer w counts in row w, deletes the rows 100 + w, 110 + w and so on, and adds 200 + w, 210 + w. */
const FILES = [
  WRITERS.map((writer) => [writer, 0]),
  ...ROUNDS.map((round) => WRITERS.map((writer) => [100 + 10 * round + writer, 0])),
];

/** Runs the writers, and beside them each of `chores` again whenever one of them has written. Gives every write with its version. */
async function race(table, chores) {
  const writes = [];
  let isDone = false;
  let progress = deferred();
  const note = async (reply, apply) => {
    writes.push({ version: (await reply).version, apply });
    progress.resolve();
    progress = deferred();
  };
  const writing = Promise.all(
    WRITERS.map(async (writer) => {
      for (const round of ROUNDS) {
        const [gone, fresh] = [100 + 10 * round + writer, 200 + 10 * round + writer];
        await note(table.update(`id = ${writer}`, { n: "n + 1" }), (rows) =>
          rows.map(([id, n]) => [id, id === writer ? n + 1 : n]),
        );
        await note(table.delete(`id = ${gone}`), (rows) => rows.filter(([id]) => id !== gone));
        await note(table.append([[fresh, 0]]), (rows) => [...rows, [fresh, 0]]);
      }
    }),
  ).finally(() => {
    isDone = true;
    progress.resolve();
  });
  const repeating = chores.map(async (chore) => {
    while (!isDone) await Promise.all([progress.promise, chore(writes)]);
  });
  await Promise.all([writing, ...repeating]);
  return writes;
}

/** The rows of each version, by applying the acknowledged writes in order. */
function replay(writes) {
  const states = new Map([[BigInt(FILES.length), FILES.flat()]]);
  const at = (version) => states.get(version) ?? at(version - 1n);
  for (const { version, apply } of writes.toSorted((left, right) => Number(left.version - right.version)))
    states.set(version, apply(at(version), at));
  return (version) => sortRows(at(version));
}

describe.each(VARIANTS)("$name", (variant) => {
  test("optimize, and a vacuum without retention on another coordinator, lose and revive nothing", async () => {
    const table = await lake.table(variant, FILES, SCHEMA);
    let [compacted, deleted] = [0n, 0n];
    const writes = await race(table, [
      async () => {
        compacted += (await optimize(table)).filesRemoved;
      },
      async () => {
        deleted += (await vacuum(table.through(other), NOTHING_OLD)).filesDeleted;
      },
    ]);
    expect([compacted > 0n, deleted > 0n]).toEqual([true, true]);
    expect(await table.rows()).toEqual(replay(writes)(await table.version()));
    expect(await table.rows()).toHaveLength(WRITERS.length * (1 + ROUNDS.length));
  });

  test("with restores and Z-order too, the table and its changes are those of the writes in order", async () => {
    const table = await lake.table(variant, FILES, SCHEMA);
    let restores = 0;
    const writes = await race(table, [
      () => optimize(table, { zorderBy: ["n", "id"] }),
      async (done) => {
        const version = await table.version();
        if (done.length < 4 * (restores + 1)) return;
        restores++;
        const reply = await restore(table, { version: version - 2n });
        done.push({ version: reply.version, apply: (_, at) => at(version - 2n) });
      },
    ]);
    expect(restores).toBeGreaterThan(0);
    const expected = replay(writes)(await table.version());
    expect(await table.rows()).toEqual(expected);

    const copies = new Map();
    for (const [, type, ...row] of await changes(table, { startVersion: 0n }))
      copies.set(String(row), (copies.get(String(row)) ?? 0) + (type === "insert" ? 1 : -1));
    expect([...copies].filter(([, count]) => count !== 0).sort()).toEqual(
      expected.map((row) => [String(row), 1]).sort(),
    );
  });
});
