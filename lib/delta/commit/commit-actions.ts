import type { Environment } from "../../environment.ts";
import { invariant, LakegateError, unsupported } from "../../errors.ts";
import type { TableChange } from "../../table/change.ts";
import { nextDefinition } from "../alter/definition.ts";
import type { Action } from "../log/actions.ts";
import { IN_COMMIT_TIMESTAMPS } from "../protocol/properties.ts";
import { asDelta, type DeltaSnapshot } from "../snapshot/snapshot.ts";
import { applicationActions } from "./applications.ts";
import { describeCommit } from "./commit-info.ts";
import { fileActions } from "./file-actions.ts";
import { restoredClustering } from "./restore.ts";

/** The actions of the version after `base`, with `commitInfo` first. An in-commit timestamp passes `previousMs`. */
export function commitActions(
  base: DeltaSnapshot,
  change: TableChange,
  environment: Environment,
  previousMs: number,
): Action[] {
  assertAllowed(base, change);
  const nowMs = environment.now();
  const risingMs = Math.max(nowMs, previousMs + 1);
  const { rules, actions: definition } = nextDefinition(base, change, risingMs, environment);
  const files = fileActions(base, rules, change, nowMs);
  if (base.appendOnlyBy && files.some(({ remove }) => remove?.dataChange)) {
    throw new LakegateError("CONSTRAINT_VIOLATED", `${base.appendOnlyBy} forbids removing or changing rows`);
  }
  const hasClock = rules.isActive("inCommitTimestamp", IN_COMMIT_TIMESTAMPS);
  const commitInfo = {
    inCommitTimestamp: hasClock ? risingMs : undefined,
    timestamp: hasClock ? risingMs : nowMs,
    ...describeCommit(base, rules, change, files),
  };
  return [
    { commitInfo },
    ...definition,
    ...applicationActions(change.appVersions ?? [], nowMs),
    ...(change.restore ? restoredClustering(base, asDelta(change.restore)) : []),
    ...files,
  ];
}

/** Callers check all of this earlier, when refusing is cheap. This is the last line of defence. */
function assertAllowed(base: DeltaSnapshot, change: TableChange): void {
  const { added, removed, masked, alterations = [], restore } = change;
  const paths = [...added, ...removed, ...masked.map(({ file }) => file)].map((file) => file.path);
  const onlyRedirects =
    paths.length === 0 &&
    !restore &&
    alterations.length > 0 &&
    alterations.every(({ kind }) => kind === "redirect");
  if (onlyRedirects) base.assertUnderstood();
  else base.assertWritable();
  if (masked.length > 0 && base.policy().mode !== "merge-on-read") {
    throw unsupported("deletionVectors", "cannot be written unless delta.enableDeletionVectors is true");
  }
  invariant(!change.equalityDeletes?.length, "a change to a Delta table has no equality deletes");
  invariant(new Set(paths).size === paths.length, "no path occurs twice in a change");
  invariant(!restore || paths.length === 0, "a restore comes without file edits");
  assertFeedIsTrue(base, change);
}

/** Without change files, readers of the feed take every added row as inserted and every removed one as deleted. */
function assertFeedIsTrue({ layout }: DeltaSnapshot, change: TableChange): void {
  const { added, removed, masked, changeFiles = [], dataChange, operation } = change;
  if (layout.changeFolder === undefined || !dataChange) {
    invariant(
      changeFiles.length === 0,
      "change files come only with changed rows of a table that has a feed",
    );
    return;
  }
  const keepsRows = masked.length > 0 || (added.length > 0 && removed.length > 0);
  invariant(
    !keepsRows || changeFiles.length > 0 || operation === "overwrite",
    "a change that rewrites files of a table with a change data feed has change files",
  );
}
