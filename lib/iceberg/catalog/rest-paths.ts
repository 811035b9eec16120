import { z } from "zod";
import { splitTableName } from "../../catalog/catalogs.ts";
import type { HttpClient } from "../../catalog/http-client.ts";
import { stringMap } from "../metadata/shapes.ts";

const configShape = z.object({ defaults: stringMap.nullish(), overrides: stringMap.nullish() });

/** The paths of an Iceberg REST catalog. The first call asks it for its prefix. */
export class RestPaths {
  readonly #client: HttpClient;
  readonly #warehouse: string | undefined;
  #config: { prefix: string; separator: string } | undefined;

  constructor(client: HttpClient, warehouse: string | undefined) {
    this.#client = client;
    this.#warehouse = warehouse;
  }

  async namespaces(): Promise<string> {
    return [(await this.#read()).prefix, "namespaces"].filter(Boolean).join("/");
  }

  /** As one part of a path or a query. */
  async encoded(namespace: string): Promise<string> {
    return namespace
      .split(".")
      .map(encodeURIComponent)
      .join((await this.#read()).separator);
  }

  async tables(namespace: string): Promise<string> {
    return `${await this.namespaces()}/${await this.encoded(namespace)}/tables`;
  }

  async table(name: string): Promise<string> {
    const { namespace, table } = splitTableName(name);
    return `${await this.tables(namespace)}/${encodeURIComponent(table)}`;
  }

  async #read(): Promise<{ prefix: string; separator: string }> {
    if (this.#config) return this.#config;
    const warehouse = this.#warehouse;
    const reply = await this.#client.send(
      `config${warehouse ? `?warehouse=${encodeURIComponent(warehouse)}` : ""}`,
    );
    if (reply.status !== 200) throw this.#client.failure("give its configuration", reply);
    const { defaults, overrides } = this.#client.read(configShape, reply);
    const { prefix = "", "namespace-separator": separator = "%1F" } = { ...defaults, ...overrides };
    this.#config = { prefix, separator };
    return this.#config;
  }
}
