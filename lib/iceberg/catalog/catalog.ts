import type { CommitOutcome, Committer } from "../../catalog/committer.ts";
import { findSnapshot, versionOf } from "../metadata/lookup.ts";
import type { TableMetadata } from "../metadata/shapes.ts";
import { addedSnapshots, type CommitRequest } from "../update/request.ts";

/** A table's metadata as its catalog held it at one moment. */
export interface TableState {
  readonly metadata: TableMetadata;
  /** Undefined only for a commit that was found to have landed after others had followed it. */
  readonly metadataLocation: string | undefined;
}

/** The state that a commit made. */
export interface NewState {
  readonly state: TableState;
}

export type CatalogOutcome = CommitOutcome<NewState>;

/** A commit in both forms that a catalog may need: the request, and what it makes of its base. */
export interface Proposal extends CommitRequest {
  readonly metadata: TableMetadata;
}

/** The pointer to one table's current metadata. */
export interface Catalog extends Committer<TableState, Proposal, NewState> {
  /** The current state. Cheap if that is still `known`, which is then returned itself. */
  load(known?: TableState): Promise<TableState>;
  /** Throws `TABLE_DIVERGED` if another catalog has committed to the table. Cheap enough for every commit. */
  assertUndiverged(state: TableState): Promise<void>;
  /**
   * To be asked before anything is deleted. Gives the table's metadata that lies beside this catalog's line, such as
   * a newer file than the registered one: whatever that reaches must stay. Throws `TABLE_DIVERGED` too, and refuses
   * a folder that holds another table.
   */
  otherHeads(state: TableState): Promise<TableMetadata[]>;
  /** Deletes the metadata files that the table no longer keeps, where that is Lakegate's job. */
  trim(state: TableState): Promise<void>;
  /** The same for those that a newer one replaced before this time. */
  trimReplaced?(state: TableState, beforeMs: number): Promise<void>;
}

/**
 * What later metadata shows of a commit, judged by its snapshot id. Absence proves nothing by itself, since
 * the snapshot may have landed and expired.
 */
export function traceOf(request: CommitRequest, latest: TableMetadata): "landed" | "absent" | "untraceable" {
  const snapshot = addedSnapshots(request).at(-1);
  if (!snapshot) return "untraceable";
  if (findSnapshot(latest, snapshot["snapshot-id"])) return "landed";
  if (latest.snapshots.some((each) => each["parent-snapshot-id"] === snapshot["snapshot-id"]))
    return "landed";
  const version = versionOf(snapshot);
  const isUnused = latest["last-sequence-number"] < version;
  const isTaken = version > 0n && latest.snapshots.some((each) => versionOf(each) === version);
  return isUnused || isTaken ? "absent" : "untraceable";
}

/** The outcome of a commit whose place has gone by, along with every trace of who took it. */
export function pastTelling(what: string): CatalogOutcome {
  return { kind: "unknown", cause: new Error(`${what} may have landed and expired since`), isFinal: true };
}
