import type { DataFile } from "../table/file.ts";
import { formatTransform, type Transform } from "../table/partition.ts";
import { type ColumnPath, isFloating, leafOf } from "../table/schema.ts";
import type { Scalar } from "../table/value.ts";
import { evaluate, keepsOrder } from "./evaluate.ts";
import { operandsOf } from "./inspect.ts";
import { isQuickToMatch, type LikePattern, likePrefix, matchesLike, readLikePattern } from "./like.ts";
import {
  compareRanges,
  MAY_BE_FALSE,
  MAY_BE_NULL,
  MAY_BE_TRUE,
  type Outcomes,
  outcomes,
  rangeIn,
  rangeStartsWith,
} from "./outcomes.ts";
import { anyValue, columnRange, onlyValue, type Range, soleScalar, soleValue } from "./range.ts";
import type { Expression } from "./tree.ts";

type NodeOf<Kind> = Expression & { readonly kind: Kind };
type Leaf = NodeOf<"column"> | NodeOf<"transform">;

const ANY_OUTCOME = MAY_BE_TRUE | MAY_BE_FALSE | MAY_BE_NULL;
const CONDITIONS = new Set(["and", "or", "not", "is null", "compare", "in", "like"]);
const likePatterns = new WeakMap<Expression, LikePattern | undefined>();

/**
 * False only if no physical row of the file can make the predicate true. `partition` looks at partition
 * values alone, `statistics` at both. Nothing is assumed about a merge's source columns.
 */
export function mayMatch(predicate: Expression, file: DataFile, depth: "partition" | "statistics"): boolean {
  if (depth === "statistics" && file.rowCount === 0) return false;
  return (factsOf(file, depth === "statistics").outcomes(predicate) & MAY_BE_TRUE) !== 0;
}

/** True only if every physical row of the file makes the predicate true. */
export function mustMatch(predicate: Expression, file: DataFile): boolean {
  return factsOf(file, true).outcomes(predicate) === MAY_BE_TRUE;
}

/** A target column, or a partition transform of one: what metadata gives a file a range of. */
export interface Axis {
  readonly node: Leaf;
  readonly path: ColumnPath;
  readonly transform?: Transform | undefined;
}

/** Each use of one in the expression. */
export function axesOf(node: Expression): Axis[] {
  if (node.kind !== "column" && node.kind !== "transform") return operandsOf(node).flatMap(axesOf);
  const [column, transform] = node.kind === "column" ? [node] : [node.operand, node.transform];
  return column.kind === "column" && column.side === "target" ? [{ node, path: column.path, transform }] : [];
}

/** The range that `mayMatch` takes a file to have. Statistics that leave its rows no value at all prove nothing. */
export function rangeAlong({ node, path, transform }: Axis, file: DataFile): Range {
  const range = transform ? factsOf(file, true).range(node) : columnRange(path, file, true);
  return range.hasValues || range.hasNull || range.hasNaN ? range : anyValue(node.type);
}

/** False only if no file whose range along the axis lies within `range` has a row that makes the predicate true. */
export function mayMatchWithin(predicate: Expression, axis: Axis, range: Range): boolean {
  // A file's value for a transform need not follow from its column's range, so neither stands in for the other.
  const facts = new Facts((node) => (isAlong(axis, node) ? range : anyValue(node.type)));
  return (facts.outcomes(predicate) & MAY_BE_TRUE) !== 0;
}

/** False only if no row of any file makes the predicate true. */
export function mayMatchAny(predicate: Expression): boolean {
  return (new Facts((node) => anyValue(node.type)).outcomes(predicate) & MAY_BE_TRUE) !== 0;
}

function isAlong({ path, transform }: Axis, node: Leaf): boolean {
  if (node.kind === "column") return !transform && leafOf(node.path).id === leafOf(path).id;
  return transform !== undefined && isTransformOf(node, leafOf(path).id, transform);
}

function isTransformOf({ operand, transform }: NodeOf<"transform">, id: number, other: Transform): boolean {
  const isOfColumn = operand.kind === "column" && operand.side === "target" && leafOf(operand.path).id === id;
  return isOfColumn && formatTransform(transform, "") === formatTransform(other, "");
}

function factsOf(file: DataFile, usesStatistics: boolean): Facts {
  const byFieldId = new Map<number, Range>();
  return new Facts((node) => {
    if (node.kind === "transform") return partitionRange(node, file);
    const { id } = leafOf(node.path);
    const range = byFieldId.get(id) ?? columnRange(node.path, file, usesStatistics);
    byFieldId.set(id, range);
    return range;
  });
}

/** The file's own value for a transform that it is partitioned by. */
function partitionRange(node: NodeOf<"transform">, { partition }: DataFile): Range | undefined {
  if (node.transform.kind === "void") return onlyValue(null);
  const value =
    partition.values[partition.spec.fields.findIndex((it) => isTransformOf(node, it.sourceId, it.transform))];
  return value === undefined ? undefined : onlyValue(value);
}

/** Evaluates expressions over many rows at once, on ranges in place of values. */
class Facts {
  /** Undefined for a transform whose range follows from its operand's. */
  readonly #known: (node: Leaf) => Range | undefined;

  constructor(known: (node: Leaf) => Range | undefined) {
    this.#known = known;
  }

