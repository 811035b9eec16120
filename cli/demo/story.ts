import { connect, type TableFormat } from "../../clients/typescript/index.ts";
import { startEmbedded } from "../embedded.ts";
import { tabulate } from "../output/columns.ts";
import { explainConflict } from "../output/conflict.ts";
import { count, printLines } from "../output/terminal.ts";
import type { Run } from "../run.ts";
import { FILES, Race, type RaceResult, ROUNDS, ROWS, WRITERS } from "./race.ts";

const ANY_LOCAL_PORT = "127.0.0.1:0";
const CONTESTED_ACCOUNT = 77;

/** Runs both races on a server of its own, in a warehouse that is removed afterwards. */
export async function runDemo(run: Run, format: TableFormat, asJson: boolean): Promise<void> {
  const warehouse = await run.scratchPath();
  const server = await startEmbedded({
    warehouse,
    listen: ANY_LOCAL_PORT,
    http: ANY_LOCAL_PORT,
    logLevel: "error",
  });
  const client = connect(server.address);
  try {
    await run.withDuckDB((session) => {
      const race = (tier: "partition" | "row") => new Race(client, session, run.signal, tier);
      return tell(race("partition"), race("row"), format, asJson);
    });
  } finally {
    client.close();
    await server.close();
  }
}

async function tell(byPartition: Race, byRow: Race, format: TableFormat, asJson: boolean): Promise<void> {
  const say = (...lines: string[]): Promise<void> => printLines(asJson ? [] : lines);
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
  if (asJson) await printLines([JSON.stringify({ races, conflict: { reason, message, metadata } })]);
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
