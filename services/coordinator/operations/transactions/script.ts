import { create } from "@bufbuild/protobuf";
import { allFinished } from "../../../../lib/collections.ts";
import { LakegateError, present } from "../../../../lib/errors.ts";
import { whereOf } from "../../../../lib/expression/selection.ts";
import { ReadSetSchema } from "../../../../lib/gen/lakegate/v1/commit_pb.ts";
import type { FromTable } from "../../../../lib/gen/lakegate/v1/common_pb.ts";
import type { Fragments, Step, TableSteps } from "../../../../lib/gen/lakegate/v1/transaction_pb.ts";
import type { CommitMember } from "../../../../lib/table/commit-record.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Job } from "../../engine/table.ts";
import { definitionConflict } from "../../rules/definition.ts";
import type { Scope } from "../../rules/scope.ts";
import { predicateRead } from "../../rules/tiers.ts";
import type { Transaction } from "../../rules/transaction.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { planFragments } from "../fragments/commit.ts";
import { isolationOf, rawRows, readsOf } from "../input.ts";
import type { SourceTables } from "../source-tables.ts";
import { alterationsFor } from "../statements/evolution.ts";
import type { Plan } from "../statements/planners.ts";
import { type Work, workOf } from "../statements/statement.ts";
import { alteredSafely } from "../writers/protection.ts";
import { Draft, filesReachedBy } from "./draft.ts";
import { inTable } from "./errors.ts";
import { newestOf } from "./versions.ts";

/** One table of a script. What `job` holds lasts across plans. */
export interface Role {
  readonly table: OpenTable;
  readonly job: Job;
  readonly settings: Pick<TableSteps, "readVersion" | "readSet" | "isolation">;
  /** The snapshot of its read version. */
  readonly base: Snapshot | undefined;
}

/** What one plan of a role writes to, and reads from. */
interface Place {
  readonly job: Job;
  readonly base: Snapshot;
}

interface Line {
  readonly role: Role;
  /** From 1. */
  readonly number: number;
  readonly kind: Step["kind"];
  readonly work: Work | undefined;
  /** Its plan, if that holds for every snapshot with this definition. */
  known?: { readonly against: Snapshot; readonly plan: Plan };
}

/** A transaction's steps, in order, which can be planned any number of times. */
export class Script {
  readonly roles: readonly Role[];
  readonly #lines: readonly Line[];
  readonly #outside: SourceTables;
  /** Those of the plan that is being made. */
  #drafts = new Map<string, Draft>();

