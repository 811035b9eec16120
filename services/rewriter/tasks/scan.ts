import { sumBy } from "../../../lib/collections.ts";
import { readParquet, sqlIdentifier, sqlString } from "../../../lib/duckdb/sql.ts";
import { referencedFields } from "../../../lib/expression/inspect.ts";
import { renameColumns } from "../../../lib/parquet/rename.ts";
import type { Part } from "../../../lib/tasks/rows.ts";
import type { TaskInput } from "../../../lib/tasks/tasks.ts";
import { sqlOf, withJson } from "../columns.ts";
import { readLive } from "../read/deletes.ts";
import { assertWorkable } from "../workable.ts";
import type { Workspace } from "../workspace.ts";

/** Under the 4 MiB that gRPC clients accept by default. Only a single larger row makes a larger part. */
const MAX_PART_BYTES = 3.5 * 2 ** 20;
const SMALL_FILES = "FORMAT parquet, RETURN_STATS, ROW_GROUP_SIZE_BYTES '2MB', FILE_SIZE_BYTES '1MB'";
const WHOLE_FILE = "FORMAT parquet, ROW_GROUP_SIZE_BYTES '8MB', WRITE_BLOOM_FILTER false";
/** Syncing them would make every commit's own sync wait for the disk. */
const UNSYNCED = { isTransient: true };

export async function scan(
  workspace: Workspace,
  { layout, files, where, columns, whole }: TaskInput<"scan">,
): Promise<Part[]> {
  const ids = new Set(
    [...columns.map(({ value }) => value), where]
      .flatMap((each) => referencedFields(each, "target"))
      .map(({ id }) => id),
  );
  const fields = layout.fields.filter(({ id }) => ids.has(id));
  for (const field of fields) assertWorkable([field]);
  // DuckDB would rename the second of two names that differ only in case.
  const names = columns.map(({ name }) => name);
  const hasTwins = new Set(names.map((name) => name.toLowerCase())).size < names.length;
  const list = columns.map(
    ({ name, value }, at) =>
      `${whole && value.type.kind === "void" ? "NULL" : whole ? sqlOf(value) : withJson(sqlOf(value), value.type)} AS ${hasTwins ? `c${at}` : sqlIdentifier(name)}`,
  );
  const query = `SELECT ${list.join(", ")} FROM ${await readLive(workspace, layout, files, fields, where)} WHERE ${sqlOf(where)}`;
  if (!whole) return toSmallParts(workspace, query, hasTwins ? names : undefined);
  const path = workspace.scratchPath(".parquet");
  await workspace.connection.run(`COPY (${query}) TO ${sqlString(path)} (${WHOLE_FILE})`);
  const inline = whole === "anywhere" ? await workspace.toInlinePart(path) : undefined;
  return [inline ?? (await workspace.toStagedPart(path, UNSYNCED))];
}

/** A query's rows as at least one Parquet file, each of which fits a message. `names` replace the query's own. */
export async function toSmallParts(
  workspace: Workspace,
  query: string,
  names?: readonly string[],
): Promise<Part[]> {
  const written = await workspace.rows(
    `COPY (${query}) TO ${sqlString(workspace.scratchPath(""))} (${SMALL_FILES})`,
  );
  const filled = written.filter(([, rowCount]) => rowCount);
  // The parts wait for a caller who may never read them, so more than one message's worth waits in storage.
  const isSmall = sumBy(filled, ([, , sizeBytes]) => Number(sizeBytes)) <= MAX_PART_BYTES;
  const parts: Part[] = [];
  for (const file of filled.length > 0 ? filled : written.slice(0, 1)) {
    for await (const path of smallFiles(workspace, file)) {
      if (names) await renameColumns(path, names);
      parts.push(await (isSmall ? workspace.toPart(path) : workspace.toStagedPart(path, UNSYNCED)));
    }
  }
  return parts;
}

/** DuckDB ends a file only between row groups, so one of wide rows is halved until it fits. */
async function* smallFiles(
  workspace: Workspace,
  [path, rowCount, sizeBytes]: unknown[],
): AsyncIterable<string> {
  if (Number(sizeBytes) <= MAX_PART_BYTES || Number(rowCount) <= 1) return yield String(path);
  const half = Math.ceil(Number(rowCount) / 2);
  const whole = `${readParquet([String(path)])} WITH ORDINALITY`;
  for (const side of ["<=", ">"]) {
    const query = `SELECT * EXCLUDE (ordinality) FROM ${whole} WHERE ordinality ${side} ${half}`;
    const target = sqlString(workspace.scratchPath(".parquet"));
    const [file = []] = await workspace.rows(`COPY (${query}) TO ${target} (FORMAT parquet, RETURN_STATS)`);
    yield* smallFiles(workspace, file);
  }
}
