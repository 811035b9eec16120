import type { Advance } from "../../../lib/table/format.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { Proposal } from "../commit/proposal.ts";

/** A feature that lives as long as a table is in memory, and takes part in its commits. */
export interface Extension {
  /** Runs in the sequencer before each version is put together, so it must be cheap when it has nothing to load. */
  ready?(head: Snapshot): Promise<void>;
  /** Why the proposal must not be published. Asked after `ready`, with no other commit in between. */
  obstacleTo?(proposal: Proposal): Error | undefined;
  /** Hears of every move of the table's head. Must not throw. */
  observe?(advance: Advance): void;
  close?(): Promise<void>;
}
