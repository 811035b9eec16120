import { bind, fail } from "../duckdb/functions.ts";
import { sqlIdentifier, sqlString } from "../duckdb/sql.ts";
import { sqlType } from "../duckdb/types.ts";
import { childrenOf, type DataType, isFloating } from "../table/schema.ts";
import { toVariant, variantCall, variantGet, variantJson } from "../variant/sql.ts";
import type { Expression } from "./tree.ts";
import { isBytes, isInteger } from "./types.ts";
import { pathOf } from "./variants.ts";

type Call = Extract<Expression, { kind: "call" }>;

/** SQL for a checked call, from its operands' SQL. */
export function renderCall(node: Call, operands: readonly string[]): string {
  return `CAST(${callOf(node, operands)} AS ${sqlType(node.type)})`;
}

function callOf(node: Call, operands: readonly string[]): string {
  const [first = "", second = "", third = "2147483647"] = operands;
  const firstType = node.operands[0]?.type ?? node.type;
  const everyOther = (offset: number): string[] => operands.filter((_, index) => index % 2 === offset);
  switch (node.name) {
    // Lakegate builds this one; callers cannot write it.
    case "try_cast":
      return `TRY_CAST(${first} AS ${sqlType(node.type)})`;
    case "ln":
      return bind({ v: first }, "CASE WHEN v > 0 THEN ln(v) END");
    case "sign":
      return bind({ v: first }, "CASE WHEN isnan(v) OR v = 0 THEN v ELSE sign(v) END");
    case "isnan":
      return `coalesce(isnan(${first}), false)`;
    case "round":
      return round(node, first);
    case "length":
      return `${isBytes(firstType) ? "octet_length" : "length"}(${first})`;
    case "trim":
    case "ltrim":
    case "rtrim":
      return `${node.name}(${first}, ' ')`;
    case "left":
    case "right":
      return `${node.name}(${first}, ${atLeastZero(second)})`;
    case "substring":
      return substring(first, second, third);
    case "concat":
      return concat(operands);
    case "concat_ws": {
      const parts = operands.map((part, at) =>
        node.operands[at]?.type.kind === "array" ? `list_aggregate(${part}, 'string_agg', ${first})` : part,
      );
      // DuckDB needs at least one part, and skips a NULL.
      return `concat_ws(${parts.join(", ")}, NULL)`;
    }
    case "lpad":
    case "rpad":
      return bind(
        { t: first, n: atLeastZero(second), p: third },
        `CASE WHEN p = '' THEN left(t, n) ELSE ${node.name}(t, n, p) END`,
      );
    case "split_part":
      return splitPart(first, second, third);
    case "sha2":
      return `sha256(${first})`;
    case "unhex":
      return bind({ v: first }, "CASE WHEN regexp_full_match(v, '[0-9a-fA-F]*') THEN unhex(v) END");
    case "dayofweek":
      return `dayofweek(${first}) + 1`;
    case "add_months":
      return `${first} + to_months(${second})`;
    case "startswith":
      return `starts_with(${first}, ${second})`;
    case "endswith":
      return `ends_with(${first}, ${second})`;
    case "date_add":
    case "date_sub":
      return bind({ d: first, n: second }, `d ${node.name === "date_add" ? "+" : "-"} n`);
    case "datediff":
      return `${first} - ${second}`;
    case "size":
      return `${firstType.kind === "map" ? "cardinality" : "len"}(${first})`;
    case "array_contains":
      return bind(
        { items: first, v: second },
        "CASE WHEN list_contains(items, v) THEN true WHEN v IS NOT NULL AND list_count(items) = len(items) THEN false END",
      );
    case "member":
      return member(
        first,
        firstType,
        node.operands[1]?.kind === "literal" ? String(node.operands[1].value) : "",
      );
    case "subscript":
    case "get":
    case "element_at":
    case "try_element_at":
      return firstType.kind === "map"
        ? `map_extract_value(${first}, ${second})`
        : element(node.name, first, second);
    case "map_contains_key":
      return `map_contains(${first}, ${second})`;
    case "array":
      return `[${operands.join(", ")}]`;
    case "map":
      return `map([${everyOther(0).join(", ")}], [${everyOther(1).join(", ")}])`;
    case "named_struct": {
      const values = everyOther(1);
      const members = childrenOf(node.type).map(({ name }, at) => `${sqlIdentifier(name)} := ${values[at]}`);
      return `struct_pack(${members.join(", ")})`;
    }
    case "parse_json":
      return variantCall("parsed", first, { reason: "BAD_EXPRESSION" });
    case "try_parse_json":
      return variantCall("parsed", first, {});
    case "variant_get":
    case "try_variant_get":
      return variantGet(first, pathOf(node), node.type, node.name === "variant_get");
    case "is_variant_null":
      return `coalesce(struct_extract(${first}, 'value')[1:1] = '\\x00'::BLOB, false)`;
    case "to_json":
      return variantJson(first, "spark");
    case "to_variant_object":
      return toVariant(first, firstType);
    default:
      // The rest mean the same in DuckDB.
      return `${node.name}(${operands.join(", ")})`;
  }
}

