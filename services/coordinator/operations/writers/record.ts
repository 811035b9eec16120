import { z } from "zod";
import { type Position, positionSchema } from "../../rules/writer-property.ts";

/** Epochs count up from 1 and fences from the time in milliseconds, so both stay far inside what a JSON number holds. */
const count = z.number().int().nonnegative();
const version = z.string().regex(/^\d+$/);

/** `id` names the folder with the content, and `digest` is the request's fingerprint. */
const stored = { epoch: count, id: z.string().regex(/^\d+-[\w-]+$/), digest: z.string() };

const epochSchema = z.object({
  ...stored,
  state: z.string(),
  chunk: z.string().optional(),
  overlapContinues: z.boolean(),
  preparedMs: z.number(),
  /** Set if it read rows, and so can meet a conflict. */
  reservedUntilMs: z.number().optional(),
  /** Its content has alterations. */
  evolves: z.boolean().optional(),
  /** A resend has been told that it is prepared, so its first try may no longer take it back. */
  wasReplayed: z.boolean().optional(),
});

const partSchema = z.object({ ...stored, name: z.string() });
const receiptSchema = z.object({ ...stored, version, committedMs: z.number().optional() });

const decisionSchema = z.object({
  id: z.string(),
  /** The epoch is in no version up to this one. */
  afterVersion: version,
  /** The table refused the epoch. It counts as undecided once no stalled coordinator can publish it. */
  isWithdrawn: z.boolean(),
});

export const recordSchema = z.object({
  formatVersion: z.literal(1),
  /** Unique to one attempt to write a record. */
  nonce: z.string(),
  tableId: z.string(),
  name: z.string(),
  /** Rises when a dropped name is opened again. */
  generation: count,
  fence: count,
  isDropped: z.boolean(),
  keyColumns: z.array(z.string()),
  /** The holder's promise that no insert repeats a key. */
  insertsAreNew: z.boolean().optional(),
  /** Where the writer and the table stood when the fence was last raised. */
  fencedAt: z.object({ epoch: count, version }).optional(),
  position: positionSchema,
  /** The latest committed epochs, oldest first. */
  receipts: z.array(receiptSchema),
  /** Ascending. */
  prepared: z.array(epochSchema),
  parts: z.array(partSchema),
  /** The epochs and parts of the last abort, whose files a repeat of it removes if they are still there. */
  aborted: z.array(stored.id).optional(),
  /** To commit the first prepared epoch. */
  decision: decisionSchema.optional(),
});

/** All that there is to know of a writer. Each record of its chain replaces the one before. */
export type WriterRecord = z.infer<typeof recordSchema>;
export type Epoch = z.infer<typeof epochSchema>;
export type EpochPart = z.infer<typeof partSchema>;
export type Decision = z.infer<typeof decisionSchema>;

export const START: Position = { epoch: 0, state: "", dedupInserts: false, chunks: [] };

export const WRITER_LIMITS = {
  writersPerTable: 1_000,
  /** How far past the committed epoch one may be prepared. */
  epochsAhead: 64,
  stateBytes: 64 * 2 ** 10,
  chunks: 10_000,
  parts: 10_000,
  /** Change events of one epoch. */
  events: 200_000,
  /** Committed epochs whose content and version a replay is checked against. */
  receipts: 64,
} as const;
