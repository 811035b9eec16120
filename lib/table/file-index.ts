import { Map as PersistentMap } from "immutable";
import type { Environment } from "../environment.ts";
import { TRUE } from "../expression/build.ts";
import type { Range } from "../expression/range.ts";
import type { Expression } from "../expression/tree.ts";
import { type Arrival, Arrivals } from "./arrivals.ts";
import type { DataFile } from "./file.ts";
import { findFiles } from "./file-search.ts";
import { type Dimension, type Segment, segmentOf } from "./segment.ts";
import { slotsWithin } from "./segment-search.ts";
import { atOnce, inTurns } from "./steps.ts";

/** A selection keeps the objects of this many files. The rest are made again when they are taken. */
const MAX_HELD_FILES = 10_000;

/** Files by path and by number. It may make its objects on demand. */
export interface FileSource<File> {
  readonly size: number;
  get(path: string): File | undefined;
  keys(): Iterable<string>;
  values(): Iterable<File>;
  /** Each file is live in exactly one slot of these. */
  segments(): readonly Segment<File>[];
}

type Overlay<File> = PersistentMap<string, Arrival<File> | null>;

/** An immutable set of files. A change costs its own size, so many versions can be held at once. */
export class FileIndex<File extends { readonly path: string }> implements FileSource<File> {
  readonly size: number;
  readonly #base: FileSource<File>;
  /** Null hides a file of the base. */
  readonly #overlay: Overlay<File>;
  /** The overlay's files by number. `#arrived` of them are live. */
  readonly #arrivals: Arrivals<File>;
  readonly #arrived: number;

  private constructor(
    base: FileSource<File>,
    overlay: Overlay<File>,
    arrivals: Arrivals<File>,
    counts: { size: number; arrived: number },
  ) {
    this.#base = base;
    this.#overlay = overlay;
    this.#arrivals = arrivals;
    this.#arrived = counts.arrived;
    this.size = counts.size;
  }

  /** `given` must never change afterwards. */
  static of<File extends { readonly path: string }>(
    given: FileSource<File> | ReadonlyMap<string, File> = new Map(),
  ): FileIndex<File> {
    const base = "segments" in given ? given : sourceOf(given);
    return new FileIndex(base, PersistentMap(), new Arrivals(), { size: base.size, arrived: 0 });
  }

  get(path: string): File | undefined {
    const changed = this.#overlay.get(path);
    return changed === undefined ? this.#base.get(path) : changed?.file;
  }

  *keys(): Iterable<string> {
    for (const path of this.#base.keys()) if (!this.#overlay.has(path)) yield path;
    for (const [path, arrival] of this.#overlay) if (arrival) yield path;
  }

  values(): Iterable<File> {
    return this.#overlay.isEmpty() ? this.#base.values() : this.#merged();
  }

  segments(): readonly Segment<File>[] {
    const overlay = this.#overlay;
    if (overlay.isEmpty()) return this.#base.segments();
    const hiding = (segment: Segment<File>): Segment<File> => ({
      ...segment,
      live: (slot) => {
        const file = segment.live(slot);
        return file && !overlay.has(file.path) ? file : undefined;
      },
    });
    return [...this.#base.segments().map(hiding), ...this.#arrivals.segments(isLiveIn(overlay))];
  }

  /** The files that metadata cannot rule out for a predicate. Only for a caller that cannot wait. */
  select(this: FileIndex<DataFile>, predicate: Expression): DataFile[] {
    const files: DataFile[] = [];
    atOnce(findFiles(this.segments(), predicate, (file) => files.push(file)));
    return files;
  }

  /** The same, or those of them that are wanted, while other requests get turns. */
  async listInTurns(
    this: FileIndex<DataFile>,
    predicate: Expression,
    environment: Environment,
    signal: AbortSignal,
    isWanted: (file: DataFile) => boolean = () => true,
  ): Promise<DataFile[]> {
    const files: DataFile[] = [];
    const steps = findFiles(this.segments(), predicate, (file) => isWanted(file) && files.push(file));
    await inTurns(steps, environment, signal);
    return files;
  }

  /** The same for a caller that takes the files a few at a time, and need not hold them all. */
  async selectInTurns(
    this: FileIndex<DataFile>,
    predicate: Expression,
    environment: Environment,
    signal: AbortSignal,
  ): Promise<Iterable<DataFile>> {
    if (predicate === TRUE) return this.values();
    const held: DataFile[] = [];
    const rest = new Map<Segment<DataFile>, number[]>();
    const steps = findFiles(this.segments(), predicate, (file, segment, slot) => {
      if (held.length < MAX_HELD_FILES) held.push(file);
      else if (rest.has(segment)) rest.get(segment)?.push(slot);
      else rest.set(segment, [slot]);
    });
    await inTurns(steps, environment, signal);
    return (function* () {
      yield* held;
      for (const [segment, slots] of rest) for (const slot of slots) yield segment.stored(slot);
    })();
  }

  /** Every file whose range passes, and some others. `test` must hold for a range if it holds for one within it. */
  *within(dimension: Dimension<File>, test: (range: Range) => boolean): Iterable<File> {
    for (const segment of this.segments()) {
      for (const slot of atOnce(slotsWithin(segment, dimension, test))) {
        const file = segment.live(slot);
        if (file) yield file;
      }
    }
  }

  /** What it is made of: the base, less the changed paths, and the files that are there now. */
  get layers(): { base: FileSource<File>; changedPaths: Iterable<string>; changed: Iterable<File> } {
    return { base: this.#base, changedPaths: this.#overlay.keySeq(), changed: this.#changed() };
  }

  /** Removes first, so a path in both lists ends up replaced. */
  with(removedPaths: Iterable<string>, added: Iterable<File>): FileIndex<File> {
    const counts = { size: this.size, arrived: this.#arrived };
    const arrivals = Array.from(added, (file) => ({ file }));
    const overlay = this.#overlay.withMutations((draft) => {
      for (const path of removedPaths) {
        const changed = draft.get(path);
        const isInBase = changed !== null && this.#base.get(path) !== undefined;
        if (!changed && !isInBase) continue;
        counts.size--;
        if (changed) counts.arrived--;
        if (isInBase) draft.set(path, null);
        else draft.delete(path);
      }
      for (const arrival of arrivals) {
        const { path } = arrival.file;
        const changed = draft.get(path);
        if (changed === null || (!changed && !this.#base.get(path))) counts.size++;
        if (!changed) counts.arrived++;
        draft.set(path, arrival);
      }
    });
    const numbered = this.#arrivals.with(arrivals, counts.arrived, isLiveIn(overlay));
    return new FileIndex(this.#base, overlay, numbered, counts);
  }

  *#merged(): Iterable<File> {
    for (const file of this.#base.values()) if (!this.#overlay.has(file.path)) yield file;
    yield* this.#changed();
  }

  *#changed(): Iterable<File> {
    for (const arrival of this.#overlay.values()) if (arrival) yield arrival.file;
  }
}

function isLiveIn<File extends { readonly path: string }>(
  overlay: Overlay<File>,
): (arrival: Arrival<File>) => boolean {
  return (arrival) => overlay.get(arrival.file.path) === arrival;
}

function sourceOf<File>(byPath: ReadonlyMap<string, File>): FileSource<File> {
  const files = [...byPath.values()];
  const segments = [segmentOf(files.length, (slot) => files[slot] as File)];
  return {
    size: files.length,
    get: (path) => byPath.get(path),
    keys: () => byPath.keys(),
    values: () => files,
    segments: () => segments,
  };
}
