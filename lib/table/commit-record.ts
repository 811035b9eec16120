import { z } from "zod";

const count = z.number().int().nonnegative();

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
  members: z.array(memberSchema),
});

/** One request in a commit. */
export type CommitMember = z.infer<typeof memberSchema>;
/** What Lakegate stores, as JSON, in each commit that it makes. */
export type CommitRecord = z.infer<typeof recordSchema>;

export { memberSchema as commitMemberSchema };

/** Undefined for anything that is not a record, such as another engine's text under the same key. */
export function parseCommitRecord(json: unknown): CommitRecord | undefined {
  return json === undefined ? undefined : recordSchema.safeParse(json).data;
}
