import { readFile, rm, stat, writeFile } from "node:fs/promises";
import type { DuckDBValue } from "@duckdb/node-api";
import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import type { Session } from "../../lib/duckdb/database.ts";
import type { Queries } from "../../lib/duckdb/queries.ts";
import type { Environment } from "../../lib/environment.ts";
import { LakegateError, type Reason } from "../../lib/errors.ts";
import type { Contents } from "../../lib/parquet/contents.ts";
import { confine, joinLocation } from "../../lib/storage/location.ts";
import { compose, type ReadRange, rangesOf } from "../../lib/storage/pieces.ts";
import type { AdoptOptions, LocalCopy, Piece, Storage } from "../../lib/storage/storage.ts";
import { MAX_INLINE_BYTES, type Part } from "../../lib/tasks/rows.ts";
import type { ArrowConverter } from "./arrow/converter.ts";
import type { Caches } from "./caches.ts";

/** What all tasks of one rewriter share. */
export interface Facilities {
  readonly storage: Storage;
  readonly environment: Environment;
  /** Where parts that are too large for a message go. */
  readonly stagingFolder: string;
  readonly memoryLimitBytes: number;
  readonly caches: Caches;
  readonly arrow: ArrowConverter;
}

export interface CountedTable {
  /** What follows FROM. */
  readonly from: string;
  readonly rowCount: number;
}

/** One task's connection and files. It runs one query at a time. */
export class Workspace {
  readonly facilities: Facilities;
  readonly signal: AbortSignal;
  /** No later task gets them: a name may then stand for another file, and these decide which bytes are read. */
  readonly contents = new LRUCache<string, Contents>({ max: 8 });
  /** Runs one piece of work at a time. */
  readonly inTurn = pLimit(1);
  readonly #session: Session<Queries>;
  readonly #made = new Map<string, Promise<string>>();
  readonly #borrowed = new Map<string, Promise<LocalCopy | undefined>>();
  readonly #copies: LocalCopy[] = [];
  readonly #spilled = new Map<Uint8Array, string>();
  readonly #written: string[] = [];
  /** What people call each local file. */
  readonly #names = new Map<string, string>();
  #inlineBytes = 0;
  #tables = 0;

  constructor(facilities: Facilities, session: Session<Queries>, signal: AbortSignal) {
    this.facilities = facilities;
    this.#session = session;
    this.signal = signal;
  }

  get connection(): Queries {
    return this.#session.connection;
  }

  scratchPath(suffix: string): string {
    return this.#session.scratchPath(suffix);
  }

  rows(sql: string): Promise<DuckDBValue[][]> {
    return this.connection.rows(sql);
  }

  /** Keeps a query's rows for the rest of the task, on disk if they are many, and gives the table's name. */
  async table(query: string): Promise<string> {
    return (await this.countedTable(query)).from;
  }

  async countedTable(query: string): Promise<CountedTable> {
    const from = `kept_${this.#tables++}`;
    const [[rowCount] = []] = await this.rows(`CREATE TEMP TABLE ${from} AS ${query}`);
    return { from, rowCount: Number(rowCount) };
  }

  /** A file of a table as a local path. `ifMissing` says whose fault a missing one is. */
  async open(table: string, path: string, ifMissing: Reason = "SNAPSHOT_TOO_OLD"): Promise<string> {
    const { location } = await confine(this.facilities.storage, table, path);
    return this.#borrow(location, path, ifMissing);
  }

  /** A scratch path for another form of the file `name`. Like a borrowed file, it lasts until `release`. */
  borrowedPath(name: string): string {
    const path = this.scratchPath(".parquet");
    // Whatever is left is removed with the session's other files.
    const release = () => void rm(path, { force: true }).catch(() => {});
    return this.#pathOf(this.#kept({ path, release }), name, "INTERNAL");
  }

  /** The local path that `make` gave for this key since the last `release`. */
  once(key: string, make: () => Promise<string>): Promise<string> {
    const made = this.#made.get(key) ?? make();
    this.#made.set(key, made);
    return made;
  }

  /** Whether a path that `open` gave is the object itself, and no copy. */
  isInPlace(localPath: string): boolean {
    return this.#borrowed.has(localPath);
  }

  /** Whether to open the file would fetch all of it. */
  async isDistant(table: string, path: string): Promise<boolean> {
    const { storage } = this.facilities;
    return storage.isDistant?.((await confine(storage, table, path)).location) ?? false;
  }

