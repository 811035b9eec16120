import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { groupBy } from "../collections.ts";
import { type Environment, systemEnvironment } from "../environment.ts";
import { LakegateError } from "../errors.ts";
import { attempt } from "./failure.ts";
import { FileCache } from "./file-cache.ts";
import { Loans } from "./loans.ts";
import { LocalStorage } from "./local.ts";
import { assertNoSecret, isAbsolute, normalizeLocation } from "./location.ts";
import { probeConditionalWrite } from "./probe.ts";
import { schemeOf, secretsIn, serviceOf } from "./remote/services.ts";
import { RemoteStorage } from "./remote/storage.ts";
import type { Variables } from "./remote/store.ts";
import { routed } from "./routed.ts";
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
  readonly environment?: Environment | undefined;
}

export interface OpenStorage {
  readonly storage: Storage;
  /** Where `borrow` puts its copies, so DuckDB must be allowed to open them. */
  readonly localFolders: string[];
  readonly loans: Loans;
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
  const find = (location: string): Storage | undefined =>
    location.startsWith("/") ? local : remotes.get(schemeOf(location));
  const canonical = async (location: string): Promise<string> =>
    find(location)?.canonical(location) ?? location;
  const loans = new Loans(options.environment ?? systemEnvironment, async (folder, keys) => {
    const service = serviceOf(folder);
    if (!service || !cache || !find(folder)) return undefined;
    const store = await service.openWith?.(keys, env, await canonical(folder));
    return (
      store && new RemoteStorage(`${service.name}, with a catalog's keys`, store, cache, secretsIn(keys))
    );
  });
  const close = async (): Promise<void> => {
    loans.close();
    for (const remote of new Set(remotes.values())) remote.close();
    await cache?.close();
  };
  const via = loans.before(async (location, work) => {
    const found = find(location);
    if (found) return work(found);
    const detail = `${location} is on ${serviceOf(location)?.name}, and no allowed location is`;
    throw new LakegateError("LOCATION_NOT_ALLOWED", detail);
  });
  const storage = routed(via, canonical);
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
    loans,
    clearCache: async () => cache?.clear(),
    close,
  };
}

/** A location as a person gave it, in its normal spelling. A relative path starts at the current folder. */
export function absoluteLocation(location: string): string {
  assertNoSecret(location);
  return normalizeLocation(isAbsolute(location) ? location : resolve(location));
}
