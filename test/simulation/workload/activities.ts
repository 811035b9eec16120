import { alter } from "./alterations.ts";
import type { Client } from "./client.ts";
import { blindJob, job } from "./jobs.ts";
import { optimize, restore, vacuum } from "./maintenance.ts";
import { commitFromOutside } from "./outsiders.ts";
import { read } from "./reads.ts";
import { redirect } from "./redirects.ts";
import { restAlter, restWrite } from "./rest.ts";
import { evolvingStatement, statement, transaction, type WriteMaker } from "./statements.ts";
import { across, steps, versions } from "./transactions.ts";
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
  alter,
  evolve: writing(evolvingStatement),
  redirect,
  restWrite,
  restAlter,
  steps: writing(steps),
  across: writing(across),
  versions,
};

export type Activity = keyof typeof ACTIVITIES;

const ONLY_ON: Partial<Record<Activity, string>> = {
  redirect: "delta",
  restWrite: "iceberg",
  restAlter: "iceberg",
};

/** A table that takes part in transactions across tables has no other writer, and stays where it is. */
const NOT_ACROSS: readonly Activity[] = ["outsider", "redirect"];

export function activitiesOn(format: string, isAcross = false): Activity[] {
  return (Object.keys(ACTIVITIES) as Activity[]).filter(
    (name) => (ONLY_ON[name] ?? format) === format && !(isAcross && NOT_ACROSS.includes(name)),
  );
}