  /** A local file that is made from pieces of a distant one. */
  async openPieces(table: string, path: string, pieces: readonly Piece[]): Promise<string> {
    const { storage } = this.facilities;
    const { location } = await confine(storage, table, path);
    return this.#pathOf(this.#kept(await storage.borrowPieces?.(location, pieces)), path, "SNAPSHOT_TOO_OLD");
  }

  async rangesOf(table: string, path: string): Promise<ReadRange> {
    const { storage } = this.facilities;
    return rangesOf(storage, (await confine(storage, table, path)).location);
  }

  async openPart(part: Part): Promise<string> {
    if (part.kind === "table") return this.open(part.table, part.path, "BAD_FILE");
    if (part.kind === "staged") return this.#borrow(part.location, "the rows", "STORAGE_UNAVAILABLE");
    let path = this.#spilled.get(part.bytes);
    if (path === undefined) {
      path = this.scratchPath(".part");
      await writeFile(path, part.bytes);
      this.#spilled.set(part.bytes, path);
      this.#names.set(path, "the rows");
    }
    return path;
  }

  /** Hands a scratch file on to whoever asked for the task. */
  async toPart(localPath: string): Promise<Part> {
    return (await this.toInlinePart(localPath)) ?? this.toStagedPart(localPath);
  }

  async toStagedPart(localPath: string, options?: AdoptOptions): Promise<Part> {
    const location = joinLocation(this.facilities.stagingFolder, this.facilities.environment.uuid());
    this.#written.push(location);
    await this.facilities.storage.adopt(localPath, location, options);
    return { kind: "staged", location };
  }

  /** Undefined if the task's result has no room for it. */
  async toInlinePart(localPath: string): Promise<Part | undefined> {
    const { size } = await stat(localPath);
    if (this.#inlineBytes + size > MAX_INLINE_BYTES) return undefined;
    this.#inlineBytes += size;
    return { kind: "inline", bytes: await readFile(localPath) };
  }

  /** Puts a scratch file, or bytes, into a table's folder. */
  async store(table: string, path: string, content: string | Uint8Array): Promise<void> {
    const { storage } = this.facilities;
    const { location } = await confine(storage, table, path);
    this.#written.push(location);
    await (typeof content === "string" ? storage.adopt(content, location) : storage.put(location, content));
  }

  /** Puts a file into a table's folder that is made from pieces of another there. */
  async storePieces(
    table: string,
    sourcePath: string,
    pieces: readonly Piece[],
    path: string,
  ): Promise<void> {
    const { storage } = this.facilities;
    const [source, { location }] = [
      await confine(storage, table, sourcePath),
      await confine(storage, table, path),
    ];
    this.#written.push(location);
    try {
      await compose(storage, source.location, pieces, location);
    } catch (error) {
      throw (await storage.stat(source.location)) ? error : missing(sourcePath, "SNAPSHOT_TOO_OLD");
    }
  }

  /** A message of DuckDB's, with its local paths replaced by names that the caller knows. */
  withNames(message: string): string {
    let named = message;
    for (const [path, name] of this.#names) named = named.replaceAll(path, () => name);
    return named;
  }

  async removeWritten(): Promise<void> {
    await Promise.allSettled(this.#written.map((location) => this.facilities.storage.delete(location)));
  }

  /** Gives back the files that it opened. Their local paths are then no longer valid. */
  release(): void {
    for (const copy of this.#copies.splice(0)) copy.release();
    this.#borrowed.clear();
    this.#made.clear();
  }

  async #borrow(location: string, name: string, ifMissing: Reason): Promise<string> {
    const copy =
      this.#borrowed.get(location) ??
      this.facilities.storage.borrow(location).then((found) => this.#kept(found));
    this.#borrowed.set(location, copy);
    return this.#pathOf(await copy, name, ifMissing);
  }

  #kept(copy: LocalCopy | undefined): LocalCopy | undefined {
    if (copy) this.#copies.push(copy);
    return copy;
  }

  #pathOf(copy: LocalCopy | undefined, name: string, ifMissing: Reason): string {
    if (!copy) throw missing(name, ifMissing);
    this.#names.set(copy.path, name);
    return copy.path;
  }
}

function missing(name: string, reason: Reason): LakegateError {
  return new LakegateError(reason, `the file ${name} does not exist`, { metadata: { missing: name } });
}
