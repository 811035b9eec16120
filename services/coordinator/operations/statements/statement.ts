import { LakegateError, present } from "../../../../lib/errors.ts";
import { assignByName } from "../../../../lib/expression/assignments.ts";
import { or } from "../../../../lib/expression/build.ts";
import { joinLists } from "../../../../lib/expression/listed.ts";
import type { ReadSet } from "../../../../lib/gen/lakegate/v1/commit_pb.ts";
import type { Isolation as IsolationName } from "../../../../lib/gen/lakegate/v1/common_pb.ts";
import type {
  AppendRequest,
  DeleteRequest,
  MergeRequest,
  OverwriteRequest,
  UpdateRequest,
} from "../../../../lib/gen/lakegate/v1/statement_pb.ts";
import type { CommitMember } from "../../../../lib/table/commit-record.ts";
import type { Isolation, Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Call } from "../../engine/context.ts";
import type { Combinable, Combination, Need, Operation } from "../../engine/operation.ts";
import { type Reply, readSnapshot, serveWrite, type WriteRequest } from "../../engine/requests.ts";
import { run } from "../../engine/run.ts";
import type { Job } from "../../engine/table.ts";
import { Validation } from "../../engine/validation.ts";
import { definitionConflict } from "../../rules/definition.ts";
import { type Transaction, transactionOn } from "../../rules/transaction.ts";
import { Candidates } from "../../tables/candidates.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { isolationOf, type RawRows, readsOf } from "../input.ts";
import { hasSourceTable, type SourceTables, TableSource } from "../source-tables.ts";
import { alteredSafely } from "../writers/protection.ts";
import { type Batched, type Checked, planBatch } from "./batch.ts";
import { evaluate, runsAlone, soleResult } from "./evaluation.ts";
import { alterationsFor, type Evolution } from "./evolution.ts";
import { mergeEvolution, planMerge } from "./merge.ts";
import {
  type Planner,
  planAppend,
  planDelete,
  planOverwrite,
  planUpdate,
  readingSource,
} from "./planners.ts";

/** Statements without a file to open share this name for one, if their rows are this few. */
const NO_FILE = "";
const FEW_ROWS = 10_000;

export interface StatementRequest {
  readonly readVersion?: bigint | undefined;
  readonly isolation: IsolationName;
  readonly readSet?: ReadSet | undefined;
}

export interface Work {
  readonly planner: Planner;
  readonly evolution?: Evolution | undefined;
  readonly source?: TableSource | undefined;
}

export type AnyStatement =
  | { case: "append"; value: AppendRequest }
  | { case: "overwrite"; value: OverwriteRequest }
  | { case: "merge"; value: MergeRequest }
  | { case: "delete"; value: DeleteRequest }
  | { case: "update"; value: UpdateRequest };

/** How to plan a statement. `rowsOf` is asked only by one that has rows. */
export function workOf(statement: AnyStatement, rowsOf: () => RawRows): Work {
  if (statement.case === "delete") return { planner: planDelete(statement.value) };
  if (statement.case === "update") return { planner: planUpdate(statement.value) };
  if (statement.case === "overwrite" && statement.value.files) {
    if (statement.value.rows)
      throw new LakegateError("BAD_REQUEST", "an overwrite takes rows or files, not both");
    return { planner: planOverwrite(statement.value, statement.value.files) };
  }
  const raw = rowsOf();
  const work = workWithRows(statement, raw);
  return raw instanceof TableSource
    ? { ...work, planner: readingSource(work.planner, raw), source: raw }
    : work;
}

function workWithRows(
  { case: kind, value }: Exclude<AnyStatement, { case: "delete" | "update" }>,
  raw: RawRows,
): Work {
  if (kind === "overwrite") return { planner: planOverwrite(value, raw) };
  const planner = kind === "append" ? planAppend(raw, value.evolveSchema) : planMerge(value, raw);
  if (!value.evolveSchema) return { planner };
  if (kind === "merge") return { planner, evolution: mergeEvolution(value, raw) };
  return { planner, evolution: { raw, storedPaths: () => undefined, assignments: assignByName } };
}

export function runStatement(
  table: OpenTable,
  request: WriteRequest & StatementRequest,
  call: Call,
  {
    operation,
    digest,
    sources,
    ...work
  }: Work & { readonly operation: string; readonly sources: SourceTables; digest(): string },
): Promise<Reply> {
  return serveWrite(table, request, call, {
    operation,
    digest,
    hasSourceTable: hasSourceTable(request),
    run: async (job, member) =>
      run(
        job,
        new Statement(
          job,
          table,
          request,
          work,
          member,
          await readSnapshot(job, request.readVersion),
          sources,
        ),
      ),
  });
}

