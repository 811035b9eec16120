import { cp, mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { timestampNow } from "@bufbuild/protobuf/wkt";
import { afterAll, afterEach, describe, expect, onTestFinished, test } from "vitest";
import { CommitState } from "../../clients/typescript/index.ts";
import { systemEnvironment } from "../../lib/environment.ts";
import { Faults, fails, losesReply, PUBLISH, task } from "../support/faults.ts";
import {
  DELTA_COPY,
  DELTA_VECTORS,
  ICEBERG_COPY,
  ICEBERG_POSITIONS,
  ICEBERG_VECTORS,
  Lake,
  refusal,
  TestTable,
} from "../support/lake.ts";
import { alter, NOTHING_OLD, range, restore, vacuum } from "../support/lifecycle.ts";
import { python } from "../support/python.ts";
import { DECIDE, fromTable, SOLE_WRITER, step, transact, versionsOf } from "../support/transactions.ts";
import { Holder } from "./writer-support.ts";

const [faults, otherFaults] = [new Faults(), new Faults()];
const lake = await Lake.start({ logLevel: "silent" }, faults.seams);
/** While this is set, the second coordinator's clock runs so fast that no lease outlasts two looks at it. */
let isImpatient = false;
let skippedMs = 0;
const now = () => {
  if (isImpatient) skippedMs += 3_000;
  return Date.now() + skippedMs;
};
const other = await Lake.start(
  { warehouse: lake.warehouse },
  { ...otherFaults.seams, environment: { ...systemEnvironment, now } },
);
afterEach(() => {
  isImpatient = false;
  faults.clear();
  otherFaults.clear();
});
afterAll(async () => {
  await other.stop();
  await lake.stop();
});

const ACCOUNTS = { schema: "id int, n int", properties: SOLE_WRITER };
const accounts = (count = 2) => range(count).map((id) => [id, 100]);
const pair = async (first = DELTA_COPY, second = ICEBERG_COPY, count = 2) =>
  [
    await lake.table(first, [accounts(count)], ACCOUNTS),
    await lake.table(second, [accounts(count)], ACCOUNTS),
  ] as const;
const add = (amount: number, id = 0) => step.update(`id = ${id}`, { n: `n + ${amount}` });
const move = (from: TestTable, to: TestTable, id = 0, settings = {}) =>
  [
    [from, [add(-5, id)], settings],
    [to, [add(5, id)], settings],
  ] as const;
const balances = (...tables: TestTable[]) =>
  Promise.all(tables.map(async (table) => (await table.rows()).map(([, n]) => n)));
const [UNMOVED, MOVED] = [
  [
    [100, 100],
    [100, 100],
  ],
  [
    [95, 100],
    [105, 100],
  ],
];
const publishOf = (table: TestTable) => (method: string, location: string) =>
  PUBLISH(method, location) && location.startsWith(`${table.location}/`);
const decisions = () => readdir(join(lake.warehouse, "_lakegate", "transactions")).catch(() => []);
const queued = (at: Lake, count: number) =>
  expect.poll(() => at.metric("lakegate_commit_queue_depth"), { timeout: 60_000 }).toBe(count);

/** Stops the first coordinator's next transaction when it has decided, and published nothing. */
function stallAfterDecision() {
  let resume = () => {};
  const reached = new Promise<void>((resolve) => {
    faults.on(DECIDE, (real) =>
      real().then(
        (result) =>
          new Promise((go) => {
            resume = () => go(result);
            resolve();
          }),
      ),
    );
  });
  onTestFinished(() => resume());
  return { reached, resume: () => resume() };
}

const FED = {
  ...DELTA_COPY,
  name: "Delta, with a change feed",
  properties: { "delta.enableChangeDataFeed": "true" },
};

describe.each(
  [
    [DELTA_VECTORS, ICEBERG_COPY],
    [FED, DELTA_COPY],
    [ICEBERG_POSITIONS, ICEBERG_VECTORS],
  ].map(([first, second]) => ({ first, second })),
)("$first.name and $second.name", ({ first, second }) => {
  test("both change, once for an id, and the reply has each one's version", async () => {
    const [a, b] = await pair(first, second);
    const before = await decisions();
    const reply = await transact(move(a, b), { requestId: "r" });
    expect(reply.tables).toMatchObject([
      { table: a.name, version: await a.version(), rowsUpdated: 1n },
      { table: b.name, version: await b.version(), rowsUpdated: 1n },
    ]);
    expect(await transact(move(a.through(other), b), { requestId: "r" })).toEqual({
      ...reply,
      replayed: true,
    });
    expect((await refusal(transact(move(a, b, 1), { requestId: "r" }))).reason).toBe("ALREADY_EXISTS");
    expect(await balances(a, b)).toEqual(MOVED);
    expect([(await a.describe()).properties["lakegate.lock"], await decisions()]).toEqual([
      undefined,
      before,
    ]);
  });

  test("whoever finds it decided finishes it, and its own coordinator then gives the same versions", async () => {
    const [a, b] = await pair(first, second);
    const stalled = stallAfterDecision();
    const moving = transact([...move(a, b), [a, [step.append([[2, 7]])]]], { requestId: "r" });
    await stalled.reached;
    const status = await other.client.commits.getCommitStatus({ table: a.name, requestId: "r" });
    expect(status.state).toBe(CommitState.COMMITTED);
    await b.through(other).update("id = 0", { n: "n * 2" });
    await vacuum(a.through(other), NOTHING_OLD);
    stalled.resume();
    expect((await moving).tables).toMatchObject([
      { version: status.version, rowsInserted: 1n },
      { version: (await b.version()) - 1n },
    ]);
    expect(await balances(a, b)).toEqual([
      [95, 100, 7],
      [210, 100],
    ]);
  });
});

test("a conflict on one table leaves both as they were, and is listed only there", async () => {
  const [a, b] = await pair();
  for (const [changed, spared] of [
    [a, b],
    [b, a],
  ]) {
    const [readVersion, files] = [await changed.version(), await spared.filesOnDisk()];
    await changed.update("id = 0", { n: "n + 1" });
    const error = await refusal(
      transact([
        [changed, [add(1)], { readVersion }],
        [spared, [add(1)]],
      ]),
    );
    expect(error).toMatchObject({ reason: "CONCURRENT_DELETE_DELETE", metadata: { table: changed.name } });
    expect(await spared.filesOnDisk()).toEqual(files);
  }
  expect(await balances(a, b)).toEqual([
    [101, 100],
    [101, 100],
  ]);
  for (const { name } of [a, b])
    expect((await lake.client.commits.listConflicts({ table: name })).conflicts).toHaveLength(1);
});

test("a table that was only read refuses it too, which rules out write skew across tables", async () => {
  const [a, b] = await pair();
  const read = { readVersion: 1n, readSet: { predicates: ["id = 0"] } };
  await transact([
    [a, [add(-150)], read],
    [b, [], read],
  ]);
  expect(
    (
      await refusal(
        transact([
          [a, [], read],
          [b, [add(-150)], read],
        ]),
      )
    ).reason,
  ).toBe("CONCURRENT_DELETE_READ");
  expect(await balances(a, b)).toEqual([
    [-50, 100],
    [100, 100],
  ]);
});

test.each([
  [
    "other rows, it is repaired",
    1,
    [
      [95, 101],
      [105, 101],
    ],
  ],
  [
    "its rows, it runs again",
    0,
    [
      [96, 100],
      [106, 100],
    ],
  ],
])("if commits come just before its locks and change %s", async (_, id, expected) => {
  const [a, b] = await pair();
  const paused = faults.pause(PUBLISH);
  const moving = transact(move(a, b));
  await paused.reached;
  for (const table of [a, b]) await table.through(other).update(`id = ${id}`, { n: "n + 1" });
  paused.resume();
  await moving;
  expect(await balances(a, b)).toEqual(expected);
});

test("rows move between tables on the server, as the earlier steps leave them, and none that arrive meanwhile are lost", async () => {
  const [a, b] = await pair();
  const paused = faults.pause(PUBLISH);
  const moving = transact([
    [a, [add(1)]],
    [b, [step.append(fromTable(a, { where: "n > 100", columns: ["id + 10 AS id", "n"] }))]],
    [a, [step.delete("n > 100")]],
  ]);
  await paused.reached;
  await a.through(other).append([[5, 500]]);
  paused.resume();
  await moving;
  expect(await balances(a, b)).toEqual([[100], [100, 100, 101, 500]]);
});

test("a stalled transaction is aborted by whoever waits for its lock, and then tries again", async () => {
  const [a, b] = await pair();
  const paused = faults.pause(DECIDE);
  const moving = transact(move(a, b));
  await paused.reached;
  expect(await balances(a.through(other), b.through(other))).toEqual(UNMOVED);
  isImpatient = true;
  await a.through(other).update("id = 0", { n: "n * 2" });
  isImpatient = false;
  paused.resume();
  await moving;
  expect(await balances(a, b)).toEqual([
    [195, 100],
    [105, 100],
  ]);
});

test("no table calls a request uncommitted while its decision can still be written", async () => {
  const [a, b] = await pair();
  const states = (at: Lake) =>
    Promise.all(
      [a, b].map(
        async ({ name }) => (await at.client.commits.getCommitStatus({ table: name, requestId: "r" })).state,
      ),
    );
  const planning = faults.pause(task("rewrite"));
  let writeLate: () => Promise<unknown>;
  faults.on(
    DECIDE,
    (real) => {
      writeLate = real;
      return fails(real);
    },
    3,
  );
  const moving = refusal(transact(move(a, b), { requestId: "r" }));
  await planning.reached;
  expect(await states(lake)).toEqual([CommitState.PENDING, CommitState.PENDING]);
  planning.resume();
  expect((await moving).reason).toBe("OUTCOME_UNKNOWN");
  isImpatient = true;
  expect(await states(other)).toEqual([CommitState.NOT_COMMITTED, CommitState.NOT_COMMITTED]);
  isImpatient = false;
  await writeLate();
  await versionsOf(lake, a, b);
  expect(await balances(a, b)).toEqual(UNMOVED);
});

test("an earlier step's file that vacuum has taken is written again, on one table or two", async () => {
  const [a, b] = await pair();
  for (const [id, more] of [
    [2, []],
    [3, [[b, [add(1)]]]],
  ]) {
    const paused = faults.pause(task("evaluate"));
    const moving = transact([[a, [step.append([[id, 0]]), add(1, id)]], ...more]);
    await paused.reached;
    expect((await vacuum(a.through(other), NOTHING_OLD)).filesDeleted).toBeGreaterThan(0n);
    paused.resume();
    await moving;
  }
  expect(await balances(a, b)).toEqual([
    [100, 100, 1, 1],
    [101, 100],
  ]);
});

test("a read version whose files are gone is refused at once, although the tables move on", async () => {
  const [a, b] = await pair(DELTA_COPY, DELTA_COPY);
  for (const table of [a, b]) {
    await table.update("id = 1", { n: "1" });
    await vacuum(table, NOTHING_OLD);
  }
  const appendToBoth = () => Promise.all([a, b].map((table) => table.through(other).append([[2, 0]])));
  faults.clear();
  faults.on(task("evaluate"), (real) => appendToBoth().then(real), 10);
  expect((await refusal(transact(move(a, b, 0, { readVersion: 1n })))).reason).toBe("SNAPSHOT_TOO_OLD");
  expect(faults.calls.filter((call) => call === "run evaluate")).toHaveLength(2);
});

test("a coordinator that waits for a lock is given a gap before the next", async () => {
  const [a, b] = await pair();
  const paused = faults.pause(DECIDE);
  const moving = transact(move(a, b));
  await paused.reached;
  const isMark = (verb: string) => (method: string, location: string) =>
    method === verb && location.endsWith("lock-wanted.json");
  const marked = new Promise((resolve) => otherFaults.on(isMark("put"), (real) => real().then(resolve)));
  const waiting = a.through(other).update("id = 1", { n: "n + 10" });
  await marked;
  // The mark is looked for when the decision is made, so it is the next lock that gives way.
  const gap = faults.pause(isMark("delete"));
  paused.resume();
  await Promise.all([moving, waiting]);
  await transact([
    [a, []],
    [b, []],
  ]);
  await gap.reached;
  const planned = new Promise((resolve) => faults.on(task("rewrite"), (real) => real().finally(resolve), 2));
  const later = transact(move(a, b, 1));
  await planned;
  await a.through(other).update("id = 1", { n: "n * 2" });
  gap.resume();
  await later;
  expect(await balances(a, b)).toEqual([
    [95, 215],
    [105, 105],
  ]);
});

test("a table that takes part cannot be read under another name", async () => {
  const [a, b] = await pair();
  const alias = { name: `${a.name}_too` };
  await lake.client.tables.registerTable({ table: alias.name, location: a.location });
  const error = await refusal(
    transact([
      [a, [add(1)]],
      [b, [step.append(fromTable(alias))]],
    ]),
  );
  expect(error).toMatchObject({ reason: "BAD_REQUEST", message: expect.stringContaining(`as ${a.name}`) });
});

test("a copy of a locked table in another warehouse takes commits once the transaction is aborted there", async () => {
  const [a, b] = await pair();
  const paused = faults.pause(DECIDE);
  const moving = transact(move(a, b));
  await paused.reached;
  const third = await Lake.start({}, { environment: { ...systemEnvironment, now } });
  onTestFinished(() => third.stop());
  const copy = new TestTable(third, a.variant, a.name, join(third.warehouse, "copy"), a.schema);
  await cp(a.location, copy.location, { recursive: true });
  paused.resume();
  await moving;
  await third.client.tables.registerTable({ table: copy.name, location: copy.location });
  isImpatient = true;
  const { reason, message } = await refusal(copy.delete("id = 1"));
  isImpatient = false;
  expect(reason).toBe("TABLE_DIVERGED");
  const folder = join(third.warehouse, "_lakegate", "transactions");
  await mkdir(folder, { recursive: true });
  await writeFile(
    join(folder, `${/transaction (\S+),/.exec(message)[1]}.json`),
    '{"formatVersion":1,"outcome":"abort","parts":[]}',
  );
  await copy.delete("id = 1");
  expect(await balances(copy)).toEqual([[100]]);
});

test("a decision whose reply is lost counts once", async () => {
  const [a, b] = await pair();
  faults.on(DECIDE, losesReply);
  await transact(move(a, b));
  expect(await balances(a, b)).toEqual(MOVED);
});

test("if a part cannot be published, the outcome is unknown, and a restart publishes it unasked", async () => {
  const [a, b] = await pair(ICEBERG_COPY, DELTA_COPY);
  faults.on(publishOf(b), (real) => real());
  faults.on(publishOf(b), fails, Infinity);
  const request = { requestId: "r", firstSentAt: timestampNow() };
  expect((await refusal(transact(move(a, b), request))).reason).toBe("OUTCOME_UNKNOWN");
  expect(await balances(a, b)).toEqual([MOVED[0], UNMOVED[1]]);
  expect((await refusal(versionsOf(lake, a, b))).code).toBe("UNAVAILABLE");
  faults.clear();
  await lake.restart();
  await expect.poll(() => balances(b), { timeout: 60_000 }).toEqual([MOVED[1]]);
  expect((await transact(move(a, b), request)).replayed).toBe(true);
});

test("GetVersions leaves out a transaction that it finds by half", async () => {
  const [a, b] = await pair(DELTA_COPY, DELTA_VECTORS);
  await versionsOf(other, a, b);
  // The second look at one table is over, and that at the other has not begun, when a transaction commits.
  const looksAt = (table: TestTable) => (_: string, location: string) =>
    location.startsWith(`${table.location}/_delta_log`);
  const firstLook = otherFaults.pause(looksAt(b));
  const asking = versionsOf(other, a, b);
  await firstLook.reached;
  await a.through(other).describe();
  const secondLook = await new Promise((resolve) => {
    otherFaults.on(looksAt(a), (real) => {
      resolve(otherFaults.pause(looksAt(b)));
      return real();
    });
    firstLook.resume();
  });
  await secondLook.reached;
  await a.through(other).describe();
  await transact(move(a, b));
  secondLook.resume();
  const [ofA, ofB] = await asking;
  expect([await a.scan({ version: ofA }), await b.scan({ version: ofB })]).toEqual([accounts(), accounts()]);
  expect([ofB, await versionsOf(other, a, b)]).toEqual([2n, [3n, 3n]]);
});

test("writers on two coordinators, naming the tables in either order, never abort or show half", async () => {
  const [a, b] = await pair(DELTA_VECTORS, ICEBERG_COPY, 6);
  let isDone = false;
  const writing = Promise.all(
    range(6).map(async (id) => {
      const [from, to] = (id % 2 ? [a, b] : [b, a]).map((table) => table.through(id < 3 ? lake : other));
      for (const _ of range(2)) {
        const [first, second] = await versionsOf(from.lake, from, to);
        await transact([
          [from, [add(-5, id)], { readVersion: first }],
          [to, [add(5, id)], { readVersion: second }],
        ]);
      }
    }),
  ).finally(() => {
    isDone = true;
  });
  while (!isDone) {
    const [first, second] = await versionsOf(other, a, b);
    const rows = [...(await a.scan({ version: first })), ...(await b.scan({ version: second }))];
    expect(rows.reduce((sum, [, n]) => sum + Number(n), 0)).toBe(1200);
  }
  await writing;
  expect(await balances(a, b)).toEqual([
    [110, 90, 110, 90, 110, 90],
    [90, 110, 90, 110, 90, 110],
  ]);
});

test("a slow plan locks nothing, and a caller who leaves gives its locks back", async () => {
  const [a, b] = await pair();
  const slow = faults.pause(task("rewrite"));
  const leaving = new AbortController();
  const moving = refusal(transact(move(a, b), {}, { signal: leaving.signal }));
  await slow.reached;
  for (const table of [a, b]) await table.append([[2, 0]]);
  const locking = faults.pause(PUBLISH);
  slow.resume();
  await locking.reached;
  leaving.abort();
  await moving;
  await lake.client.tables.listTables({});
  locking.resume();
  for (const table of [a, b]) await table.delete("id = 2");
  expect(await balances(a, b)).toEqual(UNMOVED);
});

test("it waits, without a lock, for an epoch that another coordinator has prepared on its rows", async () => {
  const [a, b] = await pair();
  await versionsOf(lake, a, b);
  const job = await Holder.open(b.through(other));
  const statement = { case: "update", value: { where: "id = 0", set: { n: "n * 2" } } };
  await job.prepare(1, { statement, reserveFor: { seconds: 600n } });
  const moving = transact(move(a, b));
  await queued(lake, 1);
  await a.update("id = 1", { n: "1" });
  await job.commit(1);
  await moving;
  expect(await balances(a, b)).toEqual([
    [95, 1],
    [205, 100],
  ]);
});

test("an epoch that is recorded just too late for it is planned again", async () => {
  const [a, b] = await pair();
  const job = await Holder.open(b.through(other));
  const paused = otherFaults.pause(
    (method, location) => method === "create" && location.includes("/_lakegate/writers/"),
  );
  const preparing = job.prepare(1, {
    statement: { case: "update", value: { where: "id = 0", set: { n: "n * 2" } } },
  });
  await paused.reached;
  await transact(move(a, b));
  paused.resume();
  await preparing;
  await job.commit(1);
  expect(await balances(a, b)).toEqual([
    [95, 100],
    [210, 100],
  ]);
});

test("a new column is part of the decision", async () => {
  const [a, b] = await pair();
  const stalled = stallAfterDecision();
  const evolving = async (table: TestTable) =>
    [
      table,
      [step.merge(await table.input([[1, "x"]], "id int, note string"), { evolveSchema: true })],
    ] as const;
  const moving = transact([await evolving(a), await evolving(b)]);
  await stalled.reached;
  await versionsOf(other, a, b);
  stalled.resume();
  await moving;
  for (const table of [a, b])
    expect(await table.rows()).toEqual([
      [0, 100, null],
      [1, 100, "x"],
    ]);
});

describe("lakegate.soleWriter", () => {
  const appendByDeltaRs = (table: TestTable) =>
    python.run(
      `
      from deltalake import write_deltalake
      write_deltalake(args, table("id int, n int", [[9, 9]]), mode="append")`,
      table.location,
    );

  test("admits a Delta table and keeps other writers out, until it is unset", async () => {
    const [a, b] = [
      await lake.table(DELTA_COPY, [accounts()], { schema: ACCOUNTS.schema }),
      (await pair())[1],
    ];
    const refused = {
      reason: "UNSUPPORTED_FEATURE",
      message: expect.stringMatching(`${a.name}.*lakegate.soleWriter`),
    };
    expect(await refusal(transact(move(a, b)))).toMatchObject(refused);
    await alter(a.through(other), [{ setProperty: { key: "lakegate.soleWriter", value: "true" } }]);
    const { version } = (await transact(move(a, b))).tables[0];
    await expect(appendByDeltaRs(a)).rejects.toThrow(/lakegateSoleWriter|nsupported/);
    expect(await balances(a, b)).toEqual(MOVED);

    await alter(a, [{ unsetProperty: { key: "lakegate.soleWriter" } }]);
    expect(await refusal(transact(move(a, b)))).toMatchObject(refused);
    const log = await readFile(
      join(a.location, "_delta_log", `${String(version + 1n).padStart(20, "0")}.json`),
      "utf8",
    );
    expect(log).toContain('{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}');
    await appendByDeltaRs(a);
    // That version was locked, and had the feature.
    await restore(a, { version: version - 1n });
    await appendByDeltaRs(a);
    await a.delete("id = 1");
    expect(await balances(a)).toEqual([[100, 9]]);
  });

  test("is the only way to its feature, and nobody can set a lock", async () => {
    const [a] = await pair();
    for (const key of ["delta.feature.lakegateSoleWriter", "lakegate.lock"])
      expect((await refusal(alter(a, [{ setProperty: { key, value: "supported" } }]))).message).toMatch(
        /comes only with|not a property/,
      );
  });
});
