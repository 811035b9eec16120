import { type DuckDBType, DuckDBTypeId } from "@duckdb/node-api";
import { sqlLiteral, sqlType } from "../../../lib/duckdb/types.ts";
import { LakegateError } from "../../../lib/errors.ts";
import type { Lookup } from "../../../lib/parquet/lookup.ts";
import {
  childrenOf,
  type DataType,
  type Field,
  formatType,
  isFloating,
  isPrimitive,
} from "../../../lib/table/schema.ts";
import { containsType, memberOf, packStruct, rebuild } from "../columns.ts";
import { checkedInt96, toGregorian } from "./calendar.ts";
import { isMisread } from "./footer.ts";
import type { StoredField } from "./stored-field.ts";
import { projectVariant } from "./variants.ts";

const SHAPES = { struct: DuckDBTypeId.STRUCT, array: DuckDBTypeId.LIST, map: DuckDBTypeId.MAP };
const NANOSECONDS = [DuckDBTypeId.TIMESTAMP_NS, DuckDBTypeId.TIMESTAMP_TZ_NS];

/** What a file that lacks the field reads as. */
export function defaultOf(field: Field): string {
  return sqlLiteral(field.initialDefault ?? null, field.type);
}

/** Turns `sql`, a value as the file stores it, into the field's type with its logical member names. */
export function project(sql: string, stored: StoredField, field: Field, lookup: Lookup): string {
  const { type } = field;
  if (type.kind === "void" || stored.type.typeId === DuckDBTypeId.SQLNULL) return sqlLiteral(null, type);
  if (isPrimitive(type)) return convert(sql, stored, field);
  if (type.kind === "variant") return projectVariant(sql, stored, field);
  if (stored.type.typeId !== SHAPES[type.kind]) throw wrongType(stored, field);
  const isSameShape = !containsType(type, ({ kind }) => kind === "struct" || kind === "variant");
  if (isSameShape && String(stored.type) === sqlType(type) && !isMisread(stored)) return sql;
  if (type.kind !== "struct") {
    const storedChild = (child: Field): StoredField =>
      stored.children[childrenOf(type).indexOf(child)] ?? stored;
    return rebuild(sql, type, (child, childSql) => project(childSql, storedChild(child), child, lookup));
  }
  const members = type.fields.map((member): [string, string] => {
    const found = lookup(stored.children, member);
    if (!found) return [member.name, defaultOf(member)];
    return [
      member.name,
      project(stored.isFlattened ? sql : memberOf(sql, found.sqlName), found, member, lookup),
    ];
  });
  return stored.isFlattened
    ? packStruct(members)
    : `CASE WHEN ${sql} IS NOT NULL THEN ${packStruct(members)} END`;
}

function convert(raw: string, stored: StoredField, field: Field): string {
  if (stored.children.length > 0) throw wrongType(stored, field);
  const checked = stored.isInt96 ? checkedInt96(raw) : raw;
  const sql = stored.legacyZone ? toGregorian(checked, stored.type.typeId, stored.legacyZone) : checked;
  const { kind } = field.type;
  if (kind === "string" && stored.type.typeId === DuckDBTypeId.BLOB) return `decode(${sql})`;
  if (kind === "binary" && stored.type.typeId === DuckDBTypeId.VARCHAR) return `encode(${sql})`;
  // The same instant as a cast gives, without a trip through the calendar for each row.
  if (kind === "timestamp" && stored.type.typeId === DuckDBTypeId.TIMESTAMP) {
    return `make_timestamptz(epoch_us(${sql}))`;
  }
  // delta-rs once stored nanoseconds, and cuts them off as it reads. A cast would round.
  if ((kind === "timestamp" || kind === "timestamp_ntz") && NANOSECONDS.includes(stored.type.typeId)) {
    return `${kind === "timestamp" ? "make_timestamptz" : "make_timestamp"}(epoch_ns(${sql}) // 1000)`;
  }
  if (mayRound(stored.type, field.type)) throw wrongType(stored, field);
  return `CAST(${sql} AS ${sqlType(field.type)})`;
}

/** No format lets a number's type change in such a way, and engines disagree on what the file then holds. */
function mayRound(stored: DuckDBType, wanted: DataType): boolean {
  if (stored.typeId === DuckDBTypeId.DOUBLE) return wanted.kind !== "double";
  if (stored.typeId === DuckDBTypeId.FLOAT) return !isFloating(wanted);
  return (
    stored.typeId === DuckDBTypeId.DECIMAL && stored.scale > (wanted.kind === "decimal" ? wanted.scale : 0)
  );
}

function wrongType(stored: StoredField, field: Field): LakegateError {
  return new LakegateError(
    "TABLE_CORRUPT",
    `a data file stores ${field.name} as ${stored.type}, which cannot be read as ${formatType(field.type)}`,
  );
}
