import { DeltaFormat } from "../../../lib/delta/format.ts";
import type { Database } from "../../../lib/duckdb/database.ts";
import { IcebergFormat } from "../../../lib/iceberg/format.ts";
import type { FormatName, TableFormat } from "../../../lib/table/format.ts";
import type { Context } from "../engine/context.ts";

export type Formats = Readonly<Record<FormatName, TableFormat>>;
export type FormatOptions = Pick<ConstructorParameters<typeof IcebergFormat>[0], "restCatalog">;

/** The one place that knows which formats there are. */
export function createFormats(
  { storage, environment }: Context,
  database: Database,
  options: FormatOptions = {},
): Formats {
  return {
    delta: new DeltaFormat({ storage, database, environment }),
    iceberg: new IcebergFormat({ storage, environment, ...options }),
  };
}
