import type { Table } from "../../clients/typescript/index.ts";
import type { Field } from "../../lib/table/schema.ts";
import type { Run } from "../run.ts";
import type { InputFile } from "./file.ts";

// The readers are imported on demand: Parquet and Arrow go to the server as they are, and need none.

/** A local file in a form that the server takes. */
export interface RowsFile {
  readonly form: "parquet" | "arrowIpc";
  readonly path: string;
}

function asItIs({ format, path }: InputFile): RowsFile | undefined {
  if (format === "parquet") return { form: "parquet", path };
  return format === "arrow" ? { form: "arrowIpc", path } : undefined;
}

/** Text is read as the table's types. `allowsExtra` admits other columns, whose types are inferred. */
export async function rowsForTable(
  run: Run,
  input: InputFile,
  table: Table,
  allowsExtra = false,
): Promise<RowsFile> {
  const ready = asItIs(input);
  if (ready) return ready;
  const { readAsTable } = await import("./text.ts");
  return { form: "parquet", path: await readAsTable(run, input, table.schema, allowsExtra) };
}

/** The columns of a new table that holds the file's rows exactly, and those rows. */
export async function rowsForNewTable(
  run: Run,
  input: InputFile,
): Promise<{ fields: Field[]; rows: RowsFile }> {
  const ready = asItIs(input);
  if (ready) {
    const { readFields } = await import("./parquet-schema.ts");
    return { fields: await readFields(run, input), rows: ready };
  }
  const { readAsInferred } = await import("./text.ts");
  const { fields, path } = await readAsInferred(run, input);
  return { fields, rows: { form: "parquet", path } };
}
