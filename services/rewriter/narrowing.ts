import { sumBy } from "../../lib/collections.ts";
import { referencedFields } from "../../lib/expression/inspect.ts";
import { NO_POSITIONS } from "../../lib/table/positions.ts";
import type { Field } from "../../lib/table/schema.ts";
import type { RowStatement } from "../../lib/tasks/statement.ts";
import type { TaskInput } from "../../lib/tasks/tasks.ts";
import { distinctFields } from "./columns.ts";
import { fieldsRead } from "./read/sieve.ts";
import { bytesOfFields } from "./read/sizes.ts";
import type { Workspace } from "./workspace.ts";

/** Below this, whole rows cost little, and spare the row check of later transactions these files. */
const MIN_BYTES = 16 * 2 ** 20;

/** The columns that the statements' updates set. */
export function updatedFields(statements: readonly RowStatement[]): Field[] {
  const updates = statements.flatMap(({ clauses }) => clauses).filter(({ action }) => action === "update");
  return distinctFields(updates.flatMap(({ set }) => set.flatMap(({ column }) => column.slice(0, 1))));
}

/** The columns that the statements need, if to leave out the others spares most of the reading. */
export async function narrowedFields(
  workspace: Workspace,
  input: TaskInput<"evaluate">,
): Promise<Field[] | undefined> {
  const { layout, files, checks, statements } = input;
  const clauses = statements.flatMap((statement) => statement.clauses);
  if (input.needsWholeRows || clauses.some(({ action }) => action === "insert")) return undefined;
  if (sumBy(files, ({ sizeBytes }) => sizeBytes) < MIN_BYTES) return undefined;
  const expressions = [
    ...checks.map(({ condition }) => condition),
    ...statements.flatMap(({ join }) => join?.condition ?? []),
    ...clauses.flatMap(({ condition, set }) => [condition, ...set.map(({ value }) => value)]),
  ];
  const needed = [
    ...updatedFields(statements),
    ...expressions.flatMap((each) => referencedFields(each, "target")),
    ...checks.flatMap(({ unlessKept = [] }) => unlessKept.flatMap((path) => path.slice(0, 1))),
    ...statements.flatMap(({ source, unlessChanged = [] }) =>
      fieldsRead(source ? [...unlessChanged, { kind: "keys", label: "", ...source }] : unlessChanged),
    ),
  ];
  const ids = new Set(needed.map(({ id }) => id));
  const fields = layout.fields.filter(({ id }) => ids.has(id));
  const file = files.reduce((largest, each) => (each.sizeBytes > largest.sizeBytes ? each : largest));
  const sizes = await bytesOfFields(
    workspace,
    layout,
    { file, keep: "except", positions: NO_POSITIONS },
    fields,
  );
  return fields.length > 0 && 2 * sumBy(sizes, Number) <= file.sizeBytes ? fields : undefined;
}
