import { z } from "zod";
import { hasReason, LakegateError, unsupported } from "../../../../lib/errors.ts";
import {
  type CommitRequest,
  type CreateRequest,
  parseCreateRequest,
  stale,
} from "../../../../lib/iceberg/update/request.ts";
import { joinLocation, normalizeLocation, relativeTo } from "../../../../lib/storage/location.ts";
import { decodeOrDamage, encodeRecord } from "../../../../lib/storage/record-chain.ts";
import type { TableAddress } from "../../../../lib/table/format.ts";
import type { Catalog, FolderOrigin } from "../../operations/catalog.ts";
import type { Binding } from "../../tables/registry.ts";
import type { Caller } from "../auth/caller.ts";
import { checkPropertyChange } from "./client-rules.ts";
import { alreadyExists, RestError } from "./errors.ts";
import type { Namespaces } from "./namespaces.ts";
import { lookUpSettled } from "./rename.ts";
import { type Answer, bodyOf, type RestCall, validName } from "./route.ts";
import { icebergFormat, tableAnswer } from "./tables.ts";

/** Lies in a folder that Lakegate chose for a staged table, until the commit that creates it. */
const STAGED_MARK = "_lakegate/staged.json";
const markSchema = z.object({ formatVersion: z.literal(1), table: z.string() });

const registerShape = z.object({
  name: z.string(),
  "metadata-location": z.string(),
  overwrite: z.boolean().nullish(),
});

interface FreeName {
  readonly name: string;
  readonly previous: Binding | undefined;
}

/** The three ways in which a REST client makes a table: at once, staged and then committed, or registered. */
export class TableMaker {
  readonly #catalog: Catalog;
  readonly #namespaces: Namespaces;

  constructor(catalog: Catalog, namespaces: Namespaces) {
    this.#catalog = catalog;
    this.#namespaces = namespaces;
  }

