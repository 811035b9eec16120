import { DuckDBInstance } from "@duckdb/node-api";
import { sqlString } from "./sql.ts";

export interface InstanceOptions {
  /** The only folders that SQL may open. */
  readonly folders: readonly string[];
  readonly spillFolder: string;
  readonly memoryLimitBytes: number;
  readonly threads: number | undefined;
}

/** An in-memory DuckDB that downloads nothing, and whose settings no query can change. */
export async function openInstance(options: InstanceOptions): Promise<DuckDBInstance> {
  const instance = await DuckDBInstance.create(":memory:", {
    autoinstall_known_extensions: "false",
    autoload_known_extensions: "false",
    // Scratch and vouched paths can be reused with other content, which a cache would hide.
    enable_external_file_cache: "false",
    memory_limit: `${options.memoryLimitBytes}B`,
    // Keeping order would buffer a whole file's rows behind its slowest part.
    preserve_insertion_order: "false",
    temp_directory: options.spillFolder,
    ...(options.threads === undefined ? {} : { threads: String(options.threads) }),
  });
  const connection = await instance.connect();
  // Its files are local, and to prefetch would hold each column chunk whole.
  await connection.run(`
    SET GLOBAL TimeZone = 'UTC';
    SET GLOBAL Calendar = 'gregorian';
    SET GLOBAL disable_parquet_prefetching = true;
    SET allowed_directories = [${options.folders.map(sqlString).join(", ")}];
    SET enable_external_access = false;
    SET allowed_configs = ['threads'];
    SET lock_configuration = true`);
  connection.closeSync();
  return instance;
}
