import { LakegateError, type Reason } from "../../../lib/errors.ts";
import type { CommitSummary } from "../../../lib/table/change.ts";
import type { Read } from "../../../lib/tasks/rows.ts";
import type { Finding } from "../../../lib/tasks/tasks.ts";

export const TIERS = ["partition", "statistics", "row"] as const;
export type Tier = (typeof TIERS)[number];

/** Why the row tier gave no answer. */
export type Fallback = "disabled" | "over_budget" | "timeout" | "error";

/** What a winner did, or may have done, to a transaction's rows. */
export interface Conflict {
  readonly change: Finding["change"];
  readonly path: string;
  readonly read: Read | undefined;
  readonly tier: Tier;
  readonly row?: string;
  readonly fallback?: Fallback;
}

const REASONS = {
  "own-row-removed": "CONCURRENT_DELETE_DELETE",
  removed: "CONCURRENT_DELETE_READ",
  added: "CONCURRENT_APPEND",
} as const satisfies Record<Conflict["change"], Reason>;

const FALLBACKS: Record<Fallback, string> = {
  disabled: "is switched off",
  over_budget: "is over its byte budget",
  timeout: "ran out of time",
  error: "failed",
};

const MAX_WRITERS_NAMED = 3;

export function conflictError(
  winner: CommitSummary,
  { change, path, read, tier, row, fallback }: Conflict,
): LakegateError {
  const verb = change === "added" ? "added" : "deleted or changed";
  const which =
    change === "own-row-removed" ? "that this transaction deletes or changes" : `matching ${read?.label}`;
  const doubt = fallback ? `; decided by the ${tier} tier, since the row tier ${FALLBACKS[fallback]}` : "";
  return conflictWith(
    REASONS[change],
    `${tier === "row" ? verb : `may have ${verb}`} a row ${which}`,
    winner,
    { tier, file: path, predicate: read?.label, row, fallback },
    `, in ${path}${doubt}`,
  );
}

export function historyMissing(readVersion: bigint): LakegateError {
  const detail = `the table's history no longer leads from version ${readVersion} to the newest`;
  return new LakegateError("SNAPSHOT_TOO_OLD", detail, { metadata: { tier: "metadata" } });
}

export function conflictWith(
  reason: Reason,
  what: string,
  winner: Pick<CommitSummary, "version" | "engine" | "record">,
  facts: Record<string, string | undefined>,
  more = "",
): LakegateError {
  const names = new Set(winner.record?.members.flatMap(({ writer, requestId }) => writer ?? requestId ?? []));
  const winningWriter = [...names].slice(0, MAX_WRITERS_NAMED).join(", ") || winner.engine || "unknown";
  const given = Object.entries(facts).filter((fact): fact is [string, string] => fact[1] !== undefined);
  return new LakegateError(reason, `version ${winner.version} ${what} (written by ${winningWriter}${more})`, {
    metadata: { winningVersion: String(winner.version), winningWriter, ...Object.fromEntries(given) },
  });
}