/** An append, overwrite, delete, update or merge. Those that wait for the same files run as one batch. */
export class Statement implements Operation, Batched {
  readonly kind = "statement";
  readonly maxSize = 256;
  readonly base: Snapshot | undefined;
  readonly isBlind: boolean;
  readonly member: CommitMember;
  part: object | undefined;
  readonly #job: Job;
  readonly #table: OpenTable;
  readonly #request: StatementRequest;
  readonly #work: Work;
  readonly #sources: SourceTables;
  #checked: Checked | undefined;
  #earlierReads: Validation | undefined;

  /** What it writes for all its tries belongs to `job`. */
  constructor(
    job: Job,
    table: OpenTable,
    request: StatementRequest,
    work: Work,
    member: CommitMember,
    base: Snapshot | undefined,
    sources: SourceTables,
  ) {
    isolationOf(request.isolation, "serializable");
    if (request.readSet && request.readVersion === undefined)
      throw new LakegateError("BAD_REQUEST", "a read set needs a readVersion");
    this.#job = job;
    this.#table = table;
    this.#request = request;
    this.#work = work;
    this.#sources = sources;
    this.member = member;
    this.base = base;
    this.isBlind = member.operation === "append" && !work.source?.isOwn(table);
  }

  get checked(): Checked {
    return present(this.#checked, "a checked statement");
  }

  /** With a read version: what it read there, strictly. While that stands, it does the same on any later version. */
  get earlierReads(): Validation | undefined {
    const { base } = this;
    this.#earlierReads ??=
      base && new Validation(this.#job, transactionOn(base, { reads: this.checked.reads }));
    return this.#earlierReads;
  }

  get isolation(): Isolation {
    const { against, plan } = this.checked;
    return isolationOf(
      this.#request.isolation,
      this.base ? against.policy(plan.policy).isolation : "serializable",
    );
  }

  async scope(head: Snapshot): Promise<Need | undefined> {
    // Rows from the table itself would be read here, and again on the snapshot that it gets.
    if (this.isBlind || (!this.base && this.#work.source?.isOwn(this.#table))) return undefined;
    const { plan, reads, alterations, files, against } = await this.#check(this.base ?? head);
    if (alterations.length > 0 || definitionConflict(against, head)) return undefined;
    const opened = await files.at(head);
    const isShort = opened.length === 0 && (plan.statement?.source?.rows.rowCount ?? 0) <= FEW_ROWS;
    const paths = new Set(isShort ? [NO_FILE] : opened.map(({ path }) => path));
    return { paths, reads, work: runsAlone(plan, opened) ? undefined : this };
  }

  async plan(job: Job, base: Snapshot): Promise<Transaction> {
    const { plan, reads, alterations, files } = await this.#check(base);
    const definition =
      alterations.length === 0
        ? base
        : this.#work.evolution?.isDeferred
          ? job.table.log.altered(base, alterations)
          : await alteredSafely(job, base, alterations, "schema evolution");
    const evaluation = await evaluate(
      job,
      definition,
      [plan],
      plan.statement ? await files.at(definition) : [],
    );
    return transactionOn(base, {
      definition,
      reads,
      isolation: this.base ? this.isolation : "serializable",
      fragments: evaluation.fragments,
      change: evaluation.change,
      mode: base.policy(plan.policy).mode,
      // Only an append that read nothing is blind.
      label: this.#request.readSet && plan.label === "append" ? "merge" : plan.label,
      updates: alterations.length > 0 ? [{ kind: "alter", alterations }] : [],
      members: [{ ...this.member, ...soleResult(evaluation) }],
    });
  }

  accepts(other: Combinable): boolean {
    const modeOf = ({ checked: { against, plan } }: Statement): string => against.policy(plan.policy).mode;
    return other instanceof Statement && other.part === this.part && modeOf(other) === modeOf(this);
  }

  combine(job: Job, party: readonly Combinable[]): Promise<Combination> {
    return planBatch(job, party as readonly Statement[]);
  }

  async #check(base: Snapshot): Promise<Checked> {
    const job = this.#job;
    const known = this.#checked;
    const isWhole =
      known?.plan.addsCallersFiles || known?.plan.added.every((file) => job.temporaryFiles.has(file));
    const hasSameIds = known?.alterations.length === 0 || known?.against.lastFieldId === base.lastFieldId;
    const hasSameRows = !known?.plan.sourceRead || known.against === base;
    if (known && isWhole && hasSameIds && hasSameRows && !definitionConflict(known.against, base))
      return known;
    const { planner, evolution } = this.#work;
    const alterations = evolution ? await alterationsFor(job, this.#table.entry.format, evolution, base) : [];
    const definition = alterations.length > 0 ? job.table.log.altered(base, alterations) : base;
    const alsoRead = await readsOf(job, definition, this.#request.readSet, false, this.#sources);
    const plan = await planner(job, definition);
    const covers = plan.reads.filter((read) => read !== plan.sourceRead).map(({ cover }) => cover);
    const files = new Candidates(job, or(joinLists(covers)));
    this.#checked = { against: base, alterations, plan, reads: [...plan.reads, ...alsoRead], files };
    return this.#checked;
  }
}
