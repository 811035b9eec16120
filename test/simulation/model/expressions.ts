import { LakegateError } from "../../../lib/errors.ts";
import type { Expression } from "../../../lib/expression/tree.ts";
import type { ColumnPath } from "../../../lib/table/schema.ts";
import type { KeySet, Read, RowCheck } from "../../../lib/tasks/rows.ts";
import type { Assignment } from "../../../lib/tasks/statement.ts";
import { keyOf, type Row, type Scalar, type Struct } from "../checker/rows.ts";
import { unpack } from "./parts.ts";

type Value = Scalar | Struct | boolean;

const COMPARISONS: Record<string, (left: number, right: number) => boolean> = {
  "=": (left, right) => left === right,
  "<>": (left, right) => left !== right,
  "<": (left, right) => left < right,
  "<=": (left, right) => left <= right,
  ">": (left, right) => left > right,
  ">=": (left, right) => left >= right,
};

/** SQL's three-valued logic over whole numbers and text: as much of the expression language as the workload speaks. */
export function compute(node: Expression, target?: Row, source?: Row): Value {
  const of = (operand: Expression) => compute(operand, target, source);
  switch (node.kind) {
    case "literal":
      return typeof node.value === "bigint" ? Number(node.value) : (node.value as Value);
    case "column":
      return valueIn(node.side === "target" ? target : source, node.path);
    case "cast":
      return of(node.operand);
    case "is null":
      return of(node.operand) === null;
    case "not":
      return strictly([of(node.operand)], (value) => !value);
    case "in":
      return strictly([of(node.operand)], (value) =>
        node.values.includes(typeof value === "number" ? BigInt(value) : value),
      );
    case "like":
      // The workload's only wildcard is a last `%`.
      return strictly([of(node.operand)], (text) =>
        String(text).startsWith(String(of(node.pattern)).slice(0, -1)),
      );
    case "compare":
      return strictly([of(node.left), of(node.right)], COMPARISONS[node.operator]);
    case "and":
    case "or": {
      const [values, deciding] = [node.operands.map(of), node.kind === "or"];
      return values.includes(deciding) ? deciding : values.includes(null) ? null : !deciding;
    }
    default:
      if (node.kind === "arithmetic" && node.operator === "+")
        return strictly([of(node.left), of(node.right)], (left, right) => left + right);
      throw new Error(`the model rewriter cannot compute a node of the kind ${node.kind}`);
  }
}

function strictly(values: Value[], apply: (...values: number[]) => Value): Value {
  return values.includes(null) ? null : apply(...(values as number[]));
}

export function valueIn(row: Row | undefined, [column, member]: ColumnPath): Scalar | Struct {
  const value = row?.[column.name as keyof Row] ?? null;
  return member ? ((value as Struct | null)?.[member.name as keyof Struct] ?? null) : value;
}

export function assigned(set: readonly Assignment[], target?: Row, source?: Row): Row {
  const { id, p, s, n, v, w, u, x, y } = target ?? ({} as Row);
  const row: Record<string, unknown> = { id, p, s, n, v, w, u, x, y };
  for (const {
    column: [{ name }, member],
    value,
  } of set) {
    const computed = compute(value, target, source);
    row[name] = member ? { a: null, b: null, ...(row[name] as object), [member.name]: computed } : computed;
  }
  return row as unknown as Row;
}

export function violationOf(checks: readonly RowCheck[], rows: readonly Row[]): LakegateError | undefined {
  for (const { condition, description } of checks) {
    const row = rows.find((each) => compute(condition, each) !== true);
    if (row)
      return new LakegateError("CONSTRAINT_VIOLATED", `${description} fails for the row ${keyOf(row)}`);
  }
  return undefined;
}

export function checked(checks: readonly RowCheck[], rows: readonly Row[]): readonly Row[] {
  const violation = violationOf(checks, rows);
  if (violation) throw violation;
  return rows;
}

export function keysMatch({ keys, nullsMatch }: KeySet, target: Row, source: Row): boolean {
  return keys.every(({ column, value }) => {
    const own = valueIn(target, column);
    return own === compute(value, undefined, source) && (own !== null || nullsMatch);
  });
}

export function readBy(read: Read): (row: Row) => boolean {
  if (read.kind === "predicate") return (row) => compute(read.cover, row) === true;
  const sources = unpack(read.rows);
  return (row) => sources.some((source) => keysMatch(read, row, source));
}
