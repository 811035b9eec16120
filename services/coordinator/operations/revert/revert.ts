import { assertWithin, LIMITS } from "../../../../lib/config/limits.ts";
import { LakegateError } from "../../../../lib/errors.ts";
import type { RevertRequest, RevertResponse } from "../../../../lib/gen/lakegate/v1/maintenance_pb.ts";
import type { CommitMember } from "../../../../lib/table/commit-record.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Call } from "../../engine/context.ts";
import { materialize } from "../../engine/materialize.ts";
import type { Operation } from "../../engine/operation.ts";
import { locateRows } from "../../engine/rebase.ts";
import { serveWrite } from "../../engine/requests.ts";
import { run } from "../../engine/run.ts";
import { type Job, withJob } from "../../engine/table.ts";
import { assertAllowed, definitionConflict } from "../../rules/definition.ts";
import { type Fragments, NO_FRAGMENTS, type Transaction, transactionOn } from "../../rules/transaction.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { digestOf } from "../digest.ts";
import { assertNotChangedAgain } from "./changed-again.ts";
import { type Reversal, reversalOf } from "./reversal.ts";
import { type Choice, findTarget } from "./target.ts";

type Reply = Omit<RevertResponse, "$typeName">;

export async function revert(table: OpenTable, request: RevertRequest, call: Call): Promise<Reply> {
  const { ofRequest, allRequests, requestId } = request;
  assertWithin(ofRequest.length, LIMITS.nameCharacters, "characters in the id of the request to revert");
  if (request.version === undefined && ofRequest === "")
    throw new LakegateError("BAD_REQUEST", "give the version or the request to revert");
  let revertedVersion: bigint | undefined;
  const start = async (job: Job, member: CommitMember): Promise<Revert> => {
    await table.snapshotFor({});
    revertedVersion = request.version ?? (await versionOf(table, ofRequest));
    return new Revert(job, { version: revertedVersion, ofRequest, allRequests }, member);
  };

  if (request.dryRun) {
    return withJob(table, call.signal, async (job) => {
      const operation = await start(job, { operation: "revert" });
      const { head } = table;
      const { added, removed } = await operation.check(job, head);
      const counts = { rowsInserted: BigInt(added.rowCount), rowsDeleted: BigInt(removed.rowCount) };
      return { version: head.version, replayed: false, revertedVersion, ...counts };
    });
  }
  const { version, replayed, rowsInserted, rowsDeleted } = await serveWrite(table, request, call, {
    operation: "revert",
    digest: () => digestOf(request),
    run: async (job, member) => run(job, await start(job, member)),
  });
  const recorded = replayed ? table.ledger.find(requestId)?.member.reverts?.version : undefined;
  return {
    version,
    replayed,
    revertedVersion: recorded === undefined ? revertedVersion : BigInt(recorded),
    rowsInserted: BigInt(rowsInserted),
    rowsDeleted: BigInt(rowsDeleted),
  };
}

async function versionOf({ ledger }: OpenTable, requestId: string): Promise<bigint> {
  await ledger.ready();
  const receipt = ledger.find(requestId);
  if (receipt) return receipt.version;
  const detail = `no recent version holds the request ${requestId}; for an older one, give its version too`;
  throw new LakegateError("VERSION_NOT_FOUND", detail);
}

/** Applies one version's signed change backwards, by value, to the newest snapshot. */
class Revert implements Operation {
  readonly #job: Job;
  readonly #choice: Choice;
  readonly #member: CommitMember;
  #known: Reversal | undefined;

  /** The rows that it keeps for all its tries belong to `job`. */
  constructor(job: Job, choice: Choice, member: CommitMember) {
    this.#job = job;
    this.#choice = choice;
    this.#member = member;
  }

  /** Throws unless the reversal can be applied to `base`. */
  async check(job: Job, base: Snapshot): Promise<Reversal> {
    assertAllowed(base, false);
    const target = await findTarget(job, base, this.#choice);
    const known = this.#known;
    const isGood = known?.target.stamp === target.stamp && !definitionConflict(known.against, base);
    const reversal = isGood ? { ...known, target } : await reversalOf(this.#job, base, target);
    this.#known = reversal;
    assertAllowed(base, reversal.removed.rowCount > 0);
    if (hasRows(reversal)) await assertNotChangedAgain(job, base, reversal);
    return reversal;
  }

  async plan(job: Job, base: Snapshot): Promise<Transaction | undefined> {
    const reversal = await this.check(job, base);
    if (!hasRows(reversal)) return undefined;
    const { removed, added, read, candidates, target } = reversal;
    const label = added.rowCount === 0 ? "delete" : "merge";
    const thinned = await locateRows(job, base.layout, base.version, removed, await candidates.at(base));
    const counts = { rowsInserted: added.rowCount, rowsUpdated: 0, rowsDeleted: removed.rowCount };
    return transactionOn(base, {
      reads: [read],
      fragments: { ...(await reviving(job, base, reversal)), thinned },
      change: { removed, added, cancelledRows: 0 },
      mode: base.policy(label).mode,
      label,
      members: [{ ...this.#member, ...counts, reverts: target.reverts }],
    });
  }
}

function hasRows({ removed, added }: Reversal): boolean {
  return removed.rowCount + added.rowCount > 0;
}

/** Rows whose partitions had a spelling of their own are written at once, since only their former files tell it. */
async function reviving(job: Job, { layout }: Snapshot, { added, target }: Reversal): Promise<Fragments> {
  const fragments = { ...NO_FRAGMENTS, rows: added };
  const sources = target.changes.flatMap(({ before }) => before ?? []);
  if (!sources.some(({ partition }) => partition.texts)) return fragments;
  const { edits } = await materialize(job, layout, fragments, "copy-on-write", "merge", sources);
  return { ...NO_FRAGMENTS, added: edits.added };
}
