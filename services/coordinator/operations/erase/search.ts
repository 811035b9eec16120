import { allFinished, runsOf, sumBy } from "../../../../lib/collections.ts";
import { hasReason, toLakegateError } from "../../../../lib/errors.ts";
import { referencedFields } from "../../../../lib/expression/inspect.ts";
import { mayMatch, mustMatch } from "../../../../lib/expression/prune.ts";
import type { Expression } from "../../../../lib/expression/tree.ts";
import { FOLDER_END } from "../../../../lib/storage/remote/folders.ts";
import type { ObjectInfo } from "../../../../lib/storage/storage.ts";
import { type Naming, NO_VERSION } from "../../../../lib/table/erasure.ts";
import { type DataFile, type Encoding, type FileReference, referenceTo } from "../../../../lib/table/file.ts";
import { nestedTables } from "../../../../lib/table/nested-tables.ts";
import type { Partition } from "../../../../lib/table/partition.ts";
import { folderValue } from "../../../../lib/table/partition-text.ts";
import type { Layout, Snapshot } from "../../../../lib/table/snapshot.ts";
import type { OpenTable } from "../../tables/open-table.ts";
import { avroDataAmong } from "../vacuum/unused-files.ts";

const FILES_PER_TASK = 64;
const TASKS_IN_FLIGHT = 4;
/** The files that are read although no metadata names them. */
const MAY_HAVE_ROWS = /\.(parquet|parq|orc)$|^_lakegate\/epochs\/(?!.*\.json$)/i;
/** Positions, checksums and Lakegate's records, which have steps of their own. */
const HAS_NO_ROWS = /\.(bin|puffin|crc)$|^_lakegate\//i;

/** A file was read and has such a row, or nothing proves that it has none. */
export type Finding = "holds" | "may hold";

/** What the metadata says of a file that its bounds do not clear. */
interface Candidate {
  kind: Naming["kind"];
  file: FileReference | undefined;
  /** Only its partition allows a match, since its bounds may leave out the rows that are deleted. */
  isOutOfBounds: boolean;
}

/** Finds the files of a table that hold matching rows, deleted ones too: of any version, or of none. */
export class Search {
  readonly findings = new Map<string, Finding>();
  /** For each file that metadata names, the newest version that does. */
  readonly lastVersions = new Map<string, bigint>();
  /** For a file that a tag or the like keeps, all that do. */
  readonly keepers = new Map<string, readonly string[]>();
  readonly versions = new Set<bigint>();
  /** The table's folder, as the last run listed it. */
  objects = new Map<string, ObjectInfo>();
  /** The files there that are neither metadata nor of a kind that can be read. */
  unread: string[] = [];
  readonly #table: OpenTable;
  readonly #layout: Layout;
  readonly #where: Expression;
  readonly #signal: AbortSignal;
  readonly #candidates = new Map<string, Candidate>();
  readonly #keyFiles = new Set<string>();
  /** By data file in a partition folder, the files of positions that spell its path. */
  readonly #positions = new Map<string, Set<string>>();
  /** Files never change, so each is read once. */
  readonly #read = new Set<string>();
  #visited: bigint | undefined;
  /** The last run found the rows in a version, so a writer may have deleted them by key before the purge did. */
  #hadRows = false;

  constructor(table: OpenTable, layout: Layout, where: Expression, signal: AbortSignal) {
    this.#table = table;
    this.#layout = layout;
    this.#where = where;
    this.#signal = signal;
  }

  /** The newest version that names one of the files. */
  get through(): bigint {
    let through = NO_VERSION;
    for (const path of this.findings.keys())
      if (this.versionOf(path) > through) through = this.versionOf(path);
    return through;
  }

  versionOf(path: string): bigint {
    return this.lastVersions.get(path) ?? NO_VERSION;
  }

