import type { Operation } from "../../../lib/table/change.ts";
import type { CommitMember } from "../../../lib/table/commit-record.ts";
import { Claim } from "../conflict/claim.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { NO_EDITS, type Proposal } from "./proposal.ts";

export type Announcement = Pick<Proposal, "amend"> & {
  readonly operation: Operation;
  readonly members: readonly CommitMember[];
};

/** Commits a version that edits no file and read no row, and so follows whatever the head is by then. */
export async function announce(
  table: OpenTable,
  announcement: Announcement,
  signal: AbortSignal,
): Promise<bigint> {
  for (;;) {
    const base = table.head;
    const claim = new Claim({
      layout: base.layout,
      reads: [],
      isolation: "snapshot",
      ownFiles: [],
      removesRows: false,
      deepestTier: "row",
    });
    const verdict = await table.sequencer.submit({ ...announcement, base, edits: NO_EDITS, claim }, signal);
    if (verdict.kind === "committed") return verdict.version;
  }
}
