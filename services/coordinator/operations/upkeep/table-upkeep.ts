import { create } from "@bufbuild/protobuf";
import { hasReason } from "../../../../lib/errors.ts";
import { VacuumRequestSchema } from "../../../../lib/gen/lakegate/v1/maintenance_pb.ts";
import type { Advance } from "../../../../lib/table/format.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Extension } from "../../engine/extension.ts";
import { announcement } from "../../engine/operation.ts";
import { run } from "../../engine/run.ts";
import { newJob } from "../../engine/table.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import type { Catalog } from "../catalog.ts";
import { vacuum } from "../vacuum/vacuum.ts";
import type { Agenda } from "./agenda.ts";
import { Compactor, type IfOwner, UPKEEP } from "./compactor.ts";
import type { Pace } from "./pace.ts";
import { type Duties, dutiesOf, FIRST_VISIT_MS, isQuiet, periodMs, restMs, waitMs } from "./policy.ts";
import { TableSize } from "./table-size.ts";

/** What the tables of one coordinator share. */
export interface Shared {
  readonly catalog: Catalog;
  readonly byDefault: boolean;
  readonly agenda: Agenda;
  readonly pace: Pace;
  readonly ifOwner: IfOwner;
}

/** The upkeep of one table in memory: it compacts as files gather, asks for visits, and does their work. */
export class TableUpkeep implements Extension {
  readonly size: TableSize;
  readonly #table: OpenTable;
  readonly #shared: Shared;
  readonly #compactor: Compactor;
  /** Between visits, a coordinator that only reads the table leaves it alone. */
  #isWriting = false;
  /** When the newest version was made, once that is known. */
  #changedMs: number | undefined;
  #seen: Snapshot;
  #noting: Promise<unknown> | undefined;

  constructor(table: OpenTable, shared: Shared) {
    this.#table = table;
    this.#shared = shared;
    this.#seen = table.head;
    this.size = new TableSize(table);
    this.#compactor = new Compactor(table, shared.pace, shared.ifOwner, shared.catalog.work);
    if (!shared.agenda.has(table.name)) this.#askForVisit();
  }

  get duties(): Duties {
    return dutiesOf(this.#table.entry, this.#table.head, this.#shared.byDefault);
  }

  /** After a visit that took so long: how long the next must wait, and how long it can. */
  pauseAfter(workedMs: number): { restMs: number; waitMs: number } {
    return { restMs: restMs(workedMs, this.#retentionMs), waitMs: waitMs(this.#idleMs, this.#retentionMs) };
  }

  async ready(): Promise<void> {
    this.#isWriting = true;
  }

  observe(advance: Advance): void {
    this.size.count(advance);
    this.#compactor.count(advance);
    if (advance.steps?.length !== 0) this.#changedMs = this.#table.context.environment.now();
    // On Iceberg a property can change without a version.
    if (advance.snapshot !== this.#seen) this.#askForVisit();
    this.#seen = advance.snapshot;
    this.#compactor.startIfDue(() => this.#isWriting && this.duties.compacts);
  }

  /** Does all that is due. A step that fails does not stop the others. True if it has left files for another visit. */
  async visit(signal: AbortSignal): Promise<boolean> {
    const table = this.#table;
    const { sequencer } = table;
    const { catalog } = this.#shared;
    if (this.#changedMs === undefined) {
      for await (const { timestampMs } of table.log.history(table.head)) {
        this.#changedMs ??= Math.min(timestampMs, table.context.environment.now());
        break;
      }
    }
    let hasMore = false;
    const steps = [
      async () => {
        const occasion = isQuiet(this.#idleMs, this.#retentionMs) ? "quiet" : "busy";
        if (this.duties.compacts) await this.#compactor.pass(occasion, signal);
      },
      async () => {
        if (table.head.isMetadataScattered?.())
          await run(newJob(table, signal), announcement({ members: [{ operation: "optimize" }] }));
        await sequencer.maintain();
      },
      async () => {
        if (this.#retentionMs === Infinity) return;
        const request = create(VacuumRequestSchema, { table: table.name });
        const work = { table: table.name, operation: UPKEEP };
        const { filesLeft } = await catalog.work.during(work, (report) =>
          vacuum(catalog, table, request, { signal, report }),
        );
        hasMore = filesLeft > 0n;
      },
      () => table.ledger.tidy(),
    ];
    const errors: unknown[] = [];
    for (const step of steps) {
      signal.throwIfAborted();
      if (this.duties.isVisited) await step().catch((error: unknown) => errors.push(error));
    }
    if (errors.length > 0) throw errors[0];
    return hasMore;
  }

  async close(): Promise<void> {
    if (await this.#compactor.close()) this.#askForVisit(0);
    await this.#noting;
  }

  get #idleMs(): number {
    return this.#table.context.environment.now() - (this.#changedMs ?? 0);
  }

  /** Without end if the table forbids deleting, or says something that cannot be read. */
  get #retentionMs(): number {
    try {
      return this.#table.log.retention.durationMs(this.#table.head);
    } catch (error) {
      if (hasReason(error, "UNSUPPORTED_FEATURE")) return Infinity;
      throw error;
    }
  }

  #askForVisit(withinMs = Infinity): void {
    if (!this.duties.isVisited) return;
    const { name, context } = this.#table;
    const { agenda } = this.#shared;
    const delayMs = Math.min(
      withinMs,
      periodMs(this.#retentionMs),
      agenda.has(name) ? Infinity : FIRST_VISIT_MS,
    );
    const noting = agenda.bringForward(name, context.environment.now() + delayMs);
    if (!noting) return;
    const noted = noting.catch((error: unknown) =>
      context.logger.warn({ err: error, table: name }, "the table's next upkeep could not be noted"),
    );
    this.#noting = Promise.all([this.#noting, noted]).then(() => {});
  }
}

export function upkeepOf({ sequencer }: OpenTable): TableUpkeep | undefined {
  return sequencer.extensions.find((extension) => extension instanceof TableUpkeep);
}
