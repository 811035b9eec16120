import { afterAll, expect, test } from "vitest";
import { Lake } from "../support/lake.ts";
import { runProgram } from "../support/programs.ts";
import { python } from "../support/python.ts";

const lake = await Lake.start();
afterAll(() => lake.stop());

const example = (name: string) =>
  runProgram(process.execPath, [`examples/node/${name}`], {
    LAKEGATE_SERVER: lake.server.address,
    FORCE_COLOR: "0",
  });
const rowsOf = async (name: string) =>
  python.deltaRows((await lake.client.tables.getTable({ table: name })).table.location);

test("orders.js", async () => {
  expect(await example("orders.js")).toBe("[ { id: 1n, status: 'paid', total: '19.99' } ]\n");
  expect(await rowsOf("node.orders")).toEqual([
    [1, "paid", "19.99"],
    [2, "open", "5.00"],
  ]);
});

test("last-seat.js sells no seat twice", async () => {
  expect(await example("last-seat.js")).toBe("3 of 3 seats are booked\n");
  expect(await rowsOf("node.bookings")).toHaveLength(3);
});

test("changes.js applies its log once", async () => {
  for (const _ of ["first", "again"]) expect(await example("changes.js")).toContain("Epoch 2:");
  expect(await rowsOf("node.items")).toEqual([[1, "steel kettle"]]);
});

test("history.js keeps each state of a customer, with one version for each day that changed any", async () => {
  expect(await example("history.js")).toBe("5 rows of history\n");
  expect((await rowsOf("scd.history")).map((row) => row.toSpliced(3, 1))).toEqual([
    [1, "Ada", "London", "2026-03-01", "2026-03-02"],
    [1, "Ada", "Paris", "2026-03-02", null],
    [2, "Bo", null, "2026-03-01", null],
    [3, "Cy", "Rome", "2026-03-01", "2026-03-02"],
    [4, "Di", "Oslo", "2026-03-02", null],
  ]);
  expect((await lake.client.tables.getTable({ table: "scd.history" })).table.version).toBe(2n);
});
