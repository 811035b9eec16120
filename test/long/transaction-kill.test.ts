import { randomInt } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { Lakegate } from "../../clients/typescript/index.ts";
import { range } from "../support/lifecycle.ts";
import { startProcess, temporaryFolder } from "../support/processes.ts";
import { python } from "../support/python.ts";
import { freePorts } from "../support/servers.ts";
import { SOLE_WRITER } from "../support/transactions.ts";

const [WRITERS, KILLS] = [4, 8];

test("transfers between a Delta and an Iceberg table count once each, while their server is killed again and again", async () => {
  const [warehouse, [port]] = [await temporaryFolder(), await freePorts(1)];
  const serve = () => startProcess(["serve", "--warehouse", warehouse, "--listen", `127.0.0.1:${port}`]);
  let server = await serve();
  const lake = new Lakegate(server.address, { resendForMs: 300_000 });
  onTestFinished(() => lake.close());
  const schema = "id int, n int";
  const from = await lake.createTable("bank.from", { schema, properties: SOLE_WRITER });
  const to = await lake.createTable("bank.to", { schema, format: "iceberg" });
  for (const table of [from, to]) await table.append(range(WRITERS).map((id) => ({ id, n: 0 })));

  let isOver = false;
  const transfer = async (id: number) => {
    const adding = (table, amount: number) => ({
      table,
      kind: "update",
      where: `id = ${id}`,
      set: { n: `n + ${amount}` },
    });
    let count = 0;
    for (; !isOver; count++) await lake.transact([adding(from, -1), adding(to, 1)]);
    return count;
  };
  const counting = Promise.all(range(WRITERS).map(transfer));
  for (const _ of range(KILLS)) {
    const [start] = await lake.getVersions([from]);
    while ((await lake.getVersions([from]))[0] < start + 6n) await setTimeout(50);
    await setTimeout(randomInt(200));
    server.signal("SIGKILL");
    await server.stop();
    server = await serve();
    const versions = await lake.getVersions([from, to]);
    const rows = [
      ...(await from.rows({ version: versions[0] })),
      ...(await to.rows({ version: versions[1] })),
    ];
    expect(rows.reduce((sum, { n }) => sum + Number(n), 0)).toBe(0);
  }
  isOver = true;
  const counts = await counting;
  expect(await python.deltaRows(from.location)).toEqual(counts.map((count, id) => [id, 0 - count]));
  expect(await python.icebergRows((await to.describe()).metadataLocation)).toEqual(
    counts.map((count, id) => [id, count]),
  );
});
