import { create } from "@bufbuild/protobuf";
import { InvalidArgumentError } from "commander";
import {
  MergeAction,
  MergeCase,
  type MergeClause,
  MergeClauseSchema,
} from "../../clients/typescript/index.ts";
import { collectPair, maskNested, splitList } from "../options.ts";

const CLAUSE = new RegExp(
  [
    "^\\s*(?:when\\s+)?(?:matched|(?<unmatched>not\\s+matched)(?:\\s+by\\s+(?:target|(?<bySource>source)))?)",
    "(?:\\s+and\\s+(?<condition>.+?))?",
    "\\s+then\\s+(?<action>update|delete|insert)",
    "(?:\\s+(?:(?:set\\s+)?\\*|set\\s+(?<set>.+?)))?\\s*$",
  ].join(""),
  "dis",
);

/** Reads `CASE [and SQL] then ACTION [set COLUMN = SQL, ...]`. The server checks the SQL inside it. */
export function collectClause(text: string, earlier: readonly MergeClause[] = []): MergeClause[] {
  const match = CLAUSE.exec(maskNested(text));
  if (!match?.groups) {
    throw new InvalidArgumentError(
      "Write it as: matched|not matched|not matched by source [and SQL] then update|delete|insert [set COLUMN = SQL, ...]",
    );
  }
  const original = (group: string): string | undefined => {
    const range = match.indices?.groups?.[group];
    return range && text.slice(...range);
  };
  const { unmatched, bySource, action = "" } = match.groups;
  const assignments = original("set");
  const clause = create(MergeClauseSchema, {
    when: bySource ? MergeCase.NOT_MATCHED_BY_SOURCE : unmatched ? MergeCase.NOT_MATCHED : MergeCase.MATCHED,
    action: MergeAction[action.toUpperCase() as "UPDATE" | "DELETE" | "INSERT"],
    condition: original("condition"),
    set: assignments === undefined ? {} : collectAssignments(assignments),
  });
  return [...earlier, clause];
}

/** For `COLUMN = SQL, ...`. */
export function collectAssignments(
  text: string,
  earlier: Record<string, string> = {},
): Record<string, string> {
  return splitList(text).reduce((set, assignment) => collectPair(assignment, set), earlier);
}
