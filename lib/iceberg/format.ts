import { Catalogs } from "../catalog/catalogs.ts";
import type { Environment } from "../environment.ts";
import { hasReason, unsupported } from "../errors.ts";
import { isAbsolute, normalizeLocation } from "../storage/location.ts";
import type { Storage } from "../storage/storage.ts";
import { assertPresent } from "../table/file-presence.ts";
import type { TableAddress, TableDefinition, TableFormat } from "../table/format.ts";
import type { Catalog, TableState } from "./catalog/catalog.ts";
import { type Header, isOfOtherTable, listMetadataFiles, readHeaders } from "./catalog/metadata-files.ts";
import { StorageCatalog } from "./catalog/storage-catalog.ts";
import { discoverTable } from "./catalog/takeover.ts";
import { IcebergLog } from "./log/log.ts";
import { currentSchema } from "./metadata/lookup.ts";
import type { TableMetadata } from "./metadata/shapes.ts";
import { newTable } from "./new-table.ts";
import { gcRefusal } from "./retention/policy.ts";
import { defineTable } from "./snapshot/definition.ts";
import { checkClientRequest, inspectClientCommit } from "./update/client-rules.ts";
import { metadataFromCommit, metadataFromCreate } from "./update/new-table.ts";
import type { CommitRequest, CreateRequest } from "./update/request.ts";

export interface IcebergOptions {
  readonly storage: Storage;
  readonly environment: Environment;
  readonly catalogs?: Catalogs | undefined;
}

export class IcebergFormat implements TableFormat {
  readonly name = "iceberg";
  readonly #storage: Storage;
  readonly #environment: Environment;
  readonly #catalogs: Catalogs;

  constructor({ storage, environment, catalogs = new Catalogs() }: IcebergOptions) {
    this.#storage = storage;
    this.#environment = environment;
    this.#catalogs = catalogs;
  }

  async create(definition: TableDefinition): Promise<TableAddress> {
    const address = { location: normalizeLocation(definition.location) };
    await this.#storageCatalog(address).create(newTable(definition, this.#environment).metadata);
    return address;
  }

  discover(location: string): Promise<TableAddress | undefined> {
    return discoverTable(this.#storage, normalizeLocation(location));
  }

  open(address: TableAddress): IcebergLog {
    return new IcebergLog({
      storage: this.#storage,
      environment: this.#environment,
      catalog: this.#catalogOf(address),
      root: address.location,
      foundMs: address.ownsFolder ? 0 : (address.namedMs ?? 0),
    });
  }

  async sharesFolder(address: TableAddress): Promise<boolean> {
    if (await this.#otherTable(address)) return true;
    const catalog = this.#catalogOf(address);
    try {
      return (await catalog.otherHeads(await catalog.load())).length > 0;
    } catch (error) {
      if (hasReason(error, "TABLE_DIVERGED")) return true;
      throw error;
    }
  }

  async assertPurgeable(address: TableAddress): Promise<void> {
    const other = await this.#otherTable(address);
    if (other) throw unsupported("purge", `would delete another table, that of metadata/${other.name}`);
    const catalog = this.#catalogOf(address);
    // A table that is broken, or already gone from its catalog, has no say.
    const state = await catalog.load().catch((error: unknown) => {
      if (!hasReason(error, "TABLE_CORRUPT", "TABLE_NOT_FOUND")) throw error;
    });
    if (!state) return;
    const refusal = gcRefusal(state.metadata.properties, "a purge");
    if (refusal) throw refusal;
    await catalog.otherHeads(state);
  }

  /** The metadata that a REST client's new table at `location` starts with. Writes nothing. */
  stageTable(location: string, request: CreateRequest): TableMetadata {
    const root = normalizeLocation(location);
    // The client's own spelling may hold a scheme that it needs.
    const spelled =
      request.location && isAbsolute(request.location) && normalizeLocation(request.location) === root
        ? request.location
        : root;
    const metadata = metadataFromCreate(request, spelled.replace(/(?<=[^/])\/+$/, ""), this.#environment);
    defineTable(root, metadata, currentSchema(metadata));
    return metadata;
  }

  /**
   * Makes a REST client's table in Lakegate's own catalog, from its request to create one or from the commit
   * that ends a staged creation. Throws `ALREADY_EXISTS` if the location holds a table.
   */
  async createTable(
    location: string,
    request: CreateRequest | CommitRequest,
  ): Promise<{ address: TableAddress; state: TableState }> {
    const address = { location: normalizeLocation(location) };
    if (!("schema" in request)) checkClientRequest(request, address.location);
    const metadata =
      "schema" in request
        ? this.stageTable(location, request)
        : metadataFromCommit(request, address.location, this.#environment);
    const { files } = await inspectClientCommit(this.#storage, address.location, metadata);
    await assertPresent(this.#storage, address.location, files);
    return { address, state: await this.#storageCatalog(address).create(metadata) };
  }

  /** An empty one counts too. */
  async #otherTable({ location, tableId }: TableAddress): Promise<Header | undefined> {
    const headers = await readHeaders(
      this.#storage,
      location,
      await listMetadataFiles(this.#storage, location),
    );
    return headers.find((header) => isOfOtherTable(header, tableId));
  }

  #catalogOf(address: TableAddress): Catalog {
    const place = this.#catalogs.of(address);
    if (!place) return this.#storageCatalog(address);
    const catalog = place.catalog.icebergCatalog?.(place.name, address.location);
    if (catalog) return catalog;
    throw unsupported("an Iceberg table", `cannot be reached through ${place.catalog.label}`);
  }

  #storageCatalog(address: TableAddress): StorageCatalog {
    return new StorageCatalog(this.#storage, this.#environment, address);
  }
}
