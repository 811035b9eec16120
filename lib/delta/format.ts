import { Catalogs } from "../catalog/catalogs.ts";
import type { Database } from "../duckdb/database.ts";
import type { Environment } from "../environment.ts";
import { hasReason, LakegateError, unsupported } from "../errors.ts";
import { normalizeLocation } from "../storage/location.ts";
import type { Storage } from "../storage/storage.ts";
import type { TableAddress, TableDefinition, TableFormat, TableLog } from "../table/format.ts";
import { newTableActions } from "./alter/new-table.ts";
import { encodeActions } from "./log/commit-file.ts";
import { commitName, LogFolder } from "./log/folder.ts";
import { DeltaLog } from "./log/log.ts";
import { ManagedFolder } from "./managed/folder.ts";
import { ManagedLog } from "./managed/log.ts";
import { CATALOG_MANAGED } from "./protocol/protocol.ts";

export interface DeltaFormatOptions {
  readonly storage: Storage;
  /** Reads and writes checkpoints, so it must be allowed to open what `storage` lends. */
  readonly database: Database;
  readonly environment: Environment;
  readonly catalogs?: Catalogs | undefined;
}

/** Delta Lake tables. */
export class DeltaFormat implements TableFormat {
  readonly name = "delta";
  readonly #options: DeltaFormatOptions;

  constructor(options: DeltaFormatOptions) {
    this.#options = options;
  }

  async create(definition: TableDefinition): Promise<TableAddress> {
    const folder = this.#folderAt(definition.location);
    const bytes = encodeActions(newTableActions(definition, this.#options.environment));
    // Cleanup frees the name of version 0, so winning it does not prove that there was no table.
    if ((await this.discover(folder.table)) || !(await folder.createCommit(0n, bytes))) {
      throw new LakegateError("ALREADY_EXISTS", `there is a Delta table at ${folder.table} already`);
    }
    return { location: folder.table };
  }

  async discover(location: string): Promise<TableAddress | undefined> {
    const folder = this.#folderAt(location);
    const exists =
      (await folder.storage.stat(folder.locate(commitName(0n)))) !== undefined ||
      (await folder.list()).newestVersion !== undefined;
    return exists ? { location: folder.table } : undefined;
  }

  open(address: TableAddress): TableLog {
    const { storage, database, environment, catalogs = new Catalogs() } = this.#options;
    const id = address.options?.managedId;
    if (id === undefined) return new DeltaLog(this.#folderAt(address.location), database, environment);
    const [root, place] = [normalizeLocation(address.location), catalogs.of(address)];
    const catalog = place?.catalog.managingCatalog?.(place.name, id, root);
    if (!catalog)
      throw unsupported(CATALOG_MANAGED, `needs the table's catalog, which ${place?.catalog.label} is not`);
    return new ManagedLog(new ManagedFolder(storage, root, catalog), catalog, database, environment);
  }

  /** A folder has one log. */
  async sharesFolder(): Promise<boolean> {
    return false;
  }

  async assertPurgeable(address: TableAddress): Promise<void> {
    // A table that is broken, or already gone, has no say.
    const head = await this.open(address)
      .latest()
      .catch((error: unknown) => {
        if (!hasReason(error, "TABLE_CORRUPT", "TABLE_NOT_FOUND", "UNSUPPORTED_FEATURE")) throw error;
      });
    if (head && head.tableId !== address.tableId) {
      throw unsupported(
        "purge",
        `would delete another table, ${head.tableId}, which has taken this one's place`,
      );
    }
  }

  #folderAt(location: string): LogFolder {
    return new LogFolder(this.#options.storage, normalizeLocation(location));
  }
}