  /** Looks at whatever has come since the last run. */
  async run(head: Snapshot): Promise<void> {
    const { log, context, location, entry } = this.#table;
    const visited = await log.erasure.visit(
      head,
      this.#visited,
      (naming) => this.#note(naming),
      this.#signal,
    );
    for (const version of visited) this.versions.add(version);
    this.#visited = head.version;
    // Listed second, so that a named file which it lacks is really gone.
    const objects = await context.storage.list(location, { recursive: true });
    this.objects = new Map(objects.map((object) => [object.name, object]));
    const nested = nestedTables(objects, entry.format, "an erasure");
    const strays = objects.filter(({ name }) => {
      const isKnown = this.lastVersions.has(name) || log.erasure.isMetadata(head, name);
      return !isKnown && !nested.some((folder) => name.startsWith(folder));
    });
    const unnamed = strays.flatMap(({ name, sizeBytes }) => (sizeBytes === 0 ? [] : name));
    const avro = await avroDataAmong(this.#table, strays, this.#signal);
    const mayHaveRows = (path: string): boolean => MAY_HAVE_ROWS.test(path) || avro.has(path);
    this.unread = unnamed.filter((path) => !mayHaveRows(path) && !HAS_NO_ROWS.test(path));

    const paths = [...this.#candidates.keys(), ...unnamed.filter(mayHaveRows)];
    const files = paths.flatMap((path) => (this.#read.has(path) ? [] : (this.#toRead(path, head) ?? [])));
    const counts = await this.#count(files);
    for (const [index, { path }] of files.entries()) this.#settle(path, counts[index]);
    const hasRows = files.some(
      ({ path }) => this.findings.get(path) === "holds" && this.versionOf(path) !== NO_VERSION,
    );
    // They have only the rows' keys, so nothing tells which of them are these rows'.
    if (hasRows || this.#hadRows) for (const path of this.#keyFiles) this.#suspect(path);
    this.#hadRows = hasRows;
    const unread = new Set(this.unread);
    for (const { name } of strays) if (!unread.has(name) && this.#keepsFolder(name)) this.#suspect(name);
    for (const path of [...this.findings.keys()])
      for (const each of this.#positions.get(path) ?? []) this.#suspect(each);
    // These spell their data files' paths too, and nothing says which.
    if ([...this.findings.keys()].some((path) => path.includes("=")))
      for (const path of unnamed) if (path.endsWith(".puffin")) this.#suspect(path);
  }

  /** How many matching rows a reader of the snapshot sees. */
  async liveRows(head: Snapshot): Promise<number> {
    const files = [...this.findings.keys()].flatMap((path) => head.files.get(path) ?? []);
    return sumBy(await this.#count(files.map(referenceTo), true), (count) => count ?? 0);
  }

  #note({ path, kind, file, refersTo, version, keptBy }: Naming): void {
    const known = this.lastVersions.get(path);
    if (known === undefined || version > known) this.lastVersions.set(path, version);
    const keepers = this.keepers.get(path) ?? [];
    if (keptBy && !keepers.includes(keptBy)) this.keepers.set(path, [...keepers, keptBy]);
    if (refersTo?.includes("="))
      this.#positions.set(refersTo, (this.#positions.get(refersTo) ?? new Set()).add(path));
    if (kind === "keys") this.#keyFiles.add(path);
    const candidate =
      known === undefined ? { kind, file: undefined, isOutOfBounds: false } : this.#candidates.get(path);
    if (kind === "positions" || !candidate) return;
    const isInBounds = !file || mayMatch(this.#where, file, "statistics");
    if (!isInBounds && (file.deletes.length === 0 || !mayMatch(this.#where, file, "partition"))) {
      this.#candidates.delete(path);
      return;
    }
    if (kind === "foreign") candidate.kind = kind;
    if (file) candidate.isOutOfBounds = !isInBounds && (candidate.isOutOfBounds || !candidate.file);
    candidate.file ??= file && referenceTo(file);
    this.#candidates.set(path, candidate);
  }

  /** The file with none of its rows hidden. Undefined, and judged at once, if it cannot be read. */
  #toRead(path: string, head: Snapshot): FileReference | undefined {
    const { kind, file, isOutOfBounds } = this.#candidates.get(path) ?? {};
    // A live file that the listing lacks lies behind a link, or outside the table.
    const sizeBytes = (this.objects.get(path) ?? head.files.get(path))?.sizeBytes;
    const partition = file?.partition ?? this.#partitionOf(path);
    if (kind !== "foreign" && partition && sizeBytes !== undefined)
      return {
        rowCount: undefined,
        encoding: encodingByName(path),
        ...file,
        path,
        sizeBytes,
        partition,
        deletes: [],
      };
    const isInFolders = (found: Partition): boolean =>
      found.values.length > 0 && mayMatch(this.#where, fileIn(found, path), "partition");
    // Of a file that is gone, only its entry can tell: by its bounds, or its folders.
    const tells = file ? !isOutOfBounds : partition !== undefined && isInFolders(partition);
    this.#settle(path, kind === "foreign" || sizeBytes !== undefined || tells ? undefined : 0);
    return undefined;
  }

  /** Whether the file, even without a row, keeps a folder whose name matches. A checksum goes with its own file. */
  #keepsFolder(path: string): boolean {
    if (!path.includes("=") || FOLDER_END.test(path)) return false;
    const summed = path.replace(/\/\.([^/]+)\.crc$/, "/$1");
    if (summed !== path && (this.objects.has(summed) || this.findings.has(summed))) return false;
    const partition = this.#partitionOf(path);
    return !!partition && partition.values.length > 0 && mustMatch(this.#where, fileIn(partition, path));
  }

  /** What a path's folders say. Undefined if that leaves out a column of the predicate that files do not store. */
  #partitionOf(path: string): Partition | undefined {
    const layout = this.#layout;
    const wanted = new Set(referencedFields(this.#where, "target").map(({ id }) => id));
    try {
      const stated = layout.spec.fields.map((field) => ({ field, value: folderValue(layout, field, path) }));
      const isLacking = stated.some(({ field, value }) => value === undefined && wanted.has(field.sourceId));
      if (isLacking && !layout.storesPartitionColumns) return undefined;
      const found = stated.filter(({ value }) => value !== undefined);
      return {
        spec: { id: layout.spec.id, fields: found.map(({ field }) => field) },
        values: found.map(({ value }) => value ?? null),
      };
    } catch (error) {
      if (hasReason(error, "SCHEMA_MISMATCH")) return undefined;
      throw error;
    }
  }

  #settle(path: string, count: number | undefined): void {
    if (count === 0) this.findings.delete(path);
    else this.findings.set(path, count === undefined ? "may hold" : "holds");
    // One that no version names may only be half written.
    if (count !== undefined || this.versionOf(path) !== NO_VERSION) this.#read.add(path);
  }

  #suspect(path: string): void {
    if (!this.findings.has(path)) this.findings.set(path, "may hold");
    this.#read.add(path);
  }

  /** Undefined for a file that cannot be judged, unless it `mustRead` them. */
  async #count(files: readonly FileReference[], mustRead = false): Promise<(number | undefined)[]> {
    const [layout, where] = [this.#layout, this.#where];
    const countIn = async (some: readonly FileReference[]): Promise<(number | undefined)[]> => {
      try {
        return await this.#table.context.tasks.run(
          "countMatches",
          { layout, files: some, where },
          this.#signal,
        );
      } catch (error) {
        const isPassing = ["UNAVAILABLE", "RESOURCE_EXHAUSTED"].includes(toLakegateError(error).status);
        if (mustRead || isPassing || this.#signal.aborted) throw error;
        if (some.length === 1) return [undefined];
        const half = Math.ceil(some.length / 2);
        return [...(await countIn(some.slice(0, half))), ...(await countIn(some.slice(half)))];
      }
    };
    const counts: (number | undefined)[] = [];
    for (const runs of runsOf(runsOf(files, FILES_PER_TASK), TASKS_IN_FLIGHT))
      counts.push(...(await allFinished(runs.map(countIn))).flat());
    return counts;
  }
}

function encodingByName(path: string): Encoding | undefined {
  return /\.orc$/i.test(path) ? "orc" : /\.avro$/i.test(path) ? "avro" : undefined;
}

/** A file of which only the partition is known. */
function fileIn(partition: Partition, path: string): DataFile {
  return { path, sizeBytes: 0, rowCount: undefined, partition, deletes: [], statistics: () => undefined };
}
