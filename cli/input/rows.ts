import type { Table } from "../../clients/typescript/index.ts";
import type { Field } from "../../lib/table/schema.ts";
import { UsageError } from "../failure.ts";
import type { Run } from "../run.ts";
import type { InputFile } from "./file.ts";
import { type InputOptions, TEXT_OPTIONS } from "./options.ts";
import type { RowsUse } from "./text.ts";

// The readers are imported on demand: Parquet and Arrow go to the server as they are, and need none.

function isText({ name, format, options }: InputFile): boolean {
  if (format === "csv" || format === "jsonl") return true;
  if (TEXT_OPTIONS.some((option) => options[option.attributeName() as keyof InputOptions]))
    throw new UsageError(`${name} is ${format}, and of the input options only --input-format applies to it`);
  return false;
}

/** The path of the rows as Parquet or Arrow. Text is read as the table's types. */
export async function rowsForTable(run: Run, input: InputFile, table: Table, use: RowsUse): Promise<string> {
  if (!isText(input)) return input.path;
  const { readAsTable } = await import("./text.ts");
  return readAsTable(run, input, table.schema, use);
}

/** The columns of a new table that holds the file's rows exactly, and the path of those rows. */
export async function rowsForNewTable(
  run: Run,
  input: InputFile,
  { needsPlainNames, hasUuid }: { needsPlainNames: boolean; hasUuid: boolean },
): Promise<{ fields: Field[]; path: string }> {
  if (isText(input)) return (await import("./text.ts")).readAsInferred(run, input, needsPlainNames);
  const { readFields } = await import("./parquet-schema.ts");
  return { fields: await readFields(run, input, hasUuid), path: input.path };
}
