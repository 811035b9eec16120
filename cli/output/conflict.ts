import { conflictDeed, deciderOf } from "../../lib/conflict-words.ts";
import { listFacts } from "./columns.ts";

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
  const details = {
    condition: facts.predicate,
    row: facts.row,
    file: facts.file,
    "decided by": deciderOf(facts.tier, facts.fallback),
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
  const winner = winningVersion ? `Version ${winningVersion}` : "Another commit";
  return `${winner}${winningWriter ? `, by ${winningWriter},` : ""} ${conflictDeed(reason, tier)}.`;
}
