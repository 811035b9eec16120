import { compose } from "./pieces.ts";
import type { Storage } from "./storage.ts";

/** Runs `work` on the storage that a location lies in. */
export type Route = <Result>(
  location: string,
  work: (storage: Storage) => Promise<Result>,
) => Promise<Result>;

/** One storage that stands for several. */
export function routed(via: Route, canonical: Storage["canonical"]): Storage {
  return {
    read: (location, range) => via(location, (at) => at.read(location, range)),
    stat: (location) => via(location, (at) => at.stat(location)),
    list: (folder, options) => via(folder, (at) => at.list(folder, options)),
    create: (location, bytes) => via(location, (at) => at.create(location, bytes)),
    put: (location, content) => via(location, (at) => at.put(location, content)),
    delete: (location) => via(location, (at) => at.delete(location)),
    deleteFolder: (folder) => via(folder, (at) => at.deleteFolder(folder)),
    borrow: (location) => via(location, (at) => at.borrow(location)),
    isDistant: (location) => via(location, async (at) => at.isDistant?.(location) ?? false),
    borrowPieces: (source, pieces) => via(source, async (at) => at.borrowPieces?.(source, pieces)),
    compose: (source, pieces, location) => via(location, (at) => compose(at, source, pieces, location)),
    adopt: (localPath, location, options) => via(location, (at) => at.adopt(localPath, location, options)),
    mayKeepDeleted: (location) => via(location, async (at) => at.mayKeepDeleted?.(location)),
    listUnfinished: (folder) => via(folder, async (at) => at.listUnfinished?.(folder) ?? []),
    removeEmptyFolders: (folder, isWanted) =>
      via(folder, async (at) => at.removeEmptyFolders?.(folder, isWanted)),
    canonical,
  };
}
