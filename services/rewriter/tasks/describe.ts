import { assertWithin, LIMITS } from "../../../lib/config/limits.ts";
import { sqlFileList } from "../../../lib/duckdb/sql.ts";
import { sqlType } from "../../../lib/duckdb/types.ts";
import { present } from "../../../lib/errors.ts";
import { quoting } from "../../../lib/quoting.ts";
import {
  childrenOf,
  type DataType,
  type Field,
  findField,
  formatType,
  isFloating,
  isPrimitive,
  mapChildren,
} from "../../../lib/table/schema.ts";
import type { InputRows, Part } from "../../../lib/tasks/rows.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { readInput } from "../carried.ts";
import { anyChild, sourceName } from "../columns.ts";
import { fieldsOfInput, mismatch } from "../input-schema.ts";
import type { Workspace } from "../workspace.ts";

const NUMBERS = new Set(["byte", "short", "int", "long", "decimal", "float", "double"]);

export async function describe(workspace: Workspace, input: TaskInput<"describe">): Promise<InputRows> {
  const { more = [] } = input;
  const parts = [
    ...(input.encoding === "arrow" ? await fromArrow(workspace, input.part) : [input.part]),
    ...more,
  ];
  const paths = [];
  for (const part of parts) paths.push(await workspace.openPart(part));
  const fields = input.fields ?? (await fieldsOfInput(workspace, paths));
  if (more.length > 0 && !input.fields) await assertOneSchema(workspace, paths);
  const [[rowCount, bytes] = []] = await workspace.rows(`
    SELECT sum(row_group_num_rows) FILTER (column_id = 0), sum(total_uncompressed_size)
    FROM parquet_metadata(${sqlFileList(paths)})`);
  assertWithin(Number(bytes), LIMITS.decompressedBytes, "bytes of decompressed rows");
  const rows = { parts, fields, rowCount: Number(rowCount) };
  for (const target of input.assignedTo) {
    const field = findField(fields, target.name);
    if (field) await assertKeepsValues(workspace, rows, field, target);
  }
  return rows;
}

async function assertOneSchema(workspace: Workspace, paths: readonly string[]): Promise<void> {
  const schemas = await workspace.rows(`
    SELECT DISTINCT list((name, duckdb_type) ORDER BY column_id) FILTER (column_id > 0)
    FROM parquet_schema(${sqlFileList(paths)}) GROUP BY file_name LIMIT 2`);
  if (schemas.length > 1) throw mismatch("the files of the rows differ in their schemas");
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
  const risks = risksOf(field.type, target, target.name);
  if (risks.length === 0) return;
  const tests = risks.map(({ test }) => test(name));
  const [changed] = await workspace.rows(`
    SELECT left(${name}::VARCHAR, 200), CASE ${tests.map((test, at) => `WHEN ${test} THEN ${at}`).join(" ")} END AS risk
    FROM ${await readInput(workspace, { ...rows, fields: rows.fields.map(withoutVariants) })} WHERE risk IS NOT NULL LIMIT 1`);
  if (!changed) return;
  const { column, type } = present(risks[Number(changed[1])], "a test that failed");
  const problem = `the column ${column} is ${formatType(type)}, which cannot hold`;
  const value = isPrimitive(target.type) ? `the value ${changed[0]}` : `a value in ${changed[0]}`;
  throw quoting(mismatch(`${problem} ${value}`, { column }), `${problem} one of the values`);
}

/** Its variants then read as NULL. The task was not known to meet any, so it cannot look into one. */
function withoutVariants(field: Field): Field {
  return {
    ...field,
    type: field.type.kind === "variant" ? { kind: "void" } : mapChildren(field.type, withoutVariants),
  };
}

/** A column, or a part of one, that may not hold a value. `test` is true if it cannot hold one of `sql`'s. */
interface Risk {
  readonly column: string;
  readonly type: DataType;
  test(sql: string): string | undefined;
}

function risksOf(from: DataType, { type: to }: Field, column: string): Risk[] {
  if (isPrimitive(from)) {
    const test = (sql: string): string | undefined => changesValue(sql, from, to);
    return test("NULL") === undefined ? [] : [{ column, type: to, test }];
  }
  if (from.kind !== to.kind) return [];
  return childrenOf(from).flatMap((child, index) => {
    const twin = to.kind === "struct" ? findField(to.fields, child.name) : childrenOf(to)[index];
    const only = from.kind === "struct" ? { ...from, fields: [child] } : from;
    return (twin ? risksOf(child.type, twin, `${column}.${twin.name}`) : []).map((risk) => ({
      ...risk,
      test: (sql) => anyChild(sql, only, (each, inner) => (each === child ? risk.test(inner) : undefined)),
    }));
  });
}

function changesValue(sql: string, from: DataType, to: DataType): string | undefined {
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
