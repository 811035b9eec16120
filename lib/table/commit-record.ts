import { z } from "zod";

const count = z.number().int().nonnegative();
const version = z.string().regex(/^\d+$/);

const memberSchema = z.object({
  requestId: z.string().optional(),
  /** Fingerprint of the request's content, which tells a resend from a reused id. */
  digest: z.string().optional(),
  /** Who sent it, as they named themselves. */
  writer: z.string().optional(),
  /** Who sent it, as they proved to the coordinator. */
  principal: z.string().optional(),
  operation: z.string(),
  rowsInserted: count.optional(),
  rowsUpdated: count.optional(),
  rowsDeleted: count.optional(),
  /** It is committed because another engine overwrote this version. */
  redoOf: version.optional(),
  /** Of the mark that starts a repair: the versions that it found overwritten, and all that no longer count. */
  repair: z.object({ overwritten: z.array(version), retracted: z.array(version) }).optional(),
  /** Of an epoch: what its writer needs to go on, should its own records be lost. */
  position: z
    .object({
      generation: count,
      epoch: count,
      /** Left out where the table's property has it. */
      state: z.string().optional(),
      chunk: z.string().optional(),
      keyColumns: z.array(z.string()),
    })
    .optional(),
  /** Of a part of a transaction across tables: by table id, a version after which each table holds its own part. */
  partOf: z.object({ id: z.string(), after: z.record(z.string(), version) }).optional(),
  /** Of a revert: the version that it undid, and the request, if it undid only one of several. */
  reverts: z.object({ version, requestId: z.string().optional() }).optional(),
  /** Of the mark that ends an erasure: the last version that it gave up. */
  erasedThrough: version.optional(),
  /** The writer's own files that a rebase left out. */
  unusedFiles: z.array(z.string()).optional(),
});

const recordSchema = z.object({
  formatVersion: z.literal(1),
  /** Unique to one attempt to publish, so that a writer can recognize its own commit. */
  commitId: z.string(),
  blindAppend: z.boolean(),
  /** Lakegate proved that the commit only moves rows between files. */
  rowsUnchanged: z.boolean().optional(),
  /** Asks other coordinators to change no file for this long, or until a version `releases` the id. */
  reserves: z.object({ id: z.string(), durationMs: count }).optional(),
  releases: z.array(z.string()).optional(),
  members: z.array(memberSchema),
  /** Of a version that holds several transactions: for each member, which of the changed files are its own. */
  memberFiles: z.array(z.string()).optional(),
});

/** The operation of the member that starts the repair after the version `redoOf` was overwritten. */
export const OVERWRITTEN = "overwritten";

/** The operation of each member that an erasure commits. */
export const ERASE = "erase";

/** One request in a commit. */
export type CommitMember = z.infer<typeof memberSchema>;
/** What Lakegate stores, as JSON, in each commit that it makes. */
export type CommitRecord = z.infer<typeof recordSchema>;

export { memberSchema as commitMemberSchema };

/** Undefined for anything that is not a record, such as another engine's text under the same key. */
export function parseCommitRecord(json: unknown): CommitRecord | undefined {
  return json === undefined ? undefined : recordSchema.safeParse(json).data;
}

export function markAmong(members: readonly CommitMember[] = []): CommitMember | undefined {
  return members.find(({ operation }) => operation === OVERWRITTEN);
}

/** The version from which on numbers no longer mean what they did, if the commit says so. */
export function overwrittenBy(record: CommitRecord | undefined): bigint | undefined {
  const version = markAmong(record?.members)?.redoOf;
  return version === undefined ? undefined : BigInt(version);
}

/** The member as it may be stored after an erasure. A path can hold a partition's values. */
export function withoutPaths({ unusedFiles: _, ...member }: CommitMember): CommitMember {
  return member;
}
