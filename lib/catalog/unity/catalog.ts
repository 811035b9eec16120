import { z } from "zod";
import { CATALOG_MANAGED } from "../../delta/protocol/protocol.ts";
import { asDelta } from "../../delta/snapshot/snapshot.ts";
import { LakegateError, present, unsupported } from "../../errors.ts";
import type { LentKeys } from "../../storage/loans.ts";
import type { TableAddress, TableDefinition, TableFormat } from "../../table/format.ts";
import type { CatalogParts, OutsideCatalog } from "../catalogs.ts";
import type { HttpClient } from "../http-client.ts";
import { allPages } from "../paging.ts";
import { type CatalogSettings, isOn } from "../settings.ts";
import { levelsOf, tablePath, unityClient } from "./api.ts";
import { temporaryCredentials } from "./credentials.ts";
import { type Entry, entryShape, externalEntry, folderOf, isCatalogManaged } from "./entry.ts";
import { ManagedTable } from "./managed-table.ts";

const DELTA_API_VERSION = "1.0";
const namesShape = z.array(z.object({ name: z.string() })).nullish();
const pageShape = z.object({
  next_page_token: z.string().nullish(),
  catalogs: namesShape,
  schemas: namesShape,
  tables: namesShape,
});

/** Delta tables in Unity Catalog. Its namespaces are `catalog` and `catalog.schema`. */
export class UnityCatalog implements OutsideCatalog {
  readonly label: string;
  readonly #client: HttpClient;
  readonly #wantsCredentials: boolean;

  constructor(settings: CatalogSettings, { environment }: CatalogParts) {
    this.#client = unityClient(settings, environment);
    this.label = this.#client.label;
    this.#wantsCredentials = isOn(settings, "vended-credentials", true);
  }

  async namespaces(parent: string | undefined): Promise<string[]> {
    if (parent === undefined) return this.#list("catalogs", {}, undefined);
    if (parent.includes(".")) return [];
    return (await this.#list("schemas", { catalog_name: parent }, parent)).map((name) => `${parent}.${name}`);
  }

  async tables(namespace: string): Promise<string[]> {
    const [catalog_name, schema_name, ...more] = namespace.split(".");
    if (!catalog_name || schema_name === "" || more.length > 0) throw this.#noNamespace(namespace);
    if (schema_name)
      return this.#list("tables", { catalog_name, schema_name, omit_columns: "true" }, namespace);
    if (await this.#has("catalogs", namespace)) return [];
    throw this.#noNamespace(namespace);
  }

  async find(table: string): ReturnType<OutsideCatalog["find"]> {
    const entry = await this.#entry(table);
    if (!entry) return undefined;
    if (entry.data_source_format !== "DELTA" || !entry.storage_location)
      throw unsupported(`${table} in ${this.label}`, "is not a Delta table");
    const location = folderOf(entry.storage_location);
    if (entry.table_type === "EXTERNAL") return { format: "delta", location };
    if (!isCatalogManaged(entry))
      throw unsupported(`${table} in ${this.label}`, `is a ${entry.table_type} table without catalogManaged`);
    const query = new URLSearchParams({
      catalog: levelsOf(table)[0],
      "protocol-versions": DELTA_API_VERSION,
    });
    if (!(await this.#client.lookUp(`delta/v1/config?${query}`, z.object({}), "agree on a protocol version")))
      throw unsupported(CATALOG_MANAGED, `needs the API for Delta clients, which ${this.label} lacks`);
    return { format: "delta", location, options: { managedId: entry.table_id } };
  }

  /** An external table. It makes a schema that is missing, but no catalog. */
  async create(table: string, format: TableFormat, definition: TableDefinition): Promise<TableAddress> {
    if (format.name !== "delta") throw unsupported("an Iceberg table", `cannot be made in ${this.label}`);
    const [catalog_name, schema_name, name] = levelsOf(table);
    const taken = (): LakegateError =>
      new LakegateError("ALREADY_EXISTS", `${this.label} already has a table ${table}`);
    if (await this.#entry(table)) throw taken();
    await this.#ensureSchema(catalog_name, schema_name);
    const address = await format.create(definition);
    const { metadata } = asDelta(await format.open(address).latest()).state;
    const entry = externalEntry(address.location, present(metadata, "metadata"));
    const failure = await this.#client
      .send("tables", { body: JSON.stringify({ catalog_name, schema_name, name, ...entry }) })
      .then((reply) => (reply.status === 200 ? undefined : this.#client.failure(`create ${table}`, reply)))
      .catch((error: unknown) => error);
    if (!failure) return address;
    // The entry tells whose it is, whatever the answer.
    const found = await this.#entry(table);
    if (found?.storage_location && folderOf(found.storage_location) === address.location) return address;
    throw found ? taken() : failure;
  }

  async drop(table: string): Promise<void> {
    const entry = await this.#entry(table);
    if (!entry) return;
    if (entry.table_type !== "EXTERNAL")
      throw unsupported(
        CATALOG_MANAGED,
        `tables lose their files with their name: drop ${table} in ${this.label} itself`,
      );
    const reply = await this.#client.send(tablePath(table), { method: "DELETE" });
    if (![200, 204, 404].includes(reply.status)) throw this.#client.failure(`drop ${table}`, reply);
  }

  managingCatalog(table: string, id: string, root: string): ManagedTable {
    return new ManagedTable(this.#client, table, id, root);
  }

  async credentials(table: string): Promise<LentKeys | undefined> {
    const entry = this.#wantsCredentials ? await this.#entry(table) : undefined;
    if (!entry?.storage_location || folderOf(entry.storage_location).startsWith("/")) return undefined;
    return temporaryCredentials(this.#client, table, entry);
  }

  #entry(table: string): Promise<Entry | undefined> {
    return this.#client.lookUp(tablePath(table), entryShape, `load ${table}`);
  }

  async #has(kind: "catalogs" | "schemas", name: string): Promise<boolean> {
    const path = `${kind}/${encodeURIComponent(name)}`;
    return (await this.#client.lookUp(path, z.object({}), `load ${name}`)) !== undefined;
  }

  async #ensureSchema(catalog_name: string, name: string): Promise<void> {
    const schema = `${catalog_name}.${name}`;
    if (await this.#has("schemas", schema)) return;
    const reply = await this.#client.send("schemas", { body: JSON.stringify({ catalog_name, name }) });
    if (reply.status === 404) throw this.#noNamespace(catalog_name);
    if (reply.status !== 200 && !(await this.#has("schemas", schema)))
      throw this.#client.failure(`create the schema ${schema}`, reply);
  }

  #list(
    kind: "catalogs" | "schemas" | "tables",
    query: Record<string, string>,
    namespace: string | undefined,
  ): Promise<string[]> {
    return allPages(this.label, async (token) => {
      // With 0 the server chooses the length of a page. Without it, some servers send no pages.
      const search = new URLSearchParams({ ...query, max_results: "0", ...(token && { page_token: token }) });
      const reply = await this.#client.send(`${kind}?${search}`);
      if (reply.status === 404 && namespace !== undefined) throw this.#noNamespace(namespace);
      if (reply.status !== 200) throw this.#client.failure(`list ${namespace ?? "its catalogs"}`, reply);
      const page = this.#client.read(pageShape, reply);
      return { names: page[kind]?.map(({ name }) => name) ?? [], next: page.next_page_token };
    });
  }

  #noNamespace(namespace: string): LakegateError {
    return new LakegateError("NAMESPACE_NOT_FOUND", `${this.label} has no namespace ${namespace}`);
  }
}
