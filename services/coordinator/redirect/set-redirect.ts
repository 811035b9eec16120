import { LakegateError } from "../../../lib/errors.ts";
import type { Amendment } from "../../../lib/table/change.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { announce } from "../commit/announce.ts";
import type { Call } from "../context.ts";
import type { Catalog } from "../tables/catalog.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { withoutPreparedEpochs } from "../writers/protection.ts";
import { readyDestination } from "./destination.ts";
import { nextRedirect, type Transition } from "./transition.ts";

/** Commits one legal move and gives its version. With `afterVersion`, no other version may have come since. */
export async function setRedirect(
  catalog: Catalog,
  table: OpenTable,
  transition: Transition & { readonly afterVersion?: bigint },
  { signal, principal }: Call,
): Promise<bigint> {
  const { state, afterVersion } = transition;
  const planned = nextRedirect((await table.sequencer.newest()).redirect, transition);
  if (planned?.state === "ready") await readyDestination(catalog, table, planned.destination);

  const amend = (head: Snapshot): Amendment => {
    if (afterVersion !== undefined) assertStillAt(head, afterVersion);
    // Naming the destination keeps a redirect that was replaced meanwhile from passing for the one checked.
    const redirect = nextRedirect(head.redirect, {
      ...transition,
      destination: planned?.destination ?? transition.destination,
    });
    return { alterations: [{ kind: "redirect", redirect }] };
  };
  const members = [{ operation: "redirect", ...(principal && { principal }) }];
  const commit = (): Promise<bigint> => announce(table, { operation: "alter", members, amend }, signal);
  // The way back can only help an epoch.
  return state === "enabling" || state === "ready"
    ? withoutPreparedEpochs(table, "redirecting the table", commit)
    : commit();
}

export function assertStillAt({ version, redirect }: Snapshot, frozenVersion: bigint): void {
  if (version === frozenVersion) return;
  const detail = `another request changed the redirect during the move; its state is now ${redirect?.state ?? "none"}`;
  throw new LakegateError("INVALID_TRANSITION", detail);
}
