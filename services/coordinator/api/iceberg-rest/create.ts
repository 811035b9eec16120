import { z } from "zod";
import { hasReason, LakegateError, unsupported } from "../../../../lib/errors.ts";
import {
  type CommitRequest,
  type CreateRequest,
  parseCreateRequest,
  stale,
} from "../../../../lib/iceberg/update/request.ts";
import { joinLocation, normalizeLocation, relativeTo } from "../../../../lib/storage/location.ts";
import { encodeRecord, readRecord } from "../../../../lib/storage/record-chain.ts";
import type { TableAddress } from "../../../../lib/table/format.ts";
import type { Catalog, FolderOrigin, FreeName } from "../../operations/catalog.ts";
import { lookUpSettled } from "../../operations/rename.ts";
import { validName } from "../../tables/registry.ts";
import type { Caller } from "../auth/caller.ts";
import { Namespaces } from "../namespaces.ts";
import { checkPropertyChange } from "./client-rules.ts";
import { RestError, tableExists } from "./errors.ts";
import { type Answer, bodyOf, type RestCall } from "./route.ts";
import { icebergFormat, tableAnswer } from "./tables.ts";

/** Lies in a folder that Lakegate chose for a staged table, until the commit that creates it. */
const STAGED_MARK = "_lakegate/staged.json";
const markSchema = z.object({ formatVersion: z.literal(1), table: z.string() });

const registerShape = z.object({
  name: z.string(),
  "metadata-location": z.string(),
  overwrite: z.boolean().nullish(),
});

// The three ways in which a REST client makes a table: at once, staged and then committed, or registered.

export async function createTable(catalog: Catalog, { caller, levels, body }: RestCall): Promise<Answer> {
  const request = parseCreateRequest(body);
  const free = await freeName(catalog, caller, [...levels, request.name]);
  checkPropertyChange({}, request.properties ?? {});
  const given = request.location ? await allow(catalog, caller, request.location) : undefined;
  if (!request["stage-create"]) return make(catalog, free, given, request);
  const format = icebergFormat(catalog);
  // Once before a folder is marked, so that a bad request leaves none.
  const checked = format.stageTable(given ?? catalog.locations.warehouse, request);
  const folder = given ?? (await markFolder(catalog, free));
  const metadata = given ? checked : format.stageTable(folder, request);
  await makeFolders(catalog, folder);
  return tableAnswer({ metadata, metadataLocation: undefined });
}

/** The commit that asserts `assert-create`. */
export async function commitStaged(
  catalog: Catalog,
  { caller, identifier }: RestCall,
  request: CommitRequest,
): Promise<Answer> {
  try {
    const free = await freeName(catalog, caller, identifier);
    for (const update of request.updates)
      if (update.action === "set-properties") checkPropertyChange({}, update.updates);
    const stated = request.updates.findLast((update) => update.action === "set-location")?.location;
    if (stated === undefined) return await make(catalog, free, undefined, request);
    const isStaged = await isStagedAt(catalog, free.name, stated);
    const location = await (isStaged ? catalog.locations.allow(stated) : allow(catalog, caller, stated));
    const answer = await make(catalog, free, location, request, isStaged ? "chosen" : "given");
    await catalog.context.storage.delete(joinLocation(location, STAGED_MARK)).catch(() => {});
    return answer;
  } catch (error) {
    if (!(error instanceof RestError && error.code === 409)) throw error;
    // A conflict makes the client delete its files, so the table that has the name must not be its own.
    const name = identifier.join(".");
    const entry = (await lookUpSettled(catalog, name))?.content.table;
    if (entry?.format !== "iceberg" || !assigns(request, entry.tableId))
      throw stale(`Requirement failed: table already exists: ${name}`);
    return tableAnswer(await icebergFormat(catalog).open(entry).state());
  }
}

