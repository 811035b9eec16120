import type { Reply } from "../engine/requests.ts";

/** A write's reply with the fields of every writing RPC, of which each response takes its own. */
export interface WriteResponse {
  version: bigint;
  replayed: boolean;
  rebased: boolean;
  unusedFiles: string[];
  rowsInserted: bigint;
  rowsUpdated: bigint;
  rowsDeleted: bigint;
  rewritten?: { files: bigint; rows: bigint; bytes: bigint };
}

export function toResponse(reply: Reply): WriteResponse {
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
