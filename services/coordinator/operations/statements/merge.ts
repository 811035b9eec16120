import { assertWithin, LIMITS } from "../../../../lib/config/limits.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import {
  assertNoExtraColumns,
  assignByName,
  assignedNames,
  parseAssignments,
  updateByName,
} from "../../../../lib/expression/assignments.ts";
import { TRUE } from "../../../../lib/expression/build.ts";
import { referencedFields } from "../../../../lib/expression/inspect.ts";
import { assertExpressionsWithin } from "../../../../lib/expression/limits.ts";
import { parsePredicate, type Scope } from "../../../../lib/expression/parse.ts";
import { keyFields } from "../../../../lib/expression/source-columns.ts";
import {
  MergeAction,
  MergeCase,
  type MergeClause,
  type MergeRequest,
} from "../../../../lib/gen/lakegate/v1/statement_pb.ts";
import { type Field, withTypes } from "../../../../lib/table/schema.ts";
import type { Clause } from "../../../../lib/tasks/statement.ts";
import { assertAllowed } from "../../rules/definition.ts";
import { predicateRead } from "../../rules/tiers.ts";
import { describeRows, type RawRows } from "../input.ts";
import type { Evolution } from "./evolution.ts";
import { assertKeepsIdentity, numberRows } from "./identity.ts";
import { keyColumns, matchingRead, parseMatching } from "./matching.ts";
import type { Planner } from "./planners.ts";

type ClauseMessage = Pick<MergeClause, "when" | "action" | "condition" | "set">;

type MergeShape = Pick<MergeRequest, "on" | "nullSafeKeys" | "onCondition" | "clauses" | "evolveSchema">;

const CASES = new Map<number, Clause["when"]>([
  [MergeCase.MATCHED, "matched"],
  [MergeCase.NOT_MATCHED, "source-only"],
  [MergeCase.NOT_MATCHED_BY_SOURCE, "target-only"],
]);

const ACTIONS = new Map<number, Clause["action"]>([
  [MergeAction.INSERT, "insert"],
  [MergeAction.UPDATE, "update"],
  [MergeAction.DELETE, "delete"],
]);

const UPSERT: ClauseMessage[] = [
  { when: MergeCase.MATCHED, action: MergeAction.UPDATE, set: {} },
  { when: MergeCase.NOT_MATCHED, action: MergeAction.INSERT, set: {} },
];

export function planMerge(request: MergeShape, raw: RawRows): Planner {
  return async (job, snapshot) => {
    const { fields } = snapshot.layout;
    const messages = clausesOf(request);
    const columns = keyColumns(request, fields);
    assertAllowed(
      snapshot,
      messages.some(({ action }) => action !== MergeAction.INSERT),
    );
    const rows = await describeRows(job, snapshot, raw, [
      ...keyFields(columns),
      ...(messages.some(copiesSource) ? fields : []),
    ]);
    const { read: source, join } = await matchingRead(job, request, rows, fields);
    // Clauses may use further source columns in their expressions; an upsert has no use for any but its condition's.
    if (messages === UPSERT) {
      assertNoExtraColumns(request.evolveSchema ? withTypes(rows.fields) : rows.fields, [
        ...fields,
        ...keyFields(columns),
        ...(join ? referencedFields(join.condition, "source") : []),
      ]);
    }
    const given = messages.map((message) => toClause(message, rows.fields, fields));
    const inserts = given.filter(({ action }) => action === "insert");
    const numbered = await numberRows(
      job,
      fields,
      rows,
      inserts.map(({ set }) => set),
    );
    const clauses = given.map((each) =>
      inserts.includes(each) ? { ...each, set: numbered.complete(each.set) } : each,
    );
    const unmatched = clauses.flatMap(({ when, condition }, index) =>
      when === "target-only" ? predicateRead(messages[index]?.condition ?? "true", condition) : [],
    );
    return {
      label: "merge",
      policy: "merge",
      reads: [source, ...unmatched],
      statement: { source: { ...source, rows: numbered.rows }, join, clauses },
      added: [],
    };
  };
}

/** What a merge needs of the table's schema. */
export function mergeEvolution(request: MergeShape, raw: RawRows): Evolution {
  return {
    raw,
    storedPaths(source, fields) {
      const messages = clausesOf(request);
      if (messages.some(copiesSource)) return undefined;
      const known = [...fields, ...source];
      return messages.flatMap(({ set }) => Object.keys(set).map((name) => assignedNames(name, known)));
    },
    assignments(source, fields) {
      parseMatching(request, source, fields);
      return clausesOf(request).flatMap((message) => toClause(message, source, fields).set);
    },
  };
}

function clausesOf({ clauses, onCondition = "" }: MergeShape): readonly ClauseMessage[] {
  assertWithin(clauses.length, LIMITS.mergeClauses, "clauses in the merge");
  assertExpressionsWithin([
    onCondition,
    ...clauses.flatMap(({ condition = "", set }) => [condition, ...Object.entries(set).flat()]),
  ]);
  return clauses.length > 0 ? clauses : UPSERT;
}

function copiesSource({ action, set }: ClauseMessage): boolean {
  return action !== MergeAction.DELETE && Object.keys(set).length === 0;
}

function toClause(message: ClauseMessage, source: readonly Field[], target: readonly Field[]): Clause {
  const [when, action] = [CASES.get(message.when), ACTIONS.get(message.action)];
  const refuse = (problem: string): never => {
    throw new LakegateError("BAD_REQUEST", `a merge clause ${problem}`);
  };
  if (!when || !action) return refuse("needs both when and action");
  if ((when === "source-only") !== (action === "insert"))
    refuse("inserts when, and only when, it is for NOT_MATCHED");
  if (action === "delete" && Object.keys(message.set).length > 0) refuse("that deletes cannot set columns");
  if (when === "target-only" && copiesSource(message))
    refuse("for NOT_MATCHED_BY_SOURCE must say what it sets");

  const scope: Scope = {
    ...(when !== "source-only" && { target }),
    ...(when !== "target-only" && { source }),
  };
  const condition = message.condition === undefined ? TRUE : parsePredicate(message.condition, scope);
  if (copiesSource(message)) {
    const updatable = target.filter(({ identity }) => !identity);
    const set = action === "insert" ? assignByName(source, target) : updateByName(source, updatable);
    return { when, condition, action, set };
  }
  const set = parseAssignments(message.set, target, scope);
  if (action === "update") assertKeepsIdentity(set);
  const assigned = new Set(set.map(({ column }) => column[0]?.id));
  const accumulates = set.some(({ value }) =>
    referencedFields(value, "target").some(({ id }) => assigned.has(id)),
  );
  return { when, condition, action, set, accumulates };
}
