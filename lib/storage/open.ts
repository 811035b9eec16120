import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { LakegateError, unsupported } from "../errors.ts";
import { attempt } from "./failure.ts";
import { FileCache } from "./file-cache.ts";
import { LocalStorage } from "./local.ts";
import { isAbsolute, normalizeLocation } from "./location.ts";
import { compose } from "./pieces.ts";
import { probeConditionalWrite } from "./probe.ts";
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
  /** Holds the `AWS_*` variables. */
  readonly env: Readonly<Record<string, string | undefined>>;
}

export interface OpenStorage {
  readonly storage: Storage;
  /** Where `borrow` puts its copies, so DuckDB must be allowed to open them. */
  readonly localFolders: string[];
  close(): Promise<void>;
}

/** One storage for local paths and `s3://`. It refuses a warehouse that cannot write conditionally. */
export async function openStorage(options: StorageOptions): Promise<OpenStorage> {
  const warehouse = absoluteLocation(options.warehouse);
  const schemes = [warehouse, ...options.locations.map(absoluteLocation)].map(schemeOf);
  const s3 = schemes.includes("s3") ? await openS3(options) : undefined;
  const local = new LocalStorage();
  const storage = routed((location) => {
    if (schemeOf(location) === "file") return local;
    if (s3) return s3.storage;
    throw new LakegateError("LOCATION_NOT_ALLOWED", `${location} is on S3, and no allowed location is`);
  });
  const close = async (): Promise<void> => s3?.close();
  try {
    await probeConditionalWrite(storage, warehouse);
  } catch (error) {
    await close();
    throw error;
  }
  for (const location of [warehouse, ...options.locations.map(absoluteLocation)])
    if (schemeOf(location) === "file") await local.briefCalls.allowBelow(location);
  return { storage, localFolders: s3?.localFolders ?? [], close };
}

/** A location as a person gave it, in its normal spelling. A relative path starts at the current folder. */
export function absoluteLocation(location: string): string {
  return normalizeLocation(isAbsolute(location) ? location : resolve(location));
}

function schemeOf(location: string): "file" | "s3" {
  if (location.startsWith("/")) return "file";
  if (location.startsWith("s3://")) return "s3";
  throw unsupported(location.split(":")[0] ?? "", "storage is not supported: use a local path or s3://");
}

async function openS3(options: StorageOptions): Promise<OpenStorage> {
  // The SDK is slow to load, and most servers never need it.
  const { S3Storage } = await import("./s3/storage.ts");
  const parent = options.scratchFolder ?? tmpdir();
  const cache = await attempt("make a cache in", parent, () =>
    FileCache.open(parent, options.cacheBytes ?? DEFAULT_CACHE_BYTES),
  );
  try {
    const storage = new S3Storage(options.env, cache);
    const close = (): Promise<void> => {
      storage.close();
      return cache.close();
    };
    return { storage, localFolders: [cache.folder], close };
  } catch (error) {
    await cache.close();
    throw error;
  }
}

function routed(at: (location: string) => Storage): Storage {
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
    canonical: async (location) => at(location).canonical(location),
  };
}
