import { formatTimestamp } from "../../table/calendar.ts";
import type { ColumnStatistics, NewFile } from "../../table/file.ts";
import { type Field, isFloating, isPrimitive, type PrimitiveType, physicalName } from "../../table/schema.ts";
import { floorDivide, type Scalar } from "../../table/value.ts";
import { formatScalar } from "../../table/value-text.ts";
import { membersOf } from "../log/exact-json.ts";
import type { Rules } from "../snapshot/rules.ts";
import { above, prefixOf } from "./string-bounds.ts";

type Side = "min" | "max";
type Render = (statistics: ColumnStatistics, type: PrimitiveType) => string | undefined;

/** The `stats` of a new file's add. */
export function formatStatistics(file: NewFile, rules: Rules): string {
  const indexed = new Set(rules.layout.statisticsFieldIds);

  function members(fields: readonly Field[], render: Render): string | undefined {
    const parts = fields.flatMap((field) => {
      const json = field.type.kind === "struct" ? members(field.type.fields, render) : leaf(field, render);
      return json === undefined ? [] : [`${JSON.stringify(physicalName(field))}:${json}`];
    });
    return parts.length === 0 ? undefined : `{${parts.join()}}`;
  }

  function leaf({ id, type }: Field, render: Render): string | undefined {
    const statistics = indexed.has(id) ? file.columns.get(id) : undefined;
    return statistics && isPrimitive(type) ? render(statistics, type) : undefined;
  }

  const section = (render: Render): string => members(rules.schema.fields, render) ?? "{}";
  const bounds = (side: Side): string =>
    section((statistics, type) => {
      const value = statistics[side];
      // Other engines sort NaN highest and trust the maximum, and Delta has no count of NaNs.
      if (value === undefined || (isFloating(type) && statistics.nanCount !== 0)) return undefined;
      return formatBound(value, type, side, rules.stringPrefixLength);
    });
  const nulls = section(({ nullCount }) => nullCount?.toString());
  const tight = rules.features.has("deletionVectors") ? ',"tightBounds":true' : "";
  return `{"numRecords":${file.rowCount},"minValues":${bounds("min")},"maxValues":${bounds("max")},"nullCount":${nulls}${tight}}`;
}

/** The `stats` of a file that gets a vector: the same bounds, digit for digit, marked as wide. */
export function widenStatistics(stats: string | undefined, rowCount: number): string {
  const members = membersOf(stats ?? "");
  const kept = ["minValues", "maxValues", "nullCount"].flatMap((name) => members.get(name) ?? []);
  return `{${[`"numRecords":${rowCount}`, ...kept, '"tightBounds":false'].join()}}`;
}

function formatBound(
  value: Scalar,
  type: PrimitiveType,
  side: Side,
  prefixLength: number,
): string | undefined {
  if (typeof value === "string") {
    const prefix = prefixOf(value, prefixLength);
    const bound = side === "min" || prefix === value ? prefix : above(prefix);
    return bound === undefined ? undefined : JSON.stringify(bound);
  }
  if (typeof value === "number") return Number.isFinite(value) ? formatScalar(value, type) : undefined;
  if (typeof value !== "bigint") return undefined;
  if (type.kind === "date") return quoteIfCommonEra(formatScalar(value, type));
  if (type.kind !== "timestamp" && type.kind !== "timestamp_ntz") return formatScalar(value, type);
  // Rounding outward keeps the bound true even for a reader that does not allow for the cut.
  const milliseconds = floorDivide(side === "min" ? value : value + 999n, 1000n);
  const text = formatTimestamp(milliseconds, 3).replace(" ", "T");
  return quoteIfCommonEra(
    `${text}${text.includes(".") ? "" : ".000"}${type.kind === "timestamp" ? "Z" : ""}`,
  );
}

/** Engines disagree on years outside 1 to 9999. */
function quoteIfCommonEra(text: string): string | undefined {
  return /^(?!0000)\d{4}-/.test(text) ? `"${text}"` : undefined;
}
