import type { KeptConflict } from "../../engine/activity.ts";

const REDO = "Read the newest version and redo the transaction.";

const BY_REASON: Readonly<Record<string, string>> = {
  CONCURRENT_DELETE_DELETE:
    `Both writers changed the same row. ${REDO} If it recurs, give each writer its own keys, ` +
    "or send the change as a statement without a read version, which Lakegate redoes itself.",
  CONCURRENT_DELETE_READ:
    `The winner changed a row that this transaction had read. ${REDO} If it recurs, narrow the read set, ` +
    "or use snapshot isolation if the result does not depend on rows that it only reads.",
  CONCURRENT_APPEND:
    `The winner added a row that this transaction would have read. ${REDO} If it recurs, narrow the read set, ` +
    "or use write-serializable isolation if plain appends need not count.",
  CONCURRENT_TRANSACTION: `Other commits kept coming first. ${REDO} Check that no job runs twice.`,
  METADATA_CHANGED: `The table's schema, partitioning or properties changed meanwhile. ${REDO}`,
  PROTOCOL_CHANGED: `The table's format features changed meanwhile. ${REDO}`,
  SNAPSHOT_TOO_OLD: `History no longer reaches back to the read version. ${REDO} If it recurs, keep history for longer than the job runs.`,
};

/** When the row tier gave no answer, the rows may not overlap at all. */
const BY_FALLBACK: Readonly<Record<string, string>> = {
  disabled: "the table's row check is off. To compare rows, unset lakegate.conflict.tier.",
  over_budget:
    "the row check had too much to read. Raise lakegate.conflict.rowTierMaxBytes, or narrow the read set.",
  timeout: "the row check took too long. Raise lakegate.conflict.rowTierTimeoutMs, or add rewriters.",
  error: "the row check failed. The server's log has the cause.",
};

/** What the loser of a conflict can do about it. */
export function adviceFor({ reason, operation, fallback = "" }: KeptConflict): string {
  const doubt = BY_FALLBACK[fallback];
  if (doubt) return `${REDO} The two may have touched different rows, but ${doubt}`;
  if (operation === "revert" && reason.startsWith("CONCURRENT_"))
    return "A row of the version to revert has changed again. Revert the later change first, or restore the table.";
  if (operation === "epoch")
    return `${BY_REASON[reason] ?? REDO} For a prepared epoch that means aborting it and preparing it again; a longer reserve_for protects it.`;
  return BY_REASON[reason] ?? REDO;
}
