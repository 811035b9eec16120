import { z } from "zod";
import { LakegateError, unsupported } from "../errors.ts";
import { loadedShape, RestTable } from "../iceberg/catalog/rest-catalog.ts";
import { RestPaths } from "../iceberg/catalog/rest-paths.ts";
import { formatJson } from "../iceberg/metadata/json.ts";
import { newTable } from "../iceberg/new-table.ts";
import type { LentKeys } from "../storage/loans.ts";
import { normalizeLocation } from "../storage/location.ts";
import type { TableAddress, TableDefinition, TableFormat } from "../table/format.ts";
import { type CatalogParts, DEFAULT_CATALOG, type OutsideCatalog, splitTableName } from "./catalogs.ts";
import { HttpClient, type HttpReply, type Signer } from "./http-client.ts";
import { allPages } from "./paging.ts";
import { credentialsIn } from "./rest-credentials.ts";
import { type CatalogSettings, isOn } from "./settings.ts";

const CONFLICT = 409;
const pageShape = z.object({
  "next-page-token": z.string().nullish(),
  namespaces: z.array(z.array(z.string())).nullish(),
  identifiers: z.array(z.object({ name: z.string() })).nullish(),
});

/** An Iceberg REST catalog. */
export class RestCatalog implements OutsideCatalog {
  readonly label: string;
  readonly #parts: CatalogParts;
  readonly #client: HttpClient;
  readonly #paths: RestPaths;
  readonly #wantsCredentials: boolean;

  constructor(settings: CatalogSettings, parts: CatalogParts, sign?: Signer) {
    const { name, url, options, headers } = settings;
    const base = `${url.replace(/\/+$/, "")}/v1`;
    const {
      token,
      credential,
      scope = "catalog",
      "oauth2-server-uri": tokenUri = `${base}/oauth/tokens`,
    } = options;
    this.label = name === DEFAULT_CATALOG ? "the REST catalog" : `the REST catalog ${name}`;
    this.#parts = parts;
    this.#client = new HttpClient(
      { label: this.label, base, token, credential, tokenUri, scope, headers, sign },
      parts.environment,
    );
    this.#paths = new RestPaths(this.#client, options.warehouse);
    this.#wantsCredentials = isOn(settings, "vended-credentials", true);
  }

  async namespaces(parent: string | undefined): Promise<string[]> {
    const query = parent === undefined ? "" : `parent=${await this.#paths.encoded(parent)}&`;
    return this.#list(`${await this.#paths.namespaces()}?${query}`, parent, ({ namespaces }) =>
      namespaces?.map((levels) => levels.join(".")),
    );
  }

  async tables(namespace: string): Promise<string[]> {
    return this.#list(`${await this.#paths.tables(namespace)}?`, namespace, ({ identifiers }) =>
      identifiers?.map(({ name }) => name),
    );
  }

  async find(table: string): ReturnType<OutsideCatalog["find"]> {
    const loaded = await this.#load(table);
    return loaded && { format: "iceberg", location: normalizeLocation(loaded.metadata.location) };
  }

  /** The catalog assigns the field ids, so the name mapping waits for the first commit. */
  async create(name: string, format: TableFormat, definition: TableDefinition): Promise<TableAddress> {
    if (format.name !== "iceberg") throw unsupported("a Delta table", `cannot be made in ${this.label}`);
    const { namespace, table } = splitTableName(name);
    const body = formatJson({ ...newTable(definition, this.#parts.environment).request, name: table });
    const send = async (): Promise<HttpReply> =>
      this.#client.send(await this.#paths.tables(namespace), { body });
    let reply = await send();
    if (reply.status === 404) {
      const made = await this.#client.send(await this.#paths.namespaces(), {
        body: formatJson({ namespace: namespace.split("."), properties: {} }),
      });
      if (made.status !== 200 && made.status !== CONFLICT)
        throw this.#client.failure("create a namespace", made);
      reply = await send();
    }
    if (reply.status === CONFLICT)
      throw new LakegateError("ALREADY_EXISTS", `${this.label} already has a table ${name}`);
    if (reply.status !== 200) throw this.#client.failure(`create ${name}`, reply);
    return { location: normalizeLocation(this.#client.read(loadedShape, reply).metadata.location) };
  }

  async drop(table: string): Promise<void> {
    const reply = await this.#client.send(`${await this.#paths.table(table)}?purgeRequested=false`, {
      method: "DELETE",
    });
    if (![200, 204, 404].includes(reply.status)) throw this.#client.failure(`drop ${table}`, reply);
  }

  icebergCatalog(table: string, root: string): RestTable {
    return new RestTable(this.#client, this.#paths, this.#parts.storage, table, root);
  }

  async credentials(table: string): Promise<LentKeys | undefined> {
    if (!this.#wantsCredentials) return undefined;
    const loaded = await this.#load(table, { "x-iceberg-access-delegation": "vended-credentials" });
    return loaded && credentialsIn(loaded);
  }

  async #load(
    table: string,
    headers?: Record<string, string>,
  ): Promise<z.output<typeof loadedShape> | undefined> {
    return this.#client.lookUp(await this.#paths.table(table), loadedShape, `load ${table}`, { headers });
  }

  /** An empty token asks for the first page. */
  #list(
    path: string,
    namespace: string | undefined,
    namesIn: (page: z.output<typeof pageShape>) => string[] | undefined,
  ): Promise<string[]> {
    return allPages(this.label, async (token = "") => {
      const reply = await this.#client.send(`${path}pageToken=${encodeURIComponent(token)}`);
      if (reply.status === 404 && namespace !== undefined)
        throw new LakegateError("NAMESPACE_NOT_FOUND", `${this.label} has no namespace ${namespace}`);
      if (reply.status !== 200) throw this.#client.failure(`list ${namespace ?? "its namespaces"}`, reply);
      const page = this.#client.read(pageShape, reply);
      return { names: namesIn(page) ?? [], next: page["next-page-token"] };
    });
  }
}
