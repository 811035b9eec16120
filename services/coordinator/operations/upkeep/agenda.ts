import { z } from "zod";
import { OneAtATime } from "../../../../lib/deferred.ts";
import { joinLocation } from "../../../../lib/storage/location.ts";
import { callForEach } from "../../../../lib/storage/parallel.ts";
import { encodeRecord, readRecord } from "../../../../lib/storage/record-chain.ts";
import type { Context } from "../../engine/context.ts";
import { isValidName } from "../../tables/registry.ts";

const noteSchema = z.object({
  formatVersion: z.literal(1),
  dueMs: z.number(),
  /** No commit brings the next visit further forward than this. */
  restsUntilMs: z.number(),
  /** Visits since the last that succeeded. One counts from its start, so a crash counts too. */
  failures: z.number(),
  /** When the last visit succeeded, and what the table held then. */
  last: z.object({ atMs: z.number(), files: z.number(), bytes: z.number() }).optional(),
});

export type Note = z.infer<typeof noteSchema>;

export const DUE_NOW: Note = { formatVersion: 1, dueMs: 0, restsUntilMs: 0, failures: 0 };

interface Known {
  readonly note: Note;
  /** Of the stored note, if this is that one as it was listed. */
  readonly modifiedMs?: number;
}

/**
 * When each table is next visited: a note for each in the warehouse, so that no table need be opened to learn it.
 * Notes only save work. A lost or stale one makes a visit early or late, and never lets it delete more.
 */
export class Agenda {
  /** Hears that a visit is due sooner than it was. */
  onSooner = (): void => {};
  readonly #context: Context;
  readonly #folder: string;
  readonly #known = new Map<string, Known>();
  readonly #updating = new OneAtATime<string>();

  constructor(context: Context, warehouse: string) {
    this.#context = context;
    this.#folder = joinLocation(warehouse, "_lakegate", "upkeep");
  }

  *notes(): Iterable<[name: string, note: Note]> {
    for (const [name, { note }] of this.#known) yield [name, note];
  }

  has(name: string): boolean {
    return this.#known.has(name);
  }

  /** Learns what others have written: one listing, and a read of each note that has changed. */
  async refresh(signal: AbortSignal): Promise<void> {
    const before = new Map([...this.#known].filter(([name]) => !this.#updating.has(name)));
    const isUntouched = (name: string): boolean => this.#known.get(name) === before.get(name);
    const objects = await this.#context.storage.list(this.#folder);
    const listed = new Set(objects.map(({ name }) => name));
    for (const [name, { note }] of before) {
      // One that is due may only be waiting for its first visit.
      const isGone = !listed.has(name) && note.dueMs > this.#context.environment.now();
      if (isGone && isUntouched(name)) this.#known.delete(name);
    }
    const changed = objects.filter(
      ({ name, modifiedMs }) =>
        before.get(name)?.modifiedMs !== modifiedMs && isValidName(name.split("."), "table"),
    );
    await callForEach(changed, signal, async ({ name, modifiedMs }) => {
      // The visit reads it again, and tells why it cannot.
      const note = await this.#read(name).catch(() => DUE_NOW);
      if (note && isUntouched(name)) this.#known.set(name, { note, modifiedMs });
    });
    this.onSooner();
  }

  /** Sets the time of a visit in this coordinator's memory alone. */
  pencilIn(name: string, dueMs: number): void {
    const { note = DUE_NOW } = this.#known.get(name) ?? {};
    this.#known.set(name, { note: { ...note, dueMs } });
    this.onSooner();
  }

  /** Has the table visited by that time, or as soon as it has rested. Undefined if it already would be. */
  bringForward(name: string, wantedMs: number): Promise<unknown> | undefined {
    const sooner = (note: Note | undefined): Note => {
      const dueMs = Math.max(wantedMs, note?.restsUntilMs ?? 0);
      return note && note.dueMs <= dueMs ? note : { ...(note ?? DUE_NOW), dueMs };
    };
    const known = this.#known.get(name)?.note;
    const wanted = sooner(known);
    if (wanted === known) return undefined;
    this.pencilIn(name, wanted.dueMs);
    return this.update(name, sooner);
  }

  /** Changes a note as storage has it now, and gives the result. Undefined stands for none. */
  update(name: string, change: (note: Note | undefined) => Note | undefined): Promise<Note | undefined> {
    const { storage } = this.#context;
    return this.#updating.run(name, async () => {
      const stored = await this.#read(name);
      const note = change(stored);
      if (note) this.#known.set(name, { note });
      else this.#known.delete(name);
      this.onSooner();
      if (note === stored) return note;
      const location = joinLocation(this.#folder, name);
      await (note ? storage.put(location, encodeRecord(note)) : storage.delete(location));
      return note;
    });
  }

  async #read(name: string): Promise<Note | undefined> {
    const { storage, logger } = this.#context;
    let ifDamaged: Note | undefined;
    const note = await readRecord(storage, joinLocation(this.#folder, name), noteSchema, (err) => {
      logger.warn({ err, table: name }, "a table's note of upkeep is damaged");
      ifDamaged = DUE_NOW;
    });
    return note ?? ifDamaged;
  }
}
