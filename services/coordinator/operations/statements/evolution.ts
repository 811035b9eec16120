import { assertWithin, LIMITS } from "../../../../lib/config/limits.ts";
import { hasReason } from "../../../../lib/errors.ts";
import { copiedInto } from "../../../../lib/expression/assignments.ts";
import type { Alteration } from "../../../../lib/table/alteration.ts";
import type { FormatName } from "../../../../lib/table/format.ts";
import type { Field } from "../../../../lib/table/schema.ts";
import { onlyPaths, unite } from "../../../../lib/table/schema-union.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import type { Assignment } from "../../../../lib/tasks/statement.ts";
import type { Job } from "../../engine/table.ts";
import { assertAllowed } from "../../rules/definition.ts";
import { describeRows, type RawRows } from "../input.ts";

/** Rows whose new columns the table is to gain. */
export interface Evolution {
  readonly raw: RawRows;
  /** The change comes with an epoch's commit, which then looks after the other prepared epochs. */
  readonly isDeferred?: boolean;
  /** The columns and struct members that the statement sets. Undefined if it stores all that the rows have. */
  storedPaths(source: readonly Field[], fields: readonly Field[]): string[][] | undefined;
  /** What it would assign on a table with these fields. Throws if it would be refused there. */
  assignments(source: readonly Field[], fields: readonly Field[]): Assignment[];
}

/** What the table's schema needs in order to hold the rows. */
export async function alterationsFor(
  job: Job,
  format: FormatName,
  { raw, storedPaths, assignments }: Evolution,
  base: Snapshot,
): Promise<Alteration[]> {
  assertAllowed(base, false);
  const rows = await describeRows(job, base, raw, []);
  const paths = storedPaths(rows.fields, base.layout.fields);
  const stored = paths ? onlyPaths(rows.fields, paths) : rows.fields;
  const tooNarrow = new Set<string>();
  for (;;) {
    const union = unite(format, base, stored, tooNarrow);
    const { fields, widenable } = union;
    assertWithin(union.alterations.length, LIMITS.alterations, "new or wider columns");
    const alterations = union.alterations.map((each) =>
      each.kind === "add-column" ? { ...each, seed: job.table.context.environment.uuid() } : each,
    );
    if (widenable.size === 0) return alterations;
    const set = assignments(rows.fields, fields);
    // An expression may round on purpose, so only values that are stored as they come must fit.
    const exact = paths ? onlyPaths(fields, copiedInto(widenable, set)) : fields;
    if (exact.length === 0) return alterations;
    try {
      await describeRows(job, base, raw, exact);
      return alterations;
    } catch (error) {
      // A type is widened only for a value that needs it: data frames hold every integer in 64 bits.
      const column = hasReason(error, "SCHEMA_MISMATCH") ? error.metadata.column : undefined;
      if (column === undefined || !widenable.has(column)) throw error;
      tooNarrow.add(column);
    }
  }
}
