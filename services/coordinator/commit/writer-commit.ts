import { sumBy } from "../../../lib/collections.ts";
import { assertWithin, LIMITS } from "../../../lib/config/limits.ts";
import { LakegateError } from "../../../lib/errors.ts";
import { TRUE } from "../../../lib/expression/build.ts";
import { termsOf } from "../../../lib/expression/limits.ts";
import { parseColumnPath, parsePredicate } from "../../../lib/expression/parse.ts";
import type { CommitRequest, ReadSet } from "../../../lib/gen/lakegate/v1/commit_pb.ts";
import type { Operation } from "../../../lib/table/change.ts";
import type { CommitMember } from "../../../lib/table/commit-record.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { Read } from "../../../lib/tasks/rows.ts";
import { NO_COUNTS } from "../../../lib/tasks/statement.ts";
import type { Call } from "../context.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { assertAllowed, commit } from "./commit.ts";
import { digestOf } from "./digest.ts";
import { type SortedFragments, sortFragments, toIntent } from "./fragments.ts";
import { describeRows, isolationOf, keyFields, keysRead, predicateRead, rawRows } from "./input.ts";
import { netChange } from "./own-change.ts";
import { isEmpty, type Job, type Transaction } from "./transaction.ts";
import { Validation } from "./validation.ts";
import { type Outcome, type Reply, serveWrite, unchanged } from "./write-request.ts";

/** What a request says about a transaction whose files the writer made itself. */
export type WriterTransaction = Pick<CommitRequest, "readVersion" | "readSet" | "isolation" | "fragments">;

export function commitFragments(table: OpenTable, request: CommitRequest, call: Call): Promise<Reply> {
  return serveWrite(table, request, call, {
    operation: "commit",
    digest: () => digestOf(request),
    run: (job, member) =>
      table.onVersion(request.readVersion, async (base) =>
        commitOrConfirm(job, await toTransaction(job, base, request, member)),
      ),
  });
}

/** Commits a transaction. One that changes nothing is validated all the same, and makes no version. */
export async function commitOrConfirm(job: Job, transaction: Transaction): Promise<Outcome> {
  if (!isEmpty(transaction.intent)) return { ...(await commit(job, transaction)), ...NO_COUNTS };
  const validation = new Validation(job, transaction);
  await job.table.sequencer.newest();
  // A statement that finds nothing to change may be looking at what its own first try did.
  const settled = job.table.ledger.obstacleTo(transaction.members);
  if (settled) throw settled;
  await validation.catchUp();
  return unchanged(validation.snapshot.version);
}

export async function toTransaction(
  job: Job,
  base: Snapshot,
  request: WriterTransaction,
  member: CommitMember,
): Promise<Transaction> {
  const fragments = sortFragments(request.fragments);
  const takesRows = fragments.removed.length + fragments.deletions.length > 0;
  if (request.readVersion === undefined && (takesRows || request.readSet)) {
    throw new LakegateError(
      "BAD_REQUEST",
      "only a blind append (adds alone, no read set) may leave out readVersion",
    );
  }
  const removesRows = takesRows && !fragments.isCompaction;
  assertAllowed(base, removesRows);
  const isolation = isolationOf(request.isolation, "serializable");
  const reads = await readsOf(job, base, request.readSet, removesRows);
  const intent = await toIntent(job, base, fragments);
  if (fragments.isCompaction) {
    const { removed, added } = await netChange(job, { base, intent });
    if (removed.rowCount + added.rowCount > 0) {
      const detail = `dataChange is false, but the rewrite removes ${removed.rowCount} rows and adds ${added.rowCount}`;
      throw new LakegateError("BAD_FILE", detail);
    }
  }
  const operation = operationOf(fragments, request.readSet);
  return { base, reads, isolation, intent, mode: base.policy("delete").mode, operation, members: [member] };
}

/** An append that read something is no blind one, whatever its isolation, and is labelled as a merge. */
function operationOf(
  { added, removed, deletions, isCompaction }: SortedFragments,
  readSet: ReadSet | undefined,
): Operation {
  if (isCompaction) return "compact";
  if (removed.length + deletions.length === 0) return readSet ? "merge" : "append";
  return added.length === 0 ? "delete" : "update";
}

/** With no read set, a transaction that removes rows has read the whole table. */
export async function readsOf(
  job: Job,
  base: Snapshot,
  readSet: ReadSet | undefined,
  removesRows: boolean,
): Promise<Read[]> {
  if (readSet ? readSet.wholeTable : removesRows) return [predicateRead("true", TRUE)];
  const { predicates = [], keySets = [] } = readSet ?? {};
  assertWithin(predicates.length + keySets.length, LIMITS.reads, "predicates and key sets");
  const { fields, location } = base.layout;
  assertWithin(
    sumBy(predicates, ({ length }) => length),
    LIMITS.readCharacters,
    "characters in the predicates",
  );
  let terms = 0;
  const reads = predicates.map((text) => {
    const predicate = parsePredicate(text, { target: fields });
    terms += termsOf(predicate);
    assertWithin(terms, LIMITS.readTerms, "or more terms in the predicates");
    return predicateRead(text, predicate);
  });
  for (const keySet of keySets) {
    const columns = keySet.columns.map((name) => parseColumnPath(name, fields));
    const rows = await describeRows(job, rawRows(location, keySet.rows), keyFields(columns));
    assertWithin(rows.rowCount, LIMITS.keySetRows, "rows in a key set");
    reads.push(await keysRead(job, columns, rows, true));
  }
  return reads;
}
