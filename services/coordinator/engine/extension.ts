import type { TableChange } from "../../../lib/table/change.ts";
import type { Advance, Step } from "../../../lib/table/format.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { Proposal } from "../rules/proposal.ts";

export interface Repair {
  /** Settles when this try has ended. */
  readonly ended: Promise<void>;
  /** Why the last try failed, while the next has not begun. */
  readonly failure?: Error;
}

/** Ends the locks that transactions across tables leave on a table. */
export interface LockKeeper {
  /** Publishes what has been decided about the head's lock. False if its transaction is known to be undecided. */
  finish(): Promise<boolean>;
  /** Settles once the head's lock has ended, if need be by aborting its transaction. */
  outwait(): Promise<void>;
}

/** A feature that lives as long as a table is in memory, and takes part in its commits. */
export interface Extension {
  /** Runs in the sequencer before each version is put together, so it must be cheap when it has nothing to load. */
  ready?(head: Snapshot): Promise<void>;
  /** Hears of every move of the table's head. Must not throw. */
  observe?(advance: Advance): void;
  /** Hears of each version that this coordinator makes, before its callers do. Must not throw. */
  published?(step: Step, change: TableChange, proposals: readonly Proposal[]): void;
  /** Callers are answered only once this has settled. Must not throw. */
  guarded?(): Promise<void>;
  /** Set while the table lacks acknowledged commits, or may. Other commits wait, and so do reads. */
  readonly repair?: Repair | undefined;
  readonly lockKeeper?: LockKeeper;
  close?(): Promise<void>;
}
