import type { Right } from "./caller.ts";

const READ = new Set([
  "GetTable",
  "ListTables",
  "GetNamespace",
  "ListNamespaces",
  "ListHistory",
  "PlanScan",
  "Scan",
  "ReadChanges",
  "GetWriter",
  "ListWriters",
  "ListConflicts",
  "GetVersions",
  "GetTableHealth",
  "GetActivity",
  "GetConflict",
  "SampleRows",
  "ListWork",
  "GetCaller",
]);

const WRITE = new Set([
  "Commit",
  "CommitStream",
  "CommitRest",
  "GetCommitStatus",
  "Append",
  "Overwrite",
  "Delete",
  "Update",
  "Merge",
  "Upload",
  "Transact",
  "Preview",
  "OpenWriter",
  "Contribute",
  "Prepare",
  "UploadEpoch",
  "CommitPrepared",
  "AbortPrepared",
  "Optimize",
  "OptimizeStream",
]);

/** An RPC that is not listed needs `admin`, so a new one is closed until someone decides. */
export function rightFor(rpc: string): Right {
  if (READ.has(rpc)) return "read";
  return WRITE.has(rpc) ? "write" : "admin";
}

/** Whether running it twice, or half, leaves no trace. */
export function changesNothing(rpc: string): boolean {
  return READ.has(rpc) || rpc === "GetCommitStatus" || rpc === "Preview";
}
