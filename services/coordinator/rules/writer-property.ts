import { z } from "zod";
import { LakegateError } from "../../../lib/errors.ts";
import { decodeOrDamage } from "../../../lib/storage/record-chain.ts";
import type { Amendment } from "../../../lib/table/change.ts";
import type { Snapshot } from "../../../lib/table/snapshot.ts";

// What the table itself knows of its writers.

export const PROPERTY = "lakegate.2pc";

/** The operations of commit members after which an earlier reading of a writer's decision no longer holds. */
export const BARRIERS = { withdraw: "withdraw-epoch", drop: "drop-writer" } as const;

const entrySchema = z.looseObject({
  name: z.string(),
  generation: z.number().int().positive(),
  phase: z.enum(["backfill", "stream"]),
  dedup_inserts: z.boolean(),
  backfill_chunks: z.array(z.string()),
  epoch: z.number().int().nonnegative(),
  state: z.string(),
});

export const positionSchema = z.object({
  epoch: z.number().int().nonnegative(),
  state: z.string(),
  /** Absent before the first commit. */
  phase: z.enum(["backfill", "stream"]).optional(),
  dedupInserts: z.boolean(),
  chunks: z.array(z.string()),
  hasEndedBackfill: z.boolean().optional(),
});

const propertySchema = z.object({ formatVersion: z.literal(1), writers: z.array(entrySchema) });

export type Entry = z.infer<typeof entrySchema>;
export type WriterIdentity = Pick<Entry, "name" | "generation">;
/** Where a writer stands after an epoch. */
export type Position = z.infer<typeof positionSchema>;

/** A damaged property has none. Each writer's records know more, and its next epoch writes its entry again. */
export function entriesOf({ properties }: Snapshot): Entry[] {
  const text = properties[PROPERTY];
  const value =
    text === undefined
      ? undefined
      : decodeOrDamage(Buffer.from(text), propertySchema, `the property ${PROPERTY}`);
  return value === undefined || value instanceof LakegateError ? [] : value.writers;
}

export function entryOf(head: Snapshot, { name, generation }: WriterIdentity): Entry | undefined {
  return entriesOf(head).find((entry) => entry.name === name && entry.generation === generation);
}

export function generationIn(head: Snapshot, name: string): number | undefined {
  return entriesOf(head).find((entry) => entry.name === name)?.generation;
}

export function positionOf(entry: Entry): Position {
  const { epoch, state, phase, dedup_inserts: dedupInserts, backfill_chunks: chunks } = entry;
  return { epoch, state, phase, dedupInserts, chunks };
}

/** An application's version can never be removed, so each generation of a name is an application of its own. */
export function appIdOf({ name, generation }: WriterIdentity): string {
  return `${PROPERTY}/${generation}/${name}`;
}

/** The last epoch of the writer that the snapshot holds. */
export function epochIn(head: Snapshot, writer: WriterIdentity): number {
  return head.appVersion
    ? Number(head.appVersion(appIdOf(writer)) ?? 0)
    : (entryOf(head, writer)?.epoch ?? 0);
}

/**
 * Moves a writer to `position`. Where an application version can carry the epoch, the property changes only with
 * the phase, since changing it there aborts the open transactions of other engines.
 */
export function advancing(head: Snapshot, writer: WriterIdentity, position: Position): Amendment {
  const { name, generation } = writer;
  const { epoch, state, phase = "stream", dedupInserts, chunks } = position;
  const entry = {
    name,
    generation,
    phase,
    dedup_inserts: dedupInserts,
    backfill_chunks: chunks,
    epoch,
    state,
  };
  if (!head.appVersion) return replacing(head, name, [entry]);
  const before = entryOf(head, writer);
  const isSteady = before?.phase === phase && before.dedup_inserts === dedupInserts;
  return {
    appVersions: [{ appId: appIdOf(writer), version: BigInt(epoch) }],
    ...(!isSteady && replacing(head, name, [entry])),
  };
}

export function removing(head: Snapshot, writer: WriterIdentity): Amendment {
  return entryOf(head, writer) ? replacing(head, writer.name, []) : {};
}

function replacing(head: Snapshot, name: string, entries: readonly Entry[]): Amendment {
  const writers = [...entriesOf(head).filter((entry) => entry.name !== name), ...entries];
  writers.sort((left, right) => (left.name < right.name ? -1 : 1));
  const value = writers.length > 0 ? JSON.stringify({ formatVersion: 1, writers }) : null;
  return { alterations: [{ kind: "property", key: PROPERTY, value }] };
}
