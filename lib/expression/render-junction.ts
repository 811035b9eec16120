import { bind } from "../duckdb/functions.ts";
import { operandsOf } from "./inspect.ts";
import type { Expression } from "./tree.ts";

type Junction = Expression & { readonly kind: "and" | "or" };

/** DuckDB's filter optimizer takes quadratic time over a chain, so a longer one is hidden from it. */
const MAX_VISIBLE_OPERANDS = 64;
const FALLIBLE_KINDS = new Set(["arithmetic", "negate", "cast", "call"]);

/** `guarded` is fallible too, and holds a junction whose SQL repeats some operands. */
type Risk = "none" | "fallible" | "guarded";

const risks = new WeakMap<Expression, Risk>();

/**
 * SQL for AND or OR. DuckDB may evaluate every operand for every row, which would make
 * `n <> 0 AND 10 / n > 1` fail. So an operand that can fail runs only for rows that are still undecided.
 */
export function renderJunction(node: Junction, sql: (node: Expression) => string): string {
  const keyword = ` ${node.kind.toUpperCase()} `;
  const safe = node.operands.filter((operand) => riskOf(operand) === "none").map(sql);
  const risky = node.operands.filter((operand) => riskOf(operand) !== "none");
  if (risky.length === 0) return join(safe, keyword);
  const parts = risky.map(sql);
  // Guards are written twice, so one that has guards of its own is none: the SQL would double at each level.
  const firstGuarded = risky.findIndex((operand) => riskOf(operand) === "guarded");
  // With none of those, the index is -1, and every operand but the last is a guard.
  const guards = [...(safe.length > 0 ? [join(safe, keyword)] : []), ...parts.slice(0, firstGuarded)];
  if (guards.length === 0) return join(parts, keyword);
  const [test, verdict] = node.kind === "and" ? ["WHEN NOT", "false"] : ["WHEN", "true"];
  const exits = guards.map((guard) => `${test} ${guard} THEN ${verdict}`).join(" ");
  return join([...safe, `CASE ${exits} ELSE ${join(parts, keyword)} END`], keyword);
}

function join(parts: readonly string[], keyword: string): string {
  if (parts.length <= MAX_VISIBLE_OPERANDS) return `(${parts.join(keyword)})`;
  const groups = Array.from({ length: Math.ceil(parts.length / MAX_VISIBLE_OPERANDS) }, (_, index) => {
    const group = parts.slice(index * MAX_VISIBLE_OPERANDS, (index + 1) * MAX_VISIBLE_OPERANDS);
    return bind({ v: group.join(keyword) }, "v");
  });
  return join(groups, keyword);
}

function riskOf(node: Expression): Risk {
  if (node.kind === "literal" || node.kind === "column") return "none";
  const known = risks.get(node);
  if (known) return known;
  const inner = operandsOf(node).map(riskOf);
  const holdsFallible = inner.includes("fallible");
  const isGuarded =
    inner.includes("guarded") || (holdsFallible && (node.kind === "and" || node.kind === "or"));
  const risk = isGuarded ? "guarded" : holdsFallible || FALLIBLE_KINDS.has(node.kind) ? "fallible" : "none";
  risks.set(node, risk);
  return risk;
}
