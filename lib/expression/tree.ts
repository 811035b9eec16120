import type { Transform } from "../table/partition.ts";
import type { ColumnPath, DataType } from "../table/schema.ts";
import type { Value } from "../table/value.ts";

export type Comparison = "=" | "<>" | "<" | "<=" | ">" | ">=" | "is distinct from" | "is not distinct from";
export type Arithmetic = "+" | "-" | "*" | "/" | "%";

/** Which row a column belongs to. Only a merge has a source. */
export type Side = "target" | "source";

type Node =
  | { readonly kind: "literal"; readonly value: Value }
  | { readonly kind: "column"; readonly side: Side; readonly path: ColumnPath }
  | { readonly kind: "and" | "or"; readonly operands: readonly Expression[] }
  | { readonly kind: "not" | "is null" | "negate" | "cast"; readonly operand: Expression }
  | {
      readonly kind: "compare";
      readonly operator: Comparison;
      readonly left: Expression;
      readonly right: Expression;
    }
  | {
      readonly kind: "arithmetic";
      readonly operator: Arithmetic;
      readonly left: Expression;
      readonly right: Expression;
    }
  /** `values` have the operand's type. */
  | { readonly kind: "in"; readonly operand: Expression; readonly values: readonly Value[] }
  | {
      readonly kind: "like";
      readonly operand: Expression;
      readonly pattern: Expression;
      readonly escape: string;
    }
  | {
      readonly kind: "case";
      readonly branches: readonly { readonly when: Expression; readonly result: Expression }[];
      readonly otherwise: Expression;
    }
  | { readonly kind: "call"; readonly name: string; readonly operands: readonly Expression[] }
  /** A partition transform. Lakegate builds these; callers cannot write them. */
  | { readonly kind: "transform"; readonly transform: Transform; readonly operand: Expression };

/**
 * A checked expression: names are resolved and every conversion is an explicit `cast`, so both sides of a
 * comparison have one type. Plain data, so a task can carry it.
 */
export type Expression = Node & { readonly type: DataType };

/** A call's arguments, once their number is checked against its signature. */
export type Operands = readonly [Expression, Expression, Expression, ...Expression[]];
