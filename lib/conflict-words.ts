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

/** What the winner did, to follow its name in a sentence. */
export function conflictDeed(reason: string, tier: string | undefined): string {
  const [certain, suspected = certain] = DEEDS[reason] ?? ["conflicts with this transaction"];
  return tier === "partition" || tier === "statistics" ? suspected : certain;
}

/** What decided a conflict, and why the row tier did not. */
export function deciderOf(tier = "", fallback = ""): string {
  const because = fallback && `, because ${FALLBACKS[fallback] ?? fallback}`;
  return tier && `${TIERS[tier] ?? tier}${because}`;
}
