import type { Label } from "../../../../lib/table/change.ts";
import type { NewFile } from "../../../../lib/table/file.ts";
import type { RowOperation, Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Read } from "../../../../lib/tasks/rows.ts";
import type { RowStatement } from "../../../../lib/tasks/statement.ts";
import type { Job } from "../../engine/table.ts";

/** A statement checked against a table's definition. It holds for every snapshot with that definition. */
export interface Plan {
  readonly label: Label;
  /** Whose write mode and isolation apply. */
  readonly policy: RowOperation;
  readonly reads: readonly Read[];
  /** What it does to stored rows. An append does nothing to them. */
  readonly statement?: RowStatement | undefined;
  /** Its new rows, where they do not depend on the stored ones and so are written once. */
  readonly added: readonly NewFile[];
}

export type Planner = (job: Job, snapshot: Snapshot) => Promise<Plan>;
