import { LakegateError } from "../../../../lib/errors.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Call } from "../../engine/context.ts";
import { run } from "../../engine/run.ts";
import { type Job, newJob } from "../../engine/table.ts";
import type { Transaction } from "../../rules/transaction.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import type { Catalog } from "../catalog.ts";
import { excludePreparedEpochs } from "../writers/protection.ts";
import { readyDestination, redirecting } from "./destination.ts";
import { nextRedirect, type Transition } from "./transition.ts";

/** Commits one legal move and gives its version. With `afterVersion`, no other version may have come since. */
export async function setRedirect(
  catalog: Catalog,
  table: OpenTable,
  transition: Transition & { readonly afterVersion?: bigint },
  { signal, principal }: Call,
): Promise<bigint> {
  const { state, afterVersion } = transition;
  const plan = async (job: Job, head: Snapshot): Promise<Transaction> => {
    const redirect = nextRedirect(head.redirect, transition);
    if (afterVersion !== undefined) assertStillAt(head, afterVersion);
    if (redirect?.state === "ready") await readyDestination(catalog, table, redirect.destination, signal);
    // The way back can only help an epoch.
    if (state === "enabling" || state === "ready") await excludePreparedEpochs(job, "redirecting the table");
    return {
      ...redirecting(head, redirect, principal),
      requirements: afterVersion === undefined ? [] : [{ kind: "head", snapshot: head }],
    };
  };
  return (await run(newJob(table, signal), { plan })).version;
}

export function assertStillAt({ version, redirect }: Snapshot, frozenVersion: bigint): void {
  if (version === frozenVersion) return;
  const detail = `another request changed the redirect during the move; its state is now ${redirect?.state ?? "none"}`;
  throw new LakegateError("INVALID_TRANSITION", detail);
}
