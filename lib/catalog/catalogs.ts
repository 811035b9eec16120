import type { ManagingCatalog } from "../delta/managed/catalog.ts";
import type { Environment } from "../environment.ts";
import { LakegateError } from "../errors.ts";
import type { Catalog } from "../iceberg/catalog/catalog.ts";
import type { LentKeys, Loans } from "../storage/loans.ts";
import { relativeTo } from "../storage/location.ts";
import type { Variables } from "../storage/remote/store.ts";
import type { Storage } from "../storage/storage.ts";
import type { FormatName, TableAddress, TableDefinition, TableFormat } from "../table/format.ts";

/** The name of the catalog that the `--rest-catalog` flags give. New Iceberg tables are made there. */
export const DEFAULT_CATALOG = "catalog";
export const CATALOG_NAME = /^[a-z][a-z0-9_]{0,62}$/i;
/** `NAME:namespace.table`. A URI has a slash after its colon. */
const IN_CATALOG = /^([a-z][a-z0-9_]*):(?!\/)(.*)$/is;

export interface CatalogParts {
  readonly storage: Storage;
  readonly environment: Environment;
  /** Holds the `AWS_*` variables. */
  readonly env: Variables;
}

/** What takes the catalogs' keys. They are not used in the warehouse, to which each process has its own. */
export interface Borrower {
  readonly loans: Loans;
  readonly warehouse: string;
}

/** A catalog that someone else runs. It names a table `namespace.table`, and a namespace may have several levels. */
export interface OutsideCatalog {
  /** For messages: "the Glue catalog prod". */
  readonly label: string;
  /** Those one level below `parent`, by their whole names. */
  namespaces(parent: string | undefined): Promise<string[]>;
  /** Without their namespace. Throws `NAMESPACE_NOT_FOUND`. */
  tables(namespace: string): Promise<string[]>;
  /** Undefined if there is none. One that is neither Delta nor Iceberg is `UNSUPPORTED_FEATURE`. */
  find(table: string): Promise<(TableAddress & { readonly format: FormatName }) | undefined>;
  /** Also makes the namespace if it is missing. */
  create(table: string, format: TableFormat, definition: TableDefinition): Promise<TableAddress>;
  /** Deletes no file. A table that is gone counts as dropped. */
  drop(table: string): Promise<void>;
  /** What commits to an Iceberg table. `root` is where the table must stay. */
  icebergCatalog?(table: string, root: string): Catalog;
  /** What commits to a Delta table for which `find` gave the option `managedId`. */
  managingCatalog?(table: string, id: string, root: string): ManagingCatalog;
  /** Undefined if it vends none. */
  credentials?(table: string): Promise<LentKeys | undefined>;
  close?(): void;
}

/** A table, or a namespace, of a catalog. */
export interface CatalogPlace {
  /** As the server was given it. */
  readonly catalogName: string;
  readonly catalog: OutsideCatalog;
  readonly name: string;
}

/** The catalogs that a server was given, by name. */
export class Catalogs {
  readonly all: ReadonlyMap<string, OutsideCatalog>;
  readonly #borrower: Borrower | undefined;

  constructor(all: Iterable<readonly [string, OutsideCatalog]> = [], borrower?: Borrower) {
    this.all = new Map(all);
    this.#borrower = borrower;
  }

  /** From now on the table's folder is reached with its catalog's keys, if that vends any. */
  lendKeys({ location, options }: TableAddress): void {
    const [name, catalog] = [options?.catalogTable, this.all.get(options?.catalog ?? DEFAULT_CATALOG)];
    if (!this.#borrower || !catalog?.credentials || name === undefined || location.startsWith("/")) return;
    if (relativeTo(this.#borrower.warehouse, location) === undefined)
      this.#borrower.loans.lend(location, async () => catalog.credentials?.(name));
  }

  async vendsFor(location: string): Promise<boolean> {
    return this.#borrower?.loans.isLent(location) ?? false;
  }

  /** Undefined for a location in storage. */
  at(location: string): CatalogPlace | undefined {
    const [, catalogName, name = ""] = IN_CATALOG.exec(location) ?? [];
    return catalogName === undefined ? undefined : this.place(catalogName, name);
  }

  /** Undefined for a table that no catalog has named. */
  of({ options }: TableAddress): CatalogPlace | undefined {
    const name = options?.catalogTable;
    return name === undefined ? undefined : this.place(options?.catalog ?? DEFAULT_CATALOG, name);
  }

  place(catalogName: string, name: string): CatalogPlace {
    const catalog = this.all.get(catalogName);
    if (catalog) return { catalogName, catalog, name };
    const known =
      this.all.size > 0 ? `the server has ${[...this.all.keys()].join(", ")}` : "none is configured";
    throw new LakegateError(
      "BAD_REQUEST",
      `there is no catalog named ${catalogName}: ${known}; see --catalog`,
    );
  }

  close(): void {
    for (const catalog of this.all.values()) catalog.close?.();
  }
}

/** The address with what `of` needs. */
export function addressIn(
  { catalogName, name }: CatalogPlace,
  { location, options }: TableAddress,
): TableAddress {
  return {
    location,
    options: {
      ...options,
      ...(catalogName !== DEFAULT_CATALOG && { catalog: catalogName }),
      catalogTable: name,
    },
  };
}

export function splitTableName(name: string): { namespace: string; table: string } {
  const dot = name.lastIndexOf(".");
  if (dot < 0 || name.split(".").includes(""))
    throw new LakegateError("BAD_REQUEST", `${name} is not a name of the form namespace.table`);
  return { namespace: name.slice(0, dot), table: name.slice(dot + 1) };
}
