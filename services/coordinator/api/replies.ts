import type { Reply } from "../engine/requests.ts";

/** A write's reply with the fields of every writing RPC, of which each response takes its own. */
export function toResponse(reply: Reply) {
  const { files, rows, bytes } = reply.rewritten;
  return {
    version: reply.version,
    replayed: reply.replayed,
    rebased: reply.rebased,
    unusedFiles: [...reply.unusedFiles],
    rowsInserted: BigInt(reply.rowsInserted),
    rowsUpdated: BigInt(reply.rowsUpdated),
    rowsDeleted: BigInt(reply.rowsDeleted),
    ...(files > 0 && { rewritten: { files: BigInt(files), rows: BigInt(rows), bytes: BigInt(bytes) } }),
  };
}
