import { sumBy } from "../../../../lib/collections.ts";
import { LakegateError, present } from "../../../../lib/errors.ts";
import {
  type CommitRequest,
  type ReadSet,
  RowOperation as RowOperationName,
} from "../../../../lib/gen/lakegate/v1/commit_pb.ts";
import type { Label } from "../../../../lib/table/change.ts";
import type { CommitMember } from "../../../../lib/table/commit-record.ts";
import { liveRowCount } from "../../../../lib/table/file.ts";
import { countOf } from "../../../../lib/table/positions.ts";
import type { RowOperation, Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Call } from "../../engine/context.ts";
import { type Reply, readSnapshot, serveWrite } from "../../engine/requests.ts";
import { netChanges } from "../../engine/row-tier.ts";
import { run } from "../../engine/run.ts";
import type { Job } from "../../engine/table.ts";
import { assertAllowed } from "../../rules/definition.ts";
import { type Fragments, ownFiles, type Transaction, transactionOn } from "../../rules/transaction.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { digestOf } from "../digest.ts";
import { isolationOf, readsOf } from "../input.ts";
import { hasSourceTable, type SourceTables } from "../source-tables.ts";
import { type SortedFragments, sortFragments, toFragments } from "./fragments.ts";

/** What a request says about a transaction whose files the writer made itself. */
export type WriterTransaction = Pick<CommitRequest, "readVersion" | "readSet" | "isolation" | "fragments"> &
  Partial<Pick<CommitRequest, "operation">>;

const OPERATIONS = new Map<number, RowOperation>([
  [RowOperationName.DELETE, "delete"],
  [RowOperationName.UPDATE, "update"],
  [RowOperationName.MERGE, "merge"],
]);

export function commitFragments(
  table: OpenTable,
  request: CommitRequest,
  call: Call,
  sources: SourceTables,
): Promise<Reply> {
  return serveWrite(table, request, call, {
    operation: "commit",
    digest: () => digestOf(request),
    hasSourceTable: hasSourceTable(request),
    async run(job, member) {
      const base = await readSnapshot(job, request.readVersion);
      return run(job, {
        base,
        isBlind: true,
        plan: (inner, read) => planFragments(inner, read, request, member, sources),
      });
    },
  });
}

export async function planFragments(
  job: Job,
  base: Snapshot,
  request: WriterTransaction,
  member: CommitMember,
  sources: SourceTables,
): Promise<Transaction> {
  const sorted = sortFragments(request.fragments);
  const takesRows = sorted.removed.length + sorted.deletions.length > 0;
  if (request.readVersion === undefined && (takesRows || request.readSet)) {
    throw new LakegateError(
      "BAD_REQUEST",
      "only a blind append (adds alone, no read set) may leave out readVersion",
    );
  }
  const removesRows = takesRows && !sorted.isCompaction;
  assertAllowed(base, removesRows);
  const operation = rowOperationOf(request.operation);
  const policy = base.policy(operation ?? "delete");
  const isolation = isolationOf(request.isolation, operation ? policy.isolation : "serializable");
  const reads = await readsOf(job, base, request.readSet, removesRows, sources);
  const fragments = await toFragments(job, base, sorted);
  if (sorted.isCompaction) {
    const { removed, added } = present((await netChanges(job, base.layout, [fragments]))[0], "a net change");
    job.temporaryFiles.addParts([...removed.parts, ...added.parts]);
    if (removed.rowCount + added.rowCount > 0) {
      const detail = `dataChange is false, but the rewrite removes ${removed.rowCount} rows and adds ${added.rowCount}`;
      throw new LakegateError("BAD_FILE", detail);
    }
  }
  // Other engines trust that a delete adds no row, so only a merge is taken at its word.
  const label = operation === "merge" && !sorted.isCompaction ? operation : labelOf(sorted, request.readSet);
  return transactionOn(base, {
    reads,
    isolation,
    fragments,
    mode: policy.mode,
    label,
    members: [{ ...member, ...evidentCounts(fragments) }],
  });
}

/** For history. When files both come and go, only reading them would tell which rows changed. */
function evidentCounts(fragments: Fragments): Pick<CommitMember, "rowsInserted" | "rowsDeleted"> {
  const { added, removed, thinned } = fragments;
  if (added.length > 0)
    return ownFiles(fragments).length > 0 ? {} : { rowsInserted: sumBy(added, ({ rowCount }) => rowCount) };
  const rowsDeleted =
    sumBy(removed, (file) => liveRowCount(file) ?? Number.NaN) +
    sumBy(thinned, ({ positions }) => countOf(positions));
  return rowsDeleted > 0 ? { rowsDeleted } : {};
}

function rowOperationOf(name: RowOperationName | undefined): RowOperation | undefined {
  const operation = name ? OPERATIONS.get(name) : undefined;
  if (name && !operation) throw new LakegateError("BAD_REQUEST", `${name} is not an operation`);
  return operation;
}

/** An append that read something is no blind one, whatever its isolation, and is labelled as a merge. */
function labelOf(
  { added, removed, deletions, isCompaction }: SortedFragments,
  readSet: ReadSet | undefined,
): Label {
  if (isCompaction) return "compact";
  if (removed.length + deletions.length === 0) return readSet ? "merge" : "append";
  return added.length === 0 ? "delete" : "update";
}
