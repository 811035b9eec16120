import type { ColumnStatistics } from "../../table/file.ts";
import {
  type ColumnPath,
  isPrimitive,
  leafOf,
  type PrimitiveType,
  physicalName,
} from "../../table/schema.ts";
import type { Scalar } from "../../table/value.ts";
import { parseScalar } from "../../table/value-text.ts";
import type { Add } from "../log/actions.ts";
import { quoteNumbers } from "../log/exact-json.ts";
import type { Rules } from "../snapshot/rules.ts";
import { above, prefixOf } from "./string-bounds.ts";

type Tree = Readonly<Record<string, unknown>>;
type Side = "min" | "max";

const LEADING_COUNT = /^\{\s*"numRecords"\s*:\s*(\d+)\s*[,}]/;
const MILLISECOND_TICKS = 1000n;
const MINUTE_TICKS = 60_000_000n;
/** Writers cut strings here unless told otherwise, and a file may be older than the property that tells them. */
const USUAL_STRING_PREFIX_LENGTH = 32;
/** A double prints with at most this many digits, and a few roundings leave it this many true bits. */
const DOUBLE_DIGITS = 17;
const DOUBLE_TRUE_BITS = 49n;

export function rowCountOf(stats: string | undefined): number | undefined {
  if (stats === undefined) return undefined;
  return countOf(LEADING_COUNT.exec(stats)?.[1] ?? treeOf(stats).numRecords);
}

export function readStatistics(add: Add, column: ColumnPath, rules: Rules): ColumnStatistics | undefined {
  const { id, type } = leafOf(column);
  if (add.stats === undefined || !isPrimitive(type)) return undefined;
  const tree = treeOf(add.stats);
  const isWide = tree.tightBounds === false;
  // Tight statistics beside a vector describe only the rows that it leaves.
  if (add.deletionVector && !isWide) return undefined;

  const texts = { min: find(tree.minValues, column), max: find(tree.maxValues, column) };
  const wasWidened = rules.wasWidened(id);
  const [min, max] = (["min", "max"] as const).map((side) => {
    const text = texts[side];
    return text === undefined ? undefined : parseBound(text, type, side, { rules, wasWidened });
  });
  const nulls = countOf(find(tree.nullCount, column));
  const nullCount = !isWide || nulls === 0 || nulls === countOf(tree.numRecords) ? nulls : undefined;
  // A writer that let NaN into one bound may have compared it into the other.
  return Number.isNaN(min) || Number.isNaN(max) ? { nullCount } : { min, max, nullCount };
}

function parseBound(
  text: string,
  type: PrimitiveType,
  side: Side,
  { rules, wasWidened }: { rules: Rules; wasWidened: boolean },
): Scalar | undefined {
  if (type.kind === "binary") return undefined;
  if (type.kind === "string") return stringBound(text, side, rules.stringPrefixLength);
  const value = parseScalar(text, type);
  // The text may be the shortest form of a float, which as a double is another number.
  if (typeof value === "number" && wasWidened) return Math[side](value, Math.fround(value));
  if (typeof value !== "bigint") return value;
  if (type.kind === "decimal") return decimalBound(text, value, side);
  const isTimestamp = type.kind === "timestamp" || type.kind === "timestamp_ntz";
  // Until 1972 some zones' offsets had seconds, which Spark long left out.
  const room = type.kind === "timestamp" && text < "1973" && !text.endsWith("Z") ? MINUTE_TICKS : 0n;
  // Writers cut a timestamp to milliseconds, which can put a maximum below its row.
  return isTimestamp && side === "max" ? value + MILLISECOND_TICKS + room : value - room;
}

/** The protocol lets a maximum be a bare prefix, and Spark has ended them in U+FFFD, which is not the highest. */
function stringBound(text: string, side: Side, prefixLength: number): string | undefined {
  if (/\p{Surrogate}/u.test(text)) return undefined;
  if (side === "min") return text;
  const length = Math.min(prefixLength, USUAL_STRING_PREFIX_LENGTH);
  if (text.length < length && !text.endsWith("\ufffd")) return text;
  return above(prefixOf(text.replace(/\ufffd$/, ""), length));
}

/** Some writers pass decimals through a double, or a long. A bound that could be one gets room for the error. */
function decimalBound(text: string, value: bigint, side: Side): bigint | undefined {
  if (/^(9223372036854775807|-9223372036854775808)$/.test(text)) return undefined;
  const digits = text.replace(/[eE].*|\D/g, "").replace(/^0+|0+$/g, "").length;
  const isWholeDouble = /^-?\d{1,19}$/.test(text) && BigInt(Number(text)) === BigInt(text);
  if (digits > DOUBLE_DIGITS && !isWholeDouble) return value;
  const room = (value < 0n ? -value : value) >> DOUBLE_TRUE_BITS;
  return side === "min" ? value - room : value + room;
}

function find(root: unknown, column: ColumnPath): string | undefined {
  let node = root;
  for (const field of column) node = isTree(node) ? node[physicalName(field)] : undefined;
  return typeof node === "string" || typeof node === "boolean" ? String(node) : undefined;
}

function countOf(text: unknown): number | undefined {
  return typeof text === "string" && /^\d{1,15}$/.test(text) ? Number(text) : undefined;
}

function isTree(node: unknown): node is Tree {
  return typeof node === "object" && node !== null;
}

/** Callers ask for a file's columns one after another, so keeping the last tree saves nearly every parse. */
let lastParsed: { stats: string; tree: Tree } = { stats: "", tree: {} };

function treeOf(stats: string): Tree {
  if (lastParsed.stats !== stats) lastParsed = { stats, tree: parseTree(stats) };
  return lastParsed.tree;
}

/** Statistics are optional, so broken ones are the same as none. */
function parseTree(stats: string): Tree {
  try {
    const tree: unknown = JSON.parse(quoteNumbers(stats));
    return isTree(tree) ? tree : {};
  } catch {
    return {};
  }
}
