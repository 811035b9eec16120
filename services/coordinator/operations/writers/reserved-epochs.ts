import { PreparedWork } from "../../engine/operation.ts";
import type { Reservation } from "../../engine/reservations.ts";
import type { Table } from "../../engine/table.ts";
import { WHOLE_TABLE } from "../../rules/tiers.ts";
import type { EpochContent } from "./content.ts";
import { loadTransaction } from "./epoch-operation.ts";
import type { Epoch, WriterRecord } from "./record.ts";
import type { Writer } from "./writer.ts";

/** How often the record of a reserved epoch is read, since another coordinator may commit or abort it. */
const RECHECK_MS = 1_000;

/** The reservations of a table's prepared epochs. Each ends with its epoch, or when its time runs out. */
export class ReservedEpochs {
  readonly #table: Table;
  readonly #byId = new Map<string, { readonly writer: string; readonly reservation: Reservation }>();

  constructor(table: Table) {
    this.#table = table;
  }

  of(id: string): Reservation | undefined {
    return this.#byId.get(id)?.reservation;
  }

  /** Takes up the rest of a reservation that another process granted. It must not wait for the sequencer. */
  async resume(writer: Writer, { id, reservedUntilMs = 0 }: Epoch): Promise<void> {
    const { context, sequencer } = this.#table;
    const remainingMs = reservedUntilMs - context.environment.now();
    const content = remainingMs > 0 && !this.of(id) ? await writer.store.readEpoch(id) : undefined;
    if (!content?.transaction || this.of(id)) return;
    const reservation = Object.assign(sequencer.reservations.create(), { work: preparedWork(content) });
    // It covers the whole table until the first commit that meets it has loaded the transaction.
    sequencer.reservations.keep(
      reservation,
      "prepared",
      { paths: new Set(), reads: [WHOLE_TABLE] },
      remainingMs,
    );
    this.assign(reservation, writer, id);
  }

  assign(reservation: Reservation, writer: Writer, id: string): void {
    // Its record may have been found before its own Prepare got here.
    const resumed = this.of(id);
    if (resumed && resumed !== reservation) this.#table.sequencer.reservations.release(resumed);
    this.#byId.set(id, { writer: writer.name, reservation });
    if (writer.chain.known) this.releaseEnded(writer.chain.known);
    const recheck = (): void => {
      if (!this.of(id)?.held) return;
      this.#table.context.environment.after(RECHECK_MS, () => {
        if (this.of(id)?.held) void writer.read().then(recheck, recheck);
      });
    };
    recheck();
  }

  releaseEnded({ name, prepared }: WriterRecord): void {
    for (const [id, { writer, reservation }] of this.#byId) {
      if (writer !== name || prepared.some((each) => each.id === id)) continue;
      this.#table.sequencer.reservations.release(reservation);
      this.#byId.delete(id);
    }
  }
}

export function preparedWork(content: EpochContent): PreparedWork {
  return new PreparedWork((job, definition) => loadTransaction(job, content, definition));
}
