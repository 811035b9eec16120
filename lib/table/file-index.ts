import { Map as PersistentMap } from "immutable";
import type { Environment } from "../environment.ts";
import { TRUE } from "../expression/build.ts";
import { mayMatch } from "../expression/prune.ts";
import type { Expression } from "../expression/tree.ts";
import type { DataFile } from "./file.ts";
import { filesWhere } from "./file-search.ts";

/** Files by path. A `Map` is one; so is a columnar store that makes its objects on demand. */
export interface FileSource<File> {
  readonly size: number;
  get(path: string): File | undefined;
  keys(): Iterable<string>;
  values(): Iterable<File>;
}

/** An immutable set of files. A change costs its own size, so many versions can be held at once. */
export class FileIndex<File extends { readonly path: string }> implements FileSource<File> {
  readonly size: number;
  readonly #base: FileSource<File>;
  /** Null hides a file of the base. */
  readonly #overlay: PersistentMap<string, File | null>;

  private constructor(base: FileSource<File>, overlay: PersistentMap<string, File | null>, size: number) {
    this.#base = base;
    this.#overlay = overlay;
    this.size = size;
  }

  /** `base` must never change afterwards. */
  static of<File extends { readonly path: string }>(base: FileSource<File> = new Map()): FileIndex<File> {
    return new FileIndex(base, PersistentMap(), base.size);
  }

  get(path: string): File | undefined {
    const changed = this.#overlay.get(path);
    return changed === undefined ? this.#base.get(path) : (changed ?? undefined);
  }

  *keys(): Iterable<string> {
    for (const path of this.#base.keys()) if (!this.#overlay.has(path)) yield path;
    for (const [path, file] of this.#overlay) if (file) yield path;
  }

  *values(): Iterable<File> {
    for (const file of this.#base.values()) if (!this.#overlay.has(file.path)) yield file;
    for (const file of this.#overlay.values()) if (file) yield file;
  }

  /** The files that metadata cannot rule out for a predicate, found as they are taken. */
  *select(this: FileIndex<DataFile>, predicate: Expression): Iterable<DataFile> {
    for (const file of this.values()) if (mayHoldMatch(predicate, file)) yield file;
  }

  /** The same for a caller's predicate, which may be so large that other requests need turns meanwhile. */
  selectInTurns(
    this: FileIndex<DataFile>,
    predicate: Expression,
    environment: Environment,
    signal: AbortSignal,
  ): Promise<Iterable<DataFile>> {
    return filesWhere(environment, this.values(), predicate, (file) => mayHoldMatch(predicate, file), signal);
  }

  /** Those of its files that have one of the paths, in their order. */
  only(paths: Iterable<string>): FileIndex<File> {
    const files = [...paths].flatMap((path) => this.get(path) ?? []);
    return FileIndex.of(new Map(files.map((file) => [file.path, file])));
  }

  /** What it is made of: the base, less the changed paths, and the files that are there now. */
  get layers(): { base: FileSource<File>; changedPaths: Iterable<string>; changed: Iterable<File> } {
    const changed = this.#overlay.valueSeq().filter((file) => file !== null);
    return { base: this.#base, changedPaths: this.#overlay.keySeq(), changed };
  }

  /** Removes first, so a path in both lists ends up replaced. */
  with(removedPaths: Iterable<string>, added: Iterable<File>): FileIndex<File> {
    let size = this.size;
    const overlay = this.#overlay.withMutations((draft) => {
      const isLive = (path: string): boolean =>
        draft.has(path) ? draft.get(path) !== null : this.#base.get(path) !== undefined;
      for (const path of removedPaths) {
        if (!isLive(path)) continue;
        size--;
        if (this.#base.get(path)) draft.set(path, null);
        else draft.delete(path);
      }
      for (const file of added) {
        if (!isLive(file.path)) size++;
        draft.set(file.path, file);
      }
    });
    return new FileIndex(this.#base, overlay, size);
  }
}

function mayHoldMatch(predicate: Expression, file: DataFile): boolean {
  return predicate === TRUE || mayMatch(predicate, file, "statistics");
}
