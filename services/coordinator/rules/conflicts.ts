import { z } from "zod";
import { LakegateError, type Reason } from "../../../lib/errors.ts";
import { formatShape, shorten } from "../../../lib/expression/inspect.ts";
import type { Commit, CommitSummary } from "../../../lib/table/change.ts";
import { sharesOf } from "../../../lib/table/member-files.ts";
import { pathName } from "../../../lib/table/schema.ts";
import type { Read, RowPlace } from "../../../lib/tasks/rows.ts";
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
  readonly at?: RowPlace | undefined;
  readonly fallback?: Fallback;
}

/** The key of the metadata that holds a `Trace`. It is never sent to a caller. */
export const TRACE = "trace";

const count = z.number().int().nonnegative();

/** What is stored of a conflict in place of the facts that quote rows. */
export const traceSchema = z.object({
  /** The winner's writers by their own names or their principals, or else its engine. */
  winner: z.string().optional(),
  /** What was read, without its literals. */
  shape: z.string().optional(),
  /** A path can hold a partition's values, so `file` is its index in the winner's `changedPaths`, or -1. */
  place: z
    .object({
      stamp: z.string(),
      file: z.number().int(),
      row: z
        .union([z.object({ position: count }), z.object({ isAdded: z.boolean(), rank: count, of: count })])
        .optional(),
    })
    .optional(),
});

export type Trace = z.infer<typeof traceSchema>;

export function traceOf({ metadata }: LakegateError): Trace {
  return JSON.parse(metadata[TRACE] ?? "{}");
}

/** In an order that does not depend on how the commit was read. */
export function changedPaths({ changes }: Commit): string[] {
  return changes.flatMap(({ before, after }) => (before ?? after)?.path ?? []).sort();
}

/** Tells a commit from another that has had its version. */
export function stampOf({ record, timestampMs }: CommitSummary): string {
  return record?.commitId ?? String(timestampMs);
}

/** A position is of use only in a file that the winner changed. */
export function placeIn(winner: Commit, path: string, at: RowPlace | undefined): Trace["place"] {
  const file = changedPaths(winner).indexOf(path);
  return { stamp: stampOf(winner), file, row: file >= 0 || (at && "rank" in at) ? at : undefined };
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
const MAX_STORED_CHARACTERS = 300;

export function conflictError(
  winner: Commit,
  { change, path, read, tier, row, at, fallback }: Conflict,
): LakegateError {
  const verb = change === "added" ? "added" : "deleted or changed";
  const which =
    change === "own-row-removed" ? "that this transaction deletes or changes" : `matching ${read?.label}`;
  const doubt = fallback ? `; decided by the ${tier} tier, since the row tier ${FALLBACKS[fallback]}` : "";
  return conflictWith(
    REASONS[change],
    `${tier === "row" ? verb : `may have ${verb}`} a row ${which}`,
    narrowedTo(winner, path),
    { tier, file: path, predicate: read?.label, row, fallback },
    `, in ${path}${doubt}`,
    {
      shape: read && shapeOf(read),
      place: placeIn(winner, path, at),
    },
  );
}

/** The winner with only the requests that changed the file, if its record tells them from the others. */
export function narrowedTo(winner: Commit, path: string): Commit {
  const { record, changes } = winner;
  const share = (record?.memberFiles && sharesOf(record.memberFiles, changes))?.find((each) =>
    each.changes.some(({ before, after }) => (before ?? after)?.path === path),
  );
  if (!record || !share) return winner;
  const members = share.members.flatMap((index) => record.members[index] ?? []);
  return { ...winner, record: { ...record, members, memberFiles: undefined } };
}

/** It is made from the checked expression, since a label is the caller's own text. */
function shapeOf(read: Read): string {
  if (read.kind === "predicate") return read.cover.kind === "literal" ? "all rows" : formatShape(read.cover);
  const keys =
    read.keys.length > 0
      ? `the keys (${read.keys.map(({ column }) => pathName(column)).join(", ")})`
      : "all rows";
  return shorten(
    read.within ? `${keys} where ${formatShape(read.within.condition)}` : keys,
    MAX_STORED_CHARACTERS,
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
  trace: Trace = {},
): LakegateError {
  const namesBy = (unnamed: "requestId" | "principal"): string => {
    const names = [...new Set(winner.record?.members.flatMap((each) => each.writer ?? each[unnamed] ?? []))];
    const others = names.length - MAX_WRITERS_NAMED;
    return names.sort().slice(0, MAX_WRITERS_NAMED).join(", ") + (others > 0 ? ` and ${others} more` : "");
  };
  // Another engine's name is stored with the conflict, and may be of any length.
  const engine = shorten(winner.engine ?? "", MAX_STORED_CHARACTERS);
  const winningWriter = namesBy("requestId") || engine || "unknown";
  // Request ids would make every conflict a pair of its own.
  const name = winner.record ? namesBy("principal") : engine;
  const given = Object.entries(facts).filter((fact): fact is [string, string] => fact[1] !== undefined);
  return new LakegateError(reason, `version ${winner.version} ${what} (written by ${winningWriter}${more})`, {
    metadata: {
      winningVersion: String(winner.version),
      winningWriter,
      ...Object.fromEntries(given),
      [TRACE]: JSON.stringify({ ...trace, winner: name }),
    },
  });
}
