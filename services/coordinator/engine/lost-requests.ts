import { z } from "zod";
import { joinLocation } from "../../../lib/storage/location.ts";
import { encodeRecord, readRecord } from "../../../lib/storage/record-chain.ts";
import { commitMemberSchema, withoutPaths } from "../../../lib/table/commit-record.ts";
import type { Context } from "./context.ts";
import type { JournalEntry } from "./request-journal.ts";

/** A loss counts in the metric, and so in the alert, for this long. Its record stays. */
const LOUD_MS = 24 * 60 * 60_000;

const lossSchema = z.object({
  formatVersion: z.literal(1),
  /** The version that had acknowledged the requests, and its time. */
  version: z.string().regex(/^\d+$/),
  timeMs: z.number(),
  noticedMs: z.number(),
  /** Why they could not be committed again. Never the whole message, which may show a row. */
  reason: z.string(),
  members: z.array(commitMemberSchema),
});

export type Loss = z.infer<typeof lossSchema>;

/** The acknowledged requests of a table that another engine overwrote, and that could not be committed again. */
export class LostRequests {
  readonly #context: Context;
  readonly #folder: string;
  readonly #byName = new Map<string, Loss>();
  /** By the names of damaged records. */
  readonly #lostVersions = new Set<string>();

  constructor(context: Context, tableLocation: string) {
    this.#context = context;
    this.#folder = joinLocation(tableLocation, "_lakegate", "lost");
  }

  /** How many were lost lately. */
  get recentCount(): number {
    const sinceMs = this.#context.environment.now() - LOUD_MS;
    return [...this.#byName.values()].reduce(
      (count, { noticedMs, members }) => count + (noticedMs >= sinceMs ? members.length : 0),
      0,
    );
  }

  has(name: string): boolean {
    return this.#byName.has(`${name}.json`);
  }

  /** Whether the request no longer has the version that acknowledged it. */
  includes({ version, timeMs, member }: JournalEntry): boolean {
    return (
      this.#lostVersions.has(version) ||
      this.of(member.requestId ?? "").some((loss) => loss.version === version && loss.timeMs === timeMs)
    );
  }

  /** Oldest first. */
  of(requestId: string): Loss[] {
    return [...this.#byName.values()].filter(({ members }) =>
      members.some((member) => member.requestId === requestId),
    );
  }

  async read(): Promise<void> {
    const { storage, logger } = this.#context;
    for (const { name } of await storage.list(this.#folder)) {
      if (this.#byName.has(name)) continue;
      const loss = await readRecord(storage, joinLocation(this.#folder, name), lossSchema, (err) => {
        logger.warn({ err }, "the record of a lost request is damaged");
        this.#lostVersions.add(String(Number.parseInt(name, 10)));
      });
      if (loss) this.#byName.set(name, loss);
    }
  }

  /** For an erasure. */
  async forgetPaths(): Promise<void> {
    await this.read();
    for (const [name, loss] of this.#byName) {
      if (loss.members.some(({ unusedFiles }) => unusedFiles))
        await this.add(name.replace(/\.json$/, ""), { ...loss, members: loss.members.map(withoutPaths) });
    }
  }

  async add(name: string, loss: Loss): Promise<void> {
    await this.#context.storage.put(joinLocation(this.#folder, `${name}.json`), encodeRecord(loss));
    this.#byName.set(`${name}.json`, loss);
  }
}
