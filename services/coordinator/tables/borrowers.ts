import { z } from "zod";
import type { Catalogs } from "../../../lib/catalog/catalogs.ts";
import { toLakegateError } from "../../../lib/errors.ts";
import { sha256 } from "../../../lib/sha256.ts";
import type { Locations } from "../../../lib/storage/allowed-locations.ts";
import { isAbsolute, joinLocation, normalizeLocation, relativeTo } from "../../../lib/storage/location.ts";
import { encodeRecord, readRecord } from "../../../lib/storage/record-chain.ts";
import { inTurns, passing } from "../../../lib/table/steps.ts";
import type { Context } from "../engine/context.ts";
import type { Formats } from "./formats.ts";

/** A note is written before its commit, so a young one stays although its table borrows nothing yet. */
const MIN_NOTE_AGE_MS = 24 * 60 * 60_000;
/** What looking at a path costs, in the unit of `Steps`. */
const TERMS_PER_PATH = 8;

const noteSchema = z.object({
  formatVersion: z.literal(1),
  format: z.enum(["delta", "iceberg"]),
  location: z.string(),
  tableId: z.string().optional(),
  options: z.record(z.string(), z.string()).optional(),
});

type Borrower = Omit<z.infer<typeof noteSchema>, "formatVersion">;

/** The tables that hold files of other folders, as a shallow clone does. No listing of those folders shows that. */
export class Borrowers {
  readonly #context: Context;
  readonly #formats: Formats;
  readonly #locations: Locations;
  readonly #outside: Catalogs;
  readonly #folder: string;

  constructor(context: Context, formats: Formats, locations: Locations, outside: Catalogs) {
    this.#outside = outside;
    this.#context = context;
    this.#formats = formats;
    this.#locations = locations;
    this.#folder = joinLocation(locations.warehouse, "_lakegate", "borrowers");
  }

  /** Notes the table, if one of the paths that it has or is about to get is borrowed. */
  async note({ format, location, tableId, options }: Borrower, paths: Iterable<string>): Promise<void> {
    if ((await this.#borrowedOf(location, paths)).length === 0) return;
    const name = sha256(`${location} ${tableId}`);
    const note = { formatVersion: 1, format, location, tableId, options };
    await this.#context.storage.put(joinLocation(this.#folder, `${name}.json`), encodeRecord(note));
  }

  /** The files in a folder that other tables hold now, by their paths there, each with such a table's location. */
  async filesIn(folder: string): Promise<Map<string, string>> {
    const { storage, environment, logger } = this.#context;
    const lent = new Map<string, string>();
    for (const { name, modifiedMs } of await storage.list(this.#folder)) {
      const location = joinLocation(this.#folder, name);
      const borrower = await readRecord(storage, location, noteSchema, (err) =>
        logger.warn({ err }, "the note of a borrowing table is damaged"),
      );
      if (!borrower) continue;
      const borrowed = await this.#borrowedBy(borrower);
      if (borrowed?.length === 0 && modifiedMs < environment.now() - MIN_NOTE_AGE_MS)
        await storage.delete(location);
      for (const file of borrowed ?? []) {
        const path = relativeTo(folder, file);
        if (path) lent.set(path, borrower.location);
      }
    }
    return lent;
  }

  /** Undefined if the table is damaged, which must not stop every other table's vacuum. */
  async #borrowedBy(borrower: Borrower): Promise<string[] | undefined> {
    try {
      await this.#locations.allow(borrower.location);
      this.#outside.lendKeys(borrower);
      const { files } = await this.#formats[borrower.format].open(borrower).latest();
      return await this.#borrowedOf(borrower.location, files.keys());
    } catch (thrown) {
      const error = toLakegateError(thrown);
      if (error.status === "UNAVAILABLE") throw error;
      if (error.reason === "TABLE_NOT_FOUND") return [];
      this.#context.logger.warn(
        { err: error, location: borrower.location },
        "a borrowing table cannot be read",
      );
      return undefined;
    }
  }

  /** Only files in places where Lakegate may delete count. */
  async #borrowedOf(table: string, paths: Iterable<string>): Promise<string[]> {
    const placesOf = (path: string): string[] =>
      this.#locations
        .meaningsOf(normalizeLocation(path))
        .filter((file) => relativeTo(table, file) === undefined);
    const isBorrowed = (path: string): boolean => isAbsolute(path) && placesOf(path).length > 0;
    const borrowed = await inTurns(passing(paths, isBorrowed, TERMS_PER_PATH), this.#context.environment);
    return borrowed.flatMap(placesOf);
  }
}
