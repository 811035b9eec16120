import { appendFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { event } from "../support/change-events.ts";
import { runCli } from "../support/cli.ts";
import { DELTA_COPY, Lake } from "../support/lake.ts";
import { temporaryFolder } from "../support/processes.ts";

let lake: Lake;
beforeAll(async () => {
  lake = await Lake.start();
});
afterAll(() => lake.stop());

test("mirror stops at a refused event, goes on from there, and knows the same events on standard input", async () => {
  const table = await lake.table(DELTA_COPY, [], { schema: "id bigint, at timestamp" });
  const file = join(await temporaryFolder(), "events.jsonl");
  const run = (args: string[], input = "") =>
    runCli(["mirror", table.name, "--server", lake.server.address, ...args], { input });
  const text = `${[event("c", { id: 1, v: "new column" }), "null", event("c", { id: 2, at: 1000 })].join("\n")}\n`;
  await writeFile(file, text);
  const stopped = await run([file, "--key", "id"]);
  expect(stopped.code).toBe(1);
  expect(stopped.stderr).toMatch(/column at: the value could be in ms or in us.*\nThat is line 3 of /);
  expect(await table.rows()).toEqual([[1, null, "new column"]]);

  // An event that was applied twice would undo this.
  await table.update("id = 1", { v: "'kept'" });
  const more = `${event("c", { id: 3 })}\n`;
  await appendFile(file, more);
  expect((await run([file, "--time-unit", "at=ms"])).stdout).toBe(
    `Applied 2 events to ${table.name} in 1 epoch, up to version 3.\n`,
  );
  const piped = await run(["--json"], `${text}${more}${event("d", { id: 3 })}`);
  expect(JSON.parse(piped.stdout)).toEqual({ events: 1, epochs: 1, committedEpoch: "3", version: "4" });
  expect(await table.rows()).toEqual([
    [1, null, "kept"],
    [2, "1970-01-01T00:00:01.000000Z", null],
  ]);
});
