import type { FileEdits } from "../../../lib/table/change.ts";
import type { Step } from "../../../lib/table/format.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { NO_COUNTS, type RowCounts } from "../../../lib/tasks/statement.ts";
import type { Tier } from "../rules/conflicts.ts";
import type { Scope } from "../rules/scope.ts";
import { type Transaction, transactionOn } from "../rules/transaction.ts";
import type { Job } from "./table.ts";

/** Something to commit. The engine knows no operation by name. */
export interface Operation {
  /**
   * The snapshot that its caller read. It is then rebased when its files change, and refused on a conflict. Without
   * one it is planned on the newest snapshot, and planned again in either case.
   */
  readonly base?: Snapshot | undefined;
  /** Its plan reads no row, so storage is asked for the newest snapshot only if the plan is refused. */
  readonly isBlind?: boolean;
  /** How often it may be planned. By default, until its caller gives up. */
  readonly maxPlans?: number;
  /** Its files are removed, and its holds released, unless the transaction commits. Undefined if nothing is to do. */
  plan(job: Job, base: Snapshot): Promise<Transaction | undefined> | Transaction | undefined;
  /** For a plan that is row work: the files that it will open. It then waits for its turn with them first. */
  scope?(head: Snapshot): Promise<Need | undefined>;
  /** Whether to plan again after a refusal that would otherwise end it. */
  recovers?(error: unknown): Promise<boolean> | boolean;
  /** Set to stop short of the commit: the transaction is validated and reserved, and then recorded. */
  readonly preparation?: Preparation;
  /** Set for one table's part of a transaction across tables. It has its turn with the files already. */
  readonly joint?: Joint;
}

/** Where a part meets the others. Each call throws if any of them has failed. */
export interface Joint {
  /**
   * Its files are written, and it is valid at `validAt`. Once every table is locked and every part is valid there, it
   * gives the transaction to submit. Undefined if this part must first catch up.
   */
  ready(validAt: Snapshot): Promise<Transaction | undefined>;
  /** Its version is checked and encoded. Settles once the commit of all is decided. */
  decide(transaction: Transaction, edits: FileEdits): Promise<void>;
  /** No part waits while another holds a lock, so this ends the try. The next follows `wait`. */
  yieldTo(wait: () => Promise<void>): never;
}

export interface Preparation {
  readonly durationMs: number;
  /** The last transaction that was planned. */
  prepared(): PreparedWork;
  record(job: Job): Promise<void>;
  /** Hears that the plan has failed. It releases the reservation, unless the plan may have been recorded. */
  abandon(): void;
}

/** What a `prepared` reservation is for. */
export class PreparedWork {
  /** The transaction as it would commit under this definition. */
  readonly load: (job: Job, definition: Snapshot) => Promise<Transaction>;
  /** Once it has been loaded or planned here. Its parts may be gone, but its metadata stands. */
  known: Transaction | undefined;

  constructor(load: PreparedWork["load"]) {
    this.load = load;
  }
}

/** A turn to ask for. With `work`, those who wait for the same files may share it. */
export interface Need extends Scope {
  readonly work?: Combinable | undefined;
}

/** Work that can be done together with more of its kind, in one read of the files and one rewrite. */
export interface Combinable {
  readonly kind: "statement" | "repair" | "identity";
  /** How many can share one transaction. */
  readonly maxSize: number;
  accepts(other: Combinable): boolean;
  /** `party` starts with this one. Storage has confirmed the head since they all came. */
  combine(job: Job, party: readonly Combinable[]): Promise<Combination>;
}

export interface Combination {
  /** For those whose share is part of an outcome. */
  readonly transaction: Transaction | undefined;
  /** One for each of the party: what it hears once that has committed, or whether it goes on with others or alone. */
  readonly shares: readonly (Partial<Outcome> | Error | "again" | "alone")[];
}

export interface Outcome extends RowCounts {
  readonly version: bigint;
  /** Absent if it made no version of its own. */
  readonly step?: Step | undefined;
  /** The request found nothing to commit. */
  readonly isIdle?: boolean;
  /** The format's answer to a commit in its own protocol. */
  readonly state?: object | undefined;
  readonly rebased: boolean;
  /** The files of rows and keys that it brought into the table. */
  readonly newFiles?: readonly string[];
  /** The transaction's added files that the table does not use. */
  readonly unusedFiles: readonly string[];
  readonly rewritten: { readonly files: number; readonly rows: number; readonly bytes: number };
  /** The deepest tier that it took to clear a winner, if it had any. */
  readonly tier?: Tier | undefined;
}

/** The outcome of an operation that made no version. */
export function unchanged(version: bigint): Outcome {
  return {
    version,
    isIdle: true,
    rebased: false,
    unusedFiles: [],
    rewritten: { files: 0, rows: 0, bytes: 0 },
    ...NO_COUNTS,
  };
}

/** A version that edits no file and read no row, and so follows whatever the head is by then. */
export function announcement(given: Partial<Transaction>): Operation {
  return { isBlind: true, plan: (_job, base) => transactionOn(base, given) };
}
