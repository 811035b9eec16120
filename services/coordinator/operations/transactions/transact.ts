import { sumBy } from "../../../../lib/collections.ts";
import { assertWithin, LIMITS } from "../../../../lib/config/limits.ts";
import { hasReason, LakegateError, present } from "../../../../lib/errors.ts";
import type { TableSteps, TransactRequest } from "../../../../lib/gen/lakegate/v1/transaction_pb.ts";
import type { CommitMember } from "../../../../lib/table/commit-record.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { RowCounts } from "../../../../lib/tasks/statement.ts";
import type { Call } from "../../engine/context.ts";
import type { Outcome } from "../../engine/operation.ts";
import { countCommit, readSnapshot, recordConflictAmong, serveWrite } from "../../engine/requests.ts";
import { run } from "../../engine/run.ts";
import { type Job, newJob, type Table } from "../../engine/table.ts";
import { countsOf } from "../../rules/transaction.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import type { Catalog } from "../catalog.ts";
import { digestOf } from "../digest.ts";
import { isolationOf } from "../input.ts";
import { sourceTablesOf } from "../source-tables.ts";
import { assertTableCount, commitAcross, inLockOrder } from "./across.ts";
import { inTable } from "./errors.ts";
import { Script } from "./script.ts";

/** The fields of a statement's request that a transaction has in another place. */
const NOT_OF_STEPS = [
  "table",
  "tableId",
  "requestId",
  "readVersion",
  "isolation",
  "firstSentAt",
  "writer",
  "readSet",
];

export interface TableResult extends RowCounts {
  readonly table: string;
  readonly version: bigint;
}

/** Checks what needs no table, and gives the first entry of each. */
export function firstEntries(entries: readonly TableSteps[]): TableSteps[] {
  assertWithin(
    Math.max(
      entries.length,
      sumBy(entries, ({ steps }) => steps.length),
    ),
    LIMITS.steps,
    "steps",
  );
  const firsts = new Map<string, TableSteps>();
  for (const entry of entries) {
    const { table, tableId, readVersion, readSet, isolation, steps } = entry;
    const refuse = (problem: string): never => {
      throw inTable(new LakegateError("BAD_REQUEST", problem), table.slice(0, LIMITS.nameCharacters));
    };
    isolationOf(isolation, "serializable");
    if (readSet && readVersion === undefined) refuse("a read set needs a readVersion");
    if (!firsts.has(table)) firsts.set(table, entry);
    else if (tableId || readVersion !== undefined || isolation)
      refuse("only its first entry may have more than steps");
    for (const { kind } of steps) {
      const given = (kind.value ?? {}) as Record<string, unknown>;
      const misplaced = NOT_OF_STEPS.find((name) => given[name] || given[name] === 0n);
      if (misplaced) refuse(`a step cannot have a ${misplaced} of its own`);
    }
  }
  assertTableCount(firsts.size);
  return [...firsts.values()];
}

/** Its roles are in the order of `tables`, each of which has one of the jobs. */
export async function openScript(
  catalog: Catalog,
  tables: readonly OpenTable[],
  jobs: readonly Job[],
  entries: readonly TableSteps[],
): Promise<Script> {
  const roles = [];
  for (const [index, table] of tables.entries()) {
    const job = present(jobs[index], "a job");
    const settings = present(
      entries.find((entry) => entry.table === table.name),
      "an entry",
    );
    const base = await readSnapshot(job, settings.readVersion).catch((error: unknown) =>
      Promise.reject(inTable(error, table.name)),
    );
    roles.push({ table, job, settings, base });
  }
  return new Script(roles, entries, sourceTablesOf(catalog.tables));
}

export async function sweep(jobs: readonly Job[]): Promise<void> {
  await Promise.all(jobs.map(({ temporaryFiles }) => temporaryFiles.sweep()));
}

export async function transact(
  catalog: Catalog,
  request: TransactRequest,
  call: Call,
): Promise<{ replayed: boolean; tables: TableResult[] }> {
  const [first, ...others] = firstEntries(request.tables) as [TableSteps, ...TableSteps[]];
  const serve = (tables: readonly OpenTable[]) => serveOn(catalog, tables, request, call);
  if (others.length > 0) return catalog.tables.useAll([first, ...others], serve);
  const namesFiles = ({ kind }: TableSteps["steps"][number]): boolean =>
    kind.case === "fragments" || (kind.case === "overwrite" && kind.value.files !== undefined);
  const mayFollow =
    first.readVersion === undefined && !request.tables.some(({ steps }) => steps.some(namesFiles));
  return catalog.tables.follow(first, mayFollow, (table) => serve([table]));
}

