import { z } from "zod";
import { sha256 } from "../../../../lib/sha256.ts";
import type { Alteration } from "../../../../lib/table/alteration.ts";
import { isParquet } from "../../../../lib/table/file.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { storedFileSchema } from "../../../../lib/table/stored-file.ts";

const count = z.number().int().nonnegative();

const readsSchema = z.object({
  predicates: z.array(z.string()),
  keySets: z.array(
    z.object({
      columns: z.array(z.string()),
      path: z.string(),
      encoding: z.enum(["parquet", "arrow"]),
      nullsMatch: z.boolean(),
      where: z.string().optional(),
      /** A merge's. Further keys, and what their rows match besides, follow from it. */
      onCondition: z.string().optional(),
    }),
  ),
  /** It read the partitions of this many of its first added files. */
  partitionsOf: count.optional(),
});

const transactionSchema = z.object({
  readVersion: z.string().regex(/^\d+$/),
  isolation: z.enum(["serializable", "write-serializable", "snapshot"]),
  mode: z.enum(["copy-on-write", "merge-on-read"]),
  reads: readsSchema,
  removed: z.array(z.string()),
  /** Positions are a portable Roaring bitmap in base64. */
  thinned: z.array(z.object({ path: z.string(), positions: z.base64() })),
});

const keysSchema = z.object({
  columns: z.array(z.object({ id: z.number().int(), name: z.string() })),
  files: z.array(storedFileSchema),
  /** The files lie where the table could take them as equality deletes. */
  areEqualityDeletes: z.boolean(),
});

const pendingSchema = z.object({
  path: z.string(),
  rowCount: count,
  unchanged: z.array(z.string()),
  inherited: z.array(z.string()).optional(),
});

export type Growth = Extract<Alteration, { kind: "add-column" | "widen-column" }>;

const growthSchema = z.custom<Growth>(
  (value) => z.object({ kind: z.enum(["add-column", "widen-column"]) }).safeParse(value).success,
);

export const contentSchema = z.object({
  /**
   * 2 with `pending`, `truncates` or `alterations`, without which a reader of 1 would commit the epoch. 3 with an ORC
   * or Avro file, which a reader of 2 would commit as Parquet.
   */
  formatVersion: z.literal([1, 2, 3]),
  /** Of the snapshot that the files were checked against. */
  definition: z.string(),
  operation: z.enum(["append", "overwrite", "delete", "update", "merge", "compact", "empty"]),
  added: z.array(storedFileSchema),
  /** The files that Lakegate wrote, and removes if the epoch is aborted. */
  ownPaths: z.array(z.string()),
  counts: z.object({ rowsInserted: count, rowsUpdated: count, rowsDeleted: count }),
  /** Keyed inserts that delete no key. */
  deletesSkipped: count,
  /** To delete from whatever the table holds when the epoch commits. */
  keys: keysSchema.optional(),
  /** Rows that are written when the epoch commits, since they depend on what the table is then. */
  pending: pendingSchema.optional(),
  /** No row stays that the table holds when the epoch commits. */
  truncates: z.literal(true).optional(),
  /** What the schema needs in order to hold the epoch's rows. */
  alterations: z.array(growthSchema).optional(),
  /** Set if the epoch read the table. */
  transaction: transactionSchema.optional(),
});

export const partSchema = z.object({
  formatVersion: z.literal(1),
  /** Each is a `lakegate.v1.Fragment` in base64. */
  fragments: z.array(z.base64()),
  paths: z.array(z.string()),
});

/** What a prepared epoch does to the table. It never changes. */
export type EpochContent = z.infer<typeof contentSchema>;
export type PartContent = z.infer<typeof partSchema>;
export type StoredReads = z.infer<typeof readsSchema>;
export type StoredKeys = z.infer<typeof keysSchema>;

export function definitionOf({ protocolKey, metadataKey }: Snapshot): string {
  return sha256(`${protocolKey}\n${metadataKey}`, "base64url");
}

export function withFormatVersion(content: EpochContent): EpochContent {
  if (!content.added.every(isParquet)) return { ...content, formatVersion: 3 };
  return { ...content, formatVersion: content.pending || content.truncates || content.alterations ? 2 : 1 };
}

/** The files that are in no version yet. */
export function newPaths({ added, keys }: EpochContent): string[] {
  return [...added, ...(keys?.files ?? [])].map(({ path }) => path);
}

/** The files that committing the epoch may have to open. */
export function neededPaths(content: EpochContent): string[] {
  const { removed = [], thinned = [] } = content.transaction ?? {};
  const pending = content.pending ? [content.pending.path] : [];
  return [...newPaths(content), ...pending, ...removed, ...thinned.map(({ path }) => path)];
}
