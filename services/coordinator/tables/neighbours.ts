import type { Catalogs } from "../../../lib/catalog/catalogs.ts";
import { LakegateError, toLakegateError, unsupported } from "../../../lib/errors.ts";
import type { Locations } from "../../../lib/storage/allowed-locations.ts";
import { relativeTo } from "../../../lib/storage/location.ts";
import type { TableFormat } from "../../../lib/table/format.ts";
import { nestedTables } from "../../../lib/table/nested-tables.ts";
import type { Context } from "../engine/context.ts";
import type { Borrowers } from "./borrowers.ts";
import type { Formats } from "./formats.ts";
import type { Registry, TableEntry } from "./registry.ts";

// The other tables in and around a table's folder. Whatever deletes or adopts files asks here first.

interface Lake {
  readonly context: Context;
  readonly registry: Registry;
  readonly formats: Formats;
  readonly locations: Locations;
  readonly borrowers: Borrowers;
  readonly outside: Catalogs;
}

/** Refuses `what` if a table whose folder holds this one keeps files of its own in it, or may. */
export async function assertUnusedFromAbove(
  { locations, formats, outside }: Lake,
  location: string,
  what: string,
): Promise<void> {
  // Its keys open nothing above, and a catalog that vends them keeps its tables' folders apart.
  if (await outside.vendsFor(location)) return;
  for (const outer of locations.above(location)) {
    for (const format of Object.values(formats)) {
      const isUsed = await usesFolder(format, outer, `${relativeTo(outer, location)}/`).catch(
        (error: unknown) => {
          if (toLakegateError(error).status === "UNAVAILABLE") throw error;
          return true;
        },
      );
      if (isUsed)
        throw unsupported(what, `could delete files of the table at ${outer}, whose folder holds this one`);
    }
  }
}

async function usesFolder(format: TableFormat, location: string, folder: string): Promise<boolean> {
  const address = await format.discover(location);
  if (!address) return false;
  const log = format.open(address);
  const head = await log.latest();
  if (folder === "metadata/" || `${head.layout.dataFolder}/`.startsWith(folder)) return true;
  return [...(await log.retention.neededPaths(head, 0))].some((path) => path.startsWith(folder));
}

/** Throws unless everything in the table's folder is the table's, and goes with its name. */
export async function assertPurgeable(lake: Lake, name: string, entry: TableEntry): Promise<void> {
  if (!entry.ownsFolder) {
    throw new LakegateError(
      "BAD_REQUEST",
      `Lakegate did not choose the folder of ${name}, and will not delete it`,
    );
  }
  const location = await lake.locations.allow(entry.location);
  const objects = await lake.context.storage.list(location, { recursive: true });
  const [nested] = nestedTables(objects, entry.format, "purge");
  if (nested) throw unsupported("purge", `would delete another table, which lies in ${location}/${nested}`);
  const others = await namesIn(lake, location);
  if (others.some(([other]) => other !== name)) {
    throw unsupported("purge", `would delete a table that is registered in ${location} under another name`);
  }
  await assertUnusedFromAbove(lake, location, "purge");
  const [borrower] = (await lake.borrowers.filesIn(location)).values();
  if (borrower) throw unsupported("purge", `would delete files that the table at ${borrower} holds too`);
  await lake.formats[entry.format].assertPurgeable(entry);
}

/** Two names in one folder must mean one table with one history, since their commits would take the same files. */
export async function assertOneHistory(lake: Lake, entry: TableEntry): Promise<void> {
  const format = lake.formats[entry.format];
  if (entry.options?.catalogTable !== undefined || !(await format.sharesFolder(entry))) return;
  const current = async (each: TableEntry) => (await format.open(each).latest()).metadataLocation;
  for (const [name, other] of await namesIn(lake, entry.location)) {
    if (other.location !== entry.location || other.format !== entry.format || other.options?.catalogTable)
      continue;
    if (other.tableId === entry.tableId && (await current(other)) === (await current(entry))) continue;
    throw new LakegateError(
      "ALREADY_EXISTS",
      `${entry.location} is already the folder of ${name}, which has other metadata`,
    );
  }
}

async function namesIn({ registry }: Lake, folder: string): Promise<[string, TableEntry][]> {
  const tables = await registry.list({ limit: Infinity });
  return tables.filter(([, { location }]) => relativeTo(folder, location) !== undefined);
}
