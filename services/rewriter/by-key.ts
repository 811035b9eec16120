import { explain, isOutOfMemory } from "./sql-errors.ts";
import type { Workspace } from "./workspace.ts";

/** The share of the memory that the keys of one piece may fill. */
const PIECE_SHARE = 1 / 5;

/**
 * Keeps the result of a query that looks at the rows of each `_key` apart from all others, and gives the table's name.
 * DuckDB's groups and sorts cannot spill very long keys. The rows then go to disk, and are taken a piece at a time.
 */
export async function tableByKey(
  workspace: Workspace,
  keyed: string,
  queryOf: (rows: string) => string,
): Promise<string> {
  try {
    return await workspace.table(queryOf(`(${keyed})`));
  } catch (error) {
    if (!isOutOfMemory(explain(error, workspace, "TABLE_CORRUPT"))) throw error;
  }
  const stored = await workspace.table(`SELECT hash(_key) AS _hash, * FROM (${keyed})`);
  const [[bytes] = []] = await workspace.rows(`SELECT sum(octet_length(_key)) FROM ${stored}`);
  const pieces = Math.max(
    2,
    Math.ceil(Number(bytes) / (PIECE_SHARE * workspace.facilities.memoryLimitBytes)),
  );
  const piece = (index: number): string => queryOf(`(FROM ${stored} WHERE _hash % ${pieces} = ${index})`);
  const table = await workspace.table(piece(0));
  for (let index = 1; index < pieces; index++)
    await workspace.connection.run(`INSERT INTO ${table} ${piece(index)}`);
  await workspace.connection.run(`DROP TABLE ${stored}`);
  return table;
}
