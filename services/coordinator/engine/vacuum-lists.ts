import { z } from "zod";
import { LakegateError } from "../../../lib/errors.ts";
import { sha256 } from "../../../lib/sha256.ts";
import { joinLocation } from "../../../lib/storage/location.ts";
import { decodeOrDamage, encodeRecord } from "../../../lib/storage/record-chain.ts";
import type { Advance } from "../../../lib/table/format.ts";
import type { Context } from "./context.ts";
import type { Extension } from "./extension.ts";

/** The operation of the commit member that announces a list. */
export const VACUUM_OPERATION = "vacuum";

const listSchema = z.object({
  formatVersion: z.literal(1),
  paths: z.array(z.string()),
  /** Of further paths, which an erasure has concealed. */
  digests: z.array(z.string()).optional(),
});

export interface VacuumList {
  readonly name: string;
  /** A list only ever shrinks, or is concealed, so its size tells whether it has changed. */
  readonly sizeBytes: number;
  readonly modifiedMs: number;
  readonly paths: ReadonlySet<string>;
  readonly digests: ReadonlySet<string>;
}

export function isListedIn({ paths, digests }: VacuumList, path: string): boolean {
  return paths.has(path) || (digests.size > 0 && digests.has(sha256(path, "base64url")));
}

export function isEmptyList({ paths, digests }: VacuumList): boolean {
  return paths.size + digests.size === 0;
}

/**
 * The files that vacuum has deleted, or may be about to. A list is written first and then announced by a
 * version, so a sequencer reads the lists only when it starts and after such a version.
 */
export class VacuumLists implements Extension {
  readonly #context: Context;
  readonly #folder: string;
  /** Holds every list that the head or an earlier version announced, unless `#isStale`. */
  #announced: readonly VacuumList[] = [];
  #isStale = true;
  #lastRead: readonly VacuumList[] = [];

  constructor(context: Context, tableLocation: string) {
    this.#context = context;
    this.#folder = joinLocation(tableLocation, "_lakegate", "vacuum");
  }

  async ready(): Promise<void> {
    while (this.#isStale) {
      this.#isStale = false;
      this.#announced = await this.read().catch((error: unknown) => {
        this.#isStale = true;
        throw error;
      });
    }
  }

  observe({ steps }: Advance): void {
    this.#isStale ||=
      steps?.some(({ commit }) =>
        commit.record?.members.some(({ operation }) => operation === VACUUM_OPERATION),
      ) ?? true;
  }

  /** For the sequencer, after `ready`. */
  refusalOf(paths: readonly string[]): LakegateError | undefined {
    const refusal = refusalOf(this.#announced, paths);
    // No version tells of a list that another coordinator has narrowed.
    this.#isStale ||= refusal !== undefined;
    return refusal;
  }

  /**
   * Throws `FILE_VACUUMED` if a list in storage names one of the paths. Call it after making the paths known to
   * `preparedPaths`: vacuum writes its list before it reads those, so one of the two sees the other.
   */
  async assertUnlisted(paths: Iterable<string>): Promise<void> {
    const refusal = refusalOf(await this.read(), [...paths]);
    if (refusal) throw refusal;
  }

  /** The lists that storage holds now. */
  async read(): Promise<VacuumList[]> {
    const { storage, logger } = this.#context;
    const lists: VacuumList[] = [];
    for (const object of await storage.list(this.#folder)) {
      if (!object.name.endsWith(".json")) continue;
      const known = this.#lastRead.find(
        ({ name, sizeBytes }) => name === object.name && sizeBytes === object.sizeBytes,
      );
      const location = joinLocation(this.#folder, object.name);
      const bytes = known ? undefined : await storage.read(location);
      if (known) lists.push({ ...known, ...object });
      const list = bytes && decodeOrDamage(bytes, listSchema, location);
      // A damaged list names nothing. No commit brings in its files once they are gone, and the next vacuum drops it.
      if (list instanceof LakegateError) logger.warn({ err: list }, "a vacuum list is damaged");
      const sound = list instanceof LakegateError ? undefined : list;
      if (list) lists.push({ ...object, paths: new Set(sound?.paths), digests: new Set(sound?.digests) });
    }
    this.#lastRead = lists;
    return lists;
  }

  /** Writes a list, and gives its name. It binds other coordinators only once a version has announced it. */
  async add(paths: readonly string[]): Promise<string> {
    const name = `${this.#context.environment.uuid()}.json`;
    await this.#write(name, paths);
    return name;
  }

  /** A list that others cannot read protects none of its files. */
  async assertWhole(name: string): Promise<void> {
    if ((await this.read()).some((list) => list.name === name && !isEmptyList(list))) return;
    throw new LakegateError(
      "STORAGE_UNAVAILABLE",
      `vacuum's list ${name} was damaged or removed; nothing is deleted`,
    );
  }

  /** Leaves only `paths` in a list. Nobody may still be about to delete the others. */
  async narrow(name: string, paths: readonly string[]): Promise<void> {
    if (paths.length > 0) await this.#write(name, paths);
    else await this.#context.storage.delete(joinLocation(this.#folder, name));
    this.#isStale = true;
  }

  /** A folder's name can hold a partition's values, so the lists that have any keep only digests of their paths. */
  async conceal(): Promise<void> {
    for (const { name, paths, digests } of await this.read()) {
      if (![...paths].some((path) => path.includes("/"))) continue;
      await this.#write(name, [], [...digests, ...[...paths].map((path) => sha256(path, "base64url"))]);
    }
  }

  #write(name: string, paths: readonly string[], digests?: readonly string[]): Promise<void> {
    const list = { formatVersion: 1, paths, digests };
    return this.#context.storage.put(joinLocation(this.#folder, name), encodeRecord(list));
  }
}

function refusalOf(lists: readonly VacuumList[], paths: readonly string[]): LakegateError | undefined {
  const listed = paths.find((path) => lists.some((list) => isListedIn(list, path)));
  return listed === undefined ? undefined : fileVacuumed(listed, "has been claimed by vacuum");
}

export function fileVacuumed(path: string, fate: string): LakegateError {
  return new LakegateError("FILE_VACUUMED", `the file ${path} ${fate}`, { metadata: { file: path } });
}
