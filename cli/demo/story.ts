import { once } from "node:events";
import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect, TableFormat } from "../../clients/typescript/index.ts";
import { systemEnvironment } from "../../lib/environment.ts";
import { startEmbedded } from "../embedded.ts";
import { tabulate } from "../output/columns.ts";
import { explainConflict } from "../output/conflict.ts";
import { count, printLines } from "../output/terminal.ts";
import type { Run } from "../run.ts";
import { consoleUrl, DEFAULT_HTTP } from "../server/console-url.ts";
import { FILES, Race, type RaceResult, ROUNDS, ROWS, WRITERS } from "./race.ts";
import { BUSIEST_TABLE, MINUTES, Shop } from "./shop.ts";

const CONTESTED_ACCOUNT = 77;

interface DemoOptions {
  readonly json?: boolean;
  readonly serve?: boolean;
}

/** Runs both races and a shop's jobs on a server of its own. The warehouse stays, unless it fails or has been served. */
export async function runDemo(run: Run, format: TableFormat, options: DemoOptions): Promise<void> {
  const warehouse = await realpath(await mkdtemp(join(tmpdir(), "lakegate-demo-")));
  let isKept = false;
  try {
    await play(run, warehouse, format, options);
    isKept = !options.serve;
  } finally {
    if (!isKept) await rm(warehouse, { recursive: true, force: true });
  }
}

async function play(
  run: Run,
  warehouse: string,
  format: TableFormat,
  { json = false, serve }: DemoOptions,
): Promise<void> {
  const say = (...lines: string[]): Promise<void> => printLines(json ? [] : lines);
  // The clock starts in the past and catches up, so that the console's plots have a history to show.
  let minutesBehind = MINUTES;
  const environment = { ...systemEnvironment, now: () => Date.now() - minutesBehind * 60_000 };
  const server = await startEmbedded({ warehouse, logLevel: "error" }, { environment });
  const client = connect(server.address);
  try {
    const told = await run.withDuckDB((session) => {
      const race = (tier: "partition" | "row") => new Race(client, session, run.signal, tier);
      return tell(race("partition"), race("row"), format, say);
    });
    await say("", `Playing ${MINUTES} minutes of a small shop's jobs on a fast clock ...`, "");
    await new Shop(server.address).run(format === TableFormat.ICEBERG ? "iceberg" : "delta", () => {
      run.signal.throwIfAborted();
      minutesBehind--;
    });
    const url = serve ? consoleUrl(server.httpAddress) : undefined;
    if (json) await printLines([JSON.stringify({ ...told, warehouse, console: url })]);
    const page = `#/tables/${BUSIEST_TABLE}`;
    if (!url) {
      return await say(
        "To see who conflicted with whom, serve the demo's warehouse and open the console:",
        "",
        `  lakegate serve --warehouse ${/^[\w/.:\\-]+$/.test(warehouse) ? warehouse : JSON.stringify(warehouse)}`,
        `  ${consoleUrl(DEFAULT_HTTP)}${page}`,
        "",
        "Delete that folder when you are done. `lakegate demo --serve` does all of this by itself.",
      );
    }
    await say(
      `The console is at ${url}${page}`,
      `For commands, add --server ${server.address}. Ctrl-C ends the demo.`,
    );
    if (!run.signal.aborted) await once(run.signal, "abort");
  } finally {
    client.close();
    await server.close();
  }
}

async function tell(
  byPartition: Race,
  byRow: Race,
  format: TableFormat,
  say: (...lines: string[]) => Promise<void>,
) {
  await say(
    `A table of ${count(ROWS, "account")} in ${FILES} files. In each of ${ROUNDS} rounds, ${WRITERS} writers read the same version`,
    "and each updates a different row. A writer that is aborted reads again and redoes its update.",
    "",
    "Racing with lakegate.conflict.tier=partition ...",
  );
  const races = [await byPartition.run(format)];
  await say("Racing with lakegate.conflict.tier=row ...");
  races.push(await byRow.run(format));
  await say("", ...compare(races), "", "Both tables hold every update exactly once.", "");

  const { reason, message, metadata } = await byRow.collide(CONTESTED_ACCOUNT);
  await say(
    `Now writer-1 and writer-2 read the same version, and both update account ${CONTESTED_ACCOUNT}. The second is told:`,
    "",
    reason,
    ...explainConflict(reason, metadata),
  );
  return { races, conflict: { reason, message, metadata } };
}

function compare(races: readonly RaceResult[]): string[] {
  return tabulate(races, {
    tier: (race) => race.tier,
    commits: (race) => race.commits,
    aborts: (race) => race.aborts,
    milliseconds: (race) => Math.round(race.seconds * 1000),
    "commits/s": (race) => Math.round(race.commitsPerSecond),
  });
}
