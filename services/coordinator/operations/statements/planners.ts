import { assertWithin, LIMITS } from "../../../../lib/config/limits.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import {
  assertNoExtraColumns,
  assignByName,
  parseAssignments,
} from "../../../../lib/expression/assignments.ts";
import { TRUE } from "../../../../lib/expression/build.ts";
import { assertExpressionsWithin } from "../../../../lib/expression/limits.ts";
import { parsePredicate } from "../../../../lib/expression/parse.ts";
import { partitionsRead } from "../../../../lib/expression/partitions.ts";
import { whereOf } from "../../../../lib/expression/selection.ts";
import type { Expression } from "../../../../lib/expression/tree.ts";
import type {
  DeleteRequest,
  NewFiles,
  OverwriteRequest,
  UpdateRequest,
} from "../../../../lib/gen/lakegate/v1/statement_pb.ts";
import type { Label } from "../../../../lib/table/change.ts";
import type { NewFile } from "../../../../lib/table/file.ts";
import { withTypes } from "../../../../lib/table/schema.ts";
import type { RowOperation, Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Read, RowCheck } from "../../../../lib/tasks/rows.ts";
import type { Assignment, RowStatement } from "../../../../lib/tasks/statement.ts";
import type { Job } from "../../engine/table.ts";
import { checksOf } from "../../rules/constraints.ts";
import { assertAllowed } from "../../rules/definition.ts";
import { predicateRead } from "../../rules/tiers.ts";
import { assertNoNewIdentities } from "../fragments/identities.ts";
import { resolveNewFiles } from "../fragments/new-files.ts";
import { describeRows, type RawRows } from "../input.ts";
import type { TableSource } from "../source-tables.ts";
import { completeAssignments } from "./derived.ts";
import { assertKeepsIdentity, numberRows } from "./identity.ts";

/** A statement checked against a table's definition. Without a `sourceRead`, it holds for every snapshot with that. */
export interface Plan {
  readonly label: Label;
  /** Whose write mode and isolation apply. */
  readonly policy: RowOperation;
  readonly reads: readonly Read[];
  /** The one of `reads` that gave it its rows, if those are the table's own. */
  readonly sourceRead?: Read | undefined;
  /** What it does to stored rows. An append does nothing to them. */
  readonly statement?: RowStatement | undefined;
  /** Its new rows, where they do not depend on the stored ones and so are written once. */
  readonly added: readonly NewFile[];
  /** They are not Lakegate's to write again. */
  readonly addsCallersFiles?: boolean;
}

export type Planner = (job: Job, snapshot: Snapshot) => Promise<Plan>;

/** A statement that takes its rows from its own table has read them. */
export function readingSource(planner: Planner, source: TableSource): Planner {
  return async (job, snapshot) => {
    const plan = await planner(job, snapshot);
    const sourceRead = source.readOf(job, snapshot);
    if (!sourceRead) return plan;
    // Only an append that read nothing is blind.
    const label = plan.label === "append" ? "merge" : plan.label;
    return { ...plan, label, reads: [...plan.reads, sourceRead], sourceRead };
  };
}

function onRows(
  condition: Expression,
  action: "update" | "delete",
  set: readonly Assignment[] = [],
): RowStatement {
  return { clauses: [{ when: "target-only", condition, action, set }] };
}

export function planAppend(raw: RawRows, evolvesSchema = false): Planner {
  return async (job, snapshot) => ({
    label: "append",
    policy: "merge",
    reads: [],
    added: await writeRows(job, snapshot, raw, { evolvesSchema }),
  });
}

export function planDelete({ where }: Pick<DeleteRequest, "where">): Planner {
  return async (_job, snapshot) => planWhere(snapshot, "delete", where, whereOf(snapshot, where), []);
}

export function planUpdate({ where, set }: Pick<UpdateRequest, "where" | "set">): Planner {
  return async (_job, snapshot) => {
    const { fields } = snapshot.layout;
    assertExpressionsWithin([where, ...Object.entries(set).flat()]);
    const condition = parsePredicate(where, { target: fields });
    const assignments = parseAssignments(set, fields, { target: fields });
    if (assignments.length === 0) throw new LakegateError("BAD_REQUEST", "the update sets no column");
    assertKeepsIdentity(assignments);
    return planWhere(snapshot, "update", where, condition, assignments);
  };
}

function planWhere(
  snapshot: Snapshot,
  action: "update" | "delete",
  where: string,
  condition: Expression,
  set: readonly Assignment[],
): Plan {
  assertAllowed(snapshot, true);
  const reads = [predicateRead(where, condition)];
  return { label: action, policy: action, reads, statement: onRows(condition, action, set), added: [] };
}

export function planOverwrite(
  { where, dynamicPartitions }: Pick<OverwriteRequest, "where" | "dynamicPartitions">,
  source: RawRows | NewFiles,
): Planner {
  return async (job, snapshot) => {
    if (where !== undefined && dynamicPartitions) {
      throw new LakegateError("BAD_REQUEST", "an overwrite takes where or dynamicPartitions, not both");
    }
    const given = whereOf(snapshot, where);
    const inRange =
      given === TRUE ? [] : [{ description: `the overwrite's condition ${where}`, condition: given }];
    const added =
      "files" in source
        ? await takeFiles(job, snapshot, source, inRange[0])
        : await writeRows(job, snapshot, source, { moreChecks: inRange });
    const read = dynamicPartitions
      ? partitionsRead(snapshot.layout, added)
      : predicateRead(where ?? "true", given);
    return {
      label: "overwrite",
      policy: "delete",
      reads: [read],
      statement: onRows(read.cover, "delete"),
      added,
      addsCallersFiles: "files" in source,
    };
  };
}

async function takeFiles(
  job: Job,
  snapshot: Snapshot,
  { files }: NewFiles,
  demand: RowCheck | undefined,
): Promise<NewFile[]> {
  assertAllowed(snapshot, false);
  assertWithin(files.length, LIMITS.files, "files");
  const added = await resolveNewFiles(job, snapshot, files, demand);
  await assertNoNewIdentities(job, snapshot.layout, { added });
  if (new Set(added.map(({ path }) => path)).size === added.length) return added;
  throw new LakegateError("BAD_REQUEST", "the overwrite names a file more than once");
}

/** Writes a caller's rows as data files of the table. */
export async function writeRows(
  job: Job,
  snapshot: Snapshot,
  raw: RawRows,
  {
    moreChecks = [],
    evolvesSchema = false,
  }: { moreChecks?: readonly RowCheck[]; evolvesSchema?: boolean } = {},
): Promise<NewFile[]> {
  const { layout } = snapshot;
  assertAllowed(snapshot, false);
  const rows = await describeRows(job, snapshot, raw, layout.fields);
  assertNoExtraColumns(evolvesSchema ? withTypes(rows.fields) : rows.fields, layout.fields);
  const given = assignByName(rows.fields, layout.fields);
  const numbered = await numberRows(job, layout.fields, rows, [given]);
  const input = {
    layout,
    checks: [...checksOf(snapshot), ...moreChecks],
    rows: numbered.rows,
    set: completeAssignments(numbered.complete(given), layout.fields, "insert"),
  };
  const files = rows.rowCount === 0 ? [] : await job.table.context.tasks.run("write", input, job.signal);
  job.temporaryFiles.addFiles(files);
  return files;
}
