import { LakegateError } from "../../../lib/errors.ts";
import { column, compare } from "../../../lib/expression/build.ts";
import { parseAssignment, parsePredicate } from "../../../lib/expression/parse.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import type { Field } from "../../../lib/table/schema.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { RowCheck } from "../../../lib/tasks/rows.ts";

const FEATURES = { defaultSql: "allowColumnDefaults", generatedSql: "generatedColumns" } as const;

/** What the table asks of every new row, besides NOT NULL. */
export function checksOf({ constraints, layout: { fields } }: Snapshot): RowCheck[] {
  const stated = constraints.map(({ name, sql }) => ({
    description: `the constraint ${name} (${sql})`,
    condition: understood("checkConstraints", name, sql, () =>
      parsePredicate(sql, { target: fields, dialect: "spark" }),
    ),
  }));
  const generated = fields
    .filter(({ generatedSql }) => generatedSql !== undefined)
    .map((field) => ({
      description: `the generated column ${field.name} (${field.generatedSql})`,
      condition: compare(
        column([field]),
        "is not distinct from",
        storedExpression(field, "generatedSql", fields),
      ),
    }));
  return [...stated, ...generated];
}

/** A column's default or generating expression, which may read `target`. */
export function storedExpression(
  field: Field,
  which: keyof typeof FEATURES,
  target: readonly Field[],
): Expression {
  const sql = field[which] ?? "NULL";
  return understood(FEATURES[which], field.name, sql, () =>
    parseAssignment(sql, { target, dialect: "spark" }, field.type),
  );
}

/** SQL in the table's metadata that Lakegate cannot evaluate is a feature that it lacks, not the caller's fault. */
function understood(feature: string, name: string, sql: string, parse: () => Expression): Expression {
  try {
    return parse();
  } catch (error) {
    if (!(error instanceof LakegateError)) throw error;
    const detail = `${feature}: ${name} (${sql}) cannot be evaluated: ${error.detail}`;
    throw new LakegateError("UNSUPPORTED_FEATURE", detail, { metadata: { feature } });
  }
}
