import { listFacts } from "./columns.ts";

/** What the winner did, when rows were compared and when only metadata was. */
const DEEDS: Record<string, readonly [certain: string, suspected?: string]> = {
  CONCURRENT_APPEND: [
    "added a row that this transaction would have read",
    "added a file that may hold a row that this transaction would have read",
  ],
  CONCURRENT_DELETE_READ: [
    "changed or deleted a row that this transaction read",
    "changed a file that may hold a row that this transaction read",
  ],
  CONCURRENT_DELETE_DELETE: [
    "changed or deleted a row that this transaction also changes",
    "changed a file that this transaction also changes",
  ],
  CONCURRENT_TRANSACTION: ["committed for the same writer"],
  METADATA_CHANGED: ["changed the table's schema, partitioning or properties"],
  PROTOCOL_CHANGED: ["changed the format features that the table uses"],
};

const TIERS: Record<string, string> = {
  metadata: "the table's metadata",
  partition: "partition values",
  statistics: "file statistics",
  row: "comparing rows",
};

const FALLBACKS: Record<string, string> = {
  disabled: "lakegate.conflict.tier turns the row check off",
  over_budget: "the row check would have read too many bytes",
  timeout: "the row check took too long",
  error: "the row check failed",
};

export type ConflictFacts = Partial<
  Record<
    | "winningVersion"
    | "winningWriter"
    | "tier"
    | "predicate"
    | "file"
    | "row"
    | "fallback"
    | "reverting"
    | "id"
    | "advice",
    string
  >
>;

/** A conflict in plain words, as indented lines. */
export function explainConflict(reason: string, facts: ConflictFacts): string[] {
  const { tier = "", fallback = "" } = facts;
  const because = fallback && `, because ${FALLBACKS[fallback] ?? fallback}`;
  const details = {
    condition: facts.predicate,
    row: facts.row,
    file: facts.file,
    "decided by": tier && `${TIERS[tier] ?? tier}${because}`,
    id: facts.id,
  };
  return [
    `  ${whatHappened(reason, facts)}`,
    ...listFacts(details, "    "),
    facts.reverting
      ? `  Nothing was reverted. To undo version ${facts.reverting}, first undo the later change.`
      : `  The transaction wrote nothing. ${facts.advice || "Read the newest version and redo it."}`,
  ];
}

function whatHappened(reason: string, { winningVersion, winningWriter, tier }: ConflictFacts): string {
  if (reason === "SNAPSHOT_TOO_OLD") return "The table's history no longer reaches back to the read version.";
  const [certain, suspected = certain] = DEEDS[reason] ?? ["conflicts with this transaction"];
  const winner = winningVersion ? `Version ${winningVersion}` : "Another commit";
  const isSuspected = tier === "partition" || tier === "statistics";
  return `${winner}${winningWriter ? `, by ${winningWriter},` : ""} ${isSuspected ? suspected : certain}.`;
}
