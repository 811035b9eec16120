import { LakegateError, unsupported } from "../../../../lib/errors.ts";
import { relativeTo } from "../../../../lib/storage/location.ts";
import type { Redirect } from "../../../../lib/table/alteration.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { run } from "../../engine/run.ts";
import { type Job, newJob } from "../../engine/table.ts";
import { type Transaction, transactionOn } from "../../rules/transaction.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import type { Catalog } from "../catalog.ts";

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
export async function readyDestination(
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

export function redirecting(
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
