import { assertWithin, LIMITS } from "../../../lib/config/limits.ts";
import { sqlFileList } from "../../../lib/duckdb/sql.ts";
import { fromDuckDBType, sqlType } from "../../../lib/duckdb/types.ts";
import { LakegateError, present } from "../../../lib/errors.ts";
import {
  childrenOf,
  type DataType,
  type Field,
  findField,
  formatType,
  isFloating,
  isPrimitive,
} from "../../../lib/table/schema.ts";
import type { InputRows, Part } from "../../../lib/tasks/rows.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { readInput } from "../carried.ts";
import { anyChild, sourceName } from "../columns.ts";
import { readFooter } from "../read/footer.ts";
import type { Workspace } from "../workspace.ts";

const NUMBERS = new Set(["byte", "short", "int", "long", "decimal", "float", "double"]);

export async function describe(workspace: Workspace, input: TaskInput<"describe">): Promise<InputRows> {
  const parts = input.encoding === "arrow" ? await fromArrow(workspace, input.part) : [input.part];
  const paths = [];
  for (const part of parts) paths.push(await workspace.openPart(part));
  const footer = await readFooter(workspace, present(paths[0], "a Parquet file"));
  let lastId = 0;
  const fields = footer.columns.map(({ name, type, sqlName }): Field => {
    if (name !== sqlName && name !== "") {
      throw new LakegateError("SCHEMA_MISMATCH", `the rows have two columns named ${name}`);
    }
    return { id: ++lastId, name, type: fromDuckDBType(type, () => ++lastId), nullable: true };
  });
  const [[rowCount, bytes] = []] = await workspace.rows(`
    SELECT sum(row_group_num_rows) FILTER (column_id = 0), sum(total_uncompressed_size)
    FROM parquet_metadata(${sqlFileList(paths)})`);
  assertWithin(Number(bytes), LIMITS.decompressedBytes, "bytes of decompressed rows");
  const rows = { parts, fields, rowCount: Number(rowCount) };
  for (const field of fields) {
    const target = findField(input.assignedTo, field.name);
    if (target) await assertKeepsValues(workspace, rows, field, target);
  }
  return rows;
}

async function fromArrow(workspace: Workspace, part: Part): Promise<Part[]> {
  const nextPath = async (): Promise<string> => workspace.scratchPath(".parquet");
  const paths = await workspace.facilities.arrow.convert(
    await workspace.openPart(part),
    nextPath,
    workspace.signal,
  );
  const parts = [];
  for (const path of paths) parts.push(await workspace.toPart(path));
  return parts;
}

/** A cast would round 1.5 to an integer, or drop a time of day, without a word. */
async function assertKeepsValues(
  workspace: Workspace,
  rows: InputRows,
  field: Field,
  target: Field,
): Promise<void> {
  const name = sourceName(field);
  const test = changesValue(name, field.type, target.type);
  if (test === undefined) return;
  const from = await readInput(workspace, rows);
  const [changed] = await workspace.rows(
    `SELECT left(${name}::VARCHAR, 200) FROM ${from} WHERE ${test} LIMIT 1`,
  );
  if (!changed) return;
  throw new LakegateError(
    "SCHEMA_MISMATCH",
    `the column ${target.name} is ${formatType(target.type)}, which cannot hold the value ${changed[0]}`,
  );
}

function changesValue(sql: string, from: DataType, to: DataType): string | undefined {
  if (!isPrimitive(from)) {
    if (from.kind !== to.kind) return undefined;
    return anyChild(sql, from, (child, childSql) => {
      const twin =
        to.kind === "struct"
          ? findField(to.fields, child.name)
          : childrenOf(to)[childrenOf(from).indexOf(child)];
      return twin && changesValue(childSql, child.type, twin.type);
    });
  }
  const isTemporal = ({ kind }: DataType): boolean => kind === "date" || kind.startsWith("timestamp");
  const areNumbers = NUMBERS.has(from.kind) && NUMBERS.has(to.kind);
  if (sqlType(from) === sqlType(to) || !(areNumbers || (isTemporal(from) && isTemporal(to))))
    return undefined;
  const cast = `TRY_CAST(${sql} AS ${sqlType(to)})`;
  // A floating column takes the nearest value to a fraction, as whoever chose that type expects.
  if (isFloating(to) && (isFloating(from) || from.kind === "decimal"))
    return `(${sql} IS NOT NULL AND ${cast} IS NULL)`;
  return `TRY_CAST(${cast} AS ${sqlType(from)}) IS DISTINCT FROM ${sql}`;
}
