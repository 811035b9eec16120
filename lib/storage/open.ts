import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { groupBy } from "../collections.ts";
import { LakegateError } from "../errors.ts";
import { attempt } from "./failure.ts";
import { FileCache } from "./file-cache.ts";
import { LocalStorage } from "./local.ts";
import { assertNoSecret, isAbsolute, normalizeLocation } from "./location.ts";
import { compose } from "./pieces.ts";
import { probeConditionalWrite } from "./probe.ts";
import { schemeOf, secretsIn, serviceOf } from "./remote/services.ts";
import { RemoteStorage } from "./remote/storage.ts";
import type { Variables } from "./remote/store.ts";
import type { Storage } from "./storage.ts";

const DEFAULT_CACHE_BYTES = 2 ** 30;

export interface StorageOptions {
  /** Where tables may lie besides the warehouse, which may be among them. */
  readonly locations: readonly string[];
  readonly warehouse: string;
  /** Where the cache's folder is made. Default: the system's temporary folder. */
  readonly scratchFolder?: string | undefined;
  /** What copies of remote objects may take while nobody uses them. */
  readonly cacheBytes?: number | undefined;
  /** Holds the stores' variables. */
  readonly env: Variables;
}

export interface OpenStorage {
  readonly storage: Storage;
  /** Where `borrow` puts its copies, so DuckDB must be allowed to open them. */
  readonly localFolders: string[];
  clearCache(): Promise<void>;
  close(): Promise<void>;
}

/** One storage for local paths and the services that are named. It refuses a warehouse that cannot write conditionally. */
export async function openStorage(options: StorageOptions): Promise<OpenStorage> {
  const { env, scratchFolder = tmpdir(), cacheBytes = DEFAULT_CACHE_BYTES } = options;
  const warehouse = absoluteLocation(options.warehouse);
  const roots = groupBy([warehouse, ...options.locations.map(absoluteLocation)], serviceOf);
  const local = new LocalStorage();
  const remotes = new Map<string, RemoteStorage>();
  let cache: FileCache | undefined;
  const close = async (): Promise<void> => {
    for (const remote of new Set(remotes.values())) remote.close();
    await cache?.close();
  };
  const storage = routed((location) => (location.startsWith("/") ? local : remotes.get(schemeOf(location))));
  try {
    for (const [service, locations] of roots) {
      if (!service) continue;
      cache ??= await attempt("make a cache in", scratchFolder, () =>
        FileCache.open(scratchFolder, cacheBytes),
      );
      const store = await service.open(env, locations);
      const remote = new RemoteStorage(service.name, store, cache, secretsIn(env));
      for (const scheme of service.schemes) remotes.set(scheme, remote);
    }
    await probeConditionalWrite(storage, await storage.canonical(warehouse));
  } catch (error) {
    await close();
    throw error;
  }
  for (const location of roots.get(undefined) ?? []) await local.briefCalls.allowBelow(location);
  return {
    storage,
    localFolders: cache ? [cache.folder] : [],
    clearCache: async () => cache?.clear(),
    close,
  };
}

/** A location as a person gave it, in its normal spelling. A relative path starts at the current folder. */
export function absoluteLocation(location: string): string {
  assertNoSecret(location);
  return normalizeLocation(isAbsolute(location) ? location : resolve(location));
}

function routed(find: (location: string) => Storage | undefined): Storage {
  const at = (location: string): Storage => {
    const found = find(location);
    if (found) return found;
    const detail = `${location} is on ${serviceOf(location)?.name}, and no allowed location is`;
    throw new LakegateError("LOCATION_NOT_ALLOWED", detail);
  };
  return {
    read: async (location, range) => at(location).read(location, range),
    stat: async (location) => at(location).stat(location),
    list: async (folder, options) => at(folder).list(folder, options),
    create: async (location, bytes) => at(location).create(location, bytes),
    put: async (location, content) => at(location).put(location, content),
    delete: async (location) => at(location).delete(location),
    deleteFolder: async (folder) => at(folder).deleteFolder(folder),
    borrow: async (location) => at(location).borrow(location),
    isDistant: async (location) => at(location).isDistant?.(location) ?? false,
    borrowPieces: async (source, pieces) => at(source).borrowPieces?.(source, pieces),
    compose: async (source, pieces, location) => compose(at(location), source, pieces, location),
    adopt: async (localPath, location, options) => at(location).adopt(localPath, location, options),
    mayKeepDeleted: async (location) => at(location).mayKeepDeleted?.(location),
    listUnfinished: async (folder) => at(folder).listUnfinished?.(folder) ?? [],
    removeEmptyFolders: async (folder, isWanted) => at(folder).removeEmptyFolders?.(folder, isWanted),
    canonical: async (location) => find(location)?.canonical(location) ?? location,
  };
}
