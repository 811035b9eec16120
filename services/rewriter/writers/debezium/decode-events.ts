import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { setImmediate as nextTurn } from "node:timers/promises";
import { sqlFileList, sqlIdentifier, sqlString } from "../../../../lib/duckdb/sql.ts";
import { sqlType, sqlUnnest } from "../../../../lib/duckdb/types.ts";
import { LakegateError, present } from "../../../../lib/errors.ts";
import { arrayOf, STRING } from "../../../../lib/expression/types.ts";
import { quoting } from "../../../../lib/quoting.ts";
import { childrenOf, type DataType, mapChildren } from "../../../../lib/table/schema.ts";
import type { Part } from "../../../../lib/tasks/rows.ts";
import type { TaskInput, TaskOutput } from "../../../../lib/tasks/tasks.ts";
import { CHANGE_COLUMNS } from "../../../../lib/tasks/writer-tasks.ts";
import { variantCall } from "../../../../lib/variant/sql.ts";
import type { Workspace } from "../../workspace.ts";
import { Changes } from "./changes.ts";
import { cannotHold } from "./encodings.ts";
import { EventReader, Refusal } from "./envelope.ts";

type Input = TaskInput<"decodeEvents">;

/** Other work gets a turn after this much text. */
const CHARACTERS_PER_TURN = 128 * 1024;
const MAX_QUOTED_CHARACTERS = 200;

export async function decodeEvents(workspace: Workspace, input: Input): Promise<TaskOutput<"decodeEvents">> {
  const [reader, changes] = [new EventReader(), new Changes(input)];
  let sinceTurn = 0;
  for (const [index, text] of input.events.entries()) {
    try {
      const event = reader.read(text);
      if (event) changes.add(event, index + 1);
    } catch (error) {
      // Only the nesting of an event can exhaust the stack.
      throw located(
        error instanceof RangeError ? new Refusal("BAD_REQUEST", "it is nested too deeply") : error,
        index + 1,
      );
    }
    sinceTurn += text.length;
    if (sinceTurn < CHARACTERS_PER_TURN) continue;
    await checkVariants(workspace, changes);
    await nextTurn(undefined, { signal: workspace.signal });
    sinceTurn = 0;
  }
  await checkVariants(workspace, changes);
  const { truncates, counts, orphans } = changes;
  return { part: await toParquet(workspace, input, changes), truncates, counts, orphans };
}

/** Here a text that no variant holds can still be told by its event. A query parses it, off the main thread. */
async function checkVariants(workspace: Workspace, { jsonTexts }: Changes): Promise<void> {
  const given = jsonTexts.splice(0);
  if (given.length === 0) return;
  const texts = sqlUnnest(
    given.map(({ text }) => text),
    STRING,
  );
  const [[first] = []] = await workspace.rows(`
    SELECT min(nth) FROM (SELECT ${texts} AS json, unnest(range(${given.length})) AS nth)
    WHERE ${variantCall("parsed", "json", {})} IS NULL`);
  if (first === null) return;
  const { text, column, event } = present(given[Number(first)], "a text");
  throw located(Object.assign(cannotHold("variant", text), { column }), event);
}

/** Events count from 1. */
function located(error: unknown, position: number): unknown {
  if (!(error instanceof Refusal)) return error;
  const { reason, message, value } = error;
  const column = error.column?.slice(0, MAX_QUOTED_CHARACTERS);
  const detail = `event ${position}${column === undefined ? "" : `, column ${column}`}: ${message}`;
  const metadata = { event: String(position), ...(column !== undefined && { column }) };
  if (value === undefined) return new LakegateError(reason, detail, { metadata });
  return quoting(
    new LakegateError(reason, `${detail} (${value.slice(0, MAX_QUOTED_CHARACTERS)})`, { metadata }),
    detail,
  );
}

async function toParquet(
  workspace: Workspace,
  { keys }: Input,
  { columns, byKey, truncates }: Changes,
): Promise<Part | undefined> {
  // After a truncate, no stored row is left to delete.
  const changes = [...byKey.values()].filter(({ row }) => row || !truncates);
  if (changes.length === 0) return undefined;
  const keyColumns = keys.map(({ name }) =>
    present(
      columns.all.find(({ field }) => field.name === name),
      "a key column",
    ),
  );
  const fields = [
    { name: CHANGE_COLUMNS.operation, type: STRING },
    { name: CHANGE_COLUMNS.unchanged, type: arrayOf(STRING) },
    {
      name: CHANGE_COLUMNS.donors,
      type: arrayOf({ kind: "struct", fields: keyColumns.map(({ field }) => field) }),
    },
    ...columns.all.map(({ field }) => field),
  ];
  let longestBytes = 0;
  function* lines(): Iterable<string> {
    let text = "";
    for (const { key, row } of changes) {
      const cells = row?.cells ?? [];
      for (const [at, { index }] of keyColumns.entries()) cells[index] = key[at] ?? null;
      const unchanged = [...(row?.unchanged ?? [])].map(({ field }) => field.name);
      const donors = (unchanged.length > 0 ? (row?.donors ?? []) : [])
        .toReversed()
        .map((donor) => Object.fromEntries(keys.map(({ name }, at) => [name, donor[at]])));
      const operation = !row ? "d" : truncates ? "c" : "r";
      const line = JSON.stringify({ ...[operation, unchanged, donors, ...cells] });
      longestBytes = Math.max(longestBytes, Buffer.byteLength(line));
      text += `${line}\n`;
      if (text.length < CHARACTERS_PER_TURN) continue;
      yield text;
      text = "";
    }
    yield text;
  }
  const [json, parquet] = [workspace.scratchPath(".jsonl"), workspace.scratchPath(".parquet")];
  await pipeline(lines(), createWriteStream(json), { signal: workspace.signal });
  const shapes = fields.map(({ type }, at) => `'${at}': ${sqlString(sqlType(asText(type)))}`);
  const items = fields.flatMap(({ name, type }, at) =>
    type.kind === "void" ? [] : `CAST("${at}" AS ${sqlType(withJsonTexts(type))}) AS ${sqlIdentifier(name)}`,
  );
  await workspace.connection.run(`
    COPY (
      SELECT ${items.join(", ")}
      FROM read_json(${sqlFileList([json])}, format = 'newline_delimited', hive_partitioning = false,
        maximum_object_size = ${Math.max(2 * longestBytes, 2 ** 20)}, columns = {${shapes.join(", ")}})
    ) TO ${sqlString(parquet)} (FORMAT parquet, ROW_GROUP_SIZE_BYTES '8MB', WRITE_BLOOM_FILTER false)`);
  return workspace.toPart(parquet);
}

function asText(type: DataType): DataType {
  return childrenOf(type).length === 0
    ? STRING
    : mapChildren(type, (child) => ({ ...child, type: asText(child.type) }));
}

/** Its variants stay JSON text, as in the rows of any caller. */
function withJsonTexts(type: DataType): DataType {
  return type.kind === "variant"
    ? STRING
    : mapChildren(type, (child) => ({ ...child, type: withJsonTexts(child.type) }));
}
