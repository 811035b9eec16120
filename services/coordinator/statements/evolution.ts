import { LakegateError } from "../../../lib/errors.ts";
import type { Alteration } from "../../../lib/table/alteration.ts";
import type { CommitMember } from "../../../lib/table/commit-record.ts";
import { type DataType, type Field, findField } from "../../../lib/table/schema.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import { announce } from "../commit/announce.ts";
import { assertAllowed } from "../commit/commit.ts";
import { describeRows, type RawRows } from "../commit/input.ts";
import type { Job } from "../commit/transaction.ts";
import { withoutPreparedEpochs } from "../writers/protection.ts";
import { assignByName } from "./assignments.ts";

/** Rows whose new columns the table is to gain. */
export interface Evolution {
  readonly raw: RawRows;
  /** Whether the statement stores this column of the rows. */
  stores(column: string): boolean;
}

/** Adds the columns and struct members that the rows have and the table lacks, in a version of its own. */
export async function evolveSchema(
  job: Job,
  { raw, stores }: Evolution,
  { writer, principal }: CommitMember,
  hasReadVersion: boolean,
): Promise<void> {
  const { table, signal } = job;
  const newest = await table.sequencer.newest();
  assertAllowed(newest, false);
  const source = (await describeRows(job, raw, newest.layout.fields)).fields.filter(({ name }) =>
    stores(name),
  );
  const alterationsAt = ({ layout }: Snapshot): Alteration[] => additions(source, layout.fields, []);
  if (alterationsAt(newest).length === 0) return;
  if (hasReadVersion) {
    throw new LakegateError(
      "BAD_REQUEST",
      "a statement with a read version cannot add columns; alter the table first",
    );
  }
  // Rows that would be refused anyway should not leave columns behind.
  assignByName(
    source.filter(({ type }) => type.kind !== "struct"),
    newest.layout.fields,
  );
  const members = [{ operation: "alter", writer, principal }];
  await withoutPreparedEpochs(table, "schema evolution", () =>
    announce(
      table,
      { operation: "alter", members, amend: (head) => ({ alterations: alterationsAt(head) }) },
      signal,
    ),
  );
}

function additions(
  source: readonly Field[],
  target: readonly Field[],
  parent: readonly string[],
): Alteration[] {
  return source.flatMap((field): Alteration[] => {
    const known = findField(target, field.name);
    if (!known) return [{ kind: "add-column", parent, field: storable(field) }];
    if (field.type.kind !== "struct" || known.type.kind !== "struct") return [];
    return additions(field.type.fields, known.type.fields, [...parent, known.name]);
  });
}

/** Data frames hold timestamps in nanoseconds, which few tables can. */
function storable(field: Field): Field {
  const { type } = field;
  const as = (stored: DataType): Field => ({ ...field, type: stored });
  switch (type.kind) {
    case "timestamp_ns":
      return as({ kind: "timestamp" });
    case "timestamp_ntz_ns":
      return as({ kind: "timestamp_ntz" });
    case "struct":
      return as({ ...type, fields: type.fields.map(storable) });
    case "array":
      return as({ ...type, element: storable(type.element) });
    case "map":
      return as({ ...type, key: storable(type.key), value: storable(type.value) });
    case "void":
      throw new LakegateError(
        "SCHEMA_MISMATCH",
        `the new column ${field.name} has no type: it holds only NULL`,
      );
    default:
      return field;
  }
}
