import { LakegateError, unsupported } from "../../../../lib/errors.ts";
import { relativeTo } from "../../../../lib/storage/location.ts";
import type { Redirect } from "../../../../lib/table/alteration.ts";
import { nextRedirect, type Transition } from "../../../../lib/table/redirect.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Call } from "../../engine/context.ts";
import { run } from "../../engine/run.ts";
import { type Job, newJob } from "../../engine/table.ts";
import { type Transaction, transactionOn } from "../../rules/transaction.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import type { Catalog } from "../catalog.ts";
import { excludePreparedEpochs } from "../writers/protection.ts";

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

export function assertRedirectable({ entry }: OpenTable): void {
  if (entry.format !== "delta") throw unsupported("redirect", "is a feature of Delta tables only");
}

/** The canonical location. One folder inside the other would be at the mercy of the other's vacuum. */
export async function allowDestination(catalog: Catalog, table: OpenTable, given: string): Promise<string> {
  const destination = await catalog.locations.allow(given);
  const source = await catalog.context.storage.canonical(table.location);
  if ((relativeTo(source, destination) ?? relativeTo(destination, source)) !== undefined) {
    throw new LakegateError("BAD_REQUEST", `the destination ${given} overlaps the table's own folder`);
  }
  return destination;
}

/** Makes sure that requests which follow a redirect to `location` find a table that takes them. */
async function readyDestination(
  catalog: Catalog,
  table: OpenTable,
  location: string,
  signal: AbortSignal,
): Promise<void> {
  await allowDestination(catalog, table, location);
  const plan = (_job: Job, head: Snapshot): Transaction | undefined => {
    const { redirect, layout } = head;
    // A plain copy of a frozen table is frozen too.
    if (!redirect || redirect.destination === layout.location)
      return redirect && redirecting(head, undefined, undefined);
    const detail = `${location} has a redirect of its own, to ${redirect.destination}, and only one is followed`;
    throw new LakegateError("BAD_REQUEST", detail);
  };
  await catalog.tables.useDestination(table, location, (destination) =>
    run(newJob(destination, signal), { plan }),
  );
}

function redirecting(
  head: Snapshot,
  redirect: Redirect | undefined,
  principal: string | undefined,
): Transaction {
  const members = [{ operation: "redirect", ...(principal && { principal }) }];
  return transactionOn(head, {
    label: "alter",
    members,
    updates: [{ kind: "alter", alterations: [{ kind: "redirect", redirect }] }],
  });
}
