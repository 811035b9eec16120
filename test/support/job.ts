import { join } from "node:path";
import { DeletesKind } from "../../clients/typescript/index.ts";
import { type Positions, toArray } from "../../lib/table/positions.ts";
import type { TestTable } from "./lake.ts";
import { python, type Row } from "./python.ts";

export interface ReadFile {
  readonly path: string;
  readonly rows: { position: number; row: Row }[];
}

/** The live rows of an unpartitioned table, file by file, as a writer job reads them: by PlanScan and pyarrow. */
export async function readAsJob(table: TestTable, version: bigint): Promise<ReadFile[]> {
  const files = await table.files({ version });
  const contents = await python.run<{ rows: Row[]; listed: number[] }[]>(
    `
    result = [
        {
            "rows": [list(row.values()) for row in pq.ParquetFile(data).read(columns=args["columns"]).to_pylist()],
            "listed": [at for each in lists for at in pq.ParquetFile(each).read()["pos"].to_pylist()],
        }
        for data, lists in args["files"]
    ]`,
    {
      columns: table.schema.split(",").map((column) => column.trim().split(" ")[0]),
      files: files.map(({ path, deletes }) => [
        join(table.location, path),
        deletes
          .filter(({ kind }) => kind === DeletesKind.POSITION_FILE)
          .map((each) => join(table.location, each.path)),
      ]),
    },
  );
  return files.map(({ path, deletes }, index) => {
    const vectors = deletes.filter(({ kind }) => kind === DeletesKind.VECTOR);
    const deleted = new Set([
      ...contents[index].listed,
      ...vectors.flatMap(({ bitmap }) => [...toArray(bitmap as Positions)]),
    ]);
    const rows = contents[index].rows.map((row, position) => ({ position, row }));
    return { path, rows: rows.filter(({ position }) => !deleted.has(position)) };
  });
}
