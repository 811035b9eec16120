import { deserialize, serialize } from "node:v8";
import { z } from "zod";
import { present } from "../../../../lib/errors.ts";
import { type FileEdits, LABELS } from "../../../../lib/table/change.ts";
import { commitMemberSchema } from "../../../../lib/table/commit-record.ts";
import type { DataFile } from "../../../../lib/table/file.ts";
import type { Snapshot } from "../../../../lib/table/snapshot.ts";
import { loadFile, storedFileSchema, storeFile } from "../../../../lib/table/stored-file.ts";
import type { Table } from "../../engine/table.ts";
import { holds, type Transaction, transactionOn, type Update } from "../../rules/transaction.ts";

const count = z.number().int().nonnegative();

export const storedPartSchema = z.object({
  table: z.string(),
  tableId: z.string(),
  /** The version that it was checked against. */
  version: z.string().regex(/^\d+$/),
  label: z.enum(LABELS),
  added: z.array(storedFileSchema),
  changeFiles: z.array(storedFileSchema),
  removed: z.array(z.string()),
  masked: z.array(
    z.object({
      path: z.string(),
      rowCount: count,
      deletes: z.object({
        path: z.string(),
        fileSizeBytes: count,
        rowCount: count,
        vector: z.object({ offset: count, sizeBytes: count }).optional(),
      }),
    }),
  ),
  /** In V8's serialization. */
  alterations: z.base64(),
  /** A commit in the format's own protocol. */
  request: z.string().optional(),
  members: z.array(commitMemberSchema),
});

/** One table's version of a transaction across tables, so that anyone can publish it. */
export type StoredPart = z.infer<typeof storedPartSchema>;

export function storePart(
  { name, head, log }: Table,
  { label, updates, members }: Transaction,
  edits: FileEdits,
): StoredPart {
  const request = updates.find((update) => update.kind === "catalog")?.request;
  const alterations = updates.flatMap((update) => (update.kind === "alter" ? update.alterations : []));
  return {
    table: name,
    tableId: head.tableId,
    version: String(head.version),
    label,
    added: edits.added.map(storeFile),
    changeFiles: (edits.changeFiles ?? []).map(storeFile),
    removed: edits.removed.map(({ path }) => path),
    masked: edits.masked.map(({ file, ...mask }) => ({ path: file.path, ...mask })),
    alterations: serialize(alterations).toString("base64"),
    request: request && log.requests?.format(request),
    members: [...members],
  };
}

/** Undefined if a commit that bypassed Lakegate has changed one of its files. */
export async function loadPart(
  table: Table,
  head: Snapshot,
  part: StoredPart,
): Promise<Transaction | undefined> {
  const { log } = table;
  const checked = await table.snapshotAt(BigInt(part.version));
  const fileAt = (path: string): DataFile => present(checked.files.get(path), "a file of the locked version");
  const removed = part.removed.map(fileAt);
  const masked = part.masked.map(({ path, ...mask }) => ({ file: fileAt(path), ...mask }));
  if (![...removed, ...masked.map(({ file }) => file)].every((file) => holds(head, file))) return undefined;
  if (checked.metadataKey !== head.metadataKey) return undefined;

  const alterations = deserialize(Buffer.from(part.alterations, "base64"));
  const request = part.request === undefined ? undefined : log.requests?.parse(part.request);
  if (request && checked.version !== head.version) return undefined;
  const update: Update = request
    ? { kind: "catalog", request, changes: [], files: [] }
    : { kind: "alter", alterations };
  const { spec } = log.altered(head, alterations).layout;
  const [added, changeFiles] = [part.added, part.changeFiles].map((files) =>
    files.map((file) => loadFile(file, spec)),
  );
  return transactionOn(head, {
    label: part.label,
    updates: [update],
    members: part.members,
    decided: { added: added ?? [], changeFiles, removed, masked },
  });
}
