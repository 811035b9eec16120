import { rest } from "../../../../lib/deferred.ts";
import { hasReason, present } from "../../../../lib/errors.ts";
import type { Backlog } from "../../../../lib/tasks/lanes.ts";
import type { Extension } from "../../engine/extension.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import type { Catalog } from "../catalog.ts";
import { Agenda, DUE_NOW, type Note } from "./agenda.ts";
import type { IfOwner } from "./compactor.ts";
import { Pace } from "./pace.ts";
import { isCreated, MAX_PERIOD_MS, retryMs } from "./policy.ts";
import { type Shared, TableUpkeep, upkeepOf } from "./table-upkeep.ts";

/** The second keeps one long visit from holding up all others. */
const VISITS_IN_FLIGHT = 2;
/** How often other coordinators' notes are read. */
const REFRESH_MS = 5 * 60_000;
/** After a visit, its place stays empty for as long as it took, up to this. */
const MAX_PAUSE_MS = 1_000;

export interface UpkeepOptions {
  /** Whether the tables that Lakegate created take part, unless their own property says otherwise. */
  readonly byDefault: boolean;
  /** Where callers' tasks wait. */
  readonly backlogs?: readonly Backlog[] | undefined;
  /** Default: every table is this coordinator's. */
  readonly ifOwner?: IfOwner | undefined;
}

/** Looks after the tables that take part, each when its note says so, whether it is in memory or not. */
export class Upkeep {
  readonly agenda: Agenda;
  readonly #shared: Shared;
  readonly #visiting = new Set<string>();
  /** Fires when whoever waits for the next visit is to look at the agenda again. */
  #alarm = new AbortController();

  constructor(catalog: Catalog, { byDefault, backlogs = [], ifOwner = always }: UpkeepOptions) {
    const { context, locations } = catalog;
    this.agenda = new Agenda(context, locations.warehouse);
    const pace = new Pace(context.environment, backlogs);
    this.#shared = { catalog, byDefault, agenda: this.agenda, pace, ifOwner };
    this.agenda.onSooner = () => this.#alarm.abort(null);
  }

  /** For each table that comes into memory. */
  extend(table: OpenTable): Extension {
    return new TableUpkeep(table, this.#shared);
  }

  /** Visits tables until `signal` fires. */
  async run(signal: AbortSignal): Promise<void> {
    signal.addEventListener("abort", () => this.#alarm.abort(null), { once: true });
    const visitors = Array.from({ length: VISITS_IN_FLIGHT }, () => this.#visitWhatIsDue(signal));
    await Promise.all([this.#keepAgenda(signal), ...visitors]);
  }

  async #keepAgenda(signal: AbortSignal): Promise<void> {
    const { catalog, byDefault } = this.#shared;
    const { environment, logger } = catalog.context;
    for (let searchedMs = -Infinity; !signal.aborted; await rest(environment, REFRESH_MS, signal)) {
      try {
        await this.agenda.refresh(signal);
        if (!byDefault || environment.now() - searchedMs < MAX_PERIOD_MS) continue;
        // Tables from before `--upkeep`, or under a new name, have no note.
        const unnoted = await catalog.registry.list({
          where: (name) => !this.agenda.has(name),
          limit: Infinity,
        });
        for (const [name, entry] of unnoted) if (isCreated(entry)) this.agenda.pencilIn(name, 0);
        searchedMs = environment.now();
      } catch (error) {
        if (!signal.aborted) logger.warn({ err: error }, "the tables that need upkeep could not be listed");
      }
    }
  }

  async #visitWhatIsDue(signal: AbortSignal): Promise<void> {
    const { environment } = this.#shared.catalog.context;
    while (!signal.aborted) {
      const { name, dueMs } = this.#next();
      const nowMs = environment.now();
      if (name === undefined || dueMs > nowMs) {
        if (this.#alarm.signal.aborted) this.#alarm = new AbortController();
        await rest(environment, Math.min(dueMs - nowMs, REFRESH_MS), this.#alarm.signal);
        continue;
      }
      this.#visiting.add(name);
      await this.#tryToVisit(name, signal);
      this.#visiting.delete(name);
      this.#alarm.abort(null);
      await rest(environment, Math.min(environment.now() - nowMs, MAX_PAUSE_MS), signal);
    }
  }

  #next(): { name?: string; dueMs: number } {
    let next: { name?: string; dueMs: number } = { dueMs: Infinity };
    for (const [name, { dueMs }] of this.agenda.notes())
      if (dueMs < next.dueMs && !this.#visiting.has(name)) next = { name, dueMs };
    return next;
  }

  async #tryToVisit(name: string, signal: AbortSignal): Promise<void> {
    const { catalog, ifOwner, pace } = this.#shared;
    const { environment, logger, metrics } = catalog.context;
    // This stands if the table is another coordinator's, or its note is out of reach.
    this.agenda.pencilIn(name, environment.now() + REFRESH_MS);
    try {
      await pace.giveWay(signal);
      await ifOwner(name, () => this.#visitIfDue(name, signal));
    } catch (error) {
      if (signal.aborted) return;
      metrics.upkeepFailures.inc({ table: metrics.tableLabel(name) });
      logger.warn({ err: error, table: name }, "a table's upkeep failed");
    }
  }

  async #visitIfDue(name: string, signal: AbortSignal): Promise<void> {
    const { tables, context } = this.#shared.catalog;
    let isDue = false;
    // The next try is put off before this one begins, or a table that ends the process would end each one after it.
    await this.agenda.update(name, (note = DUE_NOW) => {
      const nowMs = context.environment.now();
      isDue = note.dueMs <= nowMs;
      const dueMs = nowMs + retryMs(note.failures);
      return isDue ? { ...note, dueMs, restsUntilMs: dueMs, failures: note.failures + 1 } : note;
    });
    if (!isDue) return;
    try {
      await tables.visit(name, signal, (table, untilUnloaded) => this.#visit(table, untilUnloaded));
    } catch (error) {
      if (!hasReason(error, "TABLE_NOT_FOUND") || error.metadata.table !== name) throw error;
      await this.agenda.update(name, () => undefined);
    }
  }

  async #visit(table: OpenTable, signal: AbortSignal): Promise<void> {
    const { environment } = table.context;
    const upkeep = present(upkeepOf(table), "the table's upkeep");
    const startedMs = environment.now();
    await table.sequencer.newest();
    const hasMore = upkeep.duties.isVisited && (await upkeep.visit(signal));
    const size = await upkeep.size.read();
    await this.agenda.update(table.name, (): Note | undefined => {
      if (!upkeep.duties.isVisited) return undefined;
      const atMs = environment.now();
      const { restMs, waitMs } = upkeep.pauseAfter(atMs - startedMs);
      const dueMs = atMs + (hasMore ? restMs : waitMs);
      return { formatVersion: 1, dueMs, restsUntilMs: atMs + restMs, failures: 0, last: { atMs, ...size } };
    });
  }
}

async function always(_table: string, work: () => Promise<void>): Promise<boolean> {
  await work();
  return true;
}