  outcomes(node: Expression): Outcomes {
    switch (node.kind) {
      case "and":
        return this.#junction(node.operands, MAY_BE_FALSE, MAY_BE_TRUE);
      case "or":
        return this.#junction(node.operands, MAY_BE_TRUE, MAY_BE_FALSE);
      case "not": {
        const inner = this.outcomes(node.operand);
        return outcomes(
          (inner & MAY_BE_FALSE) !== 0,
          (inner & MAY_BE_TRUE) !== 0,
          (inner & MAY_BE_NULL) !== 0,
        );
      }
      case "is null": {
        const { hasNull, hasValues, hasNaN } = this.range(node.operand);
        return outcomes(hasNull, hasValues || hasNaN, false);
      }
      case "compare":
        return compareRanges(this.range(node.left), node.operator, this.range(node.right), node.left.type);
      case "in":
        return rangeIn(this.range(node.operand), node.values, node.operand.type);
      case "like":
        return this.#like(node);
      default: {
        const known = node.kind === "call" ? this.#test(node) : undefined;
        if (known !== undefined) return known;
        const { hasValues, hasNull, min, max } = this.range(node);
        return outcomes(hasValues && max !== false, hasValues && min !== true, hasNull);
      }
    }
  }

  /** One operand with the `deciding` outcome settles a row; otherwise all must have the `neutral` one. */
  #junction(operands: readonly Expression[], deciding: Outcomes, neutral: Outcomes): Outcomes {
    let [inAny, inAll, mayAllBeUndecided] = [0, neutral, true];
    for (const operand of operands) {
      const result = this.outcomes(operand);
      if (result === deciding) return deciding;
      inAny |= result;
      inAll &= result;
      mayAllBeUndecided &&= (result & ~deciding) !== 0;
    }
    return (inAny & deciding) | inAll | (mayAllBeUndecided ? inAny & MAY_BE_NULL : 0);
  }

  #like(node: NodeOf<"like">): Outcomes {
    if (node.pattern.kind !== "literal" || typeof node.pattern.value !== "string") return ANY_OUTCOME;
    if (!likePatterns.has(node)) likePatterns.set(node, readLikePattern(node.pattern.value, node.escape));
    const pattern = likePatterns.get(node);
    if (!pattern) return ANY_OUTCOME;
    const range = this.range(node.operand);
    const text = soleScalar(range);
    if (text !== undefined && isQuickToMatch(text as string, pattern)) {
      const matches = matchesLike(text as string, pattern);
      return outcomes(matches, !matches, range.hasNull);
    }
    const { prefix, isSufficient } = likePrefix(pattern);
    return rangeStartsWith(range, prefix) | (range.hasValues && !isSufficient ? MAY_BE_FALSE : 0);
  }

  #test({ name, operands: [first, second] }: NodeOf<"call">): Outcomes | undefined {
    if (name === "isnan" && first) {
      const { hasNaN, hasValues, hasNull } = this.range(first);
      return outcomes(hasNaN, hasValues || hasNull, false);
    }
    const prefix = name === "startswith" && second?.kind === "literal" ? second.value : undefined;
    return first && typeof prefix === "string" ? rangeStartsWith(this.range(first), prefix) : undefined;
  }

  range(node: Expression): Range {
    if (node.kind === "literal") return onlyValue(node.value);
    if (node.kind === "column") return (node.side === "target" && this.#known(node)) || anyValue(node.type);
    if (CONDITIONS.has(node.kind)) {
      const result = this.outcomes(node);
      const [min, max] = [(result & MAY_BE_FALSE) === 0, (result & MAY_BE_TRUE) !== 0];
      return { hasNull: (result & MAY_BE_NULL) !== 0, hasNaN: false, hasValues: max || !min, min, max };
    }
    if (node.kind === "case") return this.#case(node);
    const own = node.kind === "transform" ? this.#known(node) : undefined;
    if (own) return own;
    const operands = operandsOf(node).map((operand) => this.range(operand));
    if (node.kind !== "call" || node.name !== "coalesce") return derive(node, operands);
    const first = operands.find((operand) => soleValue(operand) !== null) ?? onlyValue(null);
    return first.hasNull ? { ...anyValue(node.type), hasNull: operands.every((it) => it.hasNull) } : first;
  }

  #case(node: NodeOf<"case">): Range {
    for (const { when, result } of node.branches) {
      const taken = this.outcomes(when);
      if (taken & MAY_BE_TRUE) return taken === MAY_BE_TRUE ? this.range(result) : anyValue(node.type);
    }
    return this.range(node.otherwise);
  }
}

/** The range of a function of its operands: exact for single values, by its ends if it keeps order. */
function derive(node: Expression, [first, ...others]: readonly Range[]): Range {
  const unknown = anyValue(node.type);
  const rest = others.map(soleValue);
  const skipsNull =
    node.kind === "call" &&
    ["greatest", "least", "isnan", "is_variant_null", "concat_ws", "array", "map", "named_struct"].includes(
      node.name,
    );
  if (!first || skipsNull) return unknown;
  if (soleValue(first) === null || rest.includes(null)) return onlyValue(null);
  if (rest.includes(undefined)) return unknown;
  const at = (value: Scalar | undefined): Scalar | undefined =>
    value === undefined ? undefined : (evaluate(node, [value, ...(rest as Scalar[])]) ?? undefined);
  const { hasNull, hasNaN, hasValues } = first;
  if (keepsOrder(node)) {
    const isWidening = node.kind === "cast" && isFloating(node.type);
    if (!isWidening && (hasNaN || isFloating(node.type))) return unknown;
    return { hasNull, hasNaN, hasValues, min: at(first.min), max: at(first.max) };
  }
  const value = hasNaN ? undefined : at(soleScalar(first));
  return value === undefined ? unknown : { ...onlyValue(value), hasNull };
}