  async create({ caller, levels, body }: RestCall): Promise<Answer> {
    const request = parseCreateRequest(body);
    const free = await this.#freeName(caller, [...levels, request.name]);
    checkPropertyChange({}, request.properties ?? {});
    const named = request.location ? await this.#allow(caller, request.location) : undefined;
    if (!request["stage-create"]) return this.#createAt(free, named, request);
    const format = icebergFormat(this.#catalog);
    // Once before a folder is claimed, so that a bad request leaves none.
    const checked = format.stageTable(named ?? this.#catalog.locations.warehouse, request);
    const folder = named ?? (await this.#claimFolder(free));
    const metadata = named ? checked : format.stageTable(folder, request);
    await this.#makeFolders(folder);
    return tableAnswer({ metadata, metadataLocation: undefined });
  }

  /** The commit that asserts `assert-create`. */
  async commitStaged({ caller, identifier }: RestCall, request: CommitRequest): Promise<Answer> {
    try {
      const free = await this.#freeName(caller, identifier);
      for (const update of request.updates)
        if (update.action === "set-properties") checkPropertyChange({}, update.updates);
      const stated = request.updates.findLast((update) => update.action === "set-location")?.location;
      if (stated === undefined) return await this.#createAt(free, undefined, request);
      const isStaged = await this.#isStagedAt(free.name, stated);
      const location = await (isStaged ? this.#catalog.locations.allow(stated) : this.#allow(caller, stated));
      const answer = await this.#bind(
        free,
        await this.#write(location, request),
        isStaged ? "chosen" : "given",
      );
      await this.#catalog.context.storage.delete(joinLocation(location, STAGED_MARK)).catch(() => {});
      return answer;
    } catch (error) {
      if (!(error instanceof RestError && error.code === 409)) throw error;
      return this.#resent(identifier.join("."), request);
    }
  }

  async register(call: RestCall): Promise<Answer> {
    const { name, "metadata-location": file, overwrite } = bodyOf(call, registerShape);
    if (overwrite) throw unsupported("overwrite", "is not supported; drop the table, then register it");
    const free = await this.#freeName(call.caller, [...call.levels, name]);
    const location = await this.#allow(call.caller, file);
    const format = icebergFormat(this.#catalog);
    const address = await format.discover(location);
    if (!address) throw new LakegateError("BAD_REQUEST", `there is no Iceberg metadata at ${file}`);
    return this.#bind(free, address, "registered");
  }

  async #freeName(caller: Caller, identifier: readonly string[]): Promise<FreeName> {
    caller.require("admin", identifier.join("."));
    await this.#namespaces.propertiesOf(identifier.slice(0, -1));
    const name = validName(identifier, "table");
    const previous = await lookUpSettled(this.#catalog, name);
    if (previous?.content.table) throw alreadyExists("Table", name);
    return { name, previous };
  }

  /** Whoever names a location reaches whatever lies there, another's table too. */
  #allow(caller: Caller, location: string): Promise<string> {
    caller.require("admin", "*");
    return this.#catalog.locations.allow(location);
  }

  async #createAt(
    free: FreeName,
    named: string | undefined,
    request: CreateRequest | CommitRequest,
  ): Promise<Answer> {
    if (named) return this.#bind(free, await this.#write(named, request), "given");
    const writeIn = async (wasUsed: boolean) =>
      this.#write(await this.#catalog.newFolder(free.name, wasUsed), request);
    const address = await writeIn(free.previous !== undefined).catch((error: unknown) => {
      // Someone else is creating the table, or died before naming it. The registry decides.
      if (!hasReason(error, "ALREADY_EXISTS")) throw error;
      return writeIn(true);
    });
    return this.#bind(free, address, "chosen");
  }

  async #write(location: string, request: CreateRequest | CommitRequest): Promise<TableAddress> {
    const format = icebergFormat(this.#catalog);
    await this.#catalog.assertNoOtherFormat("iceberg", location);
    try {
      const { address } = await format.createTable(location, request);
      if ("schema" in request) await this.#makeFolders(location);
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

  async #bind({ name, previous }: FreeName, address: TableAddress, folder: FolderOrigin): Promise<Answer> {
    const state = await icebergFormat(this.#catalog).open(address).state();
    await this.#catalog.bind(name, previous, "iceberg", address, folder).catch((error: unknown) => {
      throw hasReason(error, "ALREADY_EXISTS") && error.metadata.table === name
        ? alreadyExists("Table", name)
        : error;
    });
    return tableAnswer(state);
  }

  /** A conflict makes the client delete its files, so the table that has the name must not be its own. */
  async #resent(name: string, request: CommitRequest): Promise<Answer> {
    const entry = (await lookUpSettled(this.#catalog, name))?.content.table;
    if (entry?.format !== "iceberg" || !assigns(request, entry.tableId))
      throw stale(`Requirement failed: table already exists: ${name}`);
    return tableAnswer(await icebergFormat(this.#catalog).open(entry).state());
  }

  async #claimFolder({ name, previous }: FreeName): Promise<string> {
    const mark = { formatVersion: 1, table: name };
    for (let wasUsed = previous !== undefined; ; wasUsed = true) {
      const folder = await this.#catalog.newFolder(name, wasUsed);
      const outcome = await this.#catalog.context.storage.create(
        joinLocation(folder, STAGED_MARK),
        encodeRecord(mark),
      );
      if (outcome === "created") return folder;
    }
  }

  /** Some clients write their files without making folders. Storage makes one only for an object. */
  async #makeFolders(location: string): Promise<void> {
    if (!location.startsWith("/")) return;
    const { storage, environment } = this.#catalog.context;
    for (const folder of ["metadata", "data"]) {
      const placeholder = joinLocation(location, folder, `.${environment.uuid()}`);
      await storage.put(placeholder, new Uint8Array());
      await storage.delete(placeholder);
    }
  }

  async #isStagedAt(name: string, stated: string): Promise<boolean> {
    const { locations, context } = this.#catalog;
    const folder = normalizeLocation(stated);
    if (relativeTo(locations.warehouse, folder)?.split("/").length !== 2) return false;
    const location = joinLocation(await locations.allow(folder), STAGED_MARK);
    const bytes = await context.storage.read(location);
    const mark = bytes && decodeOrDamage(bytes, markSchema, location);
    return mark !== undefined && !(mark instanceof LakegateError) && mark.table === name;
  }
}

function assigns({ updates }: CommitRequest, uuid: string | undefined): boolean {
  return updates.some((update) => update.action === "assign-uuid" && update.uuid === uuid);
}
