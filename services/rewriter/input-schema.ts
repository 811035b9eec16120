import {
  DuckDBListType,
  DuckDBMapType,
  DuckDBStructType,
  type DuckDBType,
  DuckDBTypeId,
  TIME,
  VARIANT,
} from "@duckdb/node-api";
import { fromDuckDBType, sqlType } from "../../lib/duckdb/types.ts";
import { hasReason, LakegateError, present } from "../../lib/errors.ts";
import { MAX_PRECISION } from "../../lib/expression/types.ts";
import type { FileMetadata } from "../../lib/parquet/footer.ts";
import { type StoredColumn, schemaTree, storedColumns, storedTypeOf } from "../../lib/parquet/schema.ts";
import { isMarkedVariant } from "../../lib/parquet/variant.ts";
import type { Field } from "../../lib/table/schema.ts";
import { assertSchemaWithinLimits } from "../../lib/table/schema-limits.ts";
import { findBareCount } from "./arrow/units.ts";
import { footerOf, fromFiles, readMetadata, withChildren } from "./read/footer.ts";
import type { StoredField } from "./read/stored-field.ts";
import type { Workspace } from "./workspace.ts";

/** The columns of a caller's Parquet files, which share a schema. Refuses what would not be read as it was meant. */
export async function fieldsOfInput(workspace: Workspace, paths: readonly string[]): Promise<Field[]> {
  const first = present(paths[0], "a Parquet file");
  const metadata = await readMetadata(first);
  assertReadsExactly(metadata);
  const footer = await footerOf(workspace, first, metadata);
  let lastId = 0;
  const fields: Field[] = [];
  for (const [index, stored] of footer.columns.entries()) {
    const { name } = stored;
    const type = withVariants(stored);
    const coarse = inMicroseconds(type);
    try {
      fields.push({ id: ++lastId, name, type: fromDuckDBType(coarse, () => ++lastId), nullable: true });
    } catch (error) {
      throw hasReason(error, "SCHEMA_MISMATCH") ? mismatch(`the column ${name}: ${error.detail}`) : error;
    }
    if (String(coarse) === String(type)) continue;
    const rounded = `CAST(p${index} AS ${sqlType((fields[index] as Field).type)})`;
    const finer = await workspace.rows(
      `SELECT true FROM ${fromFiles(paths, footer)} WHERE cast_to_type(${rounded}, p${index}) IS DISTINCT FROM p${index} LIMIT 1`,
    );
    if (finer.length > 0) throw mismatch(`the column ${name} has a time that is finer than a microsecond`);
  }
  return fields;
}

/** Its type as DuckDB would read it from the file itself. */
function withVariants(stored: StoredField): DuckDBType {
  return stored.isMarkedVariant ? VARIANT : withChildren(stored.type, stored.children.map(withVariants));
}

/** Polars holds times of day in nanoseconds, and no table does. */
export function inMicroseconds(type: DuckDBType): DuckDBType {
  switch (type.typeId) {
    case DuckDBTypeId.TIME_NS:
      return TIME;
    case DuckDBTypeId.STRUCT:
      return new DuckDBStructType(type.entryNames, type.entryTypes.map(inMicroseconds));
    case DuckDBTypeId.LIST:
      return new DuckDBListType(inMicroseconds(type.valueType));
    case DuckDBTypeId.MAP:
      return new DuckDBMapType(inMicroseconds(type.keyType), inMicroseconds(type.valueType));
    default:
      return type;
  }
}

/** Refuses rows whose names or values DuckDB would change as it reads them. */
export function assertReadsExactly({ elements, properties }: FileMetadata): void {
  const columns = storedColumns(schemaTree(elements));
  assertSchemaWithinLimits(columns, {
    childrenOf: ({ node, children }) => (isMarkedVariant(node.element) ? [] : children),
    isCollection: ({ shape }) => shape === "array" || shape === "map",
  });
  checkMembers(columns, "");
  const bare = findBareCount(Buffer.from(properties.get("ARROW:schema") ?? "", "base64"));
  if (!bare) return;
  const remedy = "so its unit would be lost; convert it to a number, such as of seconds, or to text";
  throw mismatch(`the column ${bare.column} is a ${bare.type}, which no table type is, ${remedy}`);
}

/** Names are matched without regard to case, so two that differ only in it would be taken for one. */
function checkMembers(members: readonly StoredColumn[], prefix: string): void {
  const seen = new Map<string, string>();
  for (const member of members) {
    const { name } = member;
    const twin = seen.get(name.toLowerCase());
    if (twin !== undefined) {
      const other = twin === name ? "" : ` and ${prefix}${twin}, which differ only in case`;
      throw mismatch(`the rows have two columns named ${prefix}${name}${other}`);
    }
    if (name === "" && prefix !== "") throw mismatch(`a member of ${prefix.slice(0, -1)} has no name`);
    seen.set(name.toLowerCase(), name);
    checkType(member, `${prefix}${name}`);
  }
}

function checkType({ shape, node, children }: StoredColumn, name: string): void {
  // Its keys may be anything.
  if (isMarkedVariant(node.element)) return;
  if (shape === "struct") checkMembers(children, `${name}.`);
  else for (const child of children) checkType(child, name);
  const { type } = shape === "primitive" ? storedTypeOf(node) : {};
  // DuckDB would read it as a double.
  if (type?.kind === "decimal" && type.precision > MAX_PRECISION) {
    throw mismatch(
      `the column ${name} is a decimal of more than ${MAX_PRECISION} digits, which no table type is`,
    );
  }
}

export function mismatch(detail: string, metadata = {}): LakegateError {
  return new LakegateError("SCHEMA_MISMATCH", detail, { metadata });
}
