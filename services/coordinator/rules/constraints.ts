import { LakegateError } from "../../../lib/errors.ts";
import { column, compare, isNull, not } from "../../../lib/expression/build.ts";
import { operandsOf } from "../../../lib/expression/inspect.ts";
import { parseAssignment, parsePredicate } from "../../../lib/expression/parse.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import { identityFields } from "../../../lib/table/identity.ts";
import type { ColumnPath, Field } from "../../../lib/table/schema.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";
import type { RowCheck } from "../../../lib/tasks/rows.ts";

const FEATURES = { defaultSql: "allowColumnDefaults", generatedSql: "generatedColumns" } as const;

/** What the table asks of every new row, besides NOT NULL. */
export function checksOf({ constraints, layout: { fields } }: Snapshot): RowCheck[] {
  const stated = constraints.map(({ name, sql }) => {
    const condition = understood("checkConstraints", name, sql, () =>
      parsePredicate(sql, { target: fields, dialect: "spark" }),
    );
    const unlessKept = dependsOnZone(condition) ? columnsRead(condition) : undefined;
    return { description: `the constraint ${name} (${sql})`, condition, unlessKept };
  });
  const generated = fields
    .filter(({ generatedSql }) => generatedSql !== undefined)
    .map((field) => {
      const value = storedExpression(field, "generatedSql", fields);
      const condition = compare(column([field]), "is not distinct from", value);
      const description = `the generated column ${field.name} (${field.generatedSql})`;
      return { description, condition, unlessKept: columnsRead(condition) };
    });
  const numbered = identityFields(fields).map((field) => ({
    description: `the identity column ${field.name} (leave it out rather than NULL, to have it generated)`,
    condition: not(isNull(column([field]))),
    unlessKept: [[field]],
  }));
  return [...stated, ...generated, ...numbered];
}

/** Whether Spark's result may vary with its session's time zone, which no table records. Lakegate's is UTC. */
export function dependsOnZone(expression: Expression): boolean {
  return expression.type.kind === "timestamp" || operandsOf(expression).some(dependsOnZone);
}

export function columnsRead(expression: Expression): ColumnPath[] {
  return expression.kind === "column" ? [expression.path] : operandsOf(expression).flatMap(columnsRead);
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
