import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { decimal, event, keyChange, plain, time, UNAVAILABLE } from "../support/change-events.ts";
import { DELTA_COPY, ICEBERG_COPY, Lake, refusal, VARIANTS } from "../support/lake.ts";
import { Holder, keyedRows } from "./writer-support.ts";

let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start();
});
afterAll(() => lake.stop());

async function apply(job: Holder, epoch: number, debeziumEvents: string[], more = {}) {
  await job.prepare(epoch, { debeziumEvents, ...more });
  return job.commit(epoch);
}

describe.each(VARIANTS)("$name", (variant) => {
  test("a snapshot, changes that come twice, changed keys, a truncate and a later snapshot", async () => {
    const table = await lake.table(variant, [], { schema: "id bigint not null, v string, big string" });
    const job = await Holder.open(table, ["id"]);
    const snapshot = [1, 2, 3, 4].map((id) => event("r", { id, v: "old", big: `big ${id}` }));
    await apply(job, 1, snapshot, { backfillChunk: "all" });
    const changes = [
      event("c", { id: 2n ** 63n - 1n, v: "new", big: null }),
      event("u", { id: 1, v: "updated", big: UNAVAILABLE }),
      ...keyChange({ id: 2 }, { id: 20, v: "moved", big: UNAVAILABLE }),
      ...keyChange({ id: 20 }, { id: 21, v: "moved twice", big: UNAVAILABLE }),
      event("u", { id: 30, v: "moved in place", big: UNAVAILABLE }, { before: { id: 3 } }),
      event("d", { id: 4, v: "", big: null }),
      '{"schema":null,"payload":null}',
    ];
    for (const epoch of [2, 3]) {
      await apply(job, epoch, changes);
      expect(await keyedRows(table)).toEqual([
        [1, "updated", "big 1"],
        [21, "moved twice", "big 2"],
        [30, "moved in place", "big 3"],
        ["9223372036854775807", "new", null],
      ]);
    }
    const truncating = [
      event("c", { id: 5 }),
      event("t"),
      event("u", { id: 1, v: "after", big: UNAVAILABLE }),
      event("c", { id: 2 }),
    ];
    await job.prepare(4, { debeziumEvents: truncating });
    await table.append([[6, "came after Prepare", null]]);
    await job.commit(4);
    expect(await table.rows()).toEqual([
      [1, "after", null],
      [2, null, null],
    ]);
    await apply(job, 5, [event("r", { id: 1, v: "again", big: "x" })]);
    expect(await keyedRows(table)).toEqual([
      [1, "again", "x"],
      [2, null, null],
    ]);
    await apply(job, 6, [event("t")]);
    expect(await table.rows()).toEqual([]);
  });
});

test.each([DELTA_COPY, ICEBERG_COPY])(
  "new columns get the types of the events' schema: $name",
  async (variant) => {
    const table = await lake.table(variant, [], { schema: "id bigint" });
    const job = await Holder.open(table, ["id"]);
    const columns = {
      ID: plain("int32"),
      price: decimal(10, 2),
      at: time("int64", "Timestamp"),
      zoned: time("string", "ZonedTimestamp"),
      blobs: { type: "array", items: plain("bytes") },
      ranks: { type: "map", keys: plain("int32"), values: plain("string") },
      place: { type: "struct", fields: [{ ...time("int32", "Date"), field: "since" }] },
      later: plain("boolean"),
    };
    const row = {
      ID: 2,
      price: "+x4=",
      at: -1,
      zoned: "2020-01-02T01:04:05.678901Z",
      blobs: ["AFz/", null],
      ranks: [[1, "\0é😀"]],
      place: { since: 1 },
      later: null,
    };
    const events = [event("c", { ID: 1 }, { columns: { ID: columns.ID } }), event("c", row, { columns })];
    expect((await refusal(job.prepare(1, { debeziumEvents: events }))).message).toContain(
      "event 2, column price: the table has no such column",
    );
    await apply(job, 1, events, { evolveSchema: true });
    expect((await table.describe()).schema).toBe(
      "id bigint, price decimal(10,2), at timestamp_ntz, zoned timestamp, blobs array<binary>, ranks map<int, string>, place struct<since: date>, later boolean",
    );
    expect(await table.rows()).toEqual([
      [1, ...Array(7).fill(null)],
      [
        2,
        "-12.50",
        "1969-12-31T23:59:59.999000",
        row.zoned,
        ["005cff", null],
        row.ranks,
        { since: "1970-01-02" },
        null,
      ],
    ]);
  },
);

test("without a schema, a new column gets JSON's type with its first value, and a source's wider integer widens", async () => {
  const table = await lake.table(ICEBERG_COPY, [], { schema: "id int" });
  const job = await Holder.open(table, ["id"]);
  const evolving = { evolveSchema: true };
  await apply(
    job,
    1,
    [event("c", { id: 1, s: null, n: 1, never: null }), event("c", { id: 2, s: "x", n: 1.5 })],
    evolving,
  );
  await apply(job, 2, [event("c", { id: 2 ** 40 }, { columns: { id: plain("int64") } })], evolving);
  expect((await table.describe()).schema).toBe("id bigint, n double, s string");
  expect(await table.rows()).toEqual([
    [1, 1, null],
    [2, 1.5, "x"],
    [2 ** 40, null, null],
  ]);
});

test("a refusal names the event and the column, and leaves nothing behind", async () => {
  const table = await lake.table(DELTA_COPY, [], { schema: "id bigint, at timestamp, v string not null" });
  const job = await Holder.open(table, ["id"]);
  const good = event("c", { id: 1, v: "a" });
  for (const [bad, problem] of [
    [event("c", { id: 2, at: 1_700_000_000_000 }), ", column at: the value could be in ms or in us"],
    [event("c", { id: 2, v: null }), ", column v: NOT NULL of v fails"],
    [event("c", { id: 2, price: "AfQ=" }), ", column price: the column is new, the event has no schema"],
    [event("c", { id: 2, v: UNAVAILABLE }), ", column v: the insert has a placeholder"],
    [event("d", { v: "a" }), ", column id: before has no value for this key column"],
    [event("d"), ': its op is "d", but it has no before'],
    [event("t", null, { source: { table: "items" } }), ": it is of the table shop.public.items"],
    [event("x"), ": it is not a Debezium change event: its op is none"],
    ['{"id": 2}', ": it is not a Debezium change event: it has no op"],
    [good.slice(0, -1), ": it is not JSON"],
    ["[".repeat(100_000), ": it is not JSON"],
  ] as const) {
    const error = await refusal(job.prepare(1, { debeziumEvents: [good, bad], evolveSchema: true }));
    expect(error).toMatchObject({ code: "INVALID_ARGUMENT", metadata: { event: "2" } });
    expect(error.message).toContain(`event 2${problem}`);
  }
  expect(await table.filesOnDisk()).toEqual([]);
  const debezium = { timeUnits: { at: "ms" }, sourceTables: ["public.orders"] };
  const others = [
    event("t", null, { source: { table: "items" } }),
    '{"ts_ms":1}',
    '{"status":"END","id":"7","event_count":1}',
  ];
  await apply(job, 1, [event("c", { id: 1, v: "a", at: 1000 }), ...others], { debezium });
  // An insert that comes a second time finds its own row.
  await apply(job, 2, [event("c", { id: 1, v: UNAVAILABLE, at: 2000 })], { debezium });
  expect(await table.rows()).toEqual([[1, "1970-01-01T00:00:02.000000Z", "a"]]);
});
