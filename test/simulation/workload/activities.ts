import type { Client } from "./client.ts";
import { blindJob, job } from "./jobs.ts";
import { optimize, restore, vacuum } from "./maintenance.ts";
import { commitFromOutside } from "./outsiders.ts";
import { statement, transaction, type WriteMaker } from "./statements.ts";
import { holdWriter } from "./writers.ts";

/** The time between a writer's reading and its committing, in which others get ahead. */
const MAX_WORK_MS = 80;

function writing(make: WriteMaker) {
  return async (client: Client) => {
    const write = make(client.run, client.random);
    await client.run.world.scheduler.sleep(client.random.below(MAX_WORK_MS));
    await client.write(write);
  };
}

/** A read must give a version that was the newest at some moment of the call, and just that version's files. */
export async function read(client: Client): Promise<void> {
  const { table, violations } = client.run;
  const oldest = table.observer.newest.number;
  const { reply } = await client.call("planScan", {});
  if (!reply) return;
  const number = Number(reply[0].version);
  const pathsOf = (files: readonly { path: string }[] = []) => String(files.map(({ path }) => path).sort());
  const planned = pathsOf(reply.flatMap(({ files }: { files: [] }) => files));
  if (number < oldest) violations.push(`fresh: a read got version ${number} when ${oldest} existed`);
  if (planned !== pathsOf(table.observer.versions[number]?.files))
    violations.push(`fresh: a read of version ${number} got other files than it has: ${planned}`);
}

/** What a client may do next. */
export const ACTIVITIES = {
  statement: writing(statement),
  transaction: writing(transaction),
  job: writing(job),
  blindJob: writing(blindJob),
  outsider: async ({ run, random }: Client) => commitFromOutside(run, random),
  read,
  writer: holdWriter,
  optimize,
  vacuum,
  restore,
};

export type Activity = keyof typeof ACTIVITIES;