  /** `outside` finds the tables that take no part. */
  constructor(roles: readonly Role[], entries: readonly TableSteps[], outside: SourceTables) {
    const sources: SourceTables = { open: (from) => this.#open(from) };
    const steps = entries.flatMap(({ table, steps }) => steps.map(({ kind }) => ({ name: table, kind })));
    this.roles = roles;
    this.#outside = outside;
    this.#lines = steps.map(({ name, kind }, index) => {
      const role = present(
        roles.find(({ table }) => table.name === name),
        "a role for each table",
      );
      try {
        const work =
          kind.case === "fragments" || kind.case === undefined
            ? undefined
            : workOf(kind, () =>
                rawRows(role.table.location, "rows" in kind.value ? kind.value.rows : undefined, sources),
              );
        return { role, number: index + 1, kind, work };
      } catch (error) {
        throw inTable(error, name, index + 1);
      }
    });
  }

  /** For each role, one of the jobs, with the version that its caller read or else the newest. */
  placesOf(jobs: readonly Job[]): Promise<Place[]> {
    return allFinished(
      this.roles.map(async ({ table, base }, index) => ({
        job: present(jobs[index], "a job"),
        base: base ?? (await newestOf(table)),
      })),
    );
  }

  /** The stored files that the table's statements will open, as far as that is known before they run. */
  async scope(role: Role, head: Snapshot): Promise<Scope | undefined> {
    const lines = this.#lines.filter((line) => line.role === role);
    const base = role.base ?? head;
    if (lines.some(({ work }) => work?.evolution) || definitionConflict(base, head)) return undefined;
    const plans: Plan[] = [];
    for (const line of lines) {
      if (!line.work || line.work.source || line.kind.case === "append") continue;
      plans.push(await at(line, this.#planOf(line, line.work, base)));
    }
    const paths = new Set<string>();
    for (const plan of plans)
      for (const { path } of await filesReachedBy(role.job, head, plan)) paths.add(path);
    return paths.size > 0 ? { paths, reads: plans.flatMap(({ reads }) => reads) } : undefined;
  }

  /** Runs the steps, given a place for each role. */
  async draft(places: readonly Place[]): Promise<Draft[]> {
    const drafts = places.map(({ job, base }) => new Draft(job, base));
    this.#drafts = new Map(drafts.map((draft) => [draft.job.table.name, draft]));
    // A table gains its new columns first, so that all of a transaction's files have one layout.
    // Rows from a table come last, since they have its new columns too.
    const rankOf = ({ work }: Line): number => (work?.source ? 1 : 0);
    for (const line of this.#lines.toSorted((left, right) => rankOf(left) - rankOf(right)))
      await at(line, this.#evolve(line));
    for (const line of this.#lines) await at(line, this.#add(line));
    return drafts;
  }

  async plan(places: readonly Place[], member: CommitMember): Promise<Transaction[]> {
    await this.draft(places);
    const finish = async ({ table, settings, base }: Role): Promise<Transaction> => {
      const draft = this.#draftOf(table.name);
      const { job, definition, alterations } = draft;
      if (alterations.length > 0) await alteredSafely(job, draft.base, alterations, "schema evolution");
      draft.reads.push(...(await readsOf(job, definition, settings.readSet, false, this.#outside)));
      return draft.toTransaction(member, (own) =>
        base ? isolationOf(settings.isolation, own) : "serializable",
      );
    };
    return allFinished(
      this.roles.map((role) =>
        finish(role).catch((error) => Promise.reject(inTable(error, role.table.name))),
      ),
    );
  }

  #draftOf(name: string): Draft {
    return present(this.#drafts.get(name), "a draft for each table");
  }

  /** A table that takes part is read as the earlier steps leave it, and must not change there. */
  async #open(
    from: Pick<FromTable, "table" | "version"> & Partial<FromTable>,
  ): ReturnType<SourceTables["open"]> {
    const draft = from.version === undefined ? this.#drafts.get(from.table) : undefined;
    if (!draft) return this.#openOutside(from);
    draft.reads.push(predicateRead(from.where ?? "true", whereOf(draft.definition, from.where)));
    return { table: draft.job.table, snapshot: await draft.view() };
  }

  async #openOutside(from: Pick<FromTable, "table" | "version">): ReturnType<SourceTables["open"]> {
    const source = await this.#outside.open(from);
    const twin = this.roles.find(({ table }) => table.location === source.table.location)?.table.name;
    if (twin === undefined || from.version !== undefined) return source;
    throw new LakegateError("BAD_REQUEST", `the transaction knows this table as ${twin}; give that name`);
  }

  async #evolve({ role: { table }, work }: Line): Promise<void> {
    const draft = this.#draftOf(table.name);
    if (work?.evolution)
      draft.alter(await alterationsFor(draft.job, table.entry.format, work.evolution, draft.definition));
  }

  async #add(line: Line): Promise<void> {
    const { role, kind, work, number } = line;
    const draft = this.#draftOf(role.table.name);
    if (kind.case === "fragments") return this.#addFragments(draft, role, kind.value);
    if (!work)
      throw new LakegateError("BAD_REQUEST", "the step is empty, or of a kind that this release lacks");
    if (!work.source)
      return draft.addStatement(await this.#planOf(line, work, draft.definition, draft.job), number);
    const snapshot = work.source.isOwn(role.table) ? await draft.view() : draft.definition;
    draft.addStatement(await work.planner(draft.job, snapshot), number);
  }

  async #addFragments(draft: Draft, { settings }: Role, { fragments, operation }: Fragments): Promise<void> {
    // The read set itself is added once, for all steps.
    const readSet = settings.readSet && create(ReadSetSchema);
    const request = { ...settings, readSet, fragments, operation };
    const planned = await planFragments(
      draft.job,
      draft.definition,
      request,
      { operation: "" },
      this.#outside,
    );
    await draft.addFragments(planned);
  }

  async #planOf(
    line: Line,
    { planner }: Work,
    definition: Snapshot,
    { deferred }: Job = line.role.job,
  ): Promise<Plan> {
    const job = { ...line.role.job, deferred };
    const { against, plan } = line.known ?? {};
    const isWhole = plan?.added.every((file) => job.temporaryFiles.has(file));
    if (against && plan && isWhole && against.lastFieldId === definition.lastFieldId)
      if (!definitionConflict(against, definition)) return plan;
    const fresh = await planner(job, definition);
    // It may rest on alterations that land only with this try.
    if (!deferred?.length) line.known = { against: definition, plan: fresh };
    return fresh;
  }
}

function at<Result>({ role, number }: Line, work: Promise<Result>): Promise<Result> {
  return work.catch((error: unknown) => Promise.reject(inTable(error, role.table.name, number)));
}
