import { z } from "zod";
import { LakegateError, present, unsupported } from "../../../../lib/errors.ts";
import { IcebergLog } from "../../../../lib/iceberg/log/log.ts";
import { asIceberg } from "../../../../lib/iceberg/snapshot/snapshot.ts";
import { continuesMain } from "../../../../lib/iceberg/update/movement.ts";
import { parseCommitRequest } from "../../../../lib/iceberg/update/request.ts";
import { countCommit, counted, nameVersion, recordConflictAmong } from "../../engine/requests.ts";
import { type Job, newJob } from "../../engine/table.ts";
import type { Catalog } from "../../operations/catalog.ts";
import { assertTableCount, commitAcross, inLockOrder } from "../../operations/transactions/across.ts";
import { inTable } from "../../operations/transactions/errors.ts";
import { type Transaction, transactionOn } from "../../rules/transaction.ts";
import type { Caller } from "../auth/caller.ts";
import { rightToCommit } from "./client-rules.ts";
import { type Change, commitRequest, planChange } from "./commit.ts";
import { noSuchTable } from "./errors.ts";
import { type Answer, bodyOf, identifierShape, NO_CONTENT, type RestCall } from "./route.ts";
import { findTable } from "./tables.ts";

const ACROSS = "in a transaction across tables";

const transactionShape = z.object({
  "table-changes": z.array(z.looseObject({ identifier: identifierShape })),
});

/** Commits to several tables, all or none. */
export async function commitTransaction(catalog: Catalog, call: RestCall): Promise<Answer> {
  const { caller } = call;
  const sent = bodyOf(call, transactionShape)["table-changes"];
  assertTableCount(sent.length);
  const requests = new Map(
    sent.map(({ identifier, ...json }) => {
      const name = identifier.join(".");
      caller.require("read", name);
      const request = parseCommitRequest(json);
      caller.require(rightToCommit(request), name);
      if (request.requirements.some(({ type }) => type === "assert-create"))
        throw unsupported("creating a table", `is not supported ${ACROSS}`);
      return [name, request];
    }),
  );
  if (requests.size < sent.length)
    throw new LakegateError("BAD_REQUEST", "the transaction has two changes for one table");
  const names = await Promise.all(sent.map(({ identifier }) => findTable(catalog, identifier)));
  await catalog.tables.useAll(names, async (tables) => {
    const changes = inLockOrder(tables).map((table) => {
      if (!(table.log instanceof IcebergLog)) throw noSuchTable(table.name);
      return { table, log: table.log, request: present(requests.get(table.name), "a request") };
    });
    const first = present(changes[0], "a change");
    if (changes.length === 1) return commitRequest(first, caller, catalog.borrowers);
    const others = changes.slice(1).map(({ table }) => table);
    const sender = { requestId: "", writer: "", principal: caller.principal };
    const reply = await counted(first.table, sender, "rest", () => commitAll(catalog, changes, caller)).catch(
      (thrown: unknown) => recordConflictAmong(others, thrown, () => ({ ...sender, operation: "rest" })),
    );
    for (const table of others) countCommit(table, reply);
    return undefined;
  });
  return NO_CONTENT;
}

async function commitAll(
  catalog: Catalog,
  changes: readonly Change[],
  caller: Caller,
): Promise<{ replayed: boolean }> {
  const planPart = async (job: Job, change: Change): Promise<Transaction> => {
    const base = job.table.head;
    const nothing = { kind: "catalog", request: {}, changes: [], files: [] } as const;
    const planned =
      (await planChange(job, base, change, caller, catalog.borrowers)) ??
      transactionOn(base, { updates: [nothing] });
    // No version would tell `GetVersions` that it has happened.
    if (!continuesMain(asIceberg(base).state.metadata, asIceberg(planned.definition).state.metadata))
      throw unsupported(
        "moving main to a snapshot that the commit does not add on top of it",
        `is not supported ${ACROSS}`,
      );
    return { ...planned, members: [{ operation: "rest", principal: caller.principal }] };
  };
  const plan = async (jobs: readonly Job[]): Promise<Transaction[]> => {
    const parts = [];
    for (const [index, job] of jobs.entries()) {
      const planning = planPart(job, present(changes[index], "a change"));
      parts.push(await planning.catch((error: unknown) => Promise.reject(inTable(error, job.table.name))));
    }
    return parts;
  };
  // Once it is sent, a commit goes on without its client.
  const { signal } = new AbortController();
  const participants = changes.map(({ table }) => ({
    job: newJob(table, signal),
    isPinned: true,
    scope: async () => undefined,
  }));
  // Each change is made for one state of its table, and takes no row work.
  await commitAcross(catalog.decisions, participants, plan, true);
  // It has landed, and nothing may make the client think otherwise.
  await Promise.allSettled(
    participants.flatMap(({ job }) => (job.table.head.version > 0n ? nameVersion(job) : [])),
  );
  return { replayed: false };
}
