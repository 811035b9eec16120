import type { Catalogs } from "../../../lib/catalog/catalogs.ts";
import { DeltaFormat } from "../../../lib/delta/format.ts";
import type { Database } from "../../../lib/duckdb/database.ts";
import { IcebergFormat } from "../../../lib/iceberg/format.ts";
import type { FormatName, TableFormat } from "../../../lib/table/format.ts";
import type { Context } from "../engine/context.ts";

export type Formats = Readonly<Record<FormatName, TableFormat>>;

/** The one place that knows which formats there are. */
export function createFormats(
  { storage, environment }: Context,
  database: Database,
  catalogs?: Catalogs,
): Formats {
  return {
    delta: new DeltaFormat({ storage, database, environment, catalogs }),
    iceberg: new IcebergFormat({ storage, environment, catalogs }),
  };
}
