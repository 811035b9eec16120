import { sumBy } from "../../../../lib/collections.ts";
import { LakegateError, present } from "../../../../lib/errors.ts";
import { or } from "../../../../lib/expression/build.ts";
import { joinLists } from "../../../../lib/expression/listed.ts";
import type { Alteration } from "../../../../lib/table/alteration.ts";
import type { Label } from "../../../../lib/table/change.ts";
import type { CommitMember } from "../../../../lib/table/commit-record.ts";
import { type DataFile, liveRowCount } from "../../../../lib/table/file.ts";
import { countOf } from "../../../../lib/table/positions.ts";
import type { Isolation, Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Read } from "../../../../lib/tasks/rows.ts";
import { NO_COUNTS, type RowCounts, totalOf } from "../../../../lib/tasks/statement.ts";
import type { NetChange } from "../../../../lib/tasks/tasks.ts";
import type { Job } from "../../engine/table.ts";
import { commonLabel } from "../../rules/group.ts";
import {
  hasFragments,
  NO_FRAGMENTS,
  ownFiles,
  type Transaction,
  transactionOn,
} from "../../rules/transaction.ts";
import { evaluate, runsAlone } from "../statements/evaluation.ts";
import type { Plan } from "../statements/planners.ts";
import { inTable } from "./errors.ts";
import { Overlay } from "./overlay.ts";

/** As many statements as share one working set in a batch. */
const MAX_RUN = 256;

interface Queued {
  readonly plan: Plan;
  readonly step: number;
}

/** The files that may hold a row which the plan looks at. */
export function filesReachedBy({ table, signal }: Job, snapshot: Snapshot, plan: Plan): Promise<DataFile[]> {
  const covers = plan.reads.filter((read) => read !== plan.sourceRead).map(({ cover }) => cover);
  return snapshot.files.listInTurns(or(joinLists(covers)), table.context.environment, signal);
}

/** The steps of a transaction on one table, so far. Statements wait until their result is needed, to share a task. */
export class Draft {
  readonly job: Job;
  readonly base: Snapshot;
  readonly reads: Read[] = [];
  readonly #alterations: Alteration[] = [];
  readonly #labels: Label[] = [];
  /** Of the steps that take rows from files. */
  readonly #policies: Pick<Transaction, "mode" | "isolation">[] = [];
  readonly #queue: Queued[] = [];
  #overlay: Overlay;
  #counts = NO_COUNTS;
  #change: NetChange | undefined;

  constructor(job: Job, base: Snapshot) {
    this.job = job;
    this.base = base;
    this.#overlay = new Overlay(job, base);
  }

  get definition(): Snapshot {
    return this.#overlay.base;
  }

  get alterations(): readonly Alteration[] {
    return this.#alterations;
  }

  /** Only before any step. */
  alter(alterations: readonly Alteration[]): void {
    if (alterations.length === 0) return;
    this.#alterations.push(...alterations);
    this.#overlay = new Overlay(this.job, this.job.table.log.altered(this.base, this.#alterations));
  }

  addStatement(plan: Plan, step: number): void {
    this.reads.push(...plan.reads);
    if (plan.statement) this.#policies.push(this.base.policy(plan.policy));
    this.#queue.push({ plan, step });
  }

  /** `planned` is on `definition`, where its positions mean what its writer saw. */
  async addFragments({ fragments, reads, label, mode, isolation }: Transaction): Promise<void> {
    await this.#drain(false);
    const own = ownFiles(fragments);
    const used = [...own, ...fragments.added].find(({ path }) => this.#overlay.touches(path));
    if (used) throw new LakegateError("BAD_REQUEST", `an earlier step has already changed ${used.path}`);
    this.reads.push(...reads);
    if (own.length > 0) this.#policies.push({ mode, isolation });
    this.#overlay.apply(fragments);
    this.#note(label === "compact" ? "update" : label, {
      rowsInserted: sumBy(fragments.added, ({ rowCount }) => rowCount),
      rowsUpdated: 0,
      rowsDeleted:
        sumBy(fragments.removed, (file) => liveRowCount(file) ?? 0) +
        sumBy(fragments.thinned, ({ positions }) => countOf(positions)),
    });
  }

  /** The table as the steps so far leave it. */
  async view(): Promise<Snapshot> {
    await this.#drain(false);
    return this.#overlay.view();
  }

  /** `isolationOr` is given the table's own for these steps. */
  async toTransaction(
    member: CommitMember,
    isolationOr: (own: Isolation) => Isolation,
  ): Promise<Transaction> {
    await this.#drain(true);
    const { base, definition, reads, alterations } = this;
    const fragments = await this.#overlay.net();
    const policies = this.#policies;
    const [{ mode, isolation } = { ...base.policy("merge"), isolation: "serializable" as const }] = policies;
    const common = commonLabel(this.#labels);
    // Only an append that read nothing is blind. Steps that cancel each other still need a version for their counts.
    const label = common === "empty" || (common === "append" && reads.length > 0) ? "merge" : common;
    return transactionOn(base, {
      definition,
      reads,
      isolation: isolationOr(
        policies.every((each) => each.isolation === isolation) ? isolation : "serializable",
      ),
      fragments,
      change: this.#change,
      mode,
      label: hasFragments(fragments) || totalOf(this.#counts) === 0 ? label : "empty",
      updates: alterations.length > 0 ? [{ kind: "alter", alterations }] : [],
      members: [{ ...member, ...this.#counts }],
    });
  }

  async #drain(isLast: boolean): Promise<void> {
    for (let next = this.#queue[0]; next; next = this.#queue[0]) {
      const { added, label, statement } = next.plan;
      if (statement) {
        await this.#evaluateRun(isLast);
        continue;
      }
      this.#queue.shift();
      this.#overlay.apply({ ...NO_FRAGMENTS, added });
      this.#note(label, { ...NO_COUNTS, rowsInserted: sumBy(added, ({ rowCount }) => rowCount) });
    }
  }

  /** Runs the first statements of the queue, as many as can share a working set. */
  async #evaluateRun(isLast: boolean): Promise<void> {
    const { job } = this;
    const view = await this.#overlay.view();
    const files = new Map<string, DataFile>();
    let length = 0;
    for (const { plan } of this.#queue.slice(0, MAX_RUN)) {
      if (!plan.statement) break;
      const reached = await filesReachedBy(job, view, plan);
      const isAlone = runsAlone(plan, reached);
      if (isAlone && length > 0) break;
      for (const file of reached) files.set(file.path, file);
      length++;
      if (isAlone) break;
    }
    const run = this.#queue.splice(0, length);
    const isAll = isLast && view === this.definition && this.#queue.length === 0;
    const plans = run.map(({ plan }) => plan);
    const { fragments, change, results } = await evaluate(job, view, plans, [...files.values()], !isAll);
    for (const [index, { plan, step }] of run.entries()) {
      const result = present(results[index], "a result");
      if (result instanceof LakegateError) throw inTable(result, job.table.name, step);
      this.#note(plan.label, result);
    }
    if (isAll) this.#change = change;
    this.#overlay.apply(fragments);
  }

  #note(label: Label, counts: RowCounts): void {
    if (totalOf(counts) > 0) this.#labels.push(label);
    this.#counts = {
      rowsInserted: this.#counts.rowsInserted + counts.rowsInserted,
      rowsUpdated: this.#counts.rowsUpdated + counts.rowsUpdated,
      rowsDeleted: this.#counts.rowsDeleted + counts.rowsDeleted,
    };
  }
}
