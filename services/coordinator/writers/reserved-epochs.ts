import { sleep } from "../../../lib/environment.ts";
import { mayMatch } from "../../../lib/expression/prune.ts";
import { asDataFile, type DataFile } from "../../../lib/table/file.ts";
import { Litter } from "../commit/litter.ts";
import type { Reservation, Scope } from "../commit/reservations.ts";
import { ownFiles, type Transaction } from "../commit/transaction.ts";
import type { OpenTable } from "../tables/open-table.ts";
import { definitionOf, takenPaths } from "./content.ts";
import type { Epoch, WriterRecord } from "./record.ts";
import { loadFile } from "./stored-file.ts";
import { loadReads } from "./stored-reads.ts";
import type { Writer } from "./writer.ts";

const POLL_MS = 25;
/** How often the record of a reserved epoch is read, since another coordinator may commit or abort it. */
const RECHECK_MS = 1_000;

/** One epoch's reservation, from its first try to prepare until it commits, is aborted or runs out of time. */
export class EpochReservation {
  reservation: Reservation | undefined;
  /** What its commit will add or take rows from. */
  files: readonly DataFile[] = [];
  /** Set once a record names the epoch. */
  owner: { readonly writer: string; readonly id: string } | undefined;
}

/** The reservations of a table's epochs, in the order of their rank. */
export class ReservedEpochs {
  readonly #table: OpenTable;
  #held: EpochReservation[] = [];

  constructor(table: OpenTable) {
    this.#table = table;
  }

  of(id: string): Reservation | undefined {
    return this.#held.find(({ owner }) => owner?.id === id)?.reservation;
  }

  /**
   * Reserves what the transaction read, for `durationMs` from when it returns. An earlier reservation outranks
   * this one, so it first waits for the epochs that hold one and whose commit may disturb it.
   */
  async reserve(
    own: EpochReservation,
    transaction: Transaction,
    durationMs: number,
    signal: AbortSignal,
  ): Promise<void> {
    const { sequencer, context } = this.#table;
    const { intent, isolation } = transaction;
    const paths = new Set(ownFiles(intent).map(({ path }) => path));
    const scope = { paths, reads: isolation === "snapshot" ? [] : transaction.reads };
    const disturbs = (file: DataFile): boolean =>
      paths.has(file.path) || scope.reads.some(({ cover }) => mayMatch(cover, file, "statistics"));
    own.files = [...intent.added.map(asDataFile), ...ownFiles(intent)];
    do {
      if (!own.reservation?.isHeld) await this.#acquire(own, scope, durationMs, signal);
      const ahead = this.#held.slice(0, this.#held.indexOf(own)).filter(({ files }) => files.some(disturbs));
      while (ahead.some(({ reservation }) => reservation?.isHeld)) {
        signal.throwIfAborted();
        await sleep(context.environment, POLL_MS);
      }
      own.reservation?.extend(scope, durationMs);
    } while (!own.reservation?.isHeld);
    // A version that was on its way out before the reservation may still change what it covers.
    await sequencer.currentRound();
  }

  /** Takes up the rest of a reservation that another process granted. It must not wait for the sequencer. */
  async resume(writer: Writer, { id, reservedUntilMs = 0 }: Epoch): Promise<void> {
    const table = this.#table;
    const { context, head } = table;
    if (reservedUntilMs <= context.environment.now()) return;
    const content = await writer.store.readEpoch(id);
    if (!content?.transaction || content.definition !== definitionOf(head)) return;
    const { transaction } = content;
    const { signal } = new AbortController();
    const added = content.added.map((file) => loadFile(file, head.layout.spec));
    const reads = await new Litter(context, table.location).after((litter) =>
      loadReads({ table, signal, litter }, head, transaction.reads, added),
    );
    const paths = takenPaths(transaction);
    const own = new EpochReservation();
    own.files = [...added.map(asDataFile), ...paths.flatMap((path) => head.files.get(path) ?? [])];
    const remainingMs = Math.max(reservedUntilMs - context.environment.now(), 0);
    const scope = { paths, reads: transaction.isolation === "snapshot" ? [] : reads };
    await this.#acquire(own, { paths: [], reads: [] }, remainingMs, signal);
    own.reservation?.extend(scope, remainingMs);
    this.assign(own, writer, id);
  }

  /** From now on the reservation ends with the epoch. */
  assign(own: EpochReservation, writer: Writer, id: string): void {
    own.owner = { writer: writer.name, id };
    if (writer.chain.known) this.releaseEnded(writer.chain.known);
    const recheck = (): void => {
      if (!own.reservation?.isHeld) return;
      this.#table.context.environment.after(RECHECK_MS, () => {
        if (own.reservation?.isHeld) void writer.read().then(recheck, recheck);
      });
    };
    recheck();
  }

  releaseEnded({ name, prepared }: WriterRecord): void {
    for (const { owner, reservation } of this.#held) {
      if (owner?.writer === name && !prepared.some(({ id }) => id === owner.id)) reservation?.release();
    }
    this.#held = this.#held.filter(({ reservation }) => reservation?.isHeld);
  }

  async #acquire(
    own: EpochReservation,
    scope: Scope,
    durationMs: number,
    signal: AbortSignal,
  ): Promise<void> {
    own.reservation = await this.#table.sequencer.reservations.acquire(scope, durationMs, signal);
    this.#held = [...this.#held.filter((each) => each !== own && each.reservation?.isHeld), own];
  }
}
