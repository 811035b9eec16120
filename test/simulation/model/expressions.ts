import type { Expression } from "../../../lib/expression/tree.ts";
import type { KeySet, Read } from "../../../lib/tasks/rows.ts";
import type { Assignment } from "../../../lib/tasks/statement.ts";
import type { Column, Row } from "../checker/rows.ts";
import { unpack } from "./parts.ts";

type Value = number | boolean | string | null;

const COMPARISONS: Record<string, (left: number, right: number) => boolean> = {
  "=": (left, right) => left === right,
  "<>": (left, right) => left !== right,
  "<": (left, right) => left < right,
  "<=": (left, right) => left <= right,
  ">": (left, right) => left > right,
  ">=": (left, right) => left >= right,
};

/** SQL's three-valued logic over whole numbers: as much of the expression language as the workload speaks. */
export function compute(node: Expression, target?: Row, source?: Row): Value {
  const of = (operand: Expression) => compute(operand, target, source);
  switch (node.kind) {
    case "literal":
      return typeof node.value === "bigint" ? Number(node.value) : (node.value as Value);
    case "column":
      return (node.side === "target" ? target : source)?.[node.path[0].name as Column] ?? null;
    case "cast":
      return of(node.operand);
    case "is null":
      return of(node.operand) === null;
    case "not":
      return strictly([of(node.operand)], (value) => !value);
    case "in":
      return strictly([of(node.operand)], (value) => node.values.includes(BigInt(value)));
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

export function assigned(set: readonly Assignment[], target?: Row, source?: Row): Row {
  const values = set.map(({ column, value }) => [column[0].name, compute(value, target, source)]);
  const { id = null, p = null, v = null } = { ...target, ...Object.fromEntries(values) };
  return { id, p, v };
}

export function keysMatch({ keys, nullsMatch }: KeySet, target: Row, source: Row): boolean {
  return keys.every(({ column, value }) => {
    const own = target[column[0].name as Column];
    return own === compute(value, undefined, source) && (own !== null || nullsMatch);
  });
}

export function isRead(read: Read, row: Row): boolean {
  if (read.kind === "predicate") return compute(read.cover, row) === true;
  return unpack(read.rows).some((source) => keysMatch(read, row, source));
}
