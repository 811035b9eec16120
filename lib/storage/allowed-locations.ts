import { LakegateError } from "../errors.ts";
import { assertNoSecret, isAbsolute, joinLocation, normalizeLocation, relativeTo } from "./location.ts";
import { isOnHdfs, originOf } from "./spellings.ts";
import type { Storage } from "./storage.ts";

/** Lakegate and Delta's writers delete in these without looking for tables. */
const RESERVED_FOLDERS = ["_lakegate", "_delta_log"];

/** Where tables may lie. The warehouse and the allowed locations are canonical. */
export class Locations {
  readonly warehouse: string;
  readonly #storage: Storage;
  readonly #roots: readonly string[];

  constructor(storage: Storage, warehouse: string, allowed: readonly string[]) {
    this.#storage = storage;
    this.warehouse = warehouse;
    this.#roots = [warehouse, ...allowed];
  }

  /** The location with its links followed. A relative one starts at the warehouse. */
  async allow(location: string): Promise<string> {
    if (location === "" || location.includes("\0"))
      throw new LakegateError("BAD_REQUEST", "the location is not a path");
    assertNoSecret(location);
    const spelled = normalizeLocation(
      isAbsolute(location) ? location : joinLocation(this.warehouse, location),
    );
    const real = await this.#storage.canonical(spelled);
    const inWarehouse = relativeTo(this.warehouse, real);
    const below = this.#roots.map((root) => relativeTo(root, real)).find((path) => path !== undefined);
    const reserved = below?.split("/").find((name) => RESERVED_FOLDERS.includes(name));
    if (reserved)
      throw new LakegateError(
        "LOCATION_NOT_ALLOWED",
        `${location} lies in a ${reserved} folder, which holds no table`,
      );
    if (below !== undefined && inWarehouse !== "") return real;
    throw new LakegateError(
      "LOCATION_NOT_ALLOWED",
      `${location} is not a folder under the warehouse, or at a location given with --allow-location`,
    );
  }

  /** The allowed folders that hold this one, innermost first. */
  above(location: string): string[] {
    const parent = location.slice(0, location.lastIndexOf("/"));
    return parent !== "" && this.isUnderRoot(parent) ? [parent, ...this.above(parent)] : [];
  }

  /** The allowed places that a file's location may mean. Nothing tells which names of HDFS clusters stand for one. */
  meaningsOf(location: string): string[] {
    const path = location.slice(originOf(location).length);
    const origins = isOnHdfs(location)
      ? new Set(this.#roots.filter(isOnHdfs).map(originOf))
      : [originOf(location)];
    return [...origins].map((origin) => origin + path).filter((each) => this.isUnderRoot(each));
  }

  isUnderRoot(location: string): boolean {
    return this.#roots.some((root) => relativeTo(root, location) !== undefined);
  }
}
