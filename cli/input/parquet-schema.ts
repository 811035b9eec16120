import { realpath } from "node:fs/promises";
import { dirname } from "node:path";
import type { DuckDBResult } from "@duckdb/node-api";
import { readParquet } from "../../lib/duckdb/sql.ts";
import { fromDuckDBType } from "../../lib/duckdb/types.ts";
import { messageOf, present } from "../../lib/errors.ts";
import { type DataType, type Field, mapChildren, type SimpleKind } from "../../lib/table/schema.ts";
import { assertReadsExactly, inMicroseconds } from "../../services/rewriter/input-schema.ts";
import { readMetadata } from "../../services/rewriter/read/footer.ts";
import type { Run } from "../run.ts";
import { badFile, type InputFile } from "./file.ts";

export function fieldsOf(result: DuckDBResult): Field[] {
  let id = 0;
  return result.columnNames().map((name, index) => ({
    id: ++id,
    name,
    type: fromDuckDBType(inMicroseconds(result.columnType(index)), () => ++id),
    nullable: true,
  }));
}

/** The columns of a Parquet or Arrow file, in types that the new table can have. */
export async function readFields(run: Run, input: InputFile, hasUuid: boolean): Promise<Field[]> {
  const substitutes: Substitutes = hasUuid ? IN_MICROSECONDS : { ...IN_MICROSECONDS, uuid: "string" };
  const path = input.format === "arrow" ? await firstParquetPart(run, input) : await realpath(input.path);
  return run.withDuckDB(
    async ({ connection }) => {
      const result = await connection.run(`SELECT * FROM ${readParquet([path])} LIMIT 0`).catch((error) => {
        throw badFile(input.name, `cannot be read as Parquet: ${messageOf(error).split("\n")[0]}`);
      });
      assertReadsExactly(await readMetadata(path));
      return fieldsOf(result).map((field) => withSubstitutes(field, substitutes));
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
const IN_MICROSECONDS: Substitutes = { timestamp_ns: "timestamp", timestamp_ntz_ns: "timestamp_ntz" };

type Substitutes = Partial<Record<DataType["kind"], SimpleKind>>;

function withSubstitutes(field: Field, substitutes: Substitutes): Field {
  const kind = substitutes[field.type.kind];
  return {
    ...field,
    type: kind ? { kind } : mapChildren(field.type, (child) => withSubstitutes(child, substitutes)),
  };
}