/** The first table in lock order answers for the request id. The others hold it too. */
async function serveOn(
  catalog: Catalog,
  tables: readonly OpenTable[],
  request: TransactRequest,
  call: Call,
): ReturnType<typeof transact> {
  const ordered = inLockOrder(tables);
  const leader = present(ordered[0], "a table");
  let outcomes: Outcome[] = [];
  let divergence: unknown;
  const commit = async (job: Job, member: CommitMember): Promise<Outcome> => {
    const jobs = ordered.map((table) => (table === leader ? job : newJob(table, call.signal)));
    try {
      const script = await openScript(catalog, ordered, jobs, request.tables);
      outcomes = await (jobs.length === 1 ? commitOne(script, member) : commitAll(catalog, script, member));
      return present(outcomes[0], "an outcome");
    } catch (error) {
      if (hasReason(error, "TABLE_DIVERGED")) divergence = error;
      throw error;
    } finally {
      await sweep(jobs);
    }
  };
  const readVersionOf = ({ name }: Table): bigint | undefined =>
    request.tables.find(({ table }) => table === name)?.readVersion;
  const reply = await serveWrite(leader, request, call, {
    operation: "transact",
    digest: () => digestOf(request),
    // One table may refuse one try and not the next, whatever was read in the others.
    hasSourceTable: true,
    readVersion: readVersionOf(leader),
    run: (job, member) => whileInFlight(ordered.slice(1), request.requestId, () => commit(job, member)),
  }).catch((thrown: unknown) =>
    recordConflictAmong(ordered.slice(1), thrown, (table) => ({
      ...request,
      operation: "transact",
      principal: call.principal,
      readVersion: readVersionOf(table),
    })),
  );
  // The leader's receipt does not speak for a part that was lost.
  if (divergence) throw divergence;
  const resultOf = async (table: OpenTable): Promise<TableResult> => {
    if (table === leader) return { ...reply, table: table.name };
    const outcome = reply.replayed
      ? await receiptIn(table, request.requestId)
      : outcomes[ordered.indexOf(table)];
    countCommit(table, { ...outcome, replayed: reply.replayed });
    await Promise.all([table.sequencer.guarded(), table.ledger.save()]);
    return { ...present(outcome, "an outcome"), table: table.name };
  };
  return { replayed: reply.replayed, tables: await Promise.all(tables.map(resultOf)) };
}

function whileInFlight(
  [table, ...others]: readonly OpenTable[],
  requestId: string,
  work: () => Promise<Outcome>,
): Promise<Outcome> {
  return table && requestId
    ? table.inFlight.run(requestId, () => whileInFlight(others, requestId, work))
    : work();
}

async function commitOne(script: Script, member: CommitMember): Promise<Outcome[]> {
  const role = present(script.roles[0], "a table");
  const outcome = await run(role.job, {
    base: role.base,
    scope: (head) => script.scope(role, head),
    plan: async (job, base) => (await script.plan([{ job, base }], member))[0],
  });
  return [outcome];
}

function commitAll({ decisions }: Catalog, script: Script, member: CommitMember): Promise<Outcome[]> {
  const participants = script.roles.map((role) => ({
    job: role.job,
    isPinned: role.base !== undefined,
    scope: (head: Snapshot) => script.scope(role, head),
  }));
  return commitAcross(decisions, participants, async (jobs) =>
    script.plan(await script.placesOf(jobs), member),
  );
}

/** What a request that has committed did to one of its other tables. */
async function receiptIn(table: OpenTable, requestId: string): Promise<Omit<TableResult, "table">> {
  await table.sequencer.newest();
  await table.ledger.ready();
  const receipt = table.ledger.find(requestId);
  if (receipt) return { version: receipt.version, ...countsOf({ members: [receipt.member] }) };
  const detail = `the request ${requestId} has committed, but ${table.name} has no record of it`;
  throw new LakegateError("REQUEST_EXPIRED", detail, { metadata: { table: table.name } });
}
