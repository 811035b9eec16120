import { realpath } from "node:fs/promises";
import { dirname } from "node:path";
import type { DuckDBResult } from "@duckdb/node-api";
import { readParquet } from "../../lib/duckdb/sql.ts";
import { fromDuckDBType } from "../../lib/duckdb/types.ts";
import { messageOf, present } from "../../lib/errors.ts";
import type { DataType, Field } from "../../lib/table/schema.ts";
import type { Run } from "../run.ts";
import { badFile, type InputFile } from "./file.ts";

export function fieldsOf(result: DuckDBResult): Field[] {
  let id = 0;
  return result.columnNames().map((name, index) => ({
    id: ++id,
    name,
    type: fromDuckDBType(result.columnType(index), () => ++id),
    nullable: true,
  }));
}

/** The columns of a Parquet or Arrow file, in types that both table formats have. */
export async function readFields(run: Run, input: InputFile): Promise<Field[]> {
  const path = input.format === "arrow" ? await firstParquetPart(run, input) : await realpath(input.path);
  return run.withDuckDB(
    async ({ connection }) => {
      const result = await connection.run(`SELECT * FROM ${readParquet([path])} LIMIT 0`).catch((error) => {
        throw badFile(input.name, `cannot be read as Parquet: ${messageOf(error).split("\n")[0]}`);
      });
      return fieldsOf(result).map(inMicroseconds);
    },
    [dirname(path)],
  );
}

async function firstParquetPart(run: Run, input: InputFile): Promise<string> {
  const { ArrowConverter } = await import("../../services/rewriter/arrow/converter.ts");
  const converter = new ArrowConverter();
  try {
    return present(
      (await converter.convert(input.path, () => run.scratchPath(".parquet"), run.signal))[0],
      "a part",
    );
  } finally {
    await converter.close();
  }
}

/** Data frames often say nanoseconds and hold none. The server refuses a value that would lose digits. */
function inMicroseconds(field: Field): Field {
  return { ...field, type: typeInMicroseconds(field.type) };
}

function typeInMicroseconds(type: DataType): DataType {
  switch (type.kind) {
    case "timestamp_ns":
      return { kind: "timestamp" };
    case "timestamp_ntz_ns":
      return { kind: "timestamp_ntz" };
    case "struct":
      return { ...type, fields: type.fields.map(inMicroseconds) };
    case "array":
      return { ...type, element: inMicroseconds(type.element) };
    case "map":
      return { ...type, key: inMicroseconds(type.key), value: inMicroseconds(type.value) };
    default:
      return type;
  }
}