export async function registerTable(catalog: Catalog, call: RestCall): Promise<Answer> {
  const { name, "metadata-location": file, overwrite } = bodyOf(call, registerShape);
  if (overwrite) throw unsupported("overwrite", "is not supported; drop the table, then register it");
  const free = await freeName(catalog, call.caller, [...call.levels, name]);
  const address = await icebergFormat(catalog).discover(await allow(catalog, call.caller, file));
  if (!address) throw new LakegateError("BAD_REQUEST", `there is no Iceberg metadata at ${file}`);
  return bind(catalog, free, address, "registered");
}

async function freeName(catalog: Catalog, caller: Caller, identifier: readonly string[]): Promise<FreeName> {
  caller.require("admin", identifier.join("."));
  await new Namespaces(catalog).propertiesOf(identifier.slice(0, -1));
  const name = validName(identifier, "table");
  const previous = await lookUpSettled(catalog, name);
  if (previous?.content.table) throw tableExists(name);
  return { name, previous };
}

/** Whoever names a location reaches whatever lies there, another's table too. */
function allow({ locations }: Catalog, caller: Caller, location: string): Promise<string> {
  caller.require("admin", "*");
  return locations.allow(location);
}

async function make(
  catalog: Catalog,
  free: FreeName,
  given: string | undefined,
  request: CreateRequest | CommitRequest,
  origin: FolderOrigin = given ? "given" : "chosen",
): Promise<Answer> {
  const address = await catalog.writeTable(free, "iceberg", given, (folder) =>
    write(catalog, folder, request),
  );
  return bind(catalog, free, address, origin);
}

async function write(
  catalog: Catalog,
  location: string,
  request: CreateRequest | CommitRequest,
): Promise<TableAddress> {
  const format = icebergFormat(catalog);
  try {
    const { address } = await format.createTable(location, request);
    if ("schema" in request) await makeFolders(catalog, location);
    return address;
  } catch (error) {
    if (!hasReason(error, "ALREADY_EXISTS") || "schema" in request) throw error;
    // An earlier try of this commit may have written the table, and died before naming it.
    const address = await format.discover(location);
    if (address && assigns(request, (await format.open(address).state()).metadata["table-uuid"]))
      return address;
    throw error;
  }
}

async function bind(
  catalog: Catalog,
  free: FreeName,
  address: TableAddress,
  origin: FolderOrigin,
): Promise<Answer> {
  const state = await icebergFormat(catalog).open(address).state();
  await catalog.bind(free, "iceberg", address, origin).catch((error: unknown) => {
    const isTaken = hasReason(error, "ALREADY_EXISTS") && error.metadata.table === free.name;
    throw isTaken ? tableExists(free.name) : error;
  });
  return tableAnswer(state);
}

async function markFolder(catalog: Catalog, { name, previous }: FreeName): Promise<string> {
  const mark = { formatVersion: 1, table: name };
  for (let wasUsed = previous !== undefined; ; wasUsed = true) {
    const folder = await catalog.newFolder(name, wasUsed);
    const outcome = await catalog.context.storage.create(
      joinLocation(folder, STAGED_MARK),
      encodeRecord(mark),
    );
    if (outcome === "created") return folder;
  }
}

/** Some clients write their files without making folders. Storage makes one only for an object. */
async function makeFolders({ context: { storage, environment } }: Catalog, location: string): Promise<void> {
  if (!location.startsWith("/")) return;
  for (const folder of ["metadata", "data"]) {
    const placeholder = joinLocation(location, folder, `.${environment.uuid()}`);
    await storage.put(placeholder, new Uint8Array());
    await storage.delete(placeholder);
  }
}

async function isStagedAt({ locations, context }: Catalog, name: string, stated: string): Promise<boolean> {
  const folder = normalizeLocation(stated);
  if (relativeTo(locations.warehouse, folder)?.split("/").length !== 2) return false;
  const location = joinLocation(await locations.allow(folder), STAGED_MARK);
  return (await readRecord(context.storage, location, markSchema))?.table === name;
}

function assigns({ updates }: CommitRequest, uuid: string | undefined): boolean {
  return updates.some((update) => update.action === "assign-uuid" && update.uuid === uuid);
}
