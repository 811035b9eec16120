import { z } from "zod";
import { joinLocation } from "../../../lib/storage/location.ts";
import { callForEach } from "../../../lib/storage/parallel.ts";
import { encodeRecord, readRecord } from "../../../lib/storage/record-chain.ts";
import type { ObjectInfo } from "../../../lib/storage/storage.ts";
import { commitMemberSchema, withoutPaths } from "../../../lib/table/commit-record.ts";
import type { Context } from "./context.ts";

const version = z.string().regex(/^\d+$/);
const entrySchema = z.object({ version, timeMs: z.number(), member: commitMemberSchema });
const segmentSchema = z.object({
  formatVersion: z.literal(1),
  /** The ids of every version up to this one are in this segment or another. */
  through: version,
  /** The id of a request that was first sent before this time may be missing all the same. */
  completeSinceMs: z.number(),
  entries: z.array(entrySchema),
});

export type JournalEntry = z.infer<typeof entrySchema>;
export type Segment = z.infer<typeof segmentSchema>;

type Reach = Pick<Segment, "through" | "completeSinceMs">;

/** This many segments are rolled up into one. */
const ROLL_UP_COUNT = 128;

/**
 * A copy of the request ids in a table's commits, which outlives log cleanup and snapshot expiry.
 * Segments have unique names and never lose an id, so any number of coordinators may write them.
 */
export class RequestJournal {
  readonly #context: Context;
  readonly #folder: string;
  #small: { name: string; segment: Segment }[] = [];
  #rolledUp: { name: string; newestMs: number; reach?: Reach }[] = [];

  constructor(context: Context, tableLocation: string) {
    this.#context = context;
    this.#folder = joinLocation(tableLocation, "_lakegate", "requests");
  }

  /** `damagedMs` is when the newest segment that cannot be read was written. */
  async read(): Promise<{ segments: Segment[]; damagedMs: number | undefined }> {
    const found = new Map<string, Segment>();
    const damaged = new Map<string, number>();
    const isRead = ({ name }: ObjectInfo): boolean => found.has(name) || damaged.has(name);
    // A segment that vanished was rolled up into one that an earlier listing may have missed.
    for (let isComplete = false; !isComplete; ) {
      const objects = await this.#context.storage.list(this.#folder);
      const unread = objects.filter((object) => object.name.endsWith(".json") && !isRead(object));
      await callForEach(unread, undefined, async ({ name, modifiedMs }) => {
        const segment = await readRecord(
          this.#context.storage,
          joinLocation(this.#folder, name),
          segmentSchema,
          (err) => {
            this.#context.logger.warn({ err }, "a segment of the request journal is damaged");
            damaged.set(name, modifiedMs);
          },
        );
        if (segment) found.set(name, segment);
      });
      isComplete = unread.every(isRead);
    }
    const all = [...found].map(([name, segment]) => ({ name, segment }));
    this.#small = all.filter(({ name }) => !name.includes("-all-"));
    this.#rolledUp = all
      .filter(({ name }) => name.includes("-all-"))
      .map(({ name, segment }) => ({ name, ...outlineOf(segment) }));
    for (const [name, newestMs] of damaged) this.#rolledUp.push({ name, newestMs });
    return {
      segments: [...found.values()],
      damagedMs: damaged.size > 0 ? Math.max(...damaged.values()) : undefined,
    };
  }

  async write(segment: Segment): Promise<void> {
    this.#small.push({ name: await this.#store(segment, "new"), segment });
  }

  get needsTidying(): boolean {
    return this.#small.length >= ROLL_UP_COUNT;
  }

  /** Whether a segment holds ids, and none since that time. */
  hasExpired(keepSinceMs: number): boolean {
    return [...this.#small.map(({ segment }) => outlineOf(segment)), ...this.#rolledUp].some(
      ({ newestMs }) => newestMs > 0 && newestMs < keepSinceMs,
    );
  }

  /** Rolls small segments up, and deletes those that hold nothing since `keepSinceMs`. */
  async tidy(keepSinceMs: number): Promise<void> {
    const small = this.#small.splice(0);
    const segments = small.map(({ segment }) => segment);
    const expired = this.#rolledUp.filter(({ newestMs }) => newestMs < keepSinceMs);
    const reaches = [...segments, ...expired.flatMap(({ reach }) => reach ?? [])];
    const whole: Segment = {
      formatVersion: 1,
      through: String(
        reaches.reduce((most, { through }) => (BigInt(through) > most ? BigInt(through) : most), 0n),
      ),
      completeSinceMs: reaches.reduce((most, each) => Math.max(most, each.completeSinceMs), 0),
      entries: segments.flatMap(({ entries }) => entries).filter(({ timeMs }) => timeMs >= keepSinceMs),
    };
    const name = await this.#store(whole, "all");
    this.#rolledUp = [
      ...this.#rolledUp.filter((each) => !expired.includes(each)),
      { name, ...outlineOf(whole) },
    ];
    await callForEach([...small, ...expired], undefined, (each) =>
      this.#context.storage.delete(joinLocation(this.#folder, each.name)),
    );
  }

  /** For an erasure: takes the paths in partitions' folders out of every segment. `tidied` waits for a roll-up. */
  async forgetPaths(tidied: Promise<void> | undefined): Promise<void> {
    const { storage } = this.#context;
    for (const { segment } of this.#small) segment.entries = segment.entries.map(withoutPartitions);
    await tidied;
    await callForEach(await storage.list(this.#folder), undefined, async ({ name }) => {
      const location = joinLocation(this.#folder, name);
      const segment = await readRecord(storage, location, segmentSchema, () => {});
      const entries = segment?.entries.map(withoutPartitions) ?? [];
      const changed = segment && { ...segment, entries };
      if (changed && entries.some((entry, at) => entry !== segment.entries[at]))
        await storage.put(location, encodeRecord(changed));
    });
  }

  async #store(segment: Segment, kind: "new" | "all"): Promise<string> {
    const name = `${segment.through.padStart(20, "0")}-${kind}-${this.#context.environment.uuid()}.json`;
    await this.#context.storage.put(joinLocation(this.#folder, name), encodeRecord(segment));
    return name;
  }
}

function outlineOf({ entries, through, completeSinceMs }: Segment): { newestMs: number; reach: Reach } {
  const newestMs = entries.reduce((newest, { timeMs }) => Math.max(newest, timeMs), 0);
  return { newestMs, reach: { through, completeSinceMs } };
}

export function withoutPartitions(entry: JournalEntry): JournalEntry {
  return entry.member.unusedFiles?.some((path) => path.includes("="))
    ? { ...entry, member: withoutPaths(entry.member) }
    : entry;
}
