import { z } from "zod";
import { LakegateError } from "../../../lib/errors.ts";
import { joinLocation } from "../../../lib/storage/location.ts";
import { callForEach } from "../../../lib/storage/parallel.ts";
import { RecordChain } from "../../../lib/storage/record-chain.ts";
import type { Catalog } from "../operations/catalog.ts";
import { isValidName, validName } from "../tables/registry.ts";
import type { Caller } from "./auth/caller.ts";

const recordSchema = z.object({
  formatVersion: z.literal(1),
  recordId: z.string(),
  /** Null once the namespace is dropped. */
  properties: z.record(z.string(), z.string()).nullable(),
});

export type Properties = Record<string, string>;

/**
 * A namespace exists if it has a record, or while a table or a namespace lies in it. So one that a table was
 * created in over gRPC needs no record, and a drop that races with a creation leaves no table without one.
 */
export class Namespaces {
  readonly #catalog: Catalog;
  readonly #folder: string;

  constructor(catalog: Catalog) {
    this.#catalog = catalog;
    this.#folder = joinLocation(catalog.locations.warehouse, "_lakegate", "registry", "namespaces");
  }

  /** Throws if there is no such namespace. */
  async propertiesOf(levels: readonly string[]): Promise<Properties> {
    const name = levels.join(".");
    const { properties } = isValidName(levels, "namespace") ? await this.#read(name) : {};
    if (!properties) throw noSuchNamespace(name);
    return properties;
  }

  /** The right to read one table in a namespace is enough, since engines look at the namespace on their way to it. */
  async readBy(caller: Caller, levels: readonly string[]): Promise<Properties> {
    const name = levels.join(".");
    if (!caller.may("read", `${name}.*`) && !(await this.#visibleTo(caller)).includes(name))
      caller.require("read", `${name}.*`);
    return this.propertiesOf(levels);
  }

  /** Their whole names, sorted. */
  async childrenFor(caller: Caller, parent: readonly string[]): Promise<string[]> {
    if (parent.length > 0) await this.readBy(caller, parent);
    return (await this.#visibleTo(caller)).filter(
      (name) => name.split(".").slice(0, -1).join(".") === parent.join("."),
    );
  }

  async create(name: string, properties: Properties): Promise<void> {
    await this.#change(validName(name.split("."), "namespace"), async (known) => {
      if (known)
        throw new LakegateError("ALREADY_EXISTS", `Namespace already exists: ${name}`, {
          metadata: { namespace: name },
        });
      return properties;
    });
  }

  /** Gives those of `unset` that it had. */
  async update(levels: readonly string[], set: Properties, unset: readonly string[]): Promise<string[]> {
    let removed: string[] = [];
    await this.#changeExisting(levels, async (known) => {
      removed = unset.filter((key) => Object.hasOwn(known, key));
      return {
        ...Object.fromEntries(Object.entries(known).filter(([key]) => !removed.includes(key))),
        ...set,
      };
    });
    return removed;
  }

  drop(levels: readonly string[]): Promise<void> {
    const name = levels.join(".");
    return this.#changeExisting(levels, async () => {
      if (!(await this.#isInUse(name))) return null;
      const detail = `Namespace ${name} is not empty: it holds a namespace, or an Iceberg or Delta table`;
      throw new LakegateError("NAMESPACE_NOT_EMPTY", detail, { metadata: { namespace: name } });
    });
  }

  async #changeExisting(
    levels: readonly string[],
    decide: (known: Properties) => Promise<Properties | null>,
  ): Promise<void> {
    const name = levels.join(".");
    if (!isValidName(levels, "namespace")) throw noSuchNamespace(name);
    await this.#change(name, (known) => (known ? decide(known) : Promise.reject(noSuchNamespace(name))));
  }

  /** The namespaces that the caller may read as a whole, or in which it may read something, sorted. */
  async #visibleTo(caller: Caller): Promise<string[]> {
    const tables = (await this.#catalog.registry.list({ limit: Infinity })).map(([name]) => name);
    const everything = [...tables, ...(await this.#recorded("")).map((name) => `${name}.*`)];
    const names = new Set<string>();
    for (const name of everything.filter((each) => caller.may("read", each))) {
      const parts = name.split(".");
      for (let depth = 1; depth < parts.length; depth++) names.add(parts.slice(0, depth).join("."));
    }
    return [...names].sort();
  }

  async #read(name: string) {
    const link = await this.#chain(name).latest();
    // A damaged record has lost the properties. The namespace stays, and the next change replaces the record.
    const recorded = link && (link.content ? link.content.properties : {});
    const properties = recorded ?? ((await this.#isInUse(name)) ? {} : undefined);
    return { link, properties };
  }

  async #change(
    name: string,
    decide: (known: Properties | undefined) => Promise<Properties | null>,
  ): Promise<void> {
    for (;;) {
      const { link, properties } = await this.#read(name);
      const recordId = this.#catalog.context.environment.uuid();
      const record = { formatVersion: 1, recordId, properties: await decide(properties) } as const;
      if (await this.#chain(name).append(link, record)) return;
    }
  }

  async #isInUse(name: string): Promise<boolean> {
    const prefix = `${name}.`;
    const [first] = await this.#catalog.registry.list({ after: prefix, limit: 1 });
    return Boolean(first?.[0].startsWith(prefix)) || (await this.#recorded(prefix)).length > 0;
  }

  async #recorded(prefix: string): Promise<string[]> {
    const objects = await this.#catalog.context.storage.list(this.#folder, { recursive: true });
    const names = new Set(objects.map(({ name }) => name.split("/")[0] ?? ""));
    const wanted = [...names].filter((name) => name.startsWith(prefix));
    const links = await callForEach(wanted, undefined, (name) => this.#chain(name).latest());
    return wanted.filter((_, index) => links[index] && links[index].content?.properties !== null);
  }

  #chain(name: string): RecordChain<z.infer<typeof recordSchema>> {
    return new RecordChain(this.#catalog.context.storage, joinLocation(this.#folder, name), recordSchema);
  }
}

// The messages start as those of Iceberg's own catalogs do, since some REST clients look at them.
function noSuchNamespace(name: string): LakegateError {
  return new LakegateError("NAMESPACE_NOT_FOUND", `Namespace does not exist: ${name}`, {
    metadata: { namespace: name },
  });
}