function member(value: string, type: DataType, name: string): string {
  if (type.kind !== "array") return `struct_extract(${value}, ${sqlString(name)})`;
  return `list_transform(${value}, lambda item: ${member("item", type.element.type, name)})`;
}

/** `element_at` and its like count from 1, or from the end; the others from 0. */
function element(name: string, list: string, position: string): string {
  const isFromOne = name.endsWith("element_at");
  const outside =
    name === "get" || name === "try_element_at"
      ? "NULL"
      : fail("a position is outside its array; get and try_element_at give NULL instead");
  const cases = isFromOne
    ? `WHEN p = 0 THEN ${fail(`${name} counts from 1`)} WHEN p BETWEEN -len(items) AND len(items) THEN items[p]`
    : "WHEN p >= 0 AND p < len(items) THEN items[p + 1]";
  return bind(
    { items: list, p: position },
    `CASE WHEN items IS NULL OR p IS NULL THEN NULL ${cases} ELSE ${outside} END`,
  );
}

function atLeastZero(count: string): string {
  return bind({ n: count }, "CASE WHEN n < 0 THEN 0 ELSE n END");
}

/** Position 0 means 1, and a negative one counts from the end, even to before the start. */
function substring(text: string, position: string, count: string): string {
  const start = "CASE WHEN p > 0 THEN p - 1 WHEN p < 0 THEN length(t) + p WHEN p = 0 THEN 0 END";
  const cut = bind({ s: start }, `substring(left(t, ${atLeastZero("s + c")}), ${atLeastZero("s")} + 1)`);
  return bind({ t: text, p: `CAST(${position} AS BIGINT)`, c: count }, cut);
}

/** An empty delimiter splits nothing, and a part that is not there is empty. */
function splitPart(text: string, delimiter: string, position: string): string {
  const part = "coalesce((CASE WHEN d = '' THEN [t] ELSE string_split(t, d) END)[p], '')";
  return bind(
    { t: text, d: delimiter, p: position },
    `CASE WHEN t IS NULL OR d IS NULL OR p IS NULL THEN NULL WHEN p = 0 THEN ${fail("split_part counts from 1")} ELSE ${part} END`,
  );
}

/** Balanced, so that many operands make no deep tree. `||` gives NULL for a NULL, unlike DuckDB's concat. */
function concat(parts: readonly string[]): string {
  const middle = parts.length >> 1;
  return middle === 0
    ? parts.join()
    : `(${concat(parts.slice(0, middle))} || ${concat(parts.slice(middle))})`;
}

/** A floating number rounds as its shortest decimal text would, so 1.005 becomes 1.01. */
function round({ operands: [operand, digits], type }: Call, value: string): string {
  const count = digits?.kind === "literal" ? Number(digits.value) : 0;
  if (isInteger(type)) return `round(CAST(${value} AS HUGEINT), ${count})`;
  if (operand?.type.kind === "decimal")
    return `round(CAST(${value} AS DECIMAL(38,${operand.type.scale})), ${count})`;
  if (!isFloating(type) || count <= 0) return `round(${value}, ${count})`;
  const exact = `CAST(TRY_CAST(CAST(v AS VARCHAR) AS DECIMAL(38,${count})) AS VARCHAR)`;
  return bind({ v: value }, `coalesce(CAST(${exact} AS ${sqlType(type)}), v)`);
}
