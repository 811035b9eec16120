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
