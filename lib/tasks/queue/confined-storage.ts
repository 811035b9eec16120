import { LakegateError } from "../../errors.ts";
import { exactLocation, relativeTo } from "../../storage/location.ts";
import { compose } from "../../storage/pieces.ts";
import type { Storage } from "../../storage/storage.ts";

/** Storage that reaches only below `roots`, which are canonical, whatever a task from the queue asks for. */
export function confinedStorage(storage: Storage, roots: readonly string[]): Storage {
  const isInside = (location: string): boolean =>
    roots.some((root) => relativeTo(root, location) !== undefined);
  const allow = async (location: string): Promise<string> => {
    const spelled = exactLocation(location);
    const real = spelled.startsWith("/") || isInside(spelled) ? await storage.canonical(spelled) : spelled;
    if (isInside(real)) return real;
    throw new LakegateError(
      "LOCATION_NOT_ALLOWED",
      `${location} is not under the rewriter's warehouse, or a location given to it with --allow-location`,
    );
  };
  return {
    read: async (location, range) => storage.read(await allow(location), range),
    stat: async (location) => storage.stat(await allow(location)),
    list: async (folder, options) => storage.list(await allow(folder), options),
    create: async (location, bytes) => storage.create(await allow(location), bytes),
    put: async (location, content) => storage.put(await allow(location), content),
    delete: async (location) => storage.delete(await allow(location)),
    deleteFolder: async (folder) => storage.deleteFolder(await allow(folder)),
    borrow: async (location) => storage.borrow(await allow(location)),
    isDistant: (location) => allow(location).then((real) => storage.isDistant?.(real) ?? false),
    borrowPieces: (source, pieces) => allow(source).then((real) => storage.borrowPieces?.(real, pieces)),
    compose: async (source, pieces, location) =>
      compose(storage, await allow(source), pieces, await allow(location)),
    adopt: async (localPath, location, options) => storage.adopt(localPath, await allow(location), options),
    mayKeepDeleted: (location) => allow(location).then((real) => storage.mayKeepDeleted?.(real)),
    // It opens nothing, and its caller has a better name for a link that leaves a table.
    canonical: (location) => storage.canonical(location),
  };
}
